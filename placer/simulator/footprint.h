/* What a placed job puts on a switched fabric, and how jobs slow each other there.
 *
 * A job's duty on a directed link is the share of its step for which it would keep that directed
 * link full. Jobs are not in step with each other, so a phase gets 1 / (1 + the others' duties) of
 * each directed link. */
#pragma once

#include "matrix/fabric.h"
#include "placer/traffic.h"

typedef struct np_footprint np_footprint;

/* `traffic` lists every flow, with no meshes. `hosts` is by position, and is copied. */
np_footprint *np_footprint_new(const np_fabric *fabric, const np_traffic *traffic,
                               const uint32_t *hosts, double compute_share);
void np_footprint_free(np_footprint *footprint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_footprint, np_footprint_free)

/* Adds the job's duties, times `sign`, to `duty`, which is by directed link, and marks its hosts as
 * taken or, for a negative sign, free. */
void np_footprint_apply(const np_footprint *footprint, int sign, double *duty, bool *taken);

/* A step's time, against that with only the NICs in the way. `applied` says whether `duty` holds
 * the job's own. */
double np_footprint_slowdown(const np_footprint *footprint, const double *duty, bool applied);

/* For each second of unslowed running: all bytes between hosts, and those that leave a leaf. */
void np_footprint_bytes(const np_footprint *footprint, double *all, double *leaving);
