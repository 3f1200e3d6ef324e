/* How long a rank computes in a step, and how much memory it needs. Matrix products run at a share
 * of the GPU's peak, and the rest at the rate of its memory. */
#include "placer/job/training.h"

#include <math.h>

/* These two were chosen to match NVIDIA's published H100 steps of Llama 3.1 and GPT-3. */
#define SHARE_OF_PEAK 0.66
#define BLOCK_SECONDS 150e-6 /* to start one block's kernels, for both passes */

/* Ranks never keep pace exactly, and the slowest of n is late by about log n. These two were fitted
 * to the order of the layouts in the Ultra-Scale Playbook's runs. */
#define STRAGGLER_SECONDS 10e-3 /* each time that the replicas meet, for each doubling of them */
#define HANDOVER_SECONDS 5e-3   /* each time that a stage waits for its neighbour */

#define HIDDEN_PASSES 20   /* reads and writes of a block's input, for its norm and residual */
#define OPTIMIZER_BYTES 12 /* Adam's two moments, and the weight in 32 bits */
#define LOGIT_BYTES 6      /* in 16 bits, and again in 32 for the loss */
#define RUNTIME_BYTES (3.0 * (1 << 30)) /* CUDA's context, NCCL's buffers and workspaces */

/* Each weight is a multiplication and an addition forward, and two of each backward. */
static double head_flops(const np_model *model)
{
    return 6 * model->vocabulary * model->hidden;
}

/* A causal mask leaves half of the sequence. */
static double attention_flops(const np_training *t)
{
    double seen = t->spec->seq_length / 2.0;
    return 12 * (t->model->attention_width * seen +
                 t->model->windowed_width * fmin(t->model->window, seen));
}

static double layers_flops(const np_training *t)
{
    const np_model *model = t->model;
    double embeddings = (model->tied ? 1 : 2) * model->vocabulary * model->hidden;
    double routed = model->expert_parameters * model->experts_per_token / fmax(model->experts, 1);
    return 6 * (model->dense_parameters - embeddings + routed) + attention_flops(t);
}

double np_training_attention_share(const np_training *t)
{
    return attention_flops(t) / (layers_flops(t) + head_flops(t->model));
}

/* Of a token, where stages hold whole layers and are otherwise as even as can be. */
static double busiest_stage_flops(const np_training *t)
{
    double layers = t->model->layers, head = head_flops(t->model);
    double layer = layers_flops(t) * (t->spec->recompute ? 4 / 3.0 : 1) / layers;
    if (t->model->heads == 0)
        return layers * layer / t->pp;
    double with_head = ceil((layers + head / layer) / t->pp) * layer;
    return fmax(fmin(with_head, ceil(layers / t->pp) * layer + head), head);
}

static double local_parameters(const np_training *t, bool sharded)
{
    return sharded ? t->dense_parameters / t->shards + t->expert_parameters / t->expert_shards
                   : t->dense_parameters + t->expert_parameters;
}

static double hidden_bytes(const np_training *t)
{
    return t->tokens * t->model->hidden * t->element_bytes / (t->splits_sequences ? t->tp : 1);
}

double np_training_compute_seconds(const np_training *t, const np_gpu_type *gpu)
{
    double peak = gpu->teraflops * 1e12 / (t->spec->fp32 ? 2 : 1); /* TF32 */
    double blocks = t->model->blocks / t->pp;
    double products = t->tokens * busiest_stage_flops(t) / t->tp / (SHARE_OF_PEAK * peak);
    /* Each microbatch adds to the gradients, and the optimizer reads and writes all its state. */
    double moved = blocks * HIDDEN_PASSES * hidden_bytes(t) +
                   2 * t->gradient_bytes * local_parameters(t, false);
    double updated = (2 * OPTIMIZER_BYTES + t->gradient_bytes + t->element_bytes) *
                     local_parameters(t, np_spec_shards_optimizer(t->spec));
    return t->microbatches * (products + blocks * BLOCK_SECONDS) +
           (t->microbatches * moved + updated) / (gpu->memory_gb_per_s * 1e9);
}

double np_training_bubble(const np_training *t)
{
    if (t->spec->schedule == NP_ZERO_BUBBLE_V && t->microbatches >= 2 * t->pp - 1)
        return 0;
    return (t->pp - 1) / (t->microbatches * t->virtual_stages);
}

double np_training_waiting_seconds(const np_training *t)
{
    double handovers = t->pp > 1 && np_training_stages_wait(t) ? t->microbatches + t->pp - 1 : 0;
    /* With a sharded optimizer they meet for the gradients, and again for the new weights. */
    double meetings = np_spec_shards_optimizer(t->spec) ? 2 : 1;
    return meetings * STRAGGLER_SECONDS * log2(t->replicas) + 2 * handovers * HANDOVER_SECONDS;
}

static double state_bytes(const np_training *t)
{
    np_strategy strategy = t->spec->strategy;
    double whole = local_parameters(t, false);
    double optimizer = (OPTIMIZER_BYTES - (t->spec->fp32 ? 4 : 0)) *
                       local_parameters(t, np_spec_shards_optimizer(t->spec));
    if (!np_strategy_shards_weights(strategy))
        return optimizer + t->element_bytes * whole +
               t->gradient_bytes * local_parameters(t, strategy == NP_ZERO2);
    /* One layer is in use while the next is gathered. A pipeline keeps them all. */
    double gathered = t->pp > 1 ? whole : 2 * whole / t->model->layers;
    return optimizer + 4 * local_parameters(t, true) +
           (t->element_bytes + t->gradient_bytes) * gathered;
}

/* How many microbatches the first stage holds at once. */
static double in_flight(const np_training *t)
{
    if (t->spec->schedule == NP_GPIPE && t->pp > 1)
        return t->microbatches;
    bool interleaved = t->spec->schedule == NP_1F1B && t->virtual_stages > 1;
    return fmin(t->pp + (interleaved ? (t->pp - 1) / t->virtual_stages : 0), t->microbatches);
}

double np_training_memory_bytes(const np_training *t)
{
    const np_model *model = t->model;
    /* A block keeps its input, before and after the norm. */
    double layer = (2 * model->blocks * hidden_bytes(t) +
                    t->tokens * model->inner_width * t->element_bytes / t->tp) /
                   model->layers;
    double stage = ceil(model->layers / t->pp) * (t->spec->recompute ? hidden_bytes(t) : layer);
    double logits = t->tokens * model->vocabulary * LOGIT_BYTES / t->tp;
    return RUNTIME_BYTES + state_bytes(t) + layer + fmax(in_flight(t) * stage, stage + logits);
}
