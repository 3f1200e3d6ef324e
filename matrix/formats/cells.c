#include "matrix/formats/cells.h"

#include "base/units.h"
#include <math.h>
#include <string.h>

#define MAX_SAMPLES (1U << 27)

/* In Gbit/s or us. Far outside any network, and well inside a float. */
#define LEAST_VALUE 1e-15
#define MOST_VALUE 1e15

static bool read_unit(const char *unit, np_metric *metric, double *scale)
{
    np_error ignored;
    *metric = np_unit_parse(unit, NP_RATE, scale, &ignored) == NP_OK ? NP_BANDWIDTH : NP_LATENCY;
    if (*metric == NP_BANDWIDTH)
        return true;
    if (np_unit_parse(unit, NP_DURATION, scale, &ignored) != NP_OK || *scale > 1)
        return false;
    *scale *= 1e6;
    return true;
}

/* A heading that is all in one letter case cannot tell "Gb/s" from "GB/s". */
static bool tells_bits_from_bytes(const char *unit)
{
    g_autofree char *lower = g_ascii_strdown(unit, -1);
    g_autofree char *upper = g_ascii_strup(unit, -1);
    if (strstr(lower, "bit") != NULL || strstr(lower, "byte") != NULL)
        return true;
    return strcmp(unit, upper) != 0 && (strcmp(unit, lower) != 0 || g_str_has_suffix(unit, "bps"));
}

bool np_heading_unit(const char *heading, np_metric *metric, double *scale)
{
    g_autofree char *spaced = g_strstrip(g_strdelimit(g_strdup(heading), "()[]_,", ' '));
    const char *unit = strrchr(spaced, ' ') != NULL ? strrchr(spaced, ' ') + 1 : spaced;
    return read_unit(unit, metric, scale) && (*metric == NP_LATENCY || tells_bits_from_bytes(unit));
}

np_status np_cells_start(np_cells *cells, np_import *import, const char *heading, np_error *err)
{
    const char *unit = import->settings->unit;
    int metric = import->settings->metric;
    np_cells stated = {0};
    bool is_stated = np_heading_unit(heading, &stated.metric, &stated.scale);
    *cells = stated;
    if (unit == NULL && !is_stated)
        return np_error_set(err, NP_EINVAL,
                            "the table does not say what its numbers are; add --metric bandwidth "
                            "with a --unit such as Gbit/s or MB/s, or --metric latency with a "
                            "--unit such as us or ms");
    if (unit != NULL && !read_unit(unit, &cells->metric, &cells->scale))
        return np_error_set(err, NP_EINVAL,
                            "--unit: \"%.40s\" is neither a rate such as Gbit/s or MB/s nor a "
                            "time such as us or ms",
                            unit);
    if (metric >= 0 && metric != (int)cells->metric)
        return np_error_set(err, NP_EINVAL, "\"%.40s\" is not a unit of %s",
                            unit != NULL ? unit : heading, np_metric_names[metric]);
    if (is_stated &&
        (stated.metric != cells->metric || fabs(stated.scale / cells->scale - 1) > 1e-9))
        np_snapshot_note(import->snapshot, "The column \"%.40s\" was read in %s, as --unit says.",
                         heading, unit);
    if (cells->metric == NP_LATENCY && import->settings->one_way)
        cells->scale *= 2;
    np_method method = {.metric = cells->metric, .gpus = import->settings->gpus};
    cells->series = np_run_series(np_import_run(import, "table", NULL), &method);
    return NP_OK;
}

np_status np_cells_add(const np_cells *cells, np_table *table, const np_row *row, size_t column,
                       uint32_t from, uint32_t to, np_error *err)
{
    if (from == to)
        return NP_OK;
    double value = 0;
    NP_TRY(np_table_number(table, row, column, &value, err));
    if (isnan(value) || value == 0)
        return NP_OK;
    value *= cells->scale;
    if (value < LEAST_VALUE || value > MOST_VALUE)
        return np_error_set(
            err, NP_EINVAL,
            "line %zu, column %zu: %.40s cannot be a %s; leave an unknown cell empty", row->line,
            column + 1, row->fields[column], np_metric_names[cells->metric]);
    if (cells->series->samples->len == MAX_SAMPLES)
        return np_error_set(err, NP_ETOOBIG, "more than %u cells", MAX_SAMPLES);
    np_series_add(cells->series, (np_sample){.from = from, .to = to, .value = (float)value});
    return NP_OK;
}

np_status np_cells_host(np_import *import, const np_row *row, size_t column, uint32_t *host,
                        np_error *err)
{
    /* The apostrophe is what keeps an exported name from being a formula. */
    const char *name = np_row_field(row, column);
    name += *name == '\'';
    if (np_import_add_run_host(import, np_import_run(import, "table", NULL), name, host, err))
        return np_error_prefix(err, "line %zu, column %zu", row->line, column + 1);
    return NP_OK;
}
