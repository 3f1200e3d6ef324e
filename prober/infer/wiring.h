/* The fitted tree as users get it. */
#pragma once

#include "prober/infer/fit.h"

/* Named, with latencies, and with what was `declared`, which may be NULL. Appends sentences on
 * where the declaration is wrong to the snapshot's notes. */
np_fabric *np_fit_wiring(const np_fit *fit, const np_fabric *declared, np_snapshot *snapshot);
