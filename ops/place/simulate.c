#include "ops/place/simulate.h"

#include "base/text.h"
#include "placer/torus/layout.h"
#include <math.h>

#define USUAL_GPUS 8

const np_option_group np_design_options = {
    "The cluster",
    (const np_option[]){
        {"fabric", NP_OPTION_CHOICE, "tree|rail|rail-only|torus|stored", "tree",
         "a cluster on paper, or the one that was probed or imported",
         NP_INTO(np_simulate_request, design.kind)},
        {"cluster-nodes", NP_OPTION_COUNT, "N", "1024", "hosts of a switched cluster",
         NP_INTO(np_simulate_request, design.hosts)},
        {"rack-nodes", NP_OPTION_COUNT, "N", "16", "hosts below each leaf switch",
         NP_INTO(np_simulate_request, design.rack_hosts)},
        {"nic-rate", NP_OPTION_RATE, "RATE", "400Gbit/s", "the rate of each GPU's NIC",
         NP_INTO(np_simulate_request, design.nic_gbit)},
        {"oversubscription", NP_OPTION_NUMBER, "RATIO", "4",
         "how many times less a leaf's uplink carries than the links below it",
         NP_INTO(np_simulate_request, design.oversubscription)},
        {"size", NP_OPTION_TEXT, "XxYxZ", "16x16x16", "a torus's size",
         NP_INTO(np_simulate_request, torus_size)},
        {"cube", NP_OPTION_COUNT, "N", "4",
         "the edge of a torus's reconfigurable cubes; 0 if fixed",
         NP_INTO(np_simulate_request, design.cube)},
        {"switch-ports", NP_OPTION_COUNT, "N", "64", "ports of one switch, for --designs",
         NP_INTO(np_simulate_request, design.switch_ports)},
        {NULL},
    },
};

const np_option_group np_workload_options = {
    "The workload",
    (const np_option[]){
        {"trace", NP_OPTION_TEXT, "FILE", NULL,
         "a table of jobs: arrival, duration, and GPUs, nodes or shape; by default jobs are drawn",
         true, NP_INTO(np_simulate_request, trace)},
        {"columns", NP_OPTION_TEXT, "ARRIVAL,DURATION,GPUS", NULL,
         "the trace's columns, where their names are not recognised",
         NP_INTO(np_simulate_request, columns)},
        {"draw-sizes", NP_OPTION_FLAG, NULL, NULL, "keep the trace's times, and draw the sizes",
         NP_INTO(np_simulate_request, settings.workload.draw_sizes)},
        {"jobs", NP_OPTION_COUNT, "N", NULL,
         "how many jobs; by default 10000 drawn ones, or the whole trace",
         NP_INTO(np_simulate_request, settings.workload.jobs)},
        {"load", NP_OPTION_NUMBER, "SHARE", NULL,
         "stretch arrivals to offer this share of the cluster; by default 0.8 with drawn sizes",
         NP_INTO(np_simulate_request, settings.workload.load)},
        {"mean-nodes", NP_OPTION_COUNT, "N", NULL,
         "the mean of drawn sizes; by default a sixteenth of the cluster",
         NP_INTO(np_simulate_request, settings.workload.mean_nodes)},
        {"median-duration", NP_OPTION_DURATION, "TIME", "20m", "the median of drawn durations",
         NP_INTO(np_simulate_request, settings.workload.median_s)},
        {NULL},
    },
};

const np_option_group np_simulation_options = {
    "The simulation",
    (const np_option[]){
        {"policies", NP_OPTION_TEXT, "NAME,...", NULL,
         "by default all: random, most-free-first, sorted, netplace and netplace-wait; on a torus "
         "first-fit, folding, reconfiguration, both, packing and netplace",
         NP_INTO(np_simulate_request, settings.policies)},
        {"compute-share", NP_OPTION_NUMBER, "SHARE", "0.7",
         "the share of an unslowed step that is not communication",
         NP_INTO(np_simulate_request, settings.compute_share)},
        {"wait-factor", NP_OPTION_NUMBER, "FACTOR", "0.5",
         "netplace-wait starts a job now if that costs less than this times the wait",
         NP_INTO(np_simulate_request, settings.wait_factor)},
        {"seed", NP_OPTION_COUNT, "N", "1", "the first seed of what is drawn",
         NP_INTO(np_simulate_request, settings.first_seed)},
        {"seeds", NP_OPTION_COUNT, "N", "1", "how many seeds to average over",
         NP_INTO(np_simulate_request, settings.seed_count)},
        {NULL},
    },
};

