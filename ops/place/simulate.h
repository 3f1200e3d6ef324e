/* Replaying jobs on a cluster that exists or is on paper. */
#pragma once

#include "ops/place/job.h"
#include "placer/simulator/design.h"
#include "placer/simulator/simulation.h"

extern const np_option_group np_design_options, np_workload_options, np_simulation_options;

#define NP_SIMULATE_GROUPS                                                                         \
    &np_design_options, &np_workload_options, &np_simulation_options, &np_job_options

/* It borrows from the options that it was read from. */
typedef struct {
    np_design design;
    const char *torus_size; /* as it was given */
    bool states_gpus;       /* so that the design's count overrides a stored cluster's */
    np_simulation_settings settings;
    const char *trace, *columns, *encoding; /* each may be NULL */
    const np_options *job;                  /* for np_job_describe */
} np_simulate_request;

NP_CHECKED np_status np_simulate_request_read(const np_options *options, bool compares_designs,
                                              np_simulate_request *out, np_error *err);

/* Appends np_design_verdict elements. */
NP_CHECKED np_status np_op_compare_designs(const np_simulate_request *request,
                                           np_progress *progress, GArray *verdicts, np_error *err);

/* `stored` is the cluster for --fabric stored, and otherwise NULL. */
NP_CHECKED np_status np_op_simulate(np_snapshot *stored, const np_simulate_request *request,
                                    np_progress *progress, np_simulation **out, np_error *err);
