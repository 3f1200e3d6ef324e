/* One workload on one cluster, under several policies and seeds. */
#pragma once

#include "base/progress.h"
#include "matrix/snapshot.h"
#include "placer/job.h"
#include "placer/simulator/summary.h"

#define NP_MAX_SEEDS 1000

typedef struct {
    np_workload workload;
    const char *policies; /* names between commas; NULL for all */
    double compute_share, wait_factor;
    uint32_t first_seed, seed_count;
} np_simulation_settings;

typedef struct {
    const char *name;    /* static */
    np_summary *of_seed; /* one for each seed */
    np_summary mean;
} np_policy_result;

typedef struct {
    bool torus;
    char *cluster, *workload; /* in words */
    uint32_t nodes;
    double load, compute_share;
    uint32_t first_seed, seed_count;
    np_policy_result *policies;
    uint32_t policy_count;
} np_simulation;

/* Each job is like `job`, but for
 * its hosts and stages. `trace` may be NULL. Busy hosts count as free. Only decisions' times vary
 * from run to run. */
NP_CHECKED np_status np_simulate(np_snapshot *snapshot, const np_simulation_settings *settings,
                                 const np_job_spec *job, const GArray *trace, np_progress *progress,
                                 np_simulation **out, np_error *err);
void np_simulation_free(np_simulation *simulation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_simulation, np_simulation_free)
