#include "ops/place/job.h"

#include "base/text.h"
#include "base/units.h"
#include "placer/job/listed.h"
#include <math.h>
#include <string.h>

#define MAX_FILE_BYTES (1 << 20)
#define MAX_PARAMETERS 1e14

const np_option_group np_job_options = {
    "The job",
    (const np_option[]){
        {"nodes", NP_OPTION_COUNT, "K", NULL, "how many hosts the job runs on"},
        {"gpus-per-node", NP_OPTION_COUNT, "G", NULL,
         "ranks on each host; by default its GPUs, or 1 where none are known"},
        {"gpu", NP_OPTION_TEXT, "NAME", NULL,
         "the accelerator, such as h100, of hosts whose own are unknown"},
        {"strategy", NP_OPTION_CHOICE, NP_STRATEGIES, "megatron",
         "how the data-parallel ranks share weights and gradients"},
        {"mesh", NP_OPTION_TEXT, "AXIS=N,...", NULL,
         "a DeviceMesh, slowest-varying first, such as pp=2,dp_replicate=4,dp_shard=8,tp=8"},
        {"dp-shard", NP_OPTION_COUNT, "N", NULL,
         "ranks that FSDP shards over; under hsdp by default those of one host"},
        {"dp-replicate", NP_OPTION_COUNT, "N", NULL, "copies of those shards"},
        {"tp", NP_OPTION_COUNT, "T", "1", "tensor-parallel degree"},
        {"cp", NP_OPTION_COUNT, "C", "1", "context-parallel degree"},
        {"pp", NP_OPTION_COUNT, "P", "1", "pipeline stages"},
        {"ep", NP_OPTION_COUNT, "E", "1", "expert-parallel degree"},
        {"etp", NP_OPTION_COUNT, "T", NULL,
         "tensor-parallel degree of the experts; by default --tp, but 1 under FSDP"},
        {"virtual-stages", NP_OPTION_COUNT, "V", "1", "interleaved model chunks on each stage"},
        {"schedule", NP_OPTION_CHOICE, NP_SCHEDULES, "1f1b", "the pipeline's schedule"},
        {"dispatcher", NP_OPTION_CHOICE, NP_DISPATCHERS, "alltoall",
         "how tokens reach their experts"},
        {"cp-comm", NP_OPTION_CHOICE, "p2p|a2a", "p2p",
         "context parallelism by a ring, or by all-to-alls"},
        {"rank-order", NP_OPTION_TEXT, "AXES", "tp-cp-ep-dp-pp",
         "the axes of the ranks, fastest-varying first"},
        {"nvlink-hosts", NP_OPTION_COUNT, "N", "1", "hosts of the job in each NVLink domain"},
        {"split-tensor-groups", NP_OPTION_FLAG, NULL, NULL, "let tensor groups cross the network"},
        {"collective", NP_OPTION_CHOICE, "ring|tree|halving-doubling|hierarchical|all-to-all", NULL,
         "how gradients are all-reduced; by default a ring, or for a model on GPUs what NCCL would "
         "take"},
        {"bucket-bytes", NP_OPTION_BYTES, "SIZE", NULL,
         "gradients in each call; by default the strategy's"},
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
        {"parameters", NP_OPTION_TEXT, "COUNT", NULL,
         "the size of a dense model that has no such file, such as 7B or 350M"},
        {"global-batch", NP_OPTION_COUNT, "N", NULL, "the model's sequences in each step"},
        {"micro-batch", NP_OPTION_COUNT, "N", "1", "its sequences in each forward pass"},
        {"seq-length", NP_OPTION_COUNT, "N", NULL, "its tokens in each sequence"},
        {"sequence-parallel", NP_OPTION_FLAG, NULL, NULL,
         "it splits activations over each tensor group"},
        {"distributed-optimizer", NP_OPTION_FLAG, NULL, NULL,
         "it reduce-scatters gradients and all-gathers weights"},
        {"overlap-grad-reduce", NP_OPTION_FLAG, NULL, NULL,
         "under Megatron-LM, it exchanges gradients and weights beside compute"},
        {"bf16-gradients", NP_OPTION_FLAG, NULL, NULL, "it reduces gradients in 16 bits, not 32"},
        {"fp32", NP_OPTION_FLAG, NULL, NULL, "its weights and activations have 32 bits, not 16"},
        {"recompute", NP_OPTION_FLAG, NULL, NULL, "it checkpoints each layer's activations"},
        {"measured-step", NP_OPTION_DURATION, "TIME", NULL,
         "a training step as measured on the hosts in their given order, to calibrate by"},
        {"compute-time", NP_OPTION_DURATION, "TIME", NULL,
         "what one rank computes in a step, in place of the estimate"},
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

static np_status refuse_beside_traffic(const np_options *options, np_error *err)
{
    static const char *const allowed[] = {
        "nodes", "gpus-per-node", "nvlink-hosts", "traffic", "job", "connection-streams",
        "gpu",   "measured-step", "compute-time", NULL};
    for (const np_option *option = np_job_options.options; option->name != NULL; option++)
        if (np_options_given(options, option->name) && !g_strv_contains(allowed, option->name))
            return np_error_set(err, NP_EINVAL,
                                "--traffic describes the whole job, so it does not go with --%s",
                                option->name);
    return NP_OK;
}

static np_status read_traffic(const np_options *options, const char *encoding, np_job_spec *spec,
                              np_error *err)
{
    NP_TRY(refuse_beside_traffic(options, err));
    const char *path = np_options_text(options, "traffic");
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(path, encoding, NP_MAX_INPUT_BYTES, &text, err));
    spec->flows = g_array_new(false, false, sizeof(np_job_flow));
    if (np_traffic_table_parse(text, spec->flows, &spec->ranks, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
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
    const char *path = np_options_text(own, "job");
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

static np_status read_model(const np_options *options, const char *encoding, np_model *model,
                            np_error *err)
{
    const char *path = np_options_text(options, "model");
    const char *inlined = np_options_text(options, "model-json");
    const char *count = np_options_text(options, "parameters");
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
static np_status read_mesh(const np_options *options, np_described_job *out, np_error *err)
{
    np_job_spec *spec = &out->spec;
    if (np_options_given(options, "rank-order"))
        return np_error_set(err, NP_EINVAL,
                            "it orders the ranks itself, so leave --rank-order out");
    g_auto(GStrv) words = g_strsplit(np_options_text(options, "mesh"), ",", -1);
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
static np_status settle_strategy(const np_options *options, np_job_spec *spec, np_error *err)
{
    if (spec->dp_shard == 0 && spec->dp_replicate == 0)
        return NP_OK;
    bool shards = spec->dp_shard != 1 || spec->cp > 1;
    if (!np_options_given(options, "strategy"))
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

/* These two give 0 for what was left out. */
static uint32_t given_count(const np_options *options, const char *name)
{
    return np_options_given(options, name) ? np_options_count(options, name) : 0;
}

static double given_number(const np_options *options, const char *name)
{
    return np_options_given(options, name) ? np_options_number(options, name) : 0;
}

static np_stated_bytes stated(const np_options *options, const char *name)
{
    return (np_stated_bytes){np_options_given(options, name), given_number(options, name)};
}

static np_job_spec read_plain_options(const np_options *options)
{
    return (np_job_spec){
        .hosts = given_count(options, "nodes"),
        .gpus_per_host = given_count(options, "gpus-per-node"),
        .nvlink_hosts = given_count(options, "nvlink-hosts"),
        .tp = given_count(options, "tp"),
        .cp = given_count(options, "cp"),
        .pp = given_count(options, "pp"),
        .ep = given_count(options, "ep"),
        .etp = given_count(options, "etp"),
        .dp_shard = given_count(options, "dp-shard"),
        .dp_replicate = given_count(options, "dp-replicate"),
        .split_tensor_groups = np_options_flag(options, "split-tensor-groups"),
        .strategy = np_options_choice(options, "strategy"),
        .dispatcher = np_options_choice(options, "dispatcher"),
        .schedule = np_options_choice(options, "schedule"),
        .virtual_stages = given_count(options, "virtual-stages"),
        .sequence_parallel = np_options_flag(options, "sequence-parallel"),
        .distributed_optimizer = np_options_flag(options, "distributed-optimizer"),
        .bf16_gradients = np_options_flag(options, "bf16-gradients"),
        .overlap_gradients = np_options_flag(options, "overlap-grad-reduce"),
        .fp32 = np_options_flag(options, "fp32"),
        .recompute = np_options_flag(options, "recompute"),
        .context_all_to_all = np_options_choice(options, "cp-comm") == 1,
        .has_collective = np_options_given(options, "collective"),
        .collective = MAX(np_options_choice(options, "collective"), NP_RING),
        .block_hosts = given_count(options, "block-hosts"),
        .connection_streams = given_count(options, "connection-streams"),
        .bucket_bytes = given_number(options, "bucket-bytes"),
        .global_batch = given_count(options, "global-batch"),
        .micro_batch = given_count(options, "micro-batch"),
        .seq_length = given_count(options, "seq-length"),
        .stated = {[NP_AXIS_TENSOR] = stated(options, "tensor-bytes"),
                   [NP_AXIS_CONTEXT] = stated(options, "context-bytes"),
                   [NP_AXIS_EXPERT] = stated(options, "alltoall-bytes"),
                   [NP_AXIS_DATA] = stated(options, "allreduce-bytes"),
                   [NP_AXIS_PIPELINE] = stated(options, "pipeline-bytes")},
        .compute_seconds = given_number(options, "compute-time"),
    };
}

/* The job's options alone, so that a job file cannot hold settings that nothing would read. */
static np_status own_options(const np_options *options, np_options **out, np_error *err)
{
    static const np_option_group *const groups[] = {&np_job_options, NULL};
    *out = np_options_new(groups);
    np_options_inherit(*out, options);
    return read_job_file(*out, np_options_encoding(options), err);
}

np_status np_job_describe(const np_options *options, uint32_t known_gpus, np_described_job *out,
                          np_error *err)
{
    const char *encoding = np_options_encoding(options);
    g_autoptr(np_options) own = NULL;
    NP_TRY(own_options(options, &own, err));
    NP_TRY(refuse_zeros(own, err));
    *out = (np_described_job){read_plain_options(own), given_number(own, "measured-step")};
    np_job_spec *spec = &out->spec;
    if (out->measured_step_s > 0 && spec->compute_seconds > 0)
        return np_error_set(err, NP_EINVAL, "give --measured-step or --compute-time, not both");
    if (np_options_given(own, "traffic"))
        NP_TRY(read_traffic(own, encoding, spec, err));
    if (!np_options_given(own, "mesh"))
        spec->rank_order = out->rank_order = g_strdup(np_options_text(own, "rank-order"));
    else if (read_mesh(own, out, err) != NP_OK)
        return np_error_prefix(err, "--mesh");
    if (spec->gpus_per_host == 0 && (spec->ranks == 0 || spec->hosts == 0))
        spec->gpus_per_host = known_gpus;
    NP_TRY(settle_strategy(own, spec, err));
    NP_TRY(read_gpu(np_options_text(own, "gpu"), spec, err));
    return read_model(own, encoding, &spec->model, err);
}

void np_described_job_clear(np_described_job *described)
{
    g_clear_pointer(&described->spec.flows, g_array_unref);
    g_clear_pointer(&described->rank_order, g_free);
}

np_status np_job_from_options(const np_options *options, uint32_t known_gpus, np_job **out,
                              np_error *err)
{
    g_auto(np_described_job) described = {0};
    NP_TRY(np_job_describe(options, known_gpus, &described, err));
    return np_job_new(&described.spec, out, err);
}

np_status np_options_inline_job(np_options *options, np_error *err)
{
    if (np_options_given(options, "job")) {
        g_autoptr(np_options) own = NULL;
        NP_TRY(own_options(options, &own, err));
        np_options_inherit(options, own);
        np_options_unset(options, "job");
    }
    if (!np_options_given(options, "model") || np_options_given(options, "model-json"))
        return NP_OK;
    g_autofree char *text = NULL;
    NP_TRY(read_model_file(np_options_text(options, "model"), np_options_encoding(options), &text,
                           err));
    np_options_unset(options, "model");
    return np_options_set(options, "model-json", text, err);
}
