#include "report/phases.h"

#include "base/table.h"
#include <math.h>

const char *const np_spent_names[] = {"queue",    "preempted", "data",
                                      "transfer", "compute",   "checkpoint"};

typedef struct {
    size_t phase, start, end, seconds;
} columns;

static np_status read_phase(np_table *table, const np_row *row, const columns *at,
                            np_timed_phase *out, np_error *err)
{
    const char *name = np_row_field(row, at->phase);
    for (out->kind = 0; g_ascii_strcasecmp(name, np_spent_names[out->kind]) != 0;)
        if (++out->kind == NP_SPENT_KINDS)
            return np_error_set(err, NP_EINVAL,
                                "line %zu: the phase \"%.40s\" is none of queue, preempted, data, "
                                "transfer, compute and checkpoint",
                                row->line, name);
    NP_TRY(np_table_time(table, row, at->start, &out->start, err));
    if (at->end != NP_NO_COLUMN) {
        NP_TRY(np_table_time(table, row, at->end, &out->end, err));
    } else {
        NP_TRY(np_table_number(table, row, at->seconds, &out->end, err));
        out->end += out->start;
    }
    if (!(out->end >= out->start && fabs(out->end) < 1e11 && fabs(out->start) < 1e11))
        return np_error_set(
            err, NP_EINVAL,
            "line %zu: a phase needs a start and a later end, as dates or in seconds", row->line);
    return NP_OK;
}

static int earlier_first(const void *first, const void *second)
{
    const np_timed_phase *a = first;
    const np_timed_phase *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

np_status np_phases_parse(const char *text, GArray **out, np_error *err)
{
    g_autoptr(np_table) table = NULL;
    const np_row *row = NULL;
    NP_TRY(np_table_open(text, &table, err));
    NP_TRY(np_table_next(table, &row, err));
    columns at = {.end = np_row_find(row, "end")};
    NP_TRY(np_row_require(row, "phase", &at.phase, err));
    NP_TRY(np_row_require(row, "start", &at.start, err));
    if (at.end == NP_NO_COLUMN)
        NP_TRY(np_row_require(row, "seconds", &at.seconds, err));
    g_autoptr(GArray) phases = g_array_new(false, false, sizeof(np_timed_phase));
    NP_TRY(np_table_next(table, &row, err));
    while (row != NULL) {
        if (phases->len == NP_MAX_TIMED_PHASES)
            return np_error_set(err, NP_ETOOBIG, "more than %d phases", NP_MAX_TIMED_PHASES);
        np_timed_phase phase = {0};
        if (!np_field_is_summary(row->fields[0])) {
            NP_TRY(read_phase(table, row, &at, &phase, err));
            g_array_append_val(phases, phase);
        }
        NP_TRY(np_table_next(table, &row, err));
    }
    g_array_sort(phases, earlier_first);
    if (np_phases_covered(phases, NP_SPENT_KINDS) == 0)
        return np_error_set(err, NP_EINVAL, "no phase in it takes any time");
    *out = g_steal_pointer(&phases);
    return NP_OK;
}

np_timed_phase np_phases_span(const GArray *phases)
{
    np_timed_phase span = g_array_index(phases, np_timed_phase, 0);
    for (guint i = 0; i < phases->len; i++)
        span.end = fmax(span.end, g_array_index(phases, np_timed_phase, i).end);
    return span;
}

double np_phases_covered(const GArray *phases, np_spent kind)
{
    double covered = 0;
    double reached = -INFINITY;
    for (guint i = 0; i < phases->len; i++) {
        const np_timed_phase *phase = &g_array_index(phases, np_timed_phase, i);
        if (kind != NP_SPENT_KINDS && phase->kind != kind)
            continue;
        covered += fmax(phase->end - fmax(phase->start, reached), 0);
        reached = fmax(reached, phase->end);
    }
    return covered;
}
