#include "ops/place/simulate.h"

#include "base/text.h"

/* Sizes and degrees come from the workload, so the rest of a job's options would mislead. */
static np_status refuse_job_options(const np_options *options, np_error *err)
{
    static const char *const used[] = {"gpus-per-node", "collective", "allreduce-bytes",
                                       "pipeline-bytes", NULL};
    for (const np_option *option = np_job_options.options; option->name != NULL; option++)
        if (np_options_given(options, option->name) && !g_strv_contains(used, option->name))
            return np_error_set(err, NP_EINVAL,
                                "--%s describes the one job of --designs; a replay takes its jobs "
                                "from --trace, or draws them",
                                option->name);
    return NP_OK;
}

static uint32_t gpus_per_node(const np_snapshot *snapshot, const np_design *design,
                              const np_options *options)
{
    bool torus = snapshot->fabric != NULL && snapshot->fabric->kind == NP_FABRIC_TORUS;
    uint32_t known = snapshot->hosts->len > 0 ? np_snapshot_host(snapshot, 0)->gpu_count : 0;
    if (np_options_given(options, "gpus-per-node") || (known == 0 && !torus))
        return design->nics;
    return MAX(known, 1);
}

static np_status read_trace(const np_options *options, uint32_t gpus, np_progress *progress,
                            GArray *trace, np_error *err)
{
    const char *path = np_options_text(options, "trace");
    g_autofree char *text = NULL;
    NP_TRY(
        np_text_read(path, np_options_text(options, "encoding"), NP_MAX_INPUT_BYTES, &text, err));
    uint32_t skipped = 0;
    if (np_trace_parse(text, options, gpus, trace, &skipped, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
    if (skipped > 0)
        np_progress_note(progress, "Skipped %u of %u rows, for lack of a time or a size.", skipped,
                         skipped + trace->len);
    return NP_OK;
}

np_status np_op_simulate(np_snapshot *stored, const np_options *options, np_progress *progress,
                         np_simulation **out, np_error *err)
{
    np_design design;
    NP_TRY(refuse_job_options(options, err));
    NP_TRY(np_design_read(options, &design, err));
    g_autoptr(np_snapshot) snapshot =
        stored != NULL ? np_snapshot_ref(stored) : np_design_build(&design);
    uint32_t gpus = gpus_per_node(snapshot, &design, options);
    g_autoptr(GArray) trace = NULL;
    if (np_options_given(options, "trace")) {
        trace = g_array_new(false, false, sizeof(np_workload_job));
        NP_TRY(read_trace(options, gpus, progress, trace, err));
    }
    g_auto(np_described_job) job = {0};
    NP_TRY(np_job_describe(options, gpus, &job, err));
    return np_simulate(snapshot, options, &job.spec, trace, progress, out, err);
}
