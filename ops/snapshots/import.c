#include "ops/snapshots/import.h"

#include "base/hostlist.h"
#include "base/text.h"
#include "base/units.h"
#include "matrix/choice.h"
#include "matrix/merge.h"
#include <math.h>
#include <string.h>

enum { MAX_FOLDER_DEPTH = 16, LOCK_WAIT_S = 60 };

const np_option_group np_merge_options = {
    "Storing",
    (const np_option[]){
        {"merge", NP_OPTION_FLAG, NULL, NULL,
         "add to the cluster's newest snapshot, instead of starting afresh",
         NP_INTO(np_import_settings, merge)},
        {"replace", NP_OPTION_FLAG, NULL, NULL,
         "start afresh even with measurements of only some of the cluster's hosts",
         NP_INTO(np_import_settings, replace)},
        {0},
    },
};

typedef struct {
    np_importer *importer;
    const char *encoding;
    size_t files;
} walk;

static np_status read_file(walk *self, const char *path, bool in_folder, np_error *err)
{
    if (++self->files > NP_MAX_IMPORT_FILES)
        return np_error_set(err, NP_ETOOBIG, "more than %d files", NP_MAX_IMPORT_FILES);
    g_autofree char *text = NULL;
    np_status status = np_text_read(path, self->encoding, NP_MAX_INPUT_BYTES, &text, err);
    if (status == NP_OK)
        return np_importer_read(self->importer, path, text, in_folder, err);
    if (!in_folder)
        return status;
    np_importer_skip(self->importer, err);
    return NP_OK;
}

/* Links to folders are not followed: a sweep's "latest" would be read twice. */
static np_status read_folder(walk *self, const char *path, int depth, np_error *err)
{
    if (depth > MAX_FOLDER_DEPTH)
        return np_error_set(err, NP_ETOOBIG, "%s: more than %d folders deep", path,
                            MAX_FOLDER_DEPTH);
    g_autoptr(GError) failure = NULL;
    g_autoptr(GDir) folder = g_dir_open(path, 0, &failure);
    if (folder == NULL)
        return np_error_set(err, NP_EINVAL, "%s", failure->message);
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(g_free);
    for (const char *name = g_dir_read_name(folder); name != NULL; name = g_dir_read_name(folder))
        if (*name != '.')
            g_ptr_array_add(entries, g_build_filename(path, name, NULL));
    g_ptr_array_sort(entries, np_text_order_natural);
    for (guint i = 0; i < entries->len; i++) {
        const char *entry = entries->pdata[i];
        if (g_file_test(entry, G_FILE_TEST_IS_REGULAR))
            NP_TRY(read_file(self, entry, true, err));
        else if (g_file_test(entry, G_FILE_TEST_IS_DIR) &&
                 !g_file_test(entry, G_FILE_TEST_IS_SYMLINK))
            NP_TRY(read_folder(self, entry, depth + 1, err));
    }
    return NP_OK;
}

/* A matrix takes one kind of sample, so a merge can hide either the old ones or the new. */
static void note_unlike_samples(np_snapshot *merged, const np_snapshot *last)
{
    g_autoptr(np_matrix) matrix = NULL;
    for (np_metric metric = NP_BANDWIDTH; metric <= NP_LATENCY; metric++) {
        g_autoptr(GPtrArray) before = np_choice_list(last, metric);
        g_autoptr(GPtrArray) after = np_choice_list(merged, metric);
        if (before->len == 0 || after->len == before->len)
            continue;
        if (matrix == NULL)
            matrix = np_matrix_new(merged, NULL);
        g_autofree char *used = np_choice_describe(np_matrix_chosen(matrix, metric));
        np_snapshot_note(merged,
                         "The imported %s (%s) was not taken as the earlier one was (%s), so the "
                         "two are kept apart. The default is now: %s.",
                         np_metric_names[metric], (const char *)after->pdata[after->len - 1],
                         (const char *)before->pdata[before->len - 1], used);
    }
}

