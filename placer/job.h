/* A training job: its ranks, their grid, and what they send in one step.
 *
 * Rank r runs on GPU r % gpus_per_host of the host at position r / gpus_per_host. A placement
 * gives each position a host. placer/traffic.h has the flows between positions. */
#pragma once

#include "base/options.h"
#include "matrix/host.h"

#define NP_MAX_RANKS (1U << 21)

/* --nodes, --gpus-per-node, the degrees, the sizes, --model, --job and --traffic. */
extern const np_option_group np_job_options;

typedef enum {
    NP_AXIS_TENSOR,
    NP_AXIS_CONTEXT,
    NP_AXIS_EXPERT,
    NP_AXIS_DATA,
    NP_AXIS_PIPELINE,
    NP_AXIS_COUNT,
} np_axis;

/* "tp", "cp", "ep", "dp", "pp": indexed by np_axis; ends with NULL. */
extern const char *const np_axis_names[];

/* Fastest-varying first: index = c[0] + size[0] * (c[1] + size[1] * ...). */
typedef struct {
    uint32_t count;
    np_axis axis[NP_AXIS_COUNT];
    uint32_t size[NP_AXIS_COUNT];
} np_grid;

typedef enum {
    NP_RING,             /* the first five are --collective's all-reduces */
    NP_TREE,             /* NCCL's double binary tree */
    NP_HALVING_DOUBLING, /* recursive halving, then doubling */
    NP_HIERARCHICAL,     /* rings within blocks of the group, then rings across them */
    NP_DIRECT,           /* each member sends each other its share, and gets the sum back */
    NP_ALL_TO_ALL,       /* bytes / group_size to each other member */
    NP_TO_NEXT,          /* bytes to the next member, and `wrap_bytes` from the last to the first */
    NP_TO_PREVIOUS,      /* the reverse of that */
    NP_LISTED,           /* `flows` */
} np_pattern;

/* Indexed by np_pattern; ends with NULL. */
extern const char *const np_pattern_names[];

/* Between ranks in a job, where the rail is 0, and between positions in its traffic. */
typedef struct {
    uint32_t from, to;
    uint32_t rail; /* at both ends: NCCL crosses rails inside a host */
    double bytes;
} np_job_flow;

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
} np_job_phase;

/* Never changes once made, so concurrent readers are safe. */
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
} np_job;

/* Fills in what the file of --job says, if there is one. */
NP_CHECKED np_status np_job_read_file(np_options *own, const char *encoding, np_error *err);

/* The text of a config.json, or of the one in a folder. */
NP_CHECKED np_status np_job_read_model(const char *path, const char *encoding, char **out,
                                       np_error *err);

/* `known_gpus` is how many GPUs the hosts are known to have, or 0; --gpus-per-node overrides it.
 * `options` holds np_job_options, and may hold --encoding. */
NP_CHECKED np_status np_job_new(const np_options *options, uint32_t known_gpus, np_job **out,
                                np_error *err);
void np_job_free(np_job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_job, np_job_free)

/* 1 for an axis that the grid lacks. */
uint32_t np_grid_size(const np_grid *grid, np_axis axis);

/* The distance between neighbours along an axis, and where along it an index lies. */
uint32_t np_grid_stride(const np_grid *grid, np_axis axis);
uint32_t np_grid_coordinate(const np_grid *grid, np_axis axis, uint32_t index);

/* The shape, and each phase's pattern and bytes. */
cJSON *np_job_to_json(const np_job *job);
