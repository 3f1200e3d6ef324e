/* What a job sends over the network: its ranks' flows folded to host positions and rails, by
 * NCCL's rules. What stays inside a host or an NVLink domain is dropped. */
#pragma once

#include "placer/job.h"

#define NP_MAX_TRAFFIC_FLOWS (1U << 24)

/* An all-to-all, kept whole: each position sends `bytes` to each other. A link with k of them
 * below it carries k * (count - k) * bytes each way. */
typedef struct {
    uint32_t *positions; /* ascending */
    uint32_t count;
    uint32_t rail;
    double bytes;
} np_mesh;

/* How a phase's time on the network lengthens the training step. */
typedef struct {
    double inside_seconds, latency_seconds; /* as in np_job_phase */
    double hidden_seconds;                  /* of compute, that it can hide behind */
    double tail;                            /* as in np_job_phase */
    double stretch;                         /* by the pipeline's bubble */
} np_exposure;

/* Even hidden communication takes processors and memory bandwidth from the compute beside it. */
#define NP_COST_OF_HIDDEN 0.15

static inline double np_exposed_seconds(const np_exposure *exposure, double network_seconds)
{
    double seconds = MAX(network_seconds, exposure->inside_seconds) + exposure->latency_seconds;
    double hidden = MIN((1 - exposure->tail) * seconds, exposure->hidden_seconds);
    return exposure->stretch * (seconds - (1 - NP_COST_OF_HIDDEN) * hidden);
}

/* Flows that run at once. It lasts as long as its fullest link needs, plus `steps` times the
 * one-way latency (half the round trip) of its slowest pair. */
typedef struct {
    const char *name; /* static */
    np_axis axis;
    np_pattern pattern;
    uint32_t steps;
    np_job_flow *flows; /* by sender, receiver and rail, with no repeats and no empty ones */
    size_t flow_count;
    np_mesh *meshes;
    size_t mesh_count;
    double stream_bytes; /* what one stream carries, as a mean over the bytes */
    uint32_t source;     /* the job's phase that it is, or is one round of */
    np_exposure exposure;
} np_traffic_phase;

/* A step is its phases one after another. None is empty; a job on one host has none. */
typedef struct {
    uint32_t host_count, rail_count;
    np_traffic_phase *phases;
    uint32_t phase_count;
    double other_seconds; /* of a training step: compute, and phases that stay on NVLink; or NaN */
} np_traffic;

/* An even all-to-all among `mesh_from` hosts or more becomes a mesh; with NP_NONE, everything is
 * listed as flows. More than NP_MAX_TRAFFIC_FLOWS of those are refused. */
NP_CHECKED np_status np_traffic_new(const np_job *job, uint32_t rail_count, uint32_t mesh_from,
                                    np_traffic **out, np_error *err);

/* Follows a change in the job's compute. Where that is unknown, every phase is wholly exposed. */
void np_traffic_expose(np_traffic *traffic, const np_job *job);

/* No network gives this job a shorter training step. */
double np_job_least_step(const np_job *job);
void np_traffic_free(np_traffic *traffic);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_traffic, np_traffic_free)
