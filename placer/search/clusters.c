/* Starts for a bare matrix. Prim's order keeps every cluster of hosts together, with a heavy join
 * where one ends. Each line of the job's grid gets a run of that order with no heavy join inside.
 */
#include "base/statistics.h"
#include "placer/search/curves.h"
#include "placer/search/search.h"

typedef struct {
    uint32_t count;
    uint32_t *hosts;
    double *joins;  /* by place: the lightest edge to an earlier host */
    double *levels; /* the same, ascending */
    uint32_t size, line;
    uint32_t *curve, *order;
} lineup;

static void line_up(lineup *l, const np_scope *scope, const float *weights)
{
    size_t count = l->count;
    g_autofree float *reach = g_new0(float, count);
    for (size_t i = 1; i < count; i++)
        reach[i] = INFINITY;
    for (size_t place = 0, last = 0; place < count; place++) {
        l->hosts[place] = scope->hosts[last];
        l->joins[place] = l->levels[place] = reach[last];
        reach[last] = NAN;
        const float *row = weights + last * count;
        float least = INFINITY;
        for (size_t i = 0; i < count; i++) {
            reach[i] = row[i] < reach[i] ? row[i] : reach[i];
            last = reach[i] < least ? i : last;
            least = reach[i] < least ? reach[i] : least;
        }
    }
    np_sort(l->levels, count);
}

/* Whether the job fits with no join above the first level inside a line, and none above the second
 * inside the job. */
static bool deal(const lineup *l, const uint32_t levels[2])
{
    uint32_t dealt = 0;
    for (uint32_t place = 0; place < l->count && dealt < l->size; place++) {
        if (l->joins[place] > l->levels[levels[1]])
            dealt = 0;
        else if (l->joins[place] > l->levels[levels[0]])
            dealt -= dealt % l->line;
        l->order[l->curve[dealt++]] = l->hosts[place];
    }
    return dealt == l->size;
}

static void lower_level(const lineup *l, uint32_t levels[2], uint32_t which)
{
    uint32_t low = 0, high = levels[which];
    while (low < high) {
        levels[which] = (low + high) / 2;
        if (deal(l, levels))
            high = levels[which];
        else
            low = levels[which] + 1;
    }
    levels[which] = high;
}

void np_deal_clusters(np_incumbent *best, const float *weights)
{
    const np_problem *problem = best->scope->problem;
    uint32_t count = best->scope->host_count, size = problem->size;
    g_autofree uint32_t *numbers = g_new0(uint32_t, count + 2 * size);
    g_autofree double *joins = g_new0(double, 2 * count);
    lineup l = {count, numbers, joins,           joins + count,
                size,  1,       numbers + count, numbers + count + size};
    line_up(&l, best->scope, weights);

    const np_grid *grid = &problem->request->job->hosts;
    g_autoptr(GArray) tilings = np_tilings(problem, false);
    for (uint32_t i = 0; i < tilings->len; i++) {
        const np_tiling *tiling = &g_array_index(tilings, np_tiling, i);
        if (tiling->count > 0 && tiling->steps[0].extent < grid->size[tiling->steps[0].axis])
            continue;
        l.line = tiling->count > 0 ? tiling->steps[0].extent : size;
        np_trace_curve(problem, tiling, l.curve);
        for (uint32_t first = 0; first <= 1; first++) {
            uint32_t levels[2] = {count - 1, count - 1};
            lower_level(&l, levels, first);
            lower_level(&l, levels, 1 - first);
            if (deal(&l, levels))
                np_incumbent_offer(best, l.order);
        }
    }
}
