/* Choosing hosts and their order, from options. */
#pragma once

#include "matrix/choice.h"
#include "ops/occupancy.h"
#include "ops/shape.h"
#include "ops/wait.h"

extern const np_option_group
    np_place_options_group; /* --hosts, --objective, --effort, --seed, ... */
extern const np_option_group np_constraint_options;

/* Every group that the calls below read, for a command's list of groups. */
#define NP_PLACE_GROUPS                                                                            \
    &np_job_options, &np_place_options_group, &np_constraint_options, &np_shape_options,           \
        &np_wait_options, &np_choice_options

/* What options do not say. Zeroed is an empty cluster and no date; see np_place_request. */
typedef struct {
    const bool *unavailable;
    const double *others_gbit;
    int64_t now;
    np_progress *progress;
    const char *tenant;     /* whose pools and reservations a diagnosis keeps to; NULL for any */
    const char *allocation; /* a host list that stands in for a missing --hosts; may be NULL */
} np_place_setting;

/* For a user at a shell: today, inside the Slurm allocation if there is one. */
np_place_setting np_place_setting_here(const np_context *context);

/* np_listed_host for each of --hosts, or else of `allocation`. Leaves `out` NULL with neither. */
NP_CHECKED np_status np_read_listed_hosts(const np_options *options, const char *allocation,
                                          GArray **out, np_error *err);

/* A request and what it borrows, but for the options, which must outlive it. */
typedef struct {
    np_place_request request;
    np_job *job;
    uint32_t *offered;
    np_occupancy occupancy;
    np_placement *placement; /* NULL until it is placed */
    np_wait_advice advice;
} np_placed_job;

void np_placed_job_free(np_placed_job *placed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_placed_job, np_placed_job_free)

/* Builds the job and the request, and places nothing. `setting` may be NULL. */
NP_CHECKED np_status np_place_prepare(const np_network *network, const np_options *options,
                                      const np_place_setting *setting, np_placed_job **out,
                                      np_error *err);

/* Prepares and places, with no store. Safe across threads. */
NP_CHECKED np_status np_op_place_on(np_network *network, const np_options *options,
                                    const np_place_setting *setting, np_placed_job **out,
                                    np_error *err);

/* The network of the context's snapshot; --hosts chooses the cluster if none is named. */
NP_CHECKED np_status np_place_load(np_context *context, const np_options *options, np_network **out,
                                   np_error *err);

/* Places as of today, around the hosts and the traffic of the cluster's reservations. */
NP_CHECKED np_status np_op_place_here(np_context *context, np_network *network,
                                      const np_options *options, np_placed_job **out,
                                      np_error *err);

/* Loads, and does the same. Only the chosen hosts have their facts. */
NP_CHECKED np_status np_op_place(np_context *context, const np_options *options,
                                 np_placed_job **out, np_error *err);

/* np_placement_to_json, with the job. */
cJSON *np_placed_job_to_json(const np_placed_job *placed);
