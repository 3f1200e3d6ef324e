/* mpiGraph's table of what each rank sent to each other, in MiB/s:
 *
 *     Send      a:0     b:1
 *     a:0 to    0.000   11900.000 */
#include "base/text.h"
#include "matrix/formats/formats.h"
#include <string.h>

#define ENGINE "mpigraph"

static bool recognises(const np_source *source)
{
    return source->json == NULL && np_source_has(source, "START mpiGraph|^Send\\s+\\S+:0\\s");
}

static np_status read_header(np_import *import, np_run *run, char **ranks, GArray *hosts,
                             np_error *err)
{
    g_array_set_size(hosts, 0);
    for (; *ranks != NULL; ranks++) {
        if (strrchr(*ranks, ':') == NULL)
            return np_error_set(err, NP_EINVAL, "\"%.80s\" is not mpiGraph's HOST:RANK", *ranks);
        *strrchr(*ranks, ':') = '\0';
        uint32_t host = 0;
        NP_TRY(np_import_add_run_host(import, run, *ranks, &host, err));
        g_array_append_val(hosts, host);
    }
    return NP_OK;
}

static np_status read_row(np_run *run, char **words, const GArray *hosts, np_error *err)
{
    guint64 rank = 0;
    if (hosts->len == 0 || g_strv_length(words) != hosts->len + 2 ||
        !g_ascii_string_to_unsigned(strrchr(words[0], ':') + 1, 10, 0, hosts->len - 1, &rank, NULL))
        return np_error_set(err, NP_EINVAL,
                            "this row of mpiGraph's does not fit the %u ranks above it",
                            hosts->len);
    np_series *series = np_run_series(run, &(np_method){NP_BANDWIDTH});
    uint32_t from = g_array_index(hosts, uint32_t, rank);
    for (guint i = 0; i < hosts->len; i++) {
        double mebibytes = 0;
        NP_TRY(np_number_parse(words[i + 2], &mebibytes, err));
        uint32_t to = g_array_index(hosts, uint32_t, i);
        if (from != to && mebibytes > 1e-6 && mebibytes < 1e12)
            np_series_add(series, (np_sample){from, to, (float)(mebibytes * 0x1p20 * 8 / 1e9)});
    }
    return NP_OK;
}

static np_status read_log(np_import *import, const np_source *source, np_error *err)
{
    np_run *run = np_import_run(import, ENGINE, NULL);
    g_autoptr(GArray) hosts = g_array_new(false, false, sizeof(uint32_t));
    guint rows = 0;
    for (np_lines lines = {source->text}; *lines.rest != '\0';) {
        g_autofree char *line = np_lines_next(&lines);
        g_auto(GStrv) words = np_text_words(line, " \t");
        np_status status = NP_OK;
        if (words[0] == NULL || words[1] == NULL)
            continue;
        if (strcmp(words[0], "Send") == 0 && g_str_has_suffix(words[1], ":0")) {
            status = read_header(import, run, words + 1, hosts, err);
        } else if (strcmp(words[1], "to") == 0 && strchr(words[0], ':') != NULL && hosts->len > 0) {
            status = read_row(run, words, hosts, err);
            rows++;
        }
        if (status != NP_OK)
            return np_error_prefix(err, "line %zu", lines.number);
    }
    if (rows == 0 || rows < hosts->len)
        np_snapshot_note(import->snapshot, "%s: mpiGraph's table is missing or cut off.",
                         source->name);
    return NP_OK;
}

static np_status finish(np_import *import, np_error *err G_GNUC_UNUSED)
{
    np_snapshot_note(import->snapshot, "In mpiGraph all hosts send at once, so a low cell may come "
                                       "from a link that its pair shared.");
    return NP_OK;
}

const np_import_format np_format_mpigraph = {
    ENGINE, recognises, read_log, .gathers = true, .logs = true, .finish = finish,
};
