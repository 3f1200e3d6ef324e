#include "placer/job/listed.h"

#include "base/table.h"
#include "placer/traffic.h"
#include <math.h>

typedef struct {
    np_table *table;
    size_t margin; /* empty columns before the senders */
    uint32_t count;
    uint32_t *receivers; /* by column, after the senders */
    bool *seen;
} reading;

static np_status read_rank(reading *from, const np_row *row, size_t column, uint32_t *rank,
                           np_error *err)
{
    double number = NAN;
    if (np_table_number(from->table, row, column, &number, err) != NP_OK || !(number >= 0) ||
        number >= from->count || number != floor(number))
        return np_error_set(err, NP_EINVAL,
                            "line %zu: \"%.40s\" is not a rank from 0 to %u; the header and the "
                            "first column must hold rank numbers",
                            row->line, np_row_field(row, column), from->count - 1);
    *rank = (uint32_t)number;
    if (from->seen[*rank])
        return np_error_set(err, NP_EINVAL,
                            "line %zu: rank %u comes twice; the header and the first column must "
                            "each hold every rank once",
                            row->line, *rank);
    from->seen[*rank] = true;
    return NP_OK;
}

static np_status read_sender(reading *from, const np_row *row, GArray *flows, np_error *err)
{
    np_job_flow flow = {0};
    NP_TRY(read_rank(from, row, from->margin, &flow.from, err));
    if (row->count > from->margin + 1 + from->count)
        return np_error_set(err, NP_EINVAL, "line %zu: more cells than the header's %u ranks",
                            row->line, from->count);
    for (size_t column = from->margin + 1; column < row->count; column++) {
        NP_TRY(np_table_number(from->table, row, column, &flow.bytes, err));
        flow.to = from->receivers[column - from->margin - 1];
        if (flow.bytes < 0 || flow.bytes > NP_MAX_JOB_BYTES)
            return np_error_set(err, NP_EINVAL, "line %zu: %.40s is not from 0 to 1 EiB", row->line,
                                row->fields[column]);
        if (flow.bytes > 0 && flow.to != flow.from)
            g_array_append_val(flows, flow);
    }
    if (flows->len > NP_MAX_TRAFFIC_FLOWS)
        return np_error_set(err, NP_ETOOBIG, "more than the limit of %u flows",
                            NP_MAX_TRAFFIC_FLOWS);
    return NP_OK;
}

static np_status find_margin(np_table *table, size_t *margin, np_error *err)
{
    const np_row *row = NULL;
    NP_TRY(np_table_next(table, &row, err));
    NP_TRY(np_table_next(table, &row, err));
    while (row != NULL && *margin < row->count && *row->fields[*margin] == '\0')
        ++*margin;
    np_table_rewind(table);
    return NP_OK;
}

np_status np_traffic_table_parse(const char *text, GArray *flows, uint32_t *rank_count,
                                 np_error *err)
{
    g_autoptr(np_table) table = NULL;
    const np_row *row = NULL;
    size_t margin = 0;
    NP_TRY(np_table_open(text, &table, err));
    NP_TRY(find_margin(table, &margin, err));
    NP_TRY(np_table_next(table, &row, err));
    /* A header with no corner cell starts with a rank. */
    size_t first = margin + !np_field_is_number(np_row_field(row, margin));
    if (row->count <= first)
        return np_error_set(err, NP_EINVAL, "line %zu: the header names no ranks", row->line);
    uint32_t count = row->count - first;
    g_autofree uint32_t *receivers = g_new0(uint32_t, count);
    g_autofree bool *seen = g_new0(bool, 2 * count);
    reading from = {table, margin, count, receivers, seen};
    for (uint32_t i = 0; i < count; i++)
        NP_TRY(read_rank(&from, row, first + i, &receivers[i], err));

    from.seen += count;
    NP_TRY(np_table_next(table, &row, err));
    while (row != NULL) {
        NP_TRY(read_sender(&from, row, flows, err));
        NP_TRY(np_table_next(table, &row, err));
    }
    for (uint32_t rank = 0; rank < count; rank++)
        if (!from.seen[rank])
            return np_error_set(err, NP_EINVAL, "rank %u has a column but no row", rank);
    *rank_count = count;
    return NP_OK;
}
