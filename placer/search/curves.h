/* A curve lists all of a job's positions so that any run of it is a compact piece of the job. */
#pragma once

#include "base/random.h"
#include "placer/search/problem.h"

#define NP_MAX_TILING_STEPS (3 * NP_AXIS_COUNT)

/* Nested tiles of the job's grid, innermost first. Each step grows the tile along one axis to the
 * given extent, which need not divide the axis. A tiling with no steps follows the flows instead.
 */
typedef struct {
    uint32_t count;
    struct {
        uint32_t axis, extent;
    } steps[NP_MAX_TILING_STEPS];
} np_tiling;

/* Whether all traffic runs in rings, chains or all-to-alls along the axes, which tiles suit. */
bool np_problem_follows_the_grid(const np_problem *problem);

/* The rank order first, then strips of many widths along each axis; `all` adds odd widths and the
 * tiling that follows the flows. */
GArray *np_tilings(const np_problem *problem, bool all);
np_tiling np_random_tiling(const np_grid *grid, np_random *random);

void np_trace_curve(const np_problem *problem, const np_tiling *tiling, uint32_t *curve);