static np_status merge(np_context *context, np_import_result *result, np_lock **lock, np_error *err)
{
    bool named = context->cluster != NULL;
    NP_TRY(np_context_choose_like(context, result->snapshot, err));
    NP_TRY(np_context_settle(context, err));
    NP_TRY(np_context_lock(context, "import", LOCK_WAIT_S, lock, err));
    g_autoptr(np_snapshot) last = NULL;
    NP_TRY(np_context_load(context, &last, err));
    g_autoptr(np_snapshot) merged = np_snapshot_extend(last, np_date_now());
    if (np_snapshot_merge(merged, result->snapshot) == 0 && !named)
        return np_error_set(err, NP_EINVAL,
                            "--merge: none of these hosts, such as %s, is in cluster %s, which has "
                            "%s; name the cluster with --cluster to add them to it all the same",
                            np_snapshot_host(result->snapshot, 0)->name, context->cluster,
                            np_snapshot_host(last, 0)->name);
    note_unlike_samples(merged, last);
    result->first_run = last->runs->len;
    np_snapshot_unref(result->snapshot);
    result->snapshot = g_steal_pointer(&merged);
    return NP_OK;
}

/* Adds the hosts of the settled cluster that the snapshot lacks to `missing`, and counts the rest.
 */
static np_status compare_hosts(const np_context *context, const np_snapshot *snapshot,
                               GPtrArray *missing, uint32_t *shared, np_error *err)
{
    np_cluster_entry entry;
    g_autoptr(GArray) stored = NULL;
    *shared = 0;
    g_ptr_array_set_size(missing, 0);
    np_status status = np_store_cluster(context->store, context->cluster, &entry, err);
    if (status != NP_OK)
        return status == NP_ENOTFOUND ? NP_OK : status;
    NP_TRY(np_store_host_names(context->store, entry.newest, &stored, err));
    for (guint i = 0; i < stored->len; i++) {
        const np_run_host *known = &g_array_index(stored, np_run_host, i);
        uint32_t host = np_snapshot_find_host(snapshot, known->name);
        const char *identity = host != NP_NONE ? np_snapshot_host(snapshot, host)->identity : NULL;
        if (host == NP_NONE)
            g_ptr_array_add(missing, g_strdup(known->name));
        else
            *shared += !identity || !known->identity || strcmp(identity, known->identity) == 0;
    }
    return NP_OK;
}

static bool has_only_readings(const np_snapshot *snapshot)
{
    bool only_readings = snapshot->fabric == NULL && snapshot->runs->len > 0;
    for (guint i = 0; i < snapshot->runs->len; i++)
        only_readings &= ((const np_run *)snapshot->runs->pdata[i])->series->len == 0;
    return only_readings;
}

/* Settles the cluster. Readings alone would hide its matrix, and measurements of some hosts would
 * drop the others, so both join it. Wiring or a whole snapshot says which hosts there are, and
 * starts afresh. */
static np_status joins_by_itself(np_context *context, np_snapshot *snapshot, bool is_whole,
                                 bool *joins, np_error *err)
{
    bool lists_all_hosts = is_whole || snapshot->fabric != NULL;
    g_autoptr(GPtrArray) missing = g_ptr_array_new_with_free_func(g_free);
    uint32_t shared = 0;
    if (context->cluster == NULL && !lists_all_hosts) {
        NP_TRY(np_context_choose_like(context, snapshot, err));
        if (context->cluster != NULL)
            NP_TRY(compare_hosts(context, snapshot, missing, &shared, err));
        if (shared < snapshot->hosts->len && !has_only_readings(snapshot))
            g_clear_pointer(&context->cluster, g_free);
    }
    NP_TRY(np_context_choose_for(context, snapshot, err));
    NP_TRY(compare_hosts(context, snapshot, missing, &shared, err));
    *joins = has_only_readings(snapshot) ? shared + missing->len > 0
                                         : !lists_all_hosts && shared > 0 && missing->len > 0;
    if (*joins || missing->len == 0)
        return NP_OK;
    g_autofree char *list = np_hostlist_compress((const char *const *)missing->pdata, missing->len);
    np_progress_note(context->progress,
                     "These hosts are not in the import, and so have left cluster %s: %.300s.",
                     context->cluster, list);
    return NP_OK;
}

static np_status store(np_context *context, const np_import_settings *settings,
                       np_importer *importer, np_import_result **out, np_error *err)
{
    g_autoptr(np_import_result) result = g_new0(np_import_result, 1);
    NP_TRY(np_importer_finish(importer, &result->snapshot, err));
    bool merges = settings->merge;
    result->formats = np_importer_formats(importer);
    bool replaces = settings->replace;
    if (merges && replaces)
        return np_error_set(err, NP_EINVAL, "give --merge or --replace, not both");
    bool is_whole_snapshot = np_json_get(result->formats, "netplace") != NULL;
    if (!merges && !replaces)
        NP_TRY(joins_by_itself(context, result->snapshot, is_whole_snapshot, &merges, err));
    g_autoptr(np_lock) lock = NULL;
    if (merges)
        NP_TRY(merge(context, result, &lock, err));
    np_importer_complete(importer, result->snapshot);
    NP_TRY(np_context_save(context, result->snapshot, err));
    result->cluster = g_strdup(context->cluster);
    *out = g_steal_pointer(&result);
    return NP_OK;
}

