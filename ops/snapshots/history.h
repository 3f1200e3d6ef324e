/* A cluster's snapshots over time: listing, pinning, thinning and comparing them. */
#pragma once

#include "base/options.h"
#include "matrix/history/retention.h"
#include "ops/context.h"

/* The fact of a check's run that holds the id of the probe or import that it descends from. */
#define NP_ORIGIN_FACT "origin-snapshot"

extern const np_option_group np_keep_options;      /* --keep */
extern const np_option_group np_tolerance_options; /* --tolerance */
extern const np_option_group np_pin_options;       /* --pin, --unpin */
extern const np_option_group np_history_options;   /* --limit */
extern const np_option_group np_diff_options;      /* --against */

/* --tolerance as a share. */
NP_CHECKED np_status np_tolerance_read(const np_options *options, double *out, np_error *err);

typedef struct {
    bool asked;
    np_retention rule;
} np_thinning;

NP_CHECKED np_status np_thinning_read(const np_options *options, np_thinning *out, np_error *err);

/* The snapshot that this one descends from through checks: itself, if it has none. */
int64_t np_snapshot_origin(const np_snapshot *snapshot);

/* Deletes what the rule does not keep; never the newest snapshot, its origin, the pinned one, or
 * the first probe, which checks are held against. */
NP_CHECKED np_status np_history_thin(np_context *context, const np_thinning *thinning, int64_t now,
                                     size_t *deleted, np_error *err);

typedef struct {
    bool pins;
    int64_t pin; /* 0 unpins */
    np_thinning thinning;
    uint32_t limit; /* of the snapshots to list; 0 for all */
} np_history_request;

/* Reads np_pin_options and np_keep_options. */
NP_CHECKED np_status np_history_changes_read(const np_options *options, np_history_request *out,
                                             np_error *err);

/* Pins and thins as asked, and lists the newest snapshots. */
NP_CHECKED np_status np_op_history(np_context *context, const np_history_request *request,
                                   cJSON **out, np_error *err);

/* np_store_clusters; and np_store_snapshots of the settled cluster, which must exist. */
NP_CHECKED np_status np_op_clusters(np_context *context, GArray **out, np_error *err);
NP_CHECKED np_status np_op_snapshots(np_context *context, int64_t before, uint32_t limit,
                                     GArray **out, np_error *err);

/* Compares the context's snapshot with that of --against, or else with the one before it. Reads
 * np_diff_options, np_tolerance_options and np_choice_options. */
NP_CHECKED np_status np_op_diff(np_context *context, const np_options *options, cJSON **out,
                                np_error *err);
