/* What a probe is told of the topology before it measures. */
#pragma once

#include "ops/context.h"

/* The first there is of: the labels that `label_keys` (which may be NULL) lists, the fabric of
 * `hosts`, the cluster's last imported one, and well-known labels. Leaves `out` NULL if there is
 * none. Hosts also take over the labels of that import which they do not have. */
NP_CHECKED np_status np_probe_prior(np_context *context, const char *label_keys, np_snapshot *hosts,
                                    np_fabric **out, np_error *err);
