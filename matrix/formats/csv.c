/* Tables in, and the matrix out as CSV. */
#include "base/numerals.h"
#include "base/text.h"
#include "matrix/formats/cells.h"
#include "matrix/formats/formats.h"
#include <math.h>
#include <string.h>

enum { CSV_DIGITS = 6, MAX_CSV_HOSTS = 20000, ROWS_JUDGED = 30 };

static bool recognises(const np_source *source)
{
    return source->json == NULL;
}

static size_t count_samples(const np_snapshot *snapshot)
{
    const np_run *run = snapshot->runs->len > 0 ? snapshot->runs->pdata[0] : NULL;
    size_t count = 0;
    for (guint i = 0; run != NULL && i < run->series->len; i++)
        count += ((const np_series *)run->series->pdata[i])->samples->len;
    return count;
}

/* Whether most of the first lines end in a number, or have as many separators as the line before.
 * Only then is a complaint about rows and columns of any use. */
static bool looks_like_table(const char *text)
{
    size_t rows = 0;
    size_t regular = 0;
    size_t before = 0;
    for (np_lines lines = {text}; *lines.rest != '\0' && rows < ROWS_JUDGED;) {
        g_autofree char *line = np_lines_next(&lines);
        g_auto(GStrv) words = np_text_words(line, " \t;,|\"");
        size_t count = g_strv_length(words);
        if (count == 0 || *words[0] == '#')
            continue;
        size_t separators = 0;
        for (const char *at = line; *at != '\0'; at++)
            separators += strchr("\t;,|", *at) != NULL;
        bool ends_in_number = count > 2 && np_field_is_number(words[count - 1]);
        regular += rows++ == 0 || ends_in_number || (separators > 0 && separators == before);
        before = separators;
    }
    return regular > 1 && 3 * regular > 2 * rows;
}

static np_status read_cells(np_import *import, const np_source *source, bool has_pairs,
                            np_error *err)
{
    g_autoptr(np_table) table = NULL;
    if (np_table_open(source->text, &table, err) != NP_OK)
        return err->status = err->status == NP_EINVAL ? NP_ENOTFOUND : err->status;
    size_t before = count_samples(import->snapshot);
    np_status status = has_pairs ? NP_ENOTFOUND : np_square_read(import, table, err);
    if (status == NP_ENOTFOUND)
        status = np_pair_rows_read(import, table, err);
    if (status == NP_ENOTFOUND)
        return np_error_set(err, NP_ENOTFOUND,
                            NP_UNKNOWN_FORMAT
                            ". A table is square, or has columns such as \"from\" and \"to\", or "
                            "those of --columns");
    if (status == NP_OK && count_samples(import->snapshot) == before)
        return np_error_set(err, NP_EINVAL, "the table has no value for any pair of hosts");
    return status;
}

static np_status read_table(np_import *import, const np_source *source, np_error *err)
{
    bool has_pairs = import->settings->columns != NULL || *import->settings->where != NULL;
    size_t before = count_samples(import->snapshot);
    guint hosts = import->snapshot->hosts->len;
    np_status status = read_cells(import, source, has_pairs, err);
    if (status == NP_OK || status == NP_ETOOBIG || has_pairs ||
        count_samples(import->snapshot) > before || looks_like_table(source->text))
        return status;
    return np_error_set(err, import->snapshot->hosts->len == hosts ? NP_ENOTFOUND : NP_EINVAL,
                        NP_UNKNOWN_FORMAT);
}

const np_import_format np_format_table = {"table", recognises, read_table, .gathers = true};

const np_option_group np_csv_options = {
    "Matrix CSV and heat map",
    (const np_option[]){
        {"metric", NP_OPTION_CHOICE, "bandwidth|latency", NULL,
         "the matrix to write, in Gbit/s or us; by default bandwidth, if any is known",
         NP_INTO(np_export_settings, metric)},
        {0},
    },
};

np_status np_export_metric(const np_matrix *matrix, const np_export_settings *settings,
                           np_metric *out, np_error *err)
{
    int chosen = settings->metric;
    np_metric metric = chosen >= 0                           ? (np_metric)chosen
                       : np_matrix_has(matrix, NP_BANDWIDTH) ? NP_BANDWIDTH
                                                             : NP_LATENCY;
    if (!np_matrix_has(matrix, metric))
        return np_error_set(err, NP_EINVAL, "the snapshot has no %s",
                            chosen >= 0 ? np_metric_names[metric] : "bandwidth or latency");
    *out = metric;
    return NP_OK;
}

/* The matrix takes a rate that an import has only one way for both, which a table of bare numbers
 * would pass off as measured. A round trip is the same both ways. */
static double exported_value(const np_matrix *matrix, np_metric metric, uint32_t from, uint32_t to)
{
    np_cell cell = np_matrix_cell(matrix, metric, from, to);
    uint32_t back_from = to;
    uint32_t back_to = from;
    bool is_mirrored =
        metric == NP_BANDWIDTH && cell.origin == NP_CELL_INFERRED && cell.at != 0 &&
        np_matrix_cell(matrix, metric, back_from, back_to).origin == NP_CELL_IMPORTED;
    return is_mirrored ? np_matrix_fabric_cell(matrix, metric, from, to).value : cell.value;
}

np_status np_csv_write(const np_matrix *matrix, const np_export_settings *settings, GString *out,
                       np_error *err)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    uint32_t count = snapshot->hosts->len;
    np_metric metric = NP_BANDWIDTH;
    NP_TRY(np_export_metric(matrix, settings, &metric, err));
    if (count > MAX_CSV_HOSTS)
        return np_error_set(err, NP_ETOOBIG,
                            "a CSV holds up to %d hosts, not %u; export json or topology instead",
                            MAX_CSV_HOSTS, count);
    g_string_append(out, "host");
    for (uint32_t to = 0; to < count; to++)
        np_table_append_text(g_string_append_c(out, ','), np_snapshot_host(snapshot, to)->name);
    for (uint32_t from = 0; from < count; from++) {
        np_table_append_text(g_string_append_c(out, '\n'), np_snapshot_host(snapshot, from)->name);
        for (uint32_t to = 0; to < count; to++) {
            double value = exported_value(matrix, metric, from, to);
            g_string_append_c(out, ',');
            if (!isnan(value))
                np_numeral_append(out, value, CSV_DIGITS);
        }
    }
    g_string_append_c(out, '\n');
    return NP_OK;
}
