/* A training job: its ranks, their grid, and what they send in one step.
 *
 * Rank r runs on GPU r % gpus_per_host of the host at position r / gpus_per_host. A placement
 * gives each position a host. placer/traffic.h has the flows between positions. */
#pragma once

#include "matrix/host.h"
#include "placer/job/spec.h"

#define NP_MAX_CALLS 1e6

/* "tp", "cp", "ep", "dp", "pp", "dp_shard": indexed by np_axis; ends with NULL. */
extern const char *const np_axis_names[];

/* Indexed by np_pattern; ends with NULL. */
extern const char *const np_pattern_names[];

/* One pattern, which groups of ranks all run at once. */
typedef struct {
    const char *name; /* "all-reduce", "pipeline forward", ... */
    np_axis axis;
    np_pattern pattern;
    double bytes; /* each rank's buffer, summed over the calls */
    double wrap_bytes;
    uint32_t calls; /* one after another, in a step */
    uint32_t group_size;
    uint32_t *members; /* every rank once: group after group, each ascending */
    GArray *flows;     /* np_job_flow; in place of the groups, for NP_LISTED */

    double overlap; /* the share of the step's compute that it can hide behind */
    double tail;    /* the share of its own time that runs when there is none */

    /* Where the GPU is known: its time on NVLink, which runs beside its time on the network, and
     * what NCCL's calls and hops add to either. */
    double inside_seconds, latency_seconds;
} np_job_phase;

/* Concurrent readers are safe. */
typedef struct {
    uint32_t host_count, gpus_per_host, rank_count;

    /* Each run of this many positions, counted from 0, must share one NVLink domain. It is 1
     * unless --nvlink-hosts says more. */
    uint32_t domain_hosts;
    uint32_t block_hosts; /* of NP_HIERARCHICAL; 0 chooses */
    uint32_t virtual_stages;
    uint32_t connection_streams; /* that share what one rank sends to another on a rail */

    /* Megatron-LM's two grids over the ranks. In the first the expert axis has size 1. In the
     * second the context axis has, and the other two are the experts' own. */
    np_grid dense, expert;

    /* The positions, as far as the ranks' axes divide them evenly. It has no axis of size 1, its
     * sizes multiply to host_count, and an expert group is an axis of its own. */
    np_grid hosts;

    bool sizes_assumed; /* nothing gave a size, so only ratios of times mean anything */
    np_job_phase *phases;
    uint32_t phase_count;

    bool traced; /* so its strategy and the names of its axes are not known */
    np_trace_doubts doubts;

    np_strategy strategy;
    np_backend backend;
    const np_gpu_type *gpu;          /* NULL where it is not known */
    double parameters, memory_bytes; /* of the model, and what one GPU needs; 0 without a model */
    double compute_seconds;          /* one rank's in a step; 0 where it is not known */
    double waiting_seconds;          /* for slower ranks; a measured time includes it */
    bool compute_measured;
    double bubble; /* the time that the pipeline idles, over the time that it works */
} np_job;

NP_CHECKED np_status np_job_new(const np_job_spec *spec, np_job **out, np_error *err);
void np_job_free(np_job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_job, np_job_free)

/* Replaces the estimate with a time that was measured. */
NP_CHECKED np_status np_job_set_compute(np_job *job, double seconds, np_error *err);

/* 1 for an axis that the grid lacks. */
uint32_t np_grid_size(const np_grid *grid, np_axis axis);

/* The distance between neighbours along an axis, and where along it an index lies. */
uint32_t np_grid_stride(const np_grid *grid, np_axis axis);
uint32_t np_grid_coordinate(const np_grid *grid, np_axis axis, uint32_t index);

static inline bool np_job_fits_memory(const np_job *job)
{
    return job->gpu == NULL || job->memory_bytes <= job->gpu->memory_gib * (1 << 30);
}

/* How many different batches the ranks work on. */
static inline uint32_t np_job_data_degree(const np_job *job)
{
    return np_grid_size(&job->dense, NP_AXIS_DATA) * np_grid_size(&job->dense, NP_AXIS_SHARD);
}

/* The shape, and each phase's pattern and bytes. */
cJSON *np_job_to_json(const np_job *job);
