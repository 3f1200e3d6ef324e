#include "placer/job.h"

#include "base/hostlist.h"
#include "base/text.h"
#include "placer/job/grid.h"
#include "placer/job/listed.h"
#include "placer/job/sizes.h"
#include <string.h>

const char *const np_pattern_names[] = {
    "ring",       "tree",    "halving-doubling", "hierarchical", "all-to-all",
    "all-to-all", "to-next", "to-previous",      "listed",       NULL,
};

const np_option_group np_job_options = {
    "The job",
    (const np_option[]){
        {"nodes", NP_OPTION_COUNT, "K", NULL, "how many hosts the job runs on"},
        {"gpus-per-node", NP_OPTION_COUNT, "G", NULL,
         "ranks on each host; by default its GPUs, or 1 where none are known"},
        {"tp", NP_OPTION_COUNT, "T", "1", "tensor-parallel degree"},
        {"cp", NP_OPTION_COUNT, "C", "1", "context-parallel degree"},
        {"pp", NP_OPTION_COUNT, "P", "1", "pipeline stages"},
        {"ep", NP_OPTION_COUNT, "E", "1", "expert-parallel degree"},
        {"etp", NP_OPTION_COUNT, "T", NULL,
         "tensor-parallel degree of the experts; by default --tp"},
        {"virtual-stages", NP_OPTION_COUNT, "V", "1", "interleaved model chunks on each stage"},
        {"rank-order", NP_OPTION_TEXT, "AXES", "tp-cp-ep-dp-pp",
         "the axes of the ranks, fastest-varying first"},
        {"nvlink-hosts", NP_OPTION_COUNT, "N", "1", "hosts of the job in each NVLink domain"},
        {"split-tensor-groups", NP_OPTION_FLAG, NULL, NULL, "let tensor groups cross the network"},
        {"collective", NP_OPTION_CHOICE, "ring|tree|halving-doubling|hierarchical|all-to-all",
         "ring", "how gradients are all-reduced"},
        {"block-hosts", NP_OPTION_COUNT, "N", NULL,
         "hosts in each inner ring of the hierarchical all-reduce"},
        {"connection-streams", NP_OPTION_COUNT, "N", "1",
         "queue pairs or sockets in each connection between two ranks"},
        {"allreduce-bytes", NP_OPTION_BYTES, "SIZE", NULL, "gradients of one rank, each step"},
        {"pipeline-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "what one rank sends to the next stage, and gets back, each step"},
        {"alltoall-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "what one rank deals out to its expert group, each step"},
        {"context-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "what one rank passes round its context group, each step"},
        {"tensor-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "what one rank all-reduces in its tensor group, each step"},
        {"model", NP_OPTION_TEXT, "FILE", NULL,
         "work the sizes out from a Hugging Face config.json", .local = true},
        {"model-json", NP_OPTION_TEXT, "JSON", NULL,
         "the text of such a file, in place of --model"},
        {"global-batch", NP_OPTION_COUNT, "N", NULL, "the model's sequences in each step"},
        {"micro-batch", NP_OPTION_COUNT, "N", "1", "its sequences in each forward pass"},
        {"seq-length", NP_OPTION_COUNT, "N", NULL, "its tokens in each sequence"},
        {"sequence-parallel", NP_OPTION_FLAG, NULL, NULL,
         "it splits activations over each tensor group"},
        {"distributed-optimizer", NP_OPTION_FLAG, NULL, NULL,
         "it reduce-scatters gradients and all-gathers weights"},
        {"bf16-gradients", NP_OPTION_FLAG, NULL, NULL, "it reduces gradients in 16 bits, not 32"},
        {"traffic", NP_OPTION_TEXT, "FILE", NULL,
         "a square table of the bytes from each rank to each, in place of degrees and sizes",
         .local = true},
        {"job", NP_OPTION_TEXT, "FILE", NULL, "a JSON object of these options; flags override it",
         .local = true},
        {NULL},
    },
};

static np_status refuse_zeros(const np_options *options, np_error *err)
{
    for (const np_option *option = np_job_options.options; option->name != NULL; option++)
        if (option->type == NP_OPTION_COUNT && np_options_number(options, option->name) == 0)
            return np_error_set(err, NP_EINVAL, "--%s must be at least 1", option->name);
    return NP_OK;
}

static np_status count_ranks(np_job *job, np_error *err)
{
    if (job->host_count == 0)
        return np_error_set(err, NP_EINVAL, "say how many hosts the job needs, with --nodes");
    if (job->host_count > NP_MAX_HOSTS || job->gpus_per_host > NP_MAX_GPUS_PER_HOST ||
        job->host_count * job->gpus_per_host > NP_MAX_RANKS)
        return np_error_set(err, NP_ETOOBIG,
                            "a job has at most %d hosts, %d GPUs on each and %u ranks",
                            NP_MAX_HOSTS, NP_MAX_GPUS_PER_HOST, NP_MAX_RANKS);
    job->rank_count = job->host_count * job->gpus_per_host;
    job->domain_hosts = MIN(job->domain_hosts, job->host_count);
    return NP_OK;
}

static np_status refuse_beside_traffic(const np_options *options, np_error *err)
{
    static const char *const allowed[] = {
        "nodes", "gpus-per-node", "nvlink-hosts", "traffic", "job", "connection-streams", NULL};
    for (const np_option *option = np_job_options.options; option->name != NULL; option++)
        if (np_options_given(options, option->name) && !g_strv_contains(allowed, option->name))
            return np_error_set(err, NP_EINVAL,
                                "--traffic describes the whole job, so it does not go with --%s",
                                option->name);
    return NP_OK;
}

/* The table gives the count of ranks, and so whichever of hosts and GPUs was left out. */
static np_status read_traffic(np_job *job, const np_options *options, const char *encoding,
                              np_error *err)
{
    NP_TRY(refuse_beside_traffic(options, err));
    const char *path = np_options_text(options, "traffic");
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(path, encoding, NP_MAX_INPUT_BYTES, &text, err));
    job->phase_count = 1;
    job->phases = g_new(np_job_phase, 1);
    *job->phases = (np_job_phase){"traffic", NP_AXIS_DATA, NP_LISTED, .calls = 1,
                                  .flows = g_array_new(false, false, sizeof(np_job_flow))};
    uint32_t ranks = 0;
    if (np_traffic_table_parse(text, job->phases->flows, &ranks, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
    job->phases->group_size = ranks;
    if (job->host_count == 0)
        job->host_count = MAX(ranks / job->gpus_per_host, 1);
    else if (!np_options_given(options, "gpus-per-node"))
        job->gpus_per_host = MAX(ranks / job->host_count, 1);
    if ((uint64_t)job->host_count * job->gpus_per_host != ranks)
        return np_error_set(err, NP_EINVAL,
                            "%s has %u ranks, which is not --nodes %u x --gpus-per-node %u", path,
                            ranks, job->host_count, job->gpus_per_host);
    return NP_OK;
}

/* A job file names other files from its own folder. */
static void anchor_paths(cJSON *settings, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    for (cJSON *member = settings->child; member != NULL; member = member->next) {
        if (!cJSON_IsString(member) || g_path_is_absolute(member->valuestring) ||
            (g_ascii_strcasecmp(member->string, "model") != 0 &&
             g_ascii_strcasecmp(member->string, "traffic") != 0))
            continue;
        g_autofree char *anchored = g_build_filename(folder, member->valuestring, NULL);
        cJSON_SetValuestring(member, anchored);
    }
}

static np_status fill_from_text(np_options *own, const char *text, const char *path, np_error *err)
{
    g_autoptr(cJSON) settings = NULL;
    NP_TRY(np_json_parse(text, strlen(text), &settings, err));
    if (!cJSON_IsObject(settings) || np_json_get(settings, "job") != NULL)
        return np_error_set(
            err, NP_EINVAL,
            "a job file is one JSON object of the job's options, and names no other job file");
    anchor_paths(settings, path);
    if (np_options_fill(own, settings, NP_FROM_USER, err) == NP_OK)
        return NP_OK;
    static const char unknown[] = "there is no option ";
    if (!g_str_has_prefix(err->message, unknown) || strchr(err->message, ';') != NULL)
        return err->status;
    g_autofree char *flag = g_strdup(err->message + strlen(unknown));
    return np_error_set(
        err, NP_EINVAL,
        "%s does not go in a job file, which holds only the options that describe the job", flag);
}

np_status np_job_read_file(np_options *own, const char *encoding, np_error *err)
{
    const char *path = np_options_text(own, "job");
    if (path == NULL)
        return NP_OK;
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(path, encoding, NP_MAX_JOB_FILE_BYTES, &text, err));
    return fill_from_text(own, text, path, err) != NP_OK ? np_error_prefix(err, "%s", path) : NP_OK;
}

np_status np_job_new(const np_options *options, uint32_t known_gpus, np_job **out, np_error *err)
{
    static const np_option_group *const groups[] = {&np_job_options, NULL};
    const char *encoding = np_options_encoding(options);
    /* The job's options alone, so that a job file cannot hold settings that nothing would read. */
    g_autoptr(np_options) own = np_options_new(groups);
    np_options_inherit(own, options);
    NP_TRY(np_job_read_file(own, encoding, err));
    NP_TRY(refuse_zeros(own, err));

    g_autoptr(np_job) job = g_new0(np_job, 1);
    job->host_count = np_options_count(own, "nodes");
    job->gpus_per_host = np_options_count(own, "gpus-per-node");
    job->domain_hosts = np_options_count(own, "nvlink-hosts");
    job->block_hosts = np_options_count(own, "block-hosts");
    job->virtual_stages = np_options_count(own, "virtual-stages");
    job->connection_streams = np_options_count(own, "connection-streams");
    if (job->gpus_per_host == 0)
        job->gpus_per_host = MAX(known_gpus, 1);
    bool listed = np_options_given(own, "traffic");
    if (listed)
        NP_TRY(read_traffic(job, own, encoding, err));
    NP_TRY(count_ranks(job, err));
    NP_TRY(np_job_lay_out(job, own, err));
    if (!listed)
        NP_TRY(np_job_add_phases(job, own, encoding, err));
    *out = g_steal_pointer(&job);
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
    for (np_axis axis = 0; axis < NP_AXIS_COUNT; axis++)
        cJSON_AddNumberToObject(
            json, np_axis_names[axis],
            np_grid_size(axis == NP_AXIS_EXPERT ? &job->expert : &job->dense, axis));
    cJSON_AddNumberToObject(json, "etp", np_grid_size(&job->expert, NP_AXIS_TENSOR));
    cJSON_AddBoolToObject(json, "sizes_assumed", job->sizes_assumed);
    cJSON *phases = cJSON_AddArrayToObject(json, "phases");
    for (uint32_t i = 0; i < job->phase_count; i++)
        add_phase_json(phases, &job->phases[i]);
    return json;
}
