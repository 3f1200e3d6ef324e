/* What reservations and pools leave for the next job. */
#pragma once

#include "ops/context.h"
#include "placer/place.h"
#include "sql/placements.h"

/* The job that asks. */
typedef struct {
    const char *tenant;
    int64_t replaces; /* a record whose hold does not count, or 0 */

    /* The hosts that the job runs on, which count as free; ends with NULL; may be NULL. A
     * reservation of the tenant's that has most of them is the job's own, and does not count. */
    const char *const *own;
    bool any_tenant; /* that reservation may be any tenant's, whose pools then apply */
} np_occupant;

/* Zeroed is empty. */
typedef struct {
    bool *unavailable;   /* by host: held, or in a pool that is not the tenant's; NULL if none is */
    double *others_gbit; /* by directed link; NULL if no job sends anything */
    int64_t max_hosts;   /* the tenant's quota; negative for none */
    uint32_t outside_pools; /* the hosts that are unavailable for their pool */
} np_occupancy;

NP_CHECKED np_status np_occupancy_load(np_context *context, const np_network *network,
                                       const np_occupant *job, np_occupancy *out, np_error *err);
void np_occupancy_clear(np_occupancy *occupancy);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_occupancy, np_occupancy_clear)

/* For each host, whether it is among `names`; NULL if those are. Free with g_free. */
bool *np_mark_hosts(const np_snapshot *snapshot, const char *const *names);

/* For each host, the one of `holders` (np_store_holders) that has it, or NULL. Free with g_free. */
const np_record **np_holders_by_host(const np_context *context, const np_snapshot *snapshot,
                                     const GPtrArray *holders);

/* For each host, whether a reservation in any cluster holds it now. Free with g_free. */
NP_CHECKED np_status np_held_hosts(np_context *context, const np_snapshot *snapshot, bool **out,
                                   np_error *err);

/* Appends an np_uplink_load for each switch whose uplink the placement sends over. */
void np_occupancy_traffic(const np_placement *placement, GArray *traffic);

/* Counts, in place of naming, the hosts that a placement left out as `unavailable` (which may be
 * NULL): which hosts others hold is their business, and the list would dwarf the answer. */
void np_occupancy_hide(np_placement *placement, const bool *unavailable);
