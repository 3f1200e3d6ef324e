/* The hosts of a host file, as a snapshot knows them. */
#pragma once

#include "base/progress.h"
#include "matrix/snapshot.h"

/* For each name the snapshot's host, or NP_NONE. A user before the name, a domain after it and an
 * address in its place all match, as in a merge. Free with g_free. */
uint32_t *np_listed_match(const np_snapshot *snapshot, char *const *names, uint32_t count);

/* The same as names: each as the snapshot spells it, if it has that host. Both lists end with NULL.
 * Free with g_strfreev. */
char **np_listed_respell(const np_snapshot *snapshot, char *const *names);

/* The ranks on each host that `slots` give a job of `nodes` hosts, or 0 where most hosts state
 * none. Slots that outnumber `gpus`, unless that is 0, count processors and not GPUs. Those of
 * `hosts` that have too few are taken out, with a note. `slots` is by the snapshot's host. */
uint32_t np_listed_share_slots(const uint32_t *slots, uint32_t nodes, uint32_t gpus,
                               uint32_t *hosts, uint32_t *count, np_progress *progress);
