#include "matrix/sampled.h"

#include <stdlib.h>
#include <string.h>

static bool matches(const np_run *run, const np_series *series, np_metric metric,
                    const np_matrix_choice *choice)
{
    const np_method *method = &series->method;
    return method->metric == metric && !method->loaded && series->samples->len > 0 &&
           method->from_rail == method->to_rail &&
           (!choice->one_rail || method->from_rail == choice->rail) &&
           (choice->transport == NULL || strcmp(choice->transport, run->transport) == 0) &&
           (choice->gpus == 0 || choice->gpus == method->gpus) &&
           (choice->streams == 0 || choice->streams == method->streams);
}

static np_matrix_choice settle(const np_snapshot *snapshot, np_metric metric,
                               np_matrix_choice wanted)
{
    np_matrix_choice best = {.one_rail = wanted.one_rail, .rail = wanted.rail};
    for (guint i = snapshot->runs->len; i-- > 0;) {
        const np_run *run = snapshot->runs->pdata[i];
        for (guint j = 0; j < run->series->len; j++) {
            const np_series *series = run->series->pdata[j];
            if (!matches(run, series, metric, &wanted))
                continue;
            wanted.transport = best.transport = run->transport;
            if (series->method.gpus > best.gpus ||
                (series->method.gpus == best.gpus && series->method.streams > best.streams)) {
                best.gpus = series->method.gpus;
                best.streams = series->method.streams;
            }
        }
    }
    return best;
}

static np_cell_origin origin_of(const np_run *run, const np_sample *sample)
{
    if (sample->flags & NP_SAMPLE_UNREACHABLE)
        return NP_CELL_UNREACHABLE;
    if (!(sample->value > 0))
        return NP_CELL_UNKNOWN;
    return run->kind == NP_RUN_IMPORT ? NP_CELL_IMPORTED : NP_CELL_MEASURED;
}

/* Advances each sender's cursor past its samples, and files them there once there is room. */
static void scatter(np_sampled *sampled, const np_snapshot *snapshot, np_metric metric,
                    size_t *cursor)
{
    const np_matrix_choice *choice = &sampled->choice;
    for (guint i = 0; choice->transport != NULL && i < snapshot->runs->len; i++) {
        const np_run *run = snapshot->runs->pdata[i];
        g_autofree uint32_t *host = np_snapshot_map_hosts(snapshot, run);
        for (guint j = 0; j < run->series->len; j++) {
            const np_series *series = run->series->pdata[j];
            if (!matches(run, series, metric, choice) || series->method.gpus != choice->gpus ||
                series->method.streams != choice->streams)
                continue;
            for (guint k = 0; k < series->samples->len; k++) {
                const np_sample *sample = &g_array_index(series->samples, np_sample, k);
                uint32_t from = host[sample->from];
                uint32_t to = host[sample->to];
                if (from == NP_NONE || to == NP_NONE || from == to)
                    continue;
                size_t at = cursor[from]++;
                if (sampled->cells == NULL)
                    continue;
                np_cell_origin origin = origin_of(run, sample);
                sampled->receivers[at] = to;
                sampled->cells[at] =
                    (np_sampled_cell){origin > NP_CELL_INFERRED ? sample->value : NAN,
                                      sample->spread,
                                      i,
                                      (uint16_t)series->method.from_rail,
                                      1,
                                      (uint8_t)origin};
            }
        }
    }
}

typedef struct {
    uint32_t to;
    np_sampled_cell cell;
} entry;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* By receiver and rail, the newest run first; then values ascending, with failures last. */
static int entry_order(const void *first, const void *second)
{
    const entry *a = first;
    const entry *b = second;
    if (a->to != b->to)
        return COMPARE(a->to, b->to);
    if (a->cell.rail != b->cell.rail)
        return COMPARE(a->cell.rail, b->cell.rail);
    if (a->cell.run != b->cell.run)
        return COMPARE(b->cell.run, a->cell.run);
    if (a->cell.origin != b->cell.origin)
        return COMPARE(b->cell.origin, a->cell.origin);
    return COMPARE(a->cell.value, b->cell.value);
}

