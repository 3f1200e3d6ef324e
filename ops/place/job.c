#include "ops/place/job.h"

#include "base/text.h"
#include "base/units.h"
#include "ops/place/trace.h"
#include "placer/job/listed.h"
#include <math.h>
#include <string.h>

#define MAX_FILE_BYTES (1 << 20)
#define MAX_PARAMETERS 1e14

/* What the user gave, before any file is read. */
typedef struct {
    np_job_spec spec;
    int strategy, collective; /* -1 if not given */
    double measured_step_s;
    const char *gpu, *mesh, *model, *model_json, *parameters, *traffic, *job;
    const char *trace, *trace_json;
    uint32_t trace_steps;
} job_settings;

#define INTO(member) NP_INTO(job_settings, member)
#define DEFAULT_RANK_ORDER "tp-cp-ep-dp-pp"

const np_option_group np_job_options = {
    "The job",
    (const np_option[]){
        {"nodes", NP_OPTION_COUNT, "K", NULL, "how many hosts the job runs on", INTO(spec.hosts)},
        {"gpus-per-node", NP_OPTION_COUNT, "G", NULL,
         "ranks on each host; by default its GPUs, or 1 where none are known",
         INTO(spec.gpus_per_host)},
        {"gpu", NP_OPTION_TEXT, "NAME", NULL,
         "the accelerator, such as h100, of hosts whose own are unknown", INTO(gpu)},
        {"strategy", NP_OPTION_CHOICE, NP_STRATEGIES, "megatron",
         "how the data-parallel ranks share weights and gradients", INTO(strategy)},
        {"backend", NP_OPTION_CHOICE, NP_BACKENDS, "auto",
         "PyTorch's; auto is gloo for one rank on each host where a probe over TCP found no GPU",
         INTO(spec.backend)},
        {"mesh", NP_OPTION_TEXT, "AXIS=N,...", NULL,
         "a DeviceMesh, slowest-varying first, such as pp=2,dp_replicate=4,dp_shard=8,tp=8",
         INTO(mesh)},
        {"dp-shard", NP_OPTION_COUNT, "N", NULL,
         "ranks that FSDP shards over; under hsdp by default those of one host",
         INTO(spec.dp_shard)},
        {"dp-replicate", NP_OPTION_COUNT, "N", NULL, "replicas of the sharded model, under hsdp",
         INTO(spec.dp_replicate)},
        {"tp", NP_OPTION_COUNT, "T", "1", "tensor-parallel degree", INTO(spec.tp)},
        {"cp", NP_OPTION_COUNT, "C", "1", "context-parallel degree", INTO(spec.cp)},
        {"pp", NP_OPTION_COUNT, "P", "1", "pipeline stages", INTO(spec.pp)},
        {"ep", NP_OPTION_COUNT, "E", "1", "expert-parallel degree", INTO(spec.ep)},
        {"etp", NP_OPTION_COUNT, "T", NULL,
         "tensor-parallel degree of the experts; by default --tp, but 1 under FSDP",
         INTO(spec.etp)},
        {"virtual-stages", NP_OPTION_COUNT, "V", "1", "interleaved model chunks on each stage",
         INTO(spec.virtual_stages)},
        {"schedule", NP_OPTION_CHOICE, NP_SCHEDULES, "1f1b", "the pipeline's schedule",
         INTO(spec.schedule)},
        {"dispatcher", NP_OPTION_CHOICE, NP_DISPATCHERS, "alltoall",
         "how tokens reach their experts", INTO(spec.dispatcher)},
        {"cp-comm", NP_OPTION_CHOICE, "p2p|a2a", "p2p",
         "context parallelism by a ring, or by all-to-alls", INTO(spec.context_all_to_all)},
        {"rank-order", NP_OPTION_TEXT, "AXES", DEFAULT_RANK_ORDER,
         "the axes of the ranks, fastest-varying first", INTO(spec.rank_order)},
        {"nvlink-hosts", NP_OPTION_COUNT, "N", "1", "hosts of the job in each NVLink domain",
         INTO(spec.nvlink_hosts)},
        {"split-tensor-groups", NP_OPTION_FLAG, NULL, NULL, "let tensor groups cross the network",
         INTO(spec.split_tensor_groups)},
        {"collective", NP_OPTION_CHOICE, "ring|tree|halving-doubling|hierarchical|all-to-all", NULL,
         "how gradients are all-reduced; by default a ring, or for a model on GPUs what NCCL would "
         "take",
         INTO(collective)},
        {"bucket-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "gradients in each call; by default the strategy's", INTO(spec.bucket_bytes)},
        {"block-hosts", NP_OPTION_COUNT, "N", NULL,
         "hosts in each inner ring of the hierarchical all-reduce", INTO(spec.block_hosts)},
        {"connection-streams", NP_OPTION_COUNT, "N", "1",
         "queue pairs or sockets in each connection between two ranks",
         INTO(spec.connection_streams)},
        {"allreduce-bytes", NP_OPTION_BYTES, "SIZE", NULL, "gradients of one rank, each step",
         INTO(spec.stated[NP_AXIS_DATA].bytes)},
        {"pipeline-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "what one rank sends to the next stage, and gets back, each step",
         INTO(spec.stated[NP_AXIS_PIPELINE].bytes)},
        {"alltoall-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "what one rank sends to its expert-parallel group, each step",
         INTO(spec.stated[NP_AXIS_EXPERT].bytes)},
        {"context-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "what one rank passes round its context group, each step",
         INTO(spec.stated[NP_AXIS_CONTEXT].bytes)},
        {"tensor-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "what one rank all-reduces in its tensor group, each step",
         INTO(spec.stated[NP_AXIS_TENSOR].bytes)},
        {"model", NP_OPTION_TEXT, "FILE", NULL,
         "work the sizes out from a Hugging Face config.json", .local = true, INTO(model)},
        {"model-json", NP_OPTION_TEXT, "JSON", NULL,
         "the text of a config.json, in place of --model", INTO(model_json)},
        {"parameters", NP_OPTION_TEXT, "COUNT", NULL,
         "the size of a dense model that has no config.json, such as 7B or 350M", INTO(parameters)},
        {"global-batch", NP_OPTION_COUNT, "N", NULL, "the global batch size, in sequences",
         INTO(spec.global_batch)},
        {"micro-batch", NP_OPTION_COUNT, "N", "1", "the micro-batch size, in sequences",
         INTO(spec.micro_batch)},
        {"seq-length", NP_OPTION_COUNT, "N", NULL, "the sequence length, in tokens",
         INTO(spec.seq_length)},
        {"sequence-parallel", NP_OPTION_FLAG, NULL, NULL,
         "the job splits activations over each tensor-parallel group",
         INTO(spec.sequence_parallel)},
        {"distributed-optimizer", NP_OPTION_FLAG, NULL, NULL,
         "the job reduce-scatters gradients and all-gathers weights",
         INTO(spec.distributed_optimizer)},
        {"overlap-grad-reduce", NP_OPTION_FLAG, NULL, NULL,
         "Megatron-LM overlaps the exchange of gradients and weights with compute",
         INTO(spec.overlap_gradients)},
        {"bf16-gradients", NP_OPTION_FLAG, NULL, NULL, "gradients are reduced in 16 bits, not 32",
         INTO(spec.bf16_gradients)},
        {"fp32", NP_OPTION_FLAG, NULL, NULL, "weights and activations have 32 bits, not 16",
         INTO(spec.fp32)},
        {"recompute", NP_OPTION_FLAG, NULL, NULL,
         "the job uses activation checkpointing in every layer", INTO(spec.recompute)},
        {"measured-step", NP_OPTION_DURATION, "TIME", NULL,
         "a training step as measured on the hosts in their given order, to calibrate by",
         INTO(measured_step_s)},
        {"compute-time", NP_OPTION_DURATION, "TIME", NULL,
         "what one rank computes in a step, in place of the estimate", INTO(spec.compute_seconds)},
        {"traffic", NP_OPTION_TEXT, "FILE", NULL,
         "a square table of the bytes from each rank to each, in place of degrees and sizes",
         .local = true, INTO(traffic)},
        {"trace", NP_OPTION_TEXT, "FILE|FOLDER", NULL,
         "read the groups and sizes from PyTorch's profiler traces or flight recorder dumps",
         .local = true, INTO(trace)},
        {"trace-steps", NP_OPTION_COUNT, "N", NULL,
         "the training steps in --trace; by default the profiler's own marks", .local = true,
         INTO(trace_steps)},
        {"trace-json", NP_OPTION_TEXT, "JSON", NULL, "a trace's summary, in place of --trace",
         INTO(trace_json)},
        {"job", NP_OPTION_TEXT, "FILE", NULL, "a JSON object of these options; flags override it",
         .local = true, INTO(job)},
        {NULL},
    },
};

static job_settings read_settings(const np_options *options)
{
    job_settings given = {.strategy = -1, .collective = -1};
    np_job_spec *spec = &given.spec;
    for (int axis = 0; axis < NP_AXIS_COUNT; axis++)
        spec->stated[axis].bytes = -1;
    np_options_bind_given(options, &np_job_options, &given);
    for (np_stated_bytes *size = spec->stated; size < spec->stated + NP_AXIS_COUNT; size++)
        *size = (np_stated_bytes){size->bytes >= 0, fmax(size->bytes, 0)};
    spec->strategy = MAX(given.strategy, NP_MEGATRON);
    spec->collective = MAX(given.collective, NP_RING);
    spec->has_collective = given.collective >= 0;
    return given;
}

static np_status refuse_zeros(const np_options *options, np_error *err)
{
    for (const np_option *option = np_job_options.options; option->name != NULL; option++)
        if (option->type == NP_OPTION_COUNT && np_options_number(options, option->name) == 0)
            return np_error_set(err, NP_EINVAL, "--%s must be at least 1", option->name);
    return NP_OK;
}

/* The first of `own` describes the whole job, and the rest go with it. */
static np_status refuse_beside(const np_options *options, const char *const *own, np_error *err)
{
    static const char *const allowed[] = {"nodes",         "gpus-per-node",      "nvlink-hosts",
                                          "job",           "connection-streams", "gpu",
                                          "measured-step", "compute-time",       NULL};
    for (const np_option *option = np_job_options.options; option->name != NULL; option++)
        if (np_options_given(options, option->name) && !g_strv_contains(allowed, option->name) &&
            !g_strv_contains(own, option->name))
            return np_error_set(err, NP_EINVAL,
                                "--%s describes the whole job, so it does not go with --%s", own[0],
                                option->name);
    return NP_OK;
}

static np_status read_traffic(const char *path, const char *encoding, np_job_spec *spec,
                              np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(path, encoding, NP_MAX_INPUT_BYTES, &text, err));
    spec->flows = g_array_new(false, false, sizeof(np_job_flow));
    if (np_traffic_table_parse(text, spec->flows, &spec->ranks, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
    return NP_OK;
}

static np_status read_trace(const np_options *options, const job_settings *given,
                            np_described_job *out, np_error *err)
{
    if (given->trace_steps > 0)
        return np_error_set(err, NP_EINVAL, "--trace-steps needs --trace");
    if (given->trace_json == NULL)
        return NP_OK;
    NP_TRY(refuse_beside(
        options, (const char *[]){"trace", "trace-json", "collective", "block-hosts", NULL}, err));
    out->spec.trace = out->trace = g_new0(np_traced_job, 1);
    if (np_traced_job_parse(given->trace_json, out->trace, err) != NP_OK)
        return np_error_prefix(err, "--trace-json");
    out->spec.ranks = np_grid_stride(&out->trace->mesh, NP_AXIS_COUNT);
    return NP_OK;
}

/* A job file names other files from its own folder. */
static void anchor_paths(cJSON *settings, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    for (cJSON *member = settings->child; member != NULL; member = member->next) {
        if (!cJSON_IsString(member) || g_path_is_absolute(member->valuestring) ||
            (g_ascii_strcasecmp(member->string, "model") != 0 &&
             g_ascii_strcasecmp(member->string, "trace") != 0 &&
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
    for (const cJSON *member = settings->child; member != NULL; member = member->next) {
        g_autofree char *name = g_strdelimit(g_ascii_strdown(member->string, -1), "_", '-');
        if (np_options_find(own, name) == NULL && np_options_closest(own, name) == NULL)
            return np_error_set(err, NP_EINVAL,
                                "--%.80s does not go in a job file, which holds only the options "
                                "that describe the job",
                                name);
    }
    return np_options_fill(own, settings, NP_FROM_USER, err);
}

/* Fills in what the file of --job says, if there is one. */
static np_status read_job_file(np_options *own, const char *encoding, np_error *err)
{
    const char *path = read_settings(own).job;
    if (path == NULL)
        return NP_OK;
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(path, encoding, MAX_FILE_BYTES, &text, err));
    return fill_from_text(own, text, path, err) != NP_OK ? np_error_prefix(err, "%s", path) : NP_OK;
}

/* The text of a config.json, or of the one in a folder. */
static np_status read_model_file(const char *path, const char *encoding, char **out, np_error *err)
{
    g_autofree char *file = g_file_test(path, G_FILE_TEST_IS_DIR)
                                ? g_build_filename(path, "config.json", NULL)
                                : g_strdup(path);
    return np_text_read(file, encoding, MAX_FILE_BYTES, out, err);
}

static np_status read_parameters(const char *text, np_model *model, np_error *err)
{
    static const char suffixes[] = "KMBT";
    char *end = NULL;
    double count = g_ascii_strtod(text, &end);
    const char *suffix = *end != '\0' ? strchr(suffixes, g_ascii_toupper(*end)) : NULL;
    if (suffix != NULL)
        count *= pow(1000, (double)(suffix - suffixes + 1));
    if (end[suffix != NULL] != '\0' || !(count >= 1000 && count <= MAX_PARAMETERS))
        return np_error_set(err, NP_EINVAL,
                            "--parameters: \"%.40s\" is not a count from 1K to 100T, such as 7B",
                            text);
    *model = np_model_of_size(count);
    return NP_OK;
}

static np_status read_model(const job_settings *given, const char *encoding, np_model *model,
                            np_error *err)
{
    const char *path = given->model, *inlined = given->model_json, *count = given->parameters;
    if ((path != NULL) + (inlined != NULL) + (count != NULL) > 1)
        return np_error_set(err, NP_EINVAL,
                            "give only one of --model, --model-json and --parameters");
    if (count != NULL)
        return read_parameters(count, model, err);
    g_autofree char *text = NULL;
    if (path != NULL)
        NP_TRY(read_model_file(path, encoding, &text, err));
    if ((text ?: inlined) != NULL && np_model_parse(text ?: inlined, model, err) != NP_OK)
        return np_error_prefix(err, "%s", path ?: "--model-json");
    return NP_OK;
}

static np_status read_mesh_axis(char *word, np_job_spec *spec, GString *order, np_error *err)
{
    const struct {
        const char *name, *axis;
        uint32_t *degree;
    } axes[] = {
        {"pp", "pp", &spec->pp},
        {"dp_replicate", "dp", &spec->dp_replicate},
        {"dp_shard", "dp_shard", &spec->dp_shard},
        {"cp", "cp", &spec->cp},
        {"tp", "tp", &spec->tp},
        {"ep", NULL, &spec->ep},
        {"etp", NULL, &spec->etp},
    };
    char *value = word + strcspn(word, "=");
    *value = '\0';
    gint64 size = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(axes); i++) {
        if (strcmp(g_strstrip(word), axes[i].name) != 0)
            continue;
        bool is_shard = axes[i].degree == &spec->dp_shard;
        if (!g_ascii_string_to_signed(g_strstrip(value + 1), 10, is_shard ? -1 : 1, NP_MAX_RANKS,
                                      &size, NULL) ||
            size == 0)
            return np_error_set(err, NP_EINVAL, "%s needs a size from 1 to %u", word, NP_MAX_RANKS);
        if (*axes[i].degree != 0)
            return np_error_set(err, NP_EINVAL, "the size of %s is given twice", word);
        *axes[i].degree = size > 0 ? size : 0;
        if (axes[i].axis != NULL)
            g_string_prepend(g_string_prepend_c(order, '-'), axes[i].axis);
        return NP_OK;
    }
    return np_error_set(err, NP_EINVAL,
                        "\"%.40s\" is not pp, dp_replicate, dp_shard, cp, tp, ep or etp", word);
}

/* As in torchtitan, the experts take their ranks from the shard, context and tensor axes, and a
 * dp_shard of -1 takes the ranks that are left. */
static np_status read_mesh(const char *mesh, np_described_job *out, np_error *err)
{
    np_job_spec *spec = &out->spec;
    if (spec->rank_order != NULL)
        return np_error_set(err, NP_EINVAL,
                            "it orders the ranks itself, so leave --rank-order out");
    g_auto(GStrv) words = g_strsplit(mesh, ",", -1);
    g_autoptr(GString) order = g_string_new(NULL);
    for (char **word = words; *word != NULL; word++) {
        if (strchr(*word, '=') == NULL)
            return np_error_set(err, NP_EINVAL, "\"%.40s\" is not AXIS=N", *word);
        NP_TRY(read_mesh_axis(*word, spec, order, err));
    }
    bool shards = strstr(order->str, "dp_shard-") != NULL;
    if (strstr(order->str, "dp-") == NULL && !shards)
        return np_error_set(err, NP_EINVAL, "name dp_shard or dp_replicate, even if its size is 1");
    if (strstr(order->str, "dp-") == NULL)
        g_string_replace(order, "dp_shard-", "dp_shard-dp-", 1);
    g_string_insert(order, strstr(order->str, "dp") - order->str, "ep-");
    spec->rank_order = out->rank_order = g_strndup(order->str, order->len - 1);
    spec->dp_replicate = MAX(spec->dp_replicate, 1);
    spec->dp_shard = shards ? spec->dp_shard : 1;
    spec->sequence_parallel = true;
    double ranks = (double)MAX(spec->pp, 1) * spec->dp_replicate * spec->dp_shard *
                   MAX(spec->cp, 1) * MAX(spec->tp, 1);
    spec->ranks = (uint32_t)fmin(ranks, NP_MAX_RANKS + 1);
    return NP_OK;
}

/* The degrees of sharding say which of PyTorch's three it is. */
static np_status settle_strategy(bool given, np_job_spec *spec, np_error *err)
{
    if (spec->dp_shard == 0 && spec->dp_replicate == 0)
        return NP_OK;
    bool shards = spec->dp_shard != 1 || spec->cp > 1;
    if (!given)
        spec->strategy = !shards ? NP_DDP : spec->dp_replicate == 1 ? NP_FSDP : NP_HSDP;
    else if (spec->dp_shard > 1 && spec->strategy != NP_FSDP && spec->strategy != NP_HSDP)
        return np_error_set(err, NP_EINVAL, "dp_shard goes with --strategy fsdp or hsdp");
    else if (spec->strategy == NP_FSDP && spec->dp_replicate != 1)
        spec->strategy = NP_HSDP;
    return NP_OK;
}

static np_status read_gpu(const char *name, np_job_spec *spec, np_error *err)
{
    spec->gpu = np_gpu_type_find(name);
    if (name == NULL || spec->gpu != NULL)
        return NP_OK;
    g_autofree char *known = np_gpu_type_names();
    return np_error_set(err, NP_EINVAL,
                        "--gpu: \"%.40s\" is not one of %s; for another, give --measured-step or "
                        "--compute-time",
                        name, known);
}

/* The job's options alone, so that a job file cannot hold settings that nothing would read. */
static np_status own_options(const np_options *options, np_options **out, np_error *err)
{
    static const np_option_group *const groups[] = {&np_job_options, NULL};
    *out = np_options_new(groups);
    np_options_inherit(*out, options);
    return read_job_file(*out, np_options_encoding(options), err);
}

np_status np_job_describe(const np_options *options, np_described_job *out, np_error *err)
{
    const char *encoding = np_options_encoding(options);
    g_autoptr(np_options) own = NULL;
    NP_TRY(own_options(options, &own, err));
    NP_TRY(refuse_zeros(own, err));
    NP_TRY(np_options_inline_trace(own, err));
    job_settings given = read_settings(own);
    *out = (np_described_job){given.spec, given.measured_step_s};
    np_job_spec *spec = &out->spec;
    if (out->measured_step_s > 0 && spec->compute_seconds > 0)
        return np_error_set(err, NP_EINVAL, "give --measured-step or --compute-time, not both");
    if (given.traffic != NULL) {
        NP_TRY(refuse_beside(own, (const char *[]){"traffic", NULL}, err));
        NP_TRY(read_traffic(given.traffic, encoding, spec, err));
    }
    NP_TRY(read_trace(own, &given, out, err));
    if (given.mesh == NULL)
        spec->rank_order = out->rank_order = g_strdup(spec->rank_order ?: DEFAULT_RANK_ORDER);
    else if (read_mesh(given.mesh, out, err) != NP_OK)
        return np_error_prefix(err, "--mesh");
    NP_TRY(settle_strategy(given.strategy >= 0, spec, err));
    NP_TRY(read_gpu(given.gpu, spec, err));
    return read_model(&given, encoding, &spec->model, err);
}

np_job_spec np_described_job_spec(const np_described_job *described, uint32_t known_gpus)
{
    np_job_spec spec = described->spec;
    if (spec.gpus_per_host == 0 && (spec.ranks == 0 || spec.hosts == 0))
        spec.gpus_per_host = known_gpus;
    return spec;
}

void np_described_job_clear(np_described_job *described)
{
    g_clear_pointer(&described->spec.flows, g_array_unref);
    g_clear_pointer(&described->trace, g_free);
    g_clear_pointer(&described->rank_order, g_free);
}

np_status np_job_from_options(const np_options *options, uint32_t known_gpus, np_job **out,
                              np_error *err)
{
    g_auto(np_described_job) described = {0};
    NP_TRY(np_job_describe(options, &described, err));
    np_job_spec spec = np_described_job_spec(&described, known_gpus);
    return np_job_new(&spec, out, err);
}

np_status np_options_inline_trace(np_options *options, np_error *err)
{
    job_settings given = read_settings(options);
    if (given.trace == NULL)
        return NP_OK;
    if (given.trace_json != NULL)
        return np_error_set(err, NP_EINVAL, "give --trace or --trace-json, not both");
    g_autofree char *text = NULL;
    NP_TRY(np_trace_files_read(given.trace, given.trace_steps, &text, err));
    np_options_unset(options, "trace");
    np_options_unset(options, "trace-steps");
    return np_options_set(options, "trace-json", text, err);
}

np_status np_options_inline_job(np_options *options, np_error *err)
{
    if (read_settings(options).job != NULL) {
        g_autoptr(np_options) own = NULL;
        NP_TRY(own_options(options, &own, err));
        np_options_inherit(options, own);
        np_options_unset(options, "job");
    }
    NP_TRY(np_options_inline_trace(options, err));
    job_settings given = read_settings(options);
    if (given.model == NULL || given.model_json != NULL)
        return NP_OK;
    g_autofree char *text = NULL;
    NP_TRY(read_model_file(given.model, np_options_encoding(options), &text, err));
    np_options_unset(options, "model");
    return np_options_set(options, "model-json", text, err);
}
