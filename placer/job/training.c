/* What each framework exchanges in a step of a model, with balanced experts and stages. A gather
 * or a reduce-scatter counts as half of a ring all-reduce, in bytes and in calls. */
#include "placer/job/training.h"

#include <math.h>

#define BACKWARD_SHARE (2 / 3.0)
#define DDP_BUCKET_BYTES (25 << 20)      /* bucket_cap_mb */
#define DDP_FIRST_BUCKET_BYTES (1 << 20) /* so that the exchange starts early */
#define MEGATRON_BUCKET_ELEMENTS 40e6    /* or a million for each rank, if that is more */
#define ZERO_BUCKET_ELEMENTS 5e8         /* reduce_bucket_size */
#define TENSORS_IN_A_BLOCK 3             /* a bucket holds whole ones */

static np_status check_divides(const char *degree, double size, double count, const char *what,
                               np_error *err)
{
    if (fmod(count, size) != 0)
        return np_error_set(err, NP_EINVAL, "%s is %.0f, which does not divide %s, %.0f", degree,
                            size, what, count);
    return NP_OK;
}

static np_status check_fit(const np_training *t, np_error *err)
{
    const np_job_spec *spec = t->spec;
    const np_model *model = t->model;
    bool sends_activations = t->tp * t->cp * t->pp * t->ep > 1;
    if ((spec->global_batch == 0) != (spec->seq_length == 0) ||
        (spec->global_batch == 0 && sends_activations))
        return np_error_set(err, NP_EINVAL, "this job needs --global-batch and --seq-length");
    if (t->ep > 1 && model->expert_layers == 0)
        return np_error_set(err, NP_EINVAL, "--ep is %.0f, but the model has no experts", t->ep);
    /* The embedding and the loss may each have a chunk to themselves. */
    if (model->heads > 0 && t->pp * t->virtual_stages > model->layers + 2)
        return np_error_set(err, NP_EINVAL,
                            "--pp x --virtual-stages is %.0f, but the model has %.0f layers",
                            t->pp * t->virtual_stages, model->layers);
    NP_TRY(check_divides("--ep", t->ep, model->experts, "the model's experts", err));
    NP_TRY(check_divides("--tp", t->tp, model->heads, "the model's attention heads", err));
    return check_divides("--micro-batch x the data-parallel degree",
                         MAX(spec->micro_batch, 1) * t->replicas, spec->global_batch,
                         "--global-batch", err);
}

static bool is_deepspeed(np_strategy strategy)
{
    return strategy == NP_ZERO1 || strategy == NP_ZERO2 || strategy == NP_ZERO3;
}

np_status np_training_init(np_training *training, const np_job *job, const np_job_spec *spec,
                           np_error *err)
{
    np_axis sharing = spec->strategy == NP_HSDP ? NP_AXIS_SHARD : NP_AXIS_DATA;
    double batch = MAX(spec->micro_batch, 1), replicas = np_job_data_degree(job);
    np_training t = {
        .spec = spec,
        .model = &spec->model,
        .tp = np_grid_size(&job->dense, NP_AXIS_TENSOR),
        .cp = np_grid_size(&job->dense, NP_AXIS_CONTEXT),
        .pp = np_grid_size(&job->dense, NP_AXIS_PIPELINE),
        .ep = np_grid_size(&job->expert, NP_AXIS_EXPERT),
        .etp = np_grid_size(&job->expert, NP_AXIS_TENSOR),
        .virtual_stages = job->virtual_stages,
        .replicas = replicas,
        .expert_shards = np_grid_size(&job->expert, sharing),
        .microbatches = fmax(spec->global_batch / (batch * replicas), 1),
        .element_bytes = spec->fp32 ? 4 : 2,
        /* Megatron-LM trains experts under tensor parallelism only with sequence parallelism. */
        .splits_sequences = spec->sequence_parallel || spec->model.expert_layers > 0,
    };
    t.shards = np_grid_size(&job->dense, sharing) * t.cp;
    t.tokens = batch * spec->seq_length / t.cp;
    t.dense_parameters = t.model->dense_parameters / (t.tp * t.pp);
    t.expert_parameters = t.model->expert_parameters / (t.etp * t.ep * t.pp);
    t.gradient_bytes = spec->bf16_gradients           ? 2
                       : is_deepspeed(spec->strategy) ? t.element_bytes
                                                      : 4;
    *training = t;
    return check_fit(training, err);
}

