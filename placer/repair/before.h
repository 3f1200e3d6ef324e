/* What a job's step took before its repair, and before the fault. */
#pragma once

#include "placer/repair.h"

/* Sets those of the repair's `faulty_seconds` and `sound_seconds` that can be known, if it replaces
 * a host, or a link is slow. `old` has the job's hosts by position. */
NP_CHECKED np_status np_price_old_hosts(np_network *network, const np_place_request *request,
                                        const uint32_t *old, np_repair *repair, np_error *err);
