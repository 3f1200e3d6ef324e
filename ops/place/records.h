/* Placements that are on record, and their holds. An id finds its record from any cluster, and a
 * caller that is confined to a tenant finds only that tenant's. */
#pragma once

#include "base/options.h"
#include "ops/context.h"
#include "placer/launch.h"
#include "sql/placements.h"

extern const np_option_group np_hold_options;          /* --ttl */
extern const np_option_group np_record_filter_options; /* --tag */

NP_CHECKED np_status np_ttl_read(const np_options *options, int64_t *out, np_error *err);

/* Also moves the context to the record's cluster. */
NP_CHECKED np_status np_op_record(np_context *context, int64_t id, np_record **out, np_error *err);

/* NP_ECONFLICT unless it holds its hosts. */
NP_CHECKED np_status np_record_expect_held(np_context *context, const np_record *record,
                                           np_error *err);

/* Holds on from now for --ttl, or else for the placement's own. NP_ECONFLICT if the hold has ended.
 */
NP_CHECKED np_status np_op_renew(np_context *context, const np_options *options, int64_t id,
                                 np_record **out, np_error *err);

/* Succeeds also if the hold has ended already, but not if a repair has passed it on. */
NP_CHECKED np_status np_op_release(np_context *context, int64_t id, np_record **out, np_error *err);

/* An array of np_record_to_json, newest first, of the context's cluster and tenant. Without a
 * cluster, those that hold hosts come from all clusters. `tag` is "KEY=VALUE", or NULL. */
NP_CHECKED np_status np_op_list_records(np_context *context, np_record_query query, const char *tag,
                                        cJSON **out, np_error *err);

/* In all clusters. */
NP_CHECKED np_status np_op_count_held_hosts(np_context *context, int64_t *out, np_error *err);

/* Forgets a batch of the records that have held nothing for `age_s`. */
NP_CHECKED np_status np_op_forget_records(np_context *context, double age_s, np_error *err);

/* As docs/api.md gives it. The result borrows from the record. */
cJSON *np_record_to_json(const np_record *record);

/* The same, on one line. Free with g_free. */
char *np_record_print(const np_record *record);

/* A job's hosts, with what a launch file needs to know of them. Zeroed is empty. */
typedef struct {
    np_snapshot *snapshot;
    GArray *hosts; /* the snapshot's uint32_t, in rank order */
    uint32_t gpus_per_host;
} np_ranks;

void np_ranks_clear(np_ranks *ranks);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_ranks, np_ranks_clear)

/* Hosts that `known` lacks are added to a copy of it, by name alone. `known` may be NULL. */
np_ranks np_ranks_of(np_snapshot *known, const char *const *names, uint32_t count,
                     uint32_t gpus_per_host);

/* A record's hosts in `newest`, or if one has left that, in the snapshot that it was placed on. */
NP_CHECKED np_status np_record_ranks(np_context *context, const np_record *record,
                                     np_snapshot *newest, np_ranks *out, np_error *err);

/* np_roster_new, for a roster that borrows from `ranks`. */
NP_CHECKED np_status np_ranks_roster(const np_ranks *ranks, const np_options *options,
                                     np_progress *progress, np_roster **out, np_error *err);
