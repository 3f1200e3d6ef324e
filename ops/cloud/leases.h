/* Listing, releasing and collecting leases.
 *
 * All three work on the store's leases, each in its own cloud. With --provider they work on
 * that provider's only, and also on whatever carries a lease's tag in the place that the options
 * name. They go on past a lease that fails, set `out` in any case, and return the first failure. */
#pragma once

#include "cloud/cloud.h"
#include "ops/context.h"

extern const np_option_group np_gc_options;            /* --dry-run */
extern const np_option_group np_release_lease_options; /* --gone */

/* How long past its deadline a lease is still searched for instances that turned up late. */
enum { NP_LEASE_SETTLING_S = 3600 };

/* {"leases": [{"id", "provider", "state", "deadline", "instances": [...], ...}]} */
NP_CHECKED np_status np_op_cloud_list(np_context *context, const np_options *options, cJSON **out,
                                      np_error *err);

/* These two give {"dry_run", "released": [{"lease", "id", "kind"}], "waiting": [{"lease", "why"}]}.
 * The first releases kept instances too; `ids` ends with NULL. */
NP_CHECKED np_status np_op_cloud_release(np_context *context, const np_options *options,
                                         const char *const *ids, cJSON **out, np_error *err);
NP_CHECKED np_status np_op_cloud_gc(np_context *context, const np_options *options, cJSON **out,
                                    np_error *err);

/* `gc` for one lease. */
NP_CHECKED np_status np_op_cloud_collect(np_context *context, const np_options *options,
                                         const char *id, cJSON **out, np_error *err);
