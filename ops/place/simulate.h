/* Replaying jobs on a cluster, from options. */
#pragma once

#include "ops/place/job.h"
#include "placer/simulator/design.h"
#include "placer/simulator/simulation.h"

/* Every group that np_op_simulate and np_designs_compare read. */
#define NP_SIMULATE_GROUPS                                                                         \
    &np_design_options, &np_workload_options, &np_simulation_options, &np_job_options

/* `stored` is the cluster for --fabric stored, and otherwise NULL. */
NP_CHECKED np_status np_op_simulate(np_snapshot *stored, const np_options *options,
                                    np_progress *progress, np_simulation **out, np_error *err);
