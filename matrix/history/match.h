/* Finds the hosts and links of one snapshot in another. */
#pragma once

#include "matrix/matrix.h"

/* For each host of `snapshot`, its number in `other`; NP_NONE where that has no host of the name,
 * or another machine under it. Free these with g_free. */
uint32_t *np_same_hosts(const np_snapshot *snapshot, const np_snapshot *other);

/* The same for each link of the snapshot's fabric, which it must have. An uplink is the same if it
 * has the same ports below it, of those that both snapshots have; names do not count. */
uint32_t *np_same_links(const np_snapshot *snapshot, const np_snapshot *other);

/* Why two matrices' figures for a metric cannot be compared, or NULL. Free with g_free. */
char *np_why_unlike(const np_matrix *a, const np_matrix *b, np_metric metric);

/* For each switch, an array of the names of the hosts below it, borrowed, in the snapshot's order.
 */
GPtrArray *np_hosts_below(const np_snapshot *snapshot);
