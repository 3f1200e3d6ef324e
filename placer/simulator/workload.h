/* The jobs that a simulation replays: read from a trace, drawn from a seed, or some of each. */
#pragma once

#include "base/error.h"
#include <stdbool.h>
#include <stdint.h>

#define NP_MAX_WORKLOAD_JOBS 5000000

typedef struct {
    uint32_t jobs;           /* 0 for the usual number, or the whole trace */
    bool draw_sizes;         /* also for a trace's jobs */
    double load, mean_nodes; /* NaN for the usual */
    double median_s;         /* of drawn durations */
} np_workload;

typedef struct {
    double arrival;  /* seconds after the first job's */
    double duration; /* with nothing but its own NICs or links to slow it */
    uint32_t nodes;
    uint32_t shape[3]; /* zero in a trace that states none */
    uint32_t stages;   /* of its pipeline, on a switched fabric; divides `nodes` */
} np_workload_job;

/* Appends np_workload_job elements, by arrival. Rows that lack a value are counted in `skipped`.
 * `columns` names them where their headings are not recognised, and may be NULL. */
NP_CHECKED np_status np_trace_parse(const char *text, const char *columns, uint32_t gpus_per_node,
                                    GArray *jobs, uint32_t *skipped, np_error *err);

/* np_workload_job elements by arrival, for a cluster of `nodes`. `trace` may be NULL. */
GArray *np_workload_new(const np_workload *workload, const GArray *trace, uint32_t nodes,
                        uint64_t seed);

/* The share of the cluster that the jobs would fill up to the last arrival, if none waited or was
 * slowed. */
double np_workload_load(const GArray *jobs, uint32_t nodes);

/* Says where arrivals, durations, sizes and shapes come from. Free with g_free. */
char *np_workload_describe(const np_workload *workload, const GArray *trace, uint32_t nodes);
