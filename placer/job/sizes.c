#include "placer/job/sizes.h"

#include "placer/job/grid.h"
#include <math.h>

#define ASSUMED_BYTES 0x1p30
#define MAX_CALLS 1e6

enum { MAX_PHASES = 8 };

static void add_phase(np_job *job, const np_grid *grid, np_exchange exchange, np_job_phase phase)
{
    unsigned axes = 1U << phase.axis;
    /* Context-parallel ranks hold the same weights, so they share their gradients too. */
    if (phase.axis == NP_AXIS_DATA)
        axes |= 1U << NP_AXIS_CONTEXT;
    if (exchange.bytes <= 0)
        return;
    g_autofree uint32_t *members = np_grid_groups(grid, axes, &phase.group_size);
    if (phase.group_size == 1)
        return;
    phase.members = g_steal_pointer(&members);
    phase.bytes = exchange.bytes;
    phase.calls = (uint32_t)fmin(ceil(exchange.calls), MAX_CALLS);
    job->phases[job->phase_count++] = phase;
}

static void add_phases(np_job *job, const np_job_sizes *sizes, np_pattern all_reduce)
{
    /* With v virtual stages, data crosses each boundary v times and wraps round v - 1 times. */
    double wrap = sizes->pipeline.bytes * (job->virtual_stages - 1) / job->virtual_stages;
    job->phases = g_new0(np_job_phase, MAX_PHASES);
    add_phase(job, &job->dense, sizes->tensor,
              (np_job_phase){"tensor all-reduce", NP_AXIS_TENSOR, NP_RING});
    add_phase(job, &job->expert, sizes->expert_tensor,
              (np_job_phase){"expert tensor all-reduce", NP_AXIS_TENSOR, NP_RING});
    add_phase(job, &job->dense, sizes->context,
              (np_job_phase){"context ring", NP_AXIS_CONTEXT, NP_TO_NEXT,
                             .wrap_bytes = sizes->context.bytes});
    add_phase(job, &job->dense, sizes->pipeline,
              (np_job_phase){"pipeline forward", NP_AXIS_PIPELINE, NP_TO_NEXT, .wrap_bytes = wrap});
    add_phase(
        job, &job->dense, sizes->pipeline,
        (np_job_phase){"pipeline backward", NP_AXIS_PIPELINE, NP_TO_PREVIOUS, .wrap_bytes = wrap});
    add_phase(job, &job->expert, sizes->alltoall,
              (np_job_phase){"all-to-all", NP_AXIS_EXPERT, NP_ALL_TO_ALL});
    add_phase(job, &job->dense, sizes->gradients,
              (np_job_phase){"all-reduce", NP_AXIS_DATA, all_reduce});
    add_phase(job, &job->expert, sizes->expert_gradients,
              (np_job_phase){"expert all-reduce", NP_AXIS_DATA, all_reduce});
}

static np_status read_size_flags(const np_options *options, np_job_sizes *sizes, bool *given,
                                 np_error *err)
{
    const struct {
        const char *flag, *degree;
        np_exchange *exchange;
    } flags[] = {
        {"tensor-bytes", "tp", &sizes->tensor},       {"context-bytes", "cp", &sizes->context},
        {"pipeline-bytes", "pp", &sizes->pipeline},   {"alltoall-bytes", "ep", &sizes->alltoall},
        {"allreduce-bytes", NULL, &sizes->gradients},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
        if (!np_options_given(options, flags[i].flag))
            continue;
        double bytes = np_options_number(options, flags[i].flag);
        if (bytes > NP_MAX_JOB_BYTES)
            return np_error_set(err, NP_EINVAL, "--%s is over the limit of 1 EiB", flags[i].flag);
        if (bytes > 0 && flags[i].degree != NULL && !np_options_given(options, flags[i].degree))
            return np_error_set(err, NP_EINVAL, "--%s needs --%s, the size of its groups",
                                flags[i].flag, flags[i].degree);
        *flags[i].exchange = (np_exchange){bytes, fmax(flags[i].exchange->calls, 1)};
        *given = true;
    }
    if (np_options_given(options, "allreduce-bytes"))
        sizes->expert_gradients = (np_exchange){0};
    return NP_OK;
}

np_status np_job_add_phases(np_job *job, const np_options *options, const char *encoding,
                            np_error *err)
{
    np_job_sizes sizes = {0};
    bool given = np_options_given(options, "model") || np_options_given(options, "model-json");
    if (given)
        NP_TRY(np_job_size_model(job, options, encoding, &sizes, err));
    else if (np_options_given(options, "global-batch") || np_options_given(options, "seq-length"))
        return np_error_set(err, NP_EINVAL, "--global-batch and --seq-length need --model");
    NP_TRY(read_size_flags(options, &sizes, &given, err));
    if (!given) {
        if (np_grid_size(&job->dense, NP_AXIS_DATA) != job->rank_count ||
            np_grid_size(&job->expert, NP_AXIS_DATA) != job->rank_count)
            return np_error_set(err, NP_EINVAL,
                                "parallel degrees need sizes, since the best order depends on "
                                "them: give --model, or --allreduce-bytes, --pipeline-bytes or "
                                "--alltoall-bytes");
        sizes.gradients = (np_exchange){ASSUMED_BYTES, 1};
        job->sizes_assumed = true;
    }
    add_phases(job, &sizes, (np_pattern)np_options_choice(options, "collective"));
    return NP_OK;
}
