#include "ops/place/trace.h"

#include "base/text.h"
#include "placer/trace/summary.h"
#include <gio/gio.h>
#include <glib/gstdio.h>

#define ENOUGH_BYTES 0x1p28 /* of a folder; one rank of each stage would do */
#define USUAL_COMPRESSION 16

static bool is_compressed(const char *path)
{
    return g_str_has_suffix(path, ".gz");
}

static np_status read_bytes(const char *path, GByteArray *bytes, np_error *err)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GFile) file = g_file_new_for_path(path);
    g_autoptr(GInputStream) raw = (GInputStream *)g_file_read(file, NULL, &failure);
    if (raw == NULL)
        return np_error_set(err, NP_EINVAL, "%s", failure->message);
    g_autoptr(GZlibDecompressor) gzip = g_zlib_decompressor_new(G_ZLIB_COMPRESSOR_FORMAT_GZIP);
    g_autoptr(GInputStream) stream = is_compressed(path)
                                         ? g_converter_input_stream_new(raw, G_CONVERTER(gzip))
                                         : g_object_ref(raw);
    uint8_t block[1 << 16];
    while (bytes->len <= NP_MAX_INPUT_BYTES) {
        gssize got = g_input_stream_read(stream, block, sizeof block, NULL, &failure);
        if (got <= 0)
            return got == 0 ? NP_OK : np_error_set(err, NP_EINVAL, "%s", failure->message);
        g_byte_array_append(bytes, block, got);
    }
    return np_error_set(err, NP_ETOOBIG, "larger than the limit of 1 GiB; trace fewer steps");
}

static np_status add_trace(const char *path, GPtrArray *traces, np_error *err)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autofree char *name = g_path_get_basename(path);
    np_rank_trace *trace = NULL;
    NP_TRY(read_bytes(path, bytes, err));
    g_byte_array_append(bytes, (const uint8_t *)"", 1);
    NP_TRY(np_rank_trace_parse((const char *)bytes->data, bytes->len - 1, name, &trace, err));
    g_ptr_array_add(traces, trace);
    return NP_OK;
}

/* Also says about how much they hold. */
static np_status list_folder(const char *path, GPtrArray *files, double *bytes, np_error *err)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GDir) folder = g_dir_open(path, 0, &failure);
    if (folder == NULL)
        return np_error_set(err, NP_EINVAL, "%s", failure->message);
    for (const char *name; (name = g_dir_read_name(folder)) != NULL;) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        GStatBuf facts;
        if (*name == '.' || g_stat(file, &facts) != 0 || !S_ISREG(facts.st_mode))
            continue;
        *bytes += (double)facts.st_size * (is_compressed(file) ? USUAL_COMPRESSION : 1);
        g_ptr_array_add(files, g_steal_pointer(&file));
    }
    g_ptr_array_sort(files, np_text_order_natural);
    return files->len > 0 ? NP_OK : np_error_set(err, NP_EINVAL, "%s has no files", path);
}

np_status np_trace_files_read(const char *path, uint32_t steps, char **out, np_error *err)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) traces =
        g_ptr_array_new_with_free_func((GDestroyNotify)np_rank_trace_free);
    double bytes = 0;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        NP_TRY(list_folder(path, files, &bytes, err));
    else
        g_ptr_array_add(files, g_strdup(path));
    uint64_t count = files->len;
    if (bytes > ENOUGH_BYTES)
        count = MIN(MAX((uint64_t)(files->len * ENOUGH_BYTES / bytes), 2), files->len);
    for (uint64_t i = 0; i < count; i++) {
        const char *file = files->pdata[i * (files->len - 1) / MAX(count - 1, 1)];
        if (add_trace(file, traces, err) != NP_OK)
            return np_error_prefix(err, "%s", file);
    }
    g_autoptr(cJSON) summary = NULL;
    if (np_traces_summarise(traces, steps, &summary, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
    *out = np_json_print(summary, false);
    return NP_OK;
}