/* The newest run's median on one pair and rail. Moves `at` past all of their entries. */
static np_sampled_cell reduce_rail(const entry **at, const entry *end)
{
    const entry *first = *at;
    size_t repeats = 0;
    for (; *at < end && (*at)->to == first->to && (*at)->cell.rail == first->cell.rail; (*at)++)
        repeats += (*at)->cell.run == first->cell.run && (*at)->cell.origin == first->cell.origin;
    np_sampled_cell cell = first[repeats / 2].cell;
    if (cell.origin > NP_CELL_INFERRED) {
        cell.value = (float)(((double)first[(repeats - 1) / 2].cell.value + cell.value) / 2);
        float half_range = (first[repeats - 1].cell.value - first->cell.value) / 2;
        cell.spread = fmaxf(cell.spread, half_range / cell.value);
    }
    return cell;
}

/* Reduces a row to one cell a receiver, written from `out` on. Returns where it ends. */
static size_t reduce_row(np_sampled *sampled, np_metric metric, size_t start, size_t end,
                         size_t out)
{
    size_t ascending = start + 1;
    while (ascending < end && sampled->receivers[ascending - 1] < sampled->receivers[ascending])
        ascending++;
    if (ascending >= end) {
        memmove(sampled->receivers + out, sampled->receivers + start,
                (end - start) * sizeof *sampled->receivers);
        memmove(sampled->cells + out, sampled->cells + start,
                (end - start) * sizeof *sampled->cells);
        return out + end - start;
    }
    g_autofree entry *row = g_new(entry, end - start);
    for (size_t i = start; i < end; i++)
        row[i - start] = (entry){sampled->receivers[i], sampled->cells[i]};
    qsort(row, end - start, sizeof *row, entry_order);
    for (const entry *at = row, *last = row + (end - start); at < last; out++) {
        uint32_t to = at->to;
        np_sampled_cell slowest = reduce_rail(&at, last);
        uint8_t rails = 1;
        for (; at < last && at->to == to; rails++) {
            np_sampled_cell cell = reduce_rail(&at, last);
            if (np_value_is_worse(metric, cell.value, slowest.value))
                slowest = cell;
        }
        slowest.rails = rails;
        sampled->receivers[out] = to;
        sampled->cells[out] = slowest;
    }
    return out;
}

void np_sampled_init(np_sampled *sampled, const np_snapshot *snapshot, np_metric metric,
                     np_matrix_choice wanted)
{
    size_t hosts = snapshot->hosts->len;
    *sampled = (np_sampled){settle(snapshot, metric, wanted), g_new0(size_t, hosts + 1), NULL, NULL,
                            hosts};
    g_autofree size_t *cursor = g_new0(size_t, hosts + 1);
    scatter(sampled, snapshot, metric, cursor + 1);
    for (size_t host = 0; host < hosts; host++)
        cursor[host + 1] += cursor[host];
    if (cursor[hosts] == 0)
        return;
    sampled->receivers = g_new0(uint32_t, cursor[hosts]);
    sampled->cells = g_new0(np_sampled_cell, cursor[hosts]);
    scatter(sampled, snapshot, metric, cursor);
    for (size_t host = 0; host < hosts; host++)
        sampled->row_start[host + 1] = reduce_row(sampled, metric, host > 0 ? cursor[host - 1] : 0,
                                                  cursor[host], sampled->row_start[host]);
}

void np_sampled_clear(np_sampled *sampled)
{
    g_free(sampled->row_start);
    g_free(sampled->receivers);
    g_free(sampled->cells);
}

const np_sampled_cell *np_sampled_find(const np_sampled *sampled, uint32_t from, uint32_t to)
{
    size_t low = sampled->row_start[from];
    size_t high = sampled->row_start[from + 1];
    if (high - low == sampled->host_count - 1) /* only the diagonal is missing */
        return &sampled->cells[low + to - (to > from)];
    while (low < high) {
        size_t at = (low + high) / 2;
        if (sampled->receivers[at] == to)
            return &sampled->cells[at];
        if (sampled->receivers[at] < to)
            low = at + 1;
        else
            high = at;
    }
    return NULL;
}
