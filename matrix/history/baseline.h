/* What a check holds its measurements against. */
#pragma once

#include "matrix/matrix.h"

/* For each directed link of the snapshot's fabric, its usual rate in `history`, an array of
 * np_snapshot with the oldest first; NaN where none measured it. The rate is a median that leaves
 * out figures more than `tolerance` below those before them, so a fault never becomes usual by
 * lasting. Free with g_free. */
double *np_baseline_rates(const np_snapshot *snapshot, const GPtrArray *history, double tolerance);

/* A pinned snapshot as history. Its declared rates are a promise, so they count as measured. */
np_snapshot *np_baseline_pinned(const np_snapshot *snapshot);
