/* A job as its user describes it. Zero leaves a member to its default. */
#pragma once

#include "placer/job/gpus.h"
#include "placer/job/model.h"
#include "placer/job/traced.h"

typedef enum {
    NP_RING,             /* the first five are all-reduces */
    NP_TREE,             /* NCCL's double binary tree */
    NP_HALVING_DOUBLING, /* recursive halving, then doubling */
    NP_HIERARCHICAL,     /* rings within blocks of the group, then rings across them */
    NP_DIRECT,           /* each member sends each other its share, and gets the sum back */
    NP_ALL_TO_ALL,       /* bytes / group_size to each other member */
    NP_TO_NEXT,          /* bytes to the next member, and `wrap_bytes` from the last to the first */
    NP_TO_PREVIOUS,      /* the reverse of that */
    NP_LISTED,           /* `flows` */
} np_pattern;

/* What the data-parallel ranks do with weights and gradients. */
typedef enum { NP_MEGATRON, NP_DDP, NP_FSDP, NP_HSDP, NP_ZERO1, NP_ZERO2, NP_ZERO3 } np_strategy;
#define NP_STRATEGIES "megatron|ddp|fsdp|hsdp|zero1|zero2|zero3"

typedef enum { NP_DISPATCH_ALL_TO_ALL, NP_DISPATCH_ALL_GATHER, NP_DISPATCH_DEEPEP } np_dispatcher;
#define NP_DISPATCHERS "alltoall|allgather|deepep"

typedef enum { NP_1F1B, NP_GPIPE, NP_ZERO_BUBBLE_V } np_schedule;
#define NP_SCHEDULES "1f1b|gpipe|zbv"

typedef enum { NP_ANY_BACKEND, NP_BACKEND_NCCL, NP_BACKEND_GLOO } np_backend;
#define NP_BACKENDS "auto|nccl|gloo"

/* Between ranks in a job, where the rail is 0, and between positions in its traffic. */
typedef struct {
    uint32_t from, to;
    uint32_t rail; /* at both ends: NCCL crosses rails inside a host */
    double bytes;
} np_job_flow;

/* One rank's buffers in a step. It overrides what a model gives. */
typedef struct {
    bool given;
    double bytes;
} np_stated_bytes;

/* It may be copied. Pointers are borrowed. */
typedef struct {
    uint32_t hosts, gpus_per_host;
    uint32_t ranks; /* where the description has a count of its own, which gives the hosts */
    uint32_t nvlink_hosts;
    const np_gpu_type *gpu;

    uint32_t tp, cp, pp, ep, etp;
    uint32_t dp_shard, dp_replicate;
    const char *rank_order; /* axes, fastest-varying first: "tp-cp-ep-dp-pp" */
    bool split_tensor_groups;

    np_strategy strategy;
    np_backend backend;
    np_dispatcher dispatcher;
    np_schedule schedule;
    uint32_t virtual_stages;
    bool sequence_parallel, distributed_optimizer, bf16_gradients, fp32, recompute;
    bool overlap_gradients;  /* which Megatron-LM does only when told to */
    bool context_all_to_all; /* Ulysses, in place of a ring */

    bool has_collective; /* else it is what the library would choose */
    np_pattern collective;
    uint32_t block_hosts, connection_streams;
    double bucket_bytes;

    np_model model; /* with no layers where there is none */
    uint32_t global_batch, micro_batch, seq_length;
    np_stated_bytes stated[NP_AXIS_COUNT];
    GArray *flows;              /* np_job_flow, in place of degrees and sizes */
    const np_traced_job *trace; /* the same */

    double compute_seconds; /* of a step on one rank, in place of the estimate */
} np_job_spec;