np_import_settings np_import_request_read(const np_options *options)
{
    np_import_settings settings;
    np_options_bind(options, &np_import_options, &settings);
    np_options_bind(options, &np_merge_options, &settings);
    return settings;
}

np_status np_op_import(np_context *context, const np_import_settings *settings,
                       const char *const *paths, const char *encoding, np_import_result **out,
                       np_error *err)
{
    if (*paths == NULL)
        return np_error_set(err, NP_EINVAL, "name the files or folders to import, or - for a pipe");
    g_autoptr(np_importer) importer = NULL;
    NP_TRY(np_importer_new(settings, np_date_now(), &importer, err));
    walk self = {importer, encoding, 0};
    for (; *paths != NULL; paths++)
        NP_TRY(g_file_test(*paths, G_FILE_TEST_IS_DIR) ? read_folder(&self, *paths, 1, err)
                                                       : read_file(&self, *paths, false, err));
    return store(context, settings, importer, out, err);
}

np_status np_op_import_text(np_context *context, const np_import_settings *settings,
                            const char *name, const char *text, size_t length,
                            np_import_result **out, np_error *err)
{
    if (length > NP_MAX_INPUT_BYTES)
        return np_error_set(err, NP_ETOOBIG, "%s: larger than the limit of %s", name,
                            np_quantity(NP_MAX_INPUT_BYTES, NP_BYTES).text);
    if (!g_utf8_validate_len(text, length, NULL))
        return np_error_set(err, NP_EINVAL, "%s: not UTF-8 text", name);
    g_autofree char *copy = g_strndup(text != NULL ? text : "", length);
    const char *start = g_str_has_prefix(copy, "\uFEFF") ? g_utf8_next_char(copy) : copy;
    g_autoptr(np_importer) importer = NULL;
    NP_TRY(np_importer_new(settings, np_date_now(), &importer, err));
    NP_TRY(np_importer_read(importer, name, start, false, err));
    return store(context, settings, importer, out, err);
}

void np_import_result_free(np_import_result *result)
{
    if (result == NULL)
        return;
    np_snapshot_unref(result->snapshot);
    g_free(result->cluster);
    cJSON_Delete(result->formats);
    g_free(result);
}

cJSON *np_import_to_json(const np_import_result *result)
{
    const np_snapshot *snapshot = result->snapshot;
    double samples = 0;
    double groups = 0;
    double readings = 0;
    for (guint i = result->first_run; i < snapshot->runs->len; i++) {
        const np_run *run = snapshot->runs->pdata[i];
        for (guint j = 0; j < run->series->len; j++)
            samples += ((const np_series *)run->series->pdata[j])->samples->len;
        groups += run->groups->len;
        readings += run->readings->len;
    }
    cJSON *json = cJSON_CreateObject();
    np_json_add_text(json, "cluster", result->cluster);
    cJSON_AddNumberToObject(json, "snapshot", (double)snapshot->id);
    cJSON_AddBoolToObject(json, "merged", snapshot->parent != 0);
    cJSON_AddItemToObject(json, "files", cJSON_Duplicate(result->formats, true));
    cJSON_AddNumberToObject(json, "hosts", snapshot->hosts->len);
    cJSON_AddNumberToObject(json, "switches",
                            snapshot->fabric ? snapshot->fabric->switch_count : 0);
    cJSON_AddNumberToObject(json, "samples", samples);
    cJSON_AddNumberToObject(json, "groups", groups);
    cJSON_AddNumberToObject(json, "readings", readings);
    cJSON *slow = cJSON_AddArrayToObject(json, "slow_hosts");
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        if (np_snapshot_host(snapshot, host)->health == NP_SLOW)
            np_json_append_text(slow, np_snapshot_host(snapshot, host)->name);
    cJSON *notes = cJSON_AddArrayToObject(json, "notes");
    for (guint i = 0; i < snapshot->notes->len; i++)
        np_json_append_text(notes, snapshot->notes->pdata[i]);
    return json;
}