/* Sizes and degrees come from the workload, so the rest of a job's options would mislead. */
static np_status refuse_job_options(const np_options *options, np_error *err)
{
    static const char *const used[] = {"gpus-per-node",
                                       "collective",
                                       "allreduce-bytes",
                                       "pipeline-bytes",
                                       "trace" /* the workload's */,
                                       NULL};
    for (const np_option *option = np_job_options.options; option->name != NULL; option++)
        if (np_options_given(options, option->name) && !g_strv_contains(used, option->name))
            return np_error_set(err, NP_EINVAL,
                                "--%s describes the one job of --designs; a replay takes its jobs "
                                "from --trace, or draws them",
                                option->name);
    return NP_OK;
}

static np_status read_design(const np_options *options, np_simulate_request *request, np_error *err)
{
    np_design *design = &request->design;
    const char *names[] = {"size",       "cube",     "cluster-nodes",
                           "rack-nodes", "nic-rate", "oversubscription"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        bool applies = i < 2 ? design->kind == NP_DESIGN_TORUS : design->kind < NP_DESIGN_TORUS;
        if (!applies && np_options_given(options, names[i]))
            return np_error_set(err, NP_EINVAL, "--%s does not apply to --fabric %s", names[i],
                                np_options_text(options, "fabric"));
    }
    request->states_gpus = np_options_given(options, "gpus-per-node");
    design->nics = request->states_gpus ? np_options_count(options, "gpus-per-node") : USUAL_GPUS;
    if (np_torus_shape_parse(request->torus_size, design->size, err) != NP_OK)
        return np_error_prefix(err, "--size");
    return np_design_check(design, err);
}

/* Passing over an unused option would give figures for another workload than was meant. */
static np_status read_workload(const np_options *options, const np_simulate_request *request,
                               np_error *err)
{
    const np_workload *workload = &request->settings.workload;
    bool traced = request->trace != NULL;
    if (!traced && (request->columns != NULL || workload->draw_sizes))
        return np_error_set(err, NP_EINVAL, "--columns and --draw-sizes need a --trace");
    if (traced && np_options_given(options, "median-duration"))
        return np_error_set(err, NP_EINVAL,
                            "--median-duration is for drawn jobs; a trace has its own durations");
    if (traced && !isnan(workload->mean_nodes) && !workload->draw_sizes)
        return np_error_set(err, NP_EINVAL, "with a trace, --mean-nodes needs --draw-sizes");
    const char *positive[] = {"jobs", "load", "mean-nodes", "median-duration", "wait-factor"};
    for (size_t i = 0; i < G_N_ELEMENTS(positive); i++)
        if (np_options_number(options, positive[i]) == 0)
            return np_error_set(err, NP_EINVAL, "--%s must be above 0", positive[i]);
    if (workload->jobs > NP_MAX_WORKLOAD_JOBS)
        return np_error_set(err, NP_ETOOBIG, "--jobs is at most %d", NP_MAX_WORKLOAD_JOBS);
    if (workload->load > 10)
        return np_error_set(err, NP_EINVAL,
                            "--load is a share of the cluster, such as 0.8; it is at most 10");
    return NP_OK;
}

