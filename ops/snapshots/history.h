/* A cluster's snapshots over time: listing, pinning, thinning and comparing them. */
#pragma once

#include "base/options.h"
#include "matrix/history/retention.h"
#include "ops/context.h"

/* The fact of a check's run that holds the id of the probe or import that it descends from. */
#define NP_ORIGIN_FACT "origin-snapshot"

extern const np_option_group np_keep_options;      /* --keep */
extern const np_option_group np_tolerance_options; /* --tolerance */
extern const np_option_group np_history_options;   /* --pin, --unpin, --limit */

/* --tolerance as a share. */
NP_CHECKED np_status np_tolerance_read(const np_options *options, double *out, np_error *err);

/* Leaves `out` alone without --keep. */
NP_CHECKED np_status np_keep_read(const np_options *options, np_retention *out, np_error *err);

/* The snapshot that this one descends from through checks: itself, if it has none. */
int64_t np_snapshot_origin(const np_snapshot *snapshot);

/* Deletes what --keep does not keep, if it is given; never the newest snapshot, its origin or the
 * pinned one. */
NP_CHECKED np_status np_history_thin(np_context *context, const np_options *options, int64_t now,
                                     size_t *deleted, np_error *err);

/* The newest snapshots of the settled cluster; all of them for a `limit` of 0. */
NP_CHECKED np_status np_history_list(np_context *context, uint32_t limit, cJSON **out,
                                     np_error *err);

/* Pins and thins as asked, and gives that list. Reads np_history_options and
 * np_keep_options. */
NP_CHECKED np_status np_op_history(np_context *context, const np_options *options, cJSON **out,
                                   np_error *err);

/* An `after` of 0 is the context's snapshot, and a `before` of 0 the one before `after`. Reads
 * np_tolerance_options and np_choice_options. */
NP_CHECKED np_status np_op_diff(np_context *context, const np_options *options, int64_t before,
                                int64_t after, cJSON **out, np_error *err);
