/* Combines what several sources know of one cluster. */
#pragma once

#include "matrix/snapshot.h"

/* A host with this alias comes from a list of nodes, whose word on its health replaces the last
 * list's. Such reasons start with NP_KUBERNETES_SAYS. */
#define NP_KUBERNETES_ALIAS "kubernetes-node"
#define NP_KUBERNETES_SAYS "Kubernetes says that "

/* For each host of `other`, the same machine in `snapshot`, or NP_NONE. Hosts match by name, or
 * else by the one host that has the same alias, address or short name, in any letter case and after
 * any "user@". Free with g_free. */
uint32_t *np_snapshot_match_hosts(const np_snapshot *snapshot, const np_snapshot *other);

/* Adds the hosts, runs and notes of `other`, whose wiring replaces the snapshot's unless it is
 * coarser. Hosts that match keep the snapshot's names. Neither may have been stored, and
 * `other` is only fit to be freed afterwards. Returns how many hosts matched. */
uint32_t np_snapshot_merge(np_snapshot *snapshot, np_snapshot *other);
