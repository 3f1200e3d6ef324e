#include "placer/search/curves.h"

#include <string.h>

#define SHORT_STRIP 16 /* long strips are also tried in pieces, which suit the higher levels */

static uint32_t extent_after(const np_tiling *tiling, uint32_t steps, uint32_t axis)
{
    while (steps-- > 0)
        if (tiling->steps[steps].axis == axis)
            return tiling->steps[steps].extent;
    return 1;
}

static void grow(np_tiling *tiling, const np_grid *grid, uint32_t axis, uint32_t extent)
{
    extent = MIN(extent, grid->size[axis]);
    if (extent <= extent_after(tiling, tiling->count, axis))
        return;
    tiling->count -= tiling->count > 0 && tiling->steps[tiling->count - 1].axis == axis;
    tiling->steps[tiling->count].axis = axis;
    tiling->steps[tiling->count++].extent = extent;
}

static void finish(np_tiling *tiling, const np_grid *grid)
{
    for (uint32_t axis = 0; axis < grid->count; axis++)
        grow(tiling, grid, axis, UINT32_MAX);
}

static void add_tiling(GArray *tilings, np_tiling tiling, const np_grid *grid)
{
    finish(&tiling, grid);
    for (uint32_t i = 0; i < tilings->len; i++)
        if (memcmp(&g_array_index(tilings, np_tiling, i), &tiling, sizeof tiling) == 0)
            return;
    g_array_append_val(tilings, tiling);
}

static void add_strips(GArray *tilings, np_tiling inner, const np_grid *grid, bool all)
{
    static const uint32_t widths[] = {1, 2, 4, 8, 16, 32, 3, 5, 6, 7, 10, 12, 24, 64};
    for (size_t w = 0; w < (all ? G_N_ELEMENTS(widths) : 6); w++) {
        for (uint32_t across = 0; across < grid->count; across++) {
            for (uint32_t along = 0; along < grid->count; along++) {
                np_tiling tiling = inner;
                grow(&tiling, grid, across, widths[w]);
                if (inner.count == 0 && grid->size[along] > 2 * SHORT_STRIP && across != along) {
                    np_tiling cut = tiling;
                    grow(&cut, grid, along, SHORT_STRIP);
                    grow(&cut, grid, across, UINT32_MAX);
                    add_tiling(tilings, cut, grid);
                }
                grow(&tiling, grid, along, UINT32_MAX);
                add_tiling(tilings, tiling, grid);
            }
        }
    }
}

bool np_problem_follows_the_grid(const np_problem *problem)
{
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++) {
        np_pattern pattern = problem->traffic->phases[p].pattern;
        if (pattern == NP_LISTED || pattern == NP_HALVING_DOUBLING || pattern == NP_TREE)
            return false;
    }
    return true;
}

GArray *np_tilings(const np_problem *problem, bool all)
{
    const np_grid *grid = &problem->request->job->hosts;
    GArray *tilings = g_array_new(false, false, sizeof(np_tiling));
    np_tiling none = {0};
    add_tiling(tilings, none, grid);
    add_strips(tilings, none, grid, all);
    for (uint32_t axis = 0; grid->count > 2 && axis < grid->count; axis++) {
        np_tiling inner = {0};
        grow(&inner, grid, axis, UINT32_MAX);
        if (grid->size[axis] <= 64)
            add_strips(tilings, inner, grid, all);
    }
    if (!np_problem_follows_the_grid(problem))
        g_array_append_val(tilings, none);
    return tilings;
}

np_tiling np_random_tiling(const np_grid *grid, np_random *random)
{
    static const uint32_t factors[] = {2, 2, 3, 4, 4, 4, 5, 6, 8, 8, 16, 32};
    np_tiling tiling = {0};
    for (uint32_t steps = 2 + np_random_below(random, 5); steps > 0; steps--) {
        uint32_t axis = np_random_below(random, grid->count);
        uint32_t factor = factors[np_random_below(random, G_N_ELEMENTS(factors))];
        grow(&tiling, grid, axis, extent_after(&tiling, tiling.count, axis) * factor);
    }
    finish(&tiling, grid);
    return tiling;
}