static np_status read_replay(const np_options *options, np_simulate_request *request, np_error *err)
{
    NP_TRY(refuse_job_options(options, err));
    NP_TRY(read_design(options, request, err));
    if (request->settings.compute_share >= 1)
        return np_error_set(err, NP_EINVAL, "--compute-share must be below 1, such as 0.7");
    if (request->settings.seed_count < 1 || request->settings.seed_count > NP_MAX_SEEDS)
        return np_error_set(err, NP_EINVAL, "--seeds is from 1 to %d", NP_MAX_SEEDS);
    return read_workload(options, request, err);
}

static np_status read_comparison(const np_options *options, np_simulate_request *request,
                                 np_error *err)
{
    const char *varied[] = {"fabric", "rack-nodes", "oversubscription"};
    for (size_t i = 0; i < G_N_ELEMENTS(varied); i++)
        if (np_options_given(options, varied[i]))
            return np_error_set(err, NP_EINVAL, "--designs chooses --%s itself", varied[i]);
    NP_TRY(read_design(options, request, err));
    if (!np_options_given(options, "cluster-nodes"))
        request->design.hosts = 0;
    return NP_OK;
}

np_status np_simulate_request_read(const np_options *options, bool compares_designs,
                                   np_simulate_request *out, np_error *err)
{
    *out = (np_simulate_request){.job = options, .encoding = np_options_encoding(options)};
    np_options_bind(options, &np_design_options, out);
    np_options_bind(options, &np_workload_options, out);
    np_options_bind(options, &np_simulation_options, out);
    return (compares_designs ? read_comparison : read_replay)(options, out, err);
}

static uint32_t gpus_per_node(const np_snapshot *snapshot, const np_simulate_request *request)
{
    bool torus = snapshot->fabric != NULL && snapshot->fabric->kind == NP_FABRIC_TORUS;
    uint32_t known = snapshot->hosts->len > 0 ? np_snapshot_host(snapshot, 0)->gpu_count : 0;
    return request->states_gpus || (known == 0 && !torus) ? request->design.nics : MAX(known, 1);
}

static np_status load_trace(const np_simulate_request *request, uint32_t gpus,
                            np_progress *progress, GArray *trace, np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(request->trace, request->encoding, NP_MAX_INPUT_BYTES, &text, err));
    uint32_t skipped = 0;
    if (np_trace_parse(text, request->columns, gpus, trace, &skipped, err) != NP_OK)
        return np_error_prefix(err, "%s", request->trace);
    if (skipped > 0)
        np_progress_note(progress, "Skipped %u of %u rows, for lack of a time or a size.", skipped,
                         skipped + trace->len);
    return NP_OK;
}

np_status np_op_simulate(np_snapshot *stored, const np_simulate_request *request,
                         np_progress *progress, np_simulation **out, np_error *err)
{
    g_autoptr(np_snapshot) snapshot =
        stored != NULL ? np_snapshot_ref(stored) : np_design_build(&request->design);
    uint32_t gpus = gpus_per_node(snapshot, request);
    for (guint i = 0; stored != NULL && i < stored->notes->len; i++)
        np_progress_note(progress, "%s", (const char *)stored->notes->pdata[i]);
    if (stored != NULL && !np_evidence_is_empty(&stored->evidence)) {
        g_autofree char *evidence = np_evidence_describe(&stored->evidence);
        np_progress_note(progress, "Evidence of the probe: %s.", evidence);
    }
    g_autoptr(GArray) trace = NULL;
    if (request->trace != NULL) {
        trace = g_array_new(false, false, sizeof(np_workload_job));
        NP_TRY(load_trace(request, gpus, progress, trace, err));
    }
    g_auto(np_described_job) job = {0};
    NP_TRY(np_job_describe(request->job, &job, err));
    np_job_spec spec = np_described_job_spec(&job, gpus);
    return np_simulate(snapshot, &request->settings, &spec, trace, progress, out, err);
}

np_status np_op_compare_designs(const np_simulate_request *request, np_progress *progress,
                                GArray *verdicts, np_error *err)
{
    g_auto(np_described_job) job = {0};
    NP_TRY(np_job_describe(request->job, &job, err));
    return np_designs_compare(request->design, job.spec, request->settings.first_seed, progress,
                              verdicts, err);
}
