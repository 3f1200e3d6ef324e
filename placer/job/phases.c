#include "placer/job/phases.h"

#include "placer/job/grid.h"
#include "placer/job/nccl.h"
#include "placer/job/training.h"
#include <math.h>

#define ASSUMED_BYTES 0x1p30

enum { MAX_PHASES = NP_MAX_EXCHANGES };

/* Its groups lie along its axis and the `other_axes`, a bit set. NULL if it sends nothing. */
static np_job_phase *add_phase(np_job *job, const np_grid *grid, np_job_phase phase,
                               const char *name, np_axis axis, unsigned other_axes,
                               np_pattern pattern)
{
    if (phase.bytes <= 0)
        return NULL;
    g_autofree uint32_t *members = np_grid_groups(grid, 1U << axis | other_axes, &phase.group_size);
    if (phase.group_size == 1)
        return NULL;
    phase.members = g_steal_pointer(&members);
    phase.name = name;
    phase.axis = axis;
    phase.pattern = pattern;
    g_assert(job->phase_count < MAX_PHASES);
    job->phases[job->phase_count] = phase;
    return &job->phases[job->phase_count++];
}

static void add_activations(np_job *job, const np_job_spec *spec, np_exchanges sent)
{
    add_phase(job, &job->dense, sent.tensor, "tensor all-reduce", NP_AXIS_TENSOR, 0, NP_RING);
    add_phase(job, &job->expert, sent.expert_tensor, "expert tensor all-reduce", NP_AXIS_TENSOR, 0,
              NP_RING);
    sent.context.wrap_bytes = sent.context.bytes;
    add_phase(job, &job->dense, sent.context,
              spec->context_all_to_all ? "context all-to-all" : "context ring", NP_AXIS_CONTEXT, 0,
              spec->context_all_to_all ? NP_ALL_TO_ALL : NP_TO_NEXT);
    /* With v virtual stages, data crosses each boundary v times and wraps round v - 1 times. A V
     * turns back in place of that. */
    if (spec->schedule != NP_ZERO_BUBBLE_V)
        sent.pipeline.wrap_bytes +=
            sent.pipeline.bytes * (job->virtual_stages - 1) / job->virtual_stages;
    add_phase(job, &job->dense, sent.pipeline, "pipeline forward", NP_AXIS_PIPELINE, 0, NP_TO_NEXT);
    add_phase(job, &job->dense, sent.pipeline, "pipeline backward", NP_AXIS_PIPELINE, 0,
              NP_TO_PREVIOUS);
    if (spec->dispatcher == NP_DISPATCH_ALL_GATHER)
        add_phase(job, &job->expert, sent.dispatch, "expert all-gather", NP_AXIS_EXPERT,
                  1U << NP_AXIS_TENSOR, NP_RING);
    else
        add_phase(job, &job->expert, sent.dispatch, "all-to-all", NP_AXIS_EXPERT, 0, NP_ALL_TO_ALL);
}

/* Only an all-reduce has trees, and only a model or a trace tells how large each call is. */
static void choose_all_reduce(const np_job *job, const np_job_spec *spec, np_job_phase *phase)
{
    bool scatters = np_spec_shards_optimizer(spec) && spec->strategy != NP_HSDP;
    if (phase != NULL && !spec->has_collective && job->gpu != NULL &&
        (job->parameters > 0 || job->traced) && !spec->stated[NP_AXIS_DATA].given && !scatters &&
        np_nccl_takes_tree(job, phase))
        phase->pattern = NP_TREE;
}

/* Context-parallel ranks hold the same weights, so they share them and their gradients. */
static void add_weights(np_job *job, const np_job_spec *spec, const np_exchanges *sent)
{
    bool hybrid = spec->strategy == NP_HSDP;
    np_axis sharing = hybrid ? NP_AXIS_SHARD : NP_AXIS_DATA;
    unsigned context = 1U << NP_AXIS_CONTEXT;
    add_phase(job, &job->dense, sent->shards, "exchange of shards", sharing, context, NP_RING);
    add_phase(job, &job->expert, sent->expert_shards, "exchange of expert shards", sharing, 0,
              NP_RING);
    choose_all_reduce(job, spec,
                      add_phase(job, &job->dense, sent->gradients, "all-reduce", NP_AXIS_DATA,
                                hybrid ? 0 : context, spec->collective));
    choose_all_reduce(job, spec,
                      add_phase(job, &job->expert, sent->expert_gradients, "expert all-reduce",
                                NP_AXIS_DATA, 0, spec->collective));
}