typedef struct {
    const np_tiling *tiling;
    uint32_t stride[NP_AXIS_COUNT];
    uint32_t extent[NP_AXIS_COUNT]; /* of the tile at hand, cut at the grid's edge */
    uint32_t *next;
} tracer;

static void trace_tile(tracer *t, uint32_t steps, uint32_t corner)
{
    uint32_t axis = t->tiling->steps[steps - 1].axis, whole = t->extent[axis];
    uint32_t piece = extent_after(t->tiling, steps - 1, axis);
    for (uint32_t at = 0; at < whole; at += piece) {
        t->extent[axis] = MIN(piece, whole - at);
        if (steps == 1)
            *t->next++ = corner + at * t->stride[axis];
        else
            trace_tile(t, steps - 1, corner + at * t->stride[axis]);
    }
    t->extent[axis] = whole;
}

/* Recursive partitioning from the bottom: each piece joins the one that it exchanges most with. */
typedef struct {
    const np_problem *problem;
    uint32_t *piece_of; /* by position: the first position of its piece */
    uint32_t *next, *last;
    uint32_t *joined; /* by piece: the last round in which it took part */
    double *pull;     /* by piece; all zero between calls */
} merger;

static uint32_t far_end(const np_problem *problem, const np_edge *edge)
{
    return edge->kind != NP_EDGE_MESH
               ? edge->other
               : problem->traffic->phases[edge->phase].meshes[edge->other].positions[0];
}

static uint32_t best_partner(merger *m, uint32_t piece, uint32_t round)
{
    const np_problem *problem = m->problem;
    uint32_t partner = NP_NONE;
    double strongest = 0;
    for (int clearing = 0; clearing <= 1; clearing++) {
        for (uint32_t at = piece; at != NP_NONE; at = m->next[at]) {
            for (size_t e = problem->edge_start[at]; e < problem->edge_start[at + 1]; e++) {
                uint32_t other = m->piece_of[far_end(problem, &problem->edges[e])];
                m->pull[other] = clearing ? 0 : m->pull[other] + problem->edges[e].bytes;
                if (m->joined[other] != round && m->pull[other] > strongest) {
                    strongest = m->pull[other];
                    partner = other;
                }
            }
        }
    }
    return partner;
}

static bool merge_round(merger *m, uint32_t round)
{
    bool merged = false;
    for (uint32_t piece = 0; piece < m->problem->size; piece++) {
        if (m->piece_of[piece] != piece || m->joined[piece] == round)
            continue;
        m->joined[piece] = round;
        uint32_t partner = best_partner(m, piece, round);
        if (partner == NP_NONE)
            continue;
        for (uint32_t at = partner; at != NP_NONE; at = m->next[at])
            m->piece_of[at] = piece;
        m->next[m->last[piece]] = partner;
        m->last[piece] = m->last[partner];
        merged = true;
    }
    return merged;
}

static void follow_flows(const np_problem *problem, uint32_t *curve)
{
    uint32_t size = problem->size;
    g_autofree uint32_t *numbers = g_new0(uint32_t, 4 * size);
    g_autofree double *pull = g_new0(double, size);
    merger m = {problem, numbers, numbers + size, numbers + 2 * size, numbers + 3 * size, pull};
    for (uint32_t position = 0; position < size; position++) {
        m.piece_of[position] = m.last[position] = position;
        m.next[position] = NP_NONE;
    }
    /* A star joins one piece a round, so rounds are limited. */
    for (uint32_t round = 1; round <= 2 * g_bit_storage(size) && merge_round(&m, round);)
        round++;
    for (uint32_t piece = 0; piece < size; piece++)
        for (uint32_t at = piece; m.piece_of[piece] == piece && at != NP_NONE; at = m.next[at])
            *curve++ = at;
}

void np_trace_curve(const np_problem *problem, const np_tiling *tiling, uint32_t *curve)
{
    const np_grid *grid = &problem->request->job->hosts;
    if (tiling->count == 0) {
        follow_flows(problem, curve);
        return;
    }
    tracer t = {tiling, .next = curve};
    for (uint32_t axis = 0; axis < grid->count; axis++) {
        t.stride[axis] = axis == 0 ? 1 : t.stride[axis - 1] * grid->size[axis - 1];
        t.extent[axis] = grid->size[axis];
    }
    trace_tile(&t, tiling->count, 0);
}
