/* What the reservations of a cluster leave for the next job. */
#pragma once

#include "ops/context.h"
#include "placer/place.h"

#define NP_DEFAULT_TENANT "default"

/* Zeroed is empty. */
typedef struct {
    bool *unavailable;   /* by host: held, or in a pool that is not the tenant's; NULL if none is */
    double *others_gbit; /* by lane; NULL if no job sends anything */
    int64_t max_hosts;   /* the tenant's quota; negative for none */
    uint32_t outside_pools; /* the hosts that are unavailable for their pool */
} np_occupancy;

/* The placement `except` does not count. A NULL tenant may use every pool. */
NP_CHECKED np_status np_occupancy_load(np_context *context, const np_network *network,
                                       const char *tenant, int64_t except, int64_t now,
                                       np_occupancy *out, np_error *err);

/* The same, for a job that is running on the hosts `own`, which end with NULL and count as free. A
 * reservation of the tenant's that has most of them is the job's own, and does not count. */
NP_CHECKED np_status np_occupancy_beside(np_context *context, const np_network *network,
                                         const char *tenant, const char *const *own, int64_t now,
                                         np_occupancy *out, np_error *err);
void np_occupancy_clear(np_occupancy *occupancy);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_occupancy, np_occupancy_clear)

/* For each host, whether a reservation in any cluster holds it now. Free with g_free. */
NP_CHECKED np_status np_held_hosts(np_context *context, const np_snapshot *snapshot, bool **out,
                                   np_error *err);

/* What a placement sends over switches' uplinks. Each is named by a host below it and the steps up
 * from there, which still finds it after a new probe has renumbered the switches. */
cJSON *np_occupancy_traffic(const np_placement *placement);

/* Counts, in place of naming, the hosts that a placement left out as `unavailable` (which may be
 * NULL): which hosts others hold is their business, and the list would dwarf the answer. */
void np_occupancy_hide(np_placement *placement, const bool *unavailable);
