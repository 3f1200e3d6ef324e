/* Which parallel degrees suit a model, a batch and a count of hosts on this network. */
#pragma once

#include "placer/place.h"

#define NP_MAX_PLANNED_RANKS 32768

/* Ranks the layouts that fit in memory by their placed training step, and describes the best
 * `count` as an array, and then the best of a framework that has none among them. Degrees, a
 * micro-batch or a strategy that `spec` states are kept. `request` needs no job. */
NP_CHECKED np_status np_rank_layouts(np_network *network, np_place_request request,
                                     const np_job_spec *spec, uint32_t count, cJSON **out,
                                     np_error *err);
