/* Placements that are on record, and their holds. Records are JSON as docs/api.md gives it: the
 * placement, with `id`, `state`, `tenant`, `tags` and `expires`. The context's cluster must be
 * settled. Where a tenant narrows a search, NULL stands for every tenant. */
#pragma once

#include "base/options.h"
#include "ops/context.h"

extern const np_option_group np_hold_options; /* --ttl */

NP_CHECKED np_status np_ttl_read(const np_options *options, int64_t *out, np_error *err);

/* Moves the members of `from` that `into` lacks. */
void np_record_merge(cJSON *into, cJSON *from);

/* NP_ECONFLICT unless it holds its hosts at `now`. `expires` gets until when, and may be NULL. */
NP_CHECKED np_status np_record_expect_held(np_context *context, const char *tenant, int64_t id,
                                           int64_t now, int64_t *expires, np_error *err);

NP_CHECKED np_status np_op_placement(np_context *context, const char *tenant, int64_t id,
                                     cJSON **out, np_error *err);

/* Holds on from now for --ttl, or else for the placement's own. NP_ECONFLICT if the hold has ended.
 */
NP_CHECKED np_status np_op_renew(np_context *context, const np_options *options, const char *tenant,
                                 int64_t id, cJSON **out, np_error *err);

/* Succeeds also if the hold has ended already. */
NP_CHECKED np_status np_op_release(np_context *context, const char *tenant, int64_t id, cJSON **out,
                                   np_error *err);

/* A record's hosts in rank order, as the snapshot's uint32_t. NP_ECONFLICT if one has left. */
NP_CHECKED np_status np_record_hosts(const cJSON *record, const np_snapshot *snapshot, GArray **out,
                                     np_error *err);