static void size(np_job_phase *phase, double bytes, double calls, double overlap)
{
    phase->bytes = bytes;
    phase->calls = (uint32_t)fmin(ceil(calls), NP_MAX_CALLS);
    phase->overlap = overlap;
}

/* How many nodes of its expert group a token goes to. DeepEP sends it once to each. */
static double nodes_reached(const np_training *t, const np_job *job)
{
    const np_model *model = t->model;
    double nodes = fmin(ceil(t->ep * t->etp / (job->gpus_per_host * job->domain_hosts)), t->ep);
    if (model->expert_groups > 0)
        nodes = fmin(nodes, model->groups_per_token * ceil(nodes / model->expert_groups));
    return nodes * (1 - pow(1 - 1 / nodes, model->experts_per_token));
}

static void size_dispatch(const np_training *t, const np_job *job, double passes, np_exchanges *out)
{
    double layers = passes * t->microbatches * t->model->expert_layers / t->pp;
    double tokens = t->tokens / t->tp * t->model->expert_hidden * t->element_bytes;
    if (t->spec->dispatcher == NP_DISPATCH_ALL_GATHER) {
        size(&out->dispatch, layers * tokens * t->etp * t->ep, layers, 0);
        return;
    }
    double routed = t->model->experts_per_token * tokens;
    size(&out->expert_tensor, layers * routed * t->etp, layers, 0);
    if (t->spec->dispatcher == NP_DISPATCH_DEEPEP)
        routed = nodes_reached(t, job) * tokens;
    size(&out->dispatch, 2 * layers * routed, 2 * layers, 0);
}

static void size_activations(const np_training *t, const np_job *job, np_exchanges *out)
{
    const np_model *model = t->model;
    double passes = t->spec->recompute ? 3 : 2;
    double activation = t->tokens * model->hidden * t->element_bytes;
    double blocks = passes * t->microbatches * model->blocks / t->pp;
    size(&out->tensor, blocks * activation, blocks, 0);
    size_dispatch(t, job, passes, out);

    double layers = t->microbatches * model->layers / t->pp;
    double each_width = t->microbatches * t->tokens * t->element_bytes / (t->tp * t->pp);
    /* The backward pass sends the keys' and values' gradients round the ring with them. */
    if (t->spec->context_all_to_all)
        size(&out->context,
             2 * passes * (model->attention_width + model->key_value_width) * each_width,
             2 * passes * layers, 0);
    else
        size(&out->context, 2 * (passes + 1) * (t->cp - 1) * model->key_value_width * each_width,
             passes * layers * (t->cp - 1), np_training_attention_share(t));

    double crossings = t->microbatches * t->virtual_stages;
    bool waits = np_training_stages_wait(t);
    size(&out->pipeline, crossings * activation / (t->splits_sequences ? t->tp : 1), crossings,
         waits ? 0 : (1 - BACKWARD_SHARE) * fmax(1 - t->pp / crossings, 0));
    /* The first and the last stage add up their gradients of a tied embedding. */
    if (model->tied && t->spec->schedule != NP_ZERO_BUBBLE_V)
        out->pipeline.wrap_bytes = model->vocabulary * model->hidden * t->gradient_bytes / t->tp;
}

static double count_buckets(const np_training *t, double parameters)
{
    if (t->spec->strategy == NP_MEGATRON && !t->spec->overlap_gradients)
        return 1;
    double bytes = t->gradient_bytes * fmax(MEGATRON_BUCKET_ELEMENTS, 1e6 * t->shards);
    if (t->spec->strategy != NP_MEGATRON)
        bytes = is_deepspeed(t->spec->strategy) ? t->gradient_bytes * ZERO_BUCKET_ELEMENTS
                                                : DDP_BUCKET_BYTES;
    if (t->spec->bucket_bytes > 0)
        bytes = t->spec->bucket_bytes;
    return ceil(fmin(parameters * t->gradient_bytes / bytes,
                     TENSORS_IN_A_BLOCK * t->model->blocks / t->pp));
}

