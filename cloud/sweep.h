/* Releases what a lease should no longer hold. Every release goes through here. */
#pragma once

#include "cloud/cloud.h"

typedef struct {
    const char *lease;
    GHashTable *spared; /* IDs that stay whatever their tags say; may be NULL */
    bool committed;     /* NP_CHOSEN counts as kept even if nothing listed is NP_KEPT */
    bool kept_too;      /* on the user's word. Their disks are still left: those hold data. */
    bool leftovers;     /* also disks, NICs and groups, waiting for them to come free */
    bool dry_run;
    uint32_t expected; /* live instances to wait for, should fewer be listed */
} np_sweep;

/* Whether the sweep leaves it. `committed` is np_instances_committed of its lease's listing. */
bool np_sweep_spares(const np_sweep *sweep, const np_instance *instance, bool committed);

/* Adds a copy of the ID, lease and kind of each that it releases to `released`, which may be NULL.
 */
NP_CHECKED np_status np_cloud_sweep(np_cloud *cloud, const np_sweep *sweep, GPtrArray *released,
                                    np_error *err);

/* Whether a listing has anything that the sweep would take, and that will not end by itself. */
bool np_sweep_finds_costs(const np_sweep *sweep, const GPtrArray *listed);
