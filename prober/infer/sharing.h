/* The rates that a fabric gives a round's flows. */
#pragma once

#include "base/random.h"
#include "prober/infer/recording.h"

/* One draw of the hashes. Each stream gets at most `stream_gbit`. `gbit` has room for each flow,
 * and gets 0 for one that has no path. */
void np_predict_rates(const np_fabric *fabric, double stream_gbit, const np_recorded_round *round,
                      np_random *random, double *gbit);

/* What the slowest link between two ports carries; NaN if there is no path. */
double np_lone_gbit(const np_fabric *fabric, uint32_t from, uint32_t to);