/* The share of a step that lies after a stage's first gradients are final: its last microbatch, or
 * with interleaving the last of each chunk. */
static double last_pass_share(const np_training *t)
{
    return fmin((t->virtual_stages > 1 ? t->pp : 1) / t->microbatches, 1);
}

/* As a share of an all-reduce. gloo has no reduce-scatter, so PyTorch all-reduces the buffer. */
static double scatter_share(const np_training *t)
{
    return t->spec->backend == NP_BACKEND_GLOO ? 1 : 0.5;
}

/* Each layer is gathered for both passes of each microbatch, and its gradients are scattered. In a
 * pipeline it stays gathered for the step. The first gather and the last scatter hide nowhere, and
 * nothing does without a GPU's streams. */
static void size_sharded(const np_training *t, double parameters, np_job_phase *shards,
                         np_job_phase *replicas, double shard_count)
{
    double layers = ceil(t->model->layers / t->pp);
    double times = t->pp > 1 ? 1 : t->microbatches, gathers = t->pp > 1 ? 1 : 2;
    double overlap = (t->pp > 1 ? last_pass_share(t) : 1) * (1 - 1 / (layers + 1));
    if (t->spec->backend == NP_BACKEND_GLOO)
        overlap = 0;
    size(shards,
         times * parameters *
             (gathers * t->element_bytes / 2 + scatter_share(t) * t->gradient_bytes),
         times * layers * (gathers / 2 + scatter_share(t)), overlap);
    if (t->spec->strategy == NP_HSDP)
        size(replicas, times * parameters * t->gradient_bytes / shard_count, times * layers,
             BACKWARD_SHARE * overlap);
    shards->tail = replicas->tail = 1 / (times * (layers + 1));
}

/* Gradients go in buckets behind the last backward pass, and updated shards of the weights behind
 * the first forward pass. ZeRO-2 keeps no whole gradients, so it scatters each microbatch's.
 * The last bucket hides nowhere, and holds the whole `embedding`. */
static void size_replicated(const np_training *t, double parameters, double embedding,
                            np_job_phase *gradients)
{
    if (parameters == 0)
        return;
    double buckets = count_buckets(t, parameters), bytes = parameters * t->gradient_bytes;
    double early = 1 - 1 / buckets, weights = parameters * t->element_bytes, last = 1 / buckets;
    if (t->spec->strategy == NP_DDP && t->spec->bucket_bytes == 0 &&
        bytes > DDP_FIRST_BUCKET_BYTES) {
        early = 1 - DDP_FIRST_BUCKET_BYTES / bytes;
        last *= early;
    }
    gradients->tail = fmin(fmax(last, embedding / parameters), 1) /
                      (t->spec->strategy == NP_ZERO2 ? t->microbatches : 1);
    if (t->spec->strategy == NP_ZERO2)
        size(gradients, t->microbatches * scatter_share(t) * bytes + weights / 2,
             (t->microbatches + 1) * buckets / 2, BACKWARD_SHARE * early);
    else if (np_spec_shards_optimizer(t->spec))
        size(gradients, scatter_share(t) * bytes + weights / 2, buckets,
             last_pass_share(t) * early);
    else
        size(gradients, bytes, buckets, BACKWARD_SHARE * last_pass_share(t) * early);
}

void np_training_exchanges(const np_training *t, const np_job *job, np_exchanges *out)
{
    size_activations(t, job, out);
    bool same_groups = t->ep == 1 && t->etp == t->tp;
    double experts = same_groups ? 0 : t->expert_parameters;
    double dense = t->dense_parameters + t->expert_parameters - experts;
    if (np_strategy_shards_weights(t->spec->strategy)) {
        size_sharded(t, dense, &out->shards, &out->gradients, t->shards);
        size_sharded(t, experts, &out->expert_shards, &out->expert_gradients, t->expert_shards);
    } else {
        size_replicated(t, dense, t->model->vocabulary * t->model->hidden / t->tp, &out->gradients);
        size_replicated(t, experts, 0, &out->expert_gradients);
    }
}
