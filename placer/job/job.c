#include "placer/job.h"

#include "base/hostlist.h"
#include "matrix/host.h"
#include "placer/job/grid.h"
#include "placer/job/nccl.h"
#include "placer/job/phases.h"
#include <math.h>

const char *const np_pattern_names[] = {
    "ring",       "tree",    "halving-doubling", "hierarchical", "all-to-all",
    "all-to-all", "to-next", "to-previous",      "listed",       NULL,
};

/* A count of ranks gives whichever of hosts and GPUs was left out. */
static np_status count_ranks(np_job *job, const np_job_spec *spec, np_error *err)
{
    job->gpus_per_host = spec->gpus_per_host ?: MAX(spec->hosts ? spec->ranks / spec->hosts : 1, 1);
    job->host_count = spec->hosts ?: (spec->ranks + job->gpus_per_host - 1) / job->gpus_per_host;
    if (job->host_count == 0)
        return np_error_set(err, NP_EINVAL, "say how many hosts the job needs, with --nodes");
    if (job->host_count > NP_MAX_HOSTS || job->gpus_per_host > NP_MAX_GPUS_PER_HOST ||
        job->host_count * job->gpus_per_host > NP_MAX_RANKS)
        return np_error_set(err, NP_ETOOBIG,
                            "a job has at most %d hosts, %d GPUs on each and %u ranks",
                            NP_MAX_HOSTS, NP_MAX_GPUS_PER_HOST, NP_MAX_RANKS);
    job->rank_count = job->host_count * job->gpus_per_host;
    if (spec->ranks > 0 && spec->ranks != job->rank_count)
        return np_error_set(err, NP_EINVAL,
                            "the job has %u ranks, which is not --nodes %u x --gpus-per-node %u",
                            spec->ranks, job->host_count, job->gpus_per_host);
    job->domain_hosts = CLAMP(spec->nvlink_hosts, 1, job->host_count);
    return NP_OK;
}

static void list_flows(np_job *job, GArray *flows)
{
    job->phase_count = 1;
    job->phases = g_new(np_job_phase, 1);
    *job->phases = (np_job_phase){"traffic",
                                  NP_AXIS_DATA,
                                  NP_LISTED,
                                  .calls = 1,
                                  .group_size = job->rank_count,
                                  .flows = g_array_ref(flows)};
}

np_status np_job_new(const np_job_spec *spec, np_job **out, np_error *err)
{
    g_autoptr(np_job) job = g_new(np_job, 1);
    *job = (np_job){
        .block_hosts = spec->block_hosts,
        .virtual_stages = spec->virtual_stages
                              ?: spec->schedule == NP_ZERO_BUBBLE_V ? 2
                                                                    : 1,
        .connection_streams = MAX(spec->connection_streams, 1),
        .traced = spec->trace != NULL,
        .doubts = spec->trace != NULL ? spec->trace->doubts : (np_trace_doubts){0},
        .strategy = spec->strategy,
        .backend = spec->backend,
        .gpu = spec->gpu,
    };
    NP_TRY(count_ranks(job, spec, err));
    NP_TRY(np_job_lay_out(job, spec, err));
    if (spec->flows != NULL)
        list_flows(job, spec->flows);
    else
        NP_TRY(np_job_add_phases(job, spec, err));
    for (uint32_t i = 0; job->gpu != NULL && i < job->phase_count; i++)
        np_nccl_time(job, &job->phases[i]);
    if (spec->compute_seconds > 0)
        NP_TRY(np_job_set_compute(job, spec->compute_seconds, err));
    *out = g_steal_pointer(&job);
    return NP_OK;
}

np_status np_job_set_compute(np_job *job, double seconds, np_error *err)
{
    if (job->sizes_assumed)
        return np_error_set(err, NP_EINVAL,
                            "a step's time needs the job's sizes: give --model or --parameters");
    if (job->doubts.steps_unknown)
        return np_error_set(err, NP_EINVAL,
                            "a step's time needs --trace-steps, since the trace marks no steps");
    job->compute_seconds = seconds;
    job->waiting_seconds = 0;
    job->compute_measured = true;
    return NP_OK;
}

void np_job_free(np_job *job)
{
    if (job == NULL)
        return;
    for (uint32_t i = 0; i < job->phase_count; i++) {
        g_free(job->phases[i].members);
        g_clear_pointer(&job->phases[i].flows, g_array_unref);
    }
    g_free(job->phases);
    g_free(job);
}

static void add_phase_json(cJSON *phases, const np_job_phase *phase)
{
    cJSON *json = np_json_append_object(phases);
    np_json_add_text(json, "name", phase->name);
    np_json_add_text(json, "pattern", np_pattern_names[phase->pattern]);
    cJSON_AddNumberToObject(json, "group_size", phase->group_size);
    cJSON_AddNumberToObject(json, "bytes", phase->bytes);
    cJSON_AddNumberToObject(json, "calls", phase->calls);
}

cJSON *np_job_to_json(const np_job *job)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "nodes", job->host_count);
    cJSON_AddNumberToObject(json, "gpus_per_node", job->gpus_per_host);
    cJSON_AddNumberToObject(json, "ranks", job->rank_count);
    for (np_axis axis = 0; !job->traced && axis < NP_AXIS_COUNT; axis++)
        cJSON_AddNumberToObject(
            json, np_axis_names[axis],
            axis == NP_AXIS_DATA
                ? np_job_data_degree(job)
                : np_grid_size(axis == NP_AXIS_EXPERT ? &job->expert : &job->dense, axis));
    np_json_add_known(json, "etp", job->traced ? NAN : np_grid_size(&job->expert, NP_AXIS_TENSOR));
    cJSON_AddBoolToObject(json, "sizes_assumed", job->sizes_assumed);
    g_auto(GStrv) strategies = g_strsplit(NP_STRATEGIES, "|", -1);
    np_json_add_text(json, "strategy", job->traced ? "traced" : strategies[job->strategy]);
    np_json_add_text(json, "backend", job->backend == NP_BACKEND_GLOO ? "gloo" : NULL);
    np_json_add_text(json, "gpu", job->gpu != NULL ? job->gpu->name : NULL);
    np_json_add_known(json, "parameters", job->parameters > 0 ? round(job->parameters) : NAN);
    np_json_add_known(json, "memory_bytes", job->parameters > 0 ? round(job->memory_bytes) : NAN);
    np_json_add_known(json, "compute_seconds",
                      job->compute_seconds > 0 ? job->compute_seconds : NAN);
    cJSON *phases = cJSON_AddArrayToObject(json, "phases");
    for (uint32_t i = 0; i < job->phase_count; i++)
        add_phase_json(phases, &job->phases[i]);
    return json;
}
