/* Deals a curve out over a tree: each switch takes the longest run that keeps its uplink within a
 * limit on each phase's time, and leaves its other hosts idle. Rails are packed as one. */
#pragma once

#include "placer/search/curves.h"
#include "placer/search/scope.h"

#define NP_NO_LIMIT 1e200

/* One thread uses a packer. */
typedef struct np_packer np_packer;

np_packer *np_packer_new(const np_scope *scope);
void np_packer_free(np_packer *packer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_packer, np_packer_free)

void np_packer_set_curve(np_packer *packer, const np_tiling *tiling);

/* Whether the curve's first `count` positions fit. If so, `seconds` has each phase's fullest link,
 * and after them the bytes that go up out of switches.
 * `random`, if not NULL, varies the order in which switches are filled. */
bool np_packer_run(np_packer *packer, const double *limits, uint32_t count, np_random *random,
                   double *seconds);

/* What the last run placed. Borrowed. */
const uint32_t *np_packer_order(const np_packer *packer);
double np_packer_work(const np_packer *packer);