static void add_traced(np_job *job, const np_job_spec *spec, const np_traced_exchange *exchange)
{
    const struct {
        const char *name;
        np_pattern pattern;
    } kinds[] = {{"sends to the next", NP_TO_NEXT},
                 {"sends to the previous", NP_TO_PREVIOUS},
                 {"all-to-all", NP_ALL_TO_ALL},
                 {"exchange of shards", NP_RING},
                 {"all-reduce", spec->collective}};
    unsigned axes = 0;
    for (uint32_t i = 0; i < job->dense.count; i++)
        axes |= (exchange->axes >> i & 1) << job->dense.axis[i];
    /* A rank at the end of a ring may show only the way round, which is like every other step. */
    np_job_phase sent = {.bytes = exchange->bytes ?: exchange->wrap_bytes,
                         .wrap_bytes = exchange->wrap_bytes,
                         .calls = (uint32_t)fmin(ceil(exchange->calls), NP_MAX_CALLS)};
    np_job_phase *phase = add_phase(job, &job->dense, sent, kinds[exchange->kind].name,
                                    job->dense.axis[g_bit_storage(exchange->axes) - 1], axes,
                                    kinds[exchange->kind].pattern);
    if (exchange->kind == NP_EXCHANGE_ALL_REDUCE)
        choose_all_reduce(job, spec, phase);
}

static np_status apply_stated(const np_job_spec *spec, np_exchanges *sent, bool *given,
                              np_error *err)
{
    const struct {
        const char *flag;
        uint32_t degree;
        np_job_phase *phase;
    } axes[] = {
        [NP_AXIS_TENSOR] = {"tensor-bytes", spec->tp, &sent->tensor},
        [NP_AXIS_CONTEXT] = {"context-bytes", spec->cp, &sent->context},
        [NP_AXIS_EXPERT] = {"alltoall-bytes", spec->ep, &sent->dispatch},
        [NP_AXIS_DATA] = {"allreduce-bytes", 1, &sent->gradients},
        [NP_AXIS_PIPELINE] = {"pipeline-bytes", spec->pp, &sent->pipeline},
    };
    for (np_axis axis = 0; axis < G_N_ELEMENTS(axes); axis++) {
        double bytes = spec->stated[axis].bytes;
        if (!spec->stated[axis].given)
            continue;
        if (bytes > NP_MAX_JOB_BYTES)
            return np_error_set(err, NP_EINVAL, "--%s is over the limit of 1 EiB", axes[axis].flag);
        if (bytes > 0 && axes[axis].degree == 0)
            return np_error_set(err, NP_EINVAL, "--%s needs --%s, the size of its groups",
                                axes[axis].flag, np_axis_names[axis]);
        axes[axis].phase->bytes = bytes;
        axes[axis].phase->wrap_bytes = 0;
        axes[axis].phase->calls = MAX(axes[axis].phase->calls, 1);
        *given = true;
    }
    if (spec->stated[NP_AXIS_DATA].given)
        sent->expert_gradients.bytes = 0;
    return NP_OK;
}

static np_status size_model(np_job *job, const np_job_spec *spec, np_exchanges *sent, np_error *err)
{
    np_training training;
    NP_TRY(np_training_init(&training, job, spec, err));
    np_training_exchanges(&training, job, sent);
    job->parameters = np_model_parameters(&spec->model);
    job->memory_bytes = np_training_memory_bytes(&training);
    job->bubble = np_training_bubble(&training);
    if (job->gpu != NULL && training.tokens > 0) {
        job->compute_seconds = np_training_compute_seconds(&training, job->gpu);
        job->waiting_seconds = np_training_waiting_seconds(&training);
    }
    return NP_OK;
}

np_status np_job_add_phases(np_job *job, const np_job_spec *spec, np_error *err)
{
    job->phases = g_new0(np_job_phase, MAX_PHASES);
    if (spec->trace != NULL) {
        for (uint32_t i = 0; i < spec->trace->exchange_count; i++)
            add_traced(job, spec, &spec->trace->exchanges[i]);
        return NP_OK;
    }
    np_exchanges sent = {0};
    bool given = spec->model.layers > 0;
    if (given)
        NP_TRY(size_model(job, spec, &sent, err));
    else if (spec->global_batch > 0 || spec->seq_length > 0 || spec->strategy != NP_MEGATRON)
        return np_error_set(err, NP_EINVAL,
                            "a batch, a strategy and a mesh's shards need --model or --parameters");
    NP_TRY(apply_stated(spec, &sent, &given, err));
    if (!given) {
        if (np_grid_size(&job->dense, NP_AXIS_DATA) != job->rank_count ||
            np_grid_size(&job->expert, NP_AXIS_DATA) != job->rank_count)
            return np_error_set(err, NP_EINVAL,
                                "parallel degrees need sizes, since the best order depends on "
                                "them: give --model or --parameters, or --allreduce-bytes, "
                                "--pipeline-bytes or --alltoall-bytes");
        sent.gradients = (np_job_phase){.bytes = ASSUMED_BYTES, .calls = 1};
        job->sizes_assumed = true;
    }
    add_activations(job, spec, sent);
    add_weights(job, spec, &sent);
    return NP_OK;
}
