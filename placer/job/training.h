/* A model's training step on one rank: its exchanges, its compute and its memory. */
#pragma once

#include "placer/job.h"

/* What all three are worked out from. */
typedef struct {
    const np_job_spec *spec;
    const np_model *model;
    double tp, cp, pp, ep, etp, virtual_stages, replicas;
    double shards, expert_shards; /* the ranks that may divide one copy of a rank's state */
    double microbatches;          /* in a step */
    double tokens;                /* of one, on this rank; 0 where no batch is given */
    double dense_parameters, expert_parameters; /* of this rank's tensor slice and stage */
    double element_bytes, gradient_bytes;
    bool splits_sequences; /* between blocks, over the tensor group */
} np_training;

/* The job's grids must be laid out. Refuses degrees that do not divide the model or the batch. */
NP_CHECKED np_status np_training_init(np_training *training, const np_job *job,
                                      const np_job_spec *spec, np_error *err);

/* Phases with their bytes, calls and overlap, and no groups yet. */
typedef struct {
    np_job_phase tensor, expert_tensor, context, pipeline, dispatch;
    np_job_phase shards, expert_shards, gradients, expert_gradients;
} np_exchanges;

void np_training_exchanges(const np_training *training, const np_job *job, np_exchanges *out);

static inline bool np_strategy_shards_weights(np_strategy strategy)
{
    return strategy == NP_FSDP || strategy == NP_HSDP || strategy == NP_ZERO3;
}

static inline bool np_spec_shards_optimizer(const np_job_spec *spec)
{
    return spec->distributed_optimizer ||
           (spec->strategy != NP_MEGATRON && spec->strategy != NP_DDP);
}

/* Plain 1F1B waits for each transfer. The others have another microbatch to work on. */
static inline bool np_training_stages_wait(const np_training *training)
{
    return training->spec->schedule == NP_1F1B && training->virtual_stages == 1;
}

/* compute.c. Of the busiest stage. */
double np_training_compute_seconds(const np_training *training, const np_gpu_type *gpu);
double np_training_attention_share(const np_training *training);
double np_training_memory_bytes(const np_training *training);

/* The time that a pipeline idles, over the time that it works. */
double np_training_bubble(const np_training *training);

/* The time in a step that ranks wait for slower ones, on any network. */
double np_training_waiting_seconds(const np_training *training);
