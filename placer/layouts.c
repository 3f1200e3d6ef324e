/* Lists every layout that divides the model and fits, with its step on a network that costs
 * nothing. Places them from the most promising on, until that step rules the rest out. */
#include "placer/layouts.h"

#include "placer/basis.h"
#include "placer/traffic.h"
#include <math.h>
#include <stdlib.h>

#define MOST_MICRO_BATCH 16
#define MOST_VIRTUAL_STAGES 8
#define TORCHTITAN_VIRTUAL_STAGES 2 /* what its interleaved schedule takes by itself */
#define FEWEST_TOKENS 2048          /* of a sequence on one rank, for context parallelism to pay */
#define MOST_PLACED_RANKS 3e5       /* over all layouts that are placed */

typedef enum { MEGATRON, TORCHTITAN, OTHER_FRAMEWORK, FRAMEWORKS } framework;

typedef struct {
    np_job_spec spec;
    double seconds; /* on a free network, until it is placed */
} layout;

typedef struct {
    const np_job_spec *asked;
    GArray *layouts;
    double least_memory;
} listing;

static framework framework_of(const np_job_spec *spec)
{
    if (spec->strategy == NP_MEGATRON)
        return MEGATRON;
    bool shards = spec->strategy == NP_FSDP || spec->strategy == NP_HSDP;
    return shards && spec->virtual_stages <= TORCHTITAN_VIRTUAL_STAGES ? TORCHTITAN
                                                                       : OTHER_FRAMEWORK;
}

static bool allows(uint32_t asked, uint32_t value)
{
    return asked == 0 || asked == value;
}

static void consider(listing *list, np_job_spec spec, layout *best)
{
    g_autoptr(np_job) job = NULL;
    np_error indivisible;
    if (np_job_new(&spec, &job, &indivisible) != NP_OK)
        return;
    uint32_t microbatches = spec.global_batch / spec.micro_batch / np_job_data_degree(job);
    if (spec.virtual_stages > 1 && microbatches % spec.pp != 0)
        return;
    list->least_memory = fmin(list->least_memory, job->memory_bytes);
    if (np_job_fits_memory(job) && np_job_least_step(job) < best->seconds)
        *best = (layout){spec, np_job_least_step(job)};
}

/* What is left for the last stage, where the others are equal and as small as can be. */
static double last_stage_layers(const np_job_spec *spec)
{
    return spec->model.layers - (spec->pp - 1) * ceil(spec->model.layers / spec->pp);
}

/* Interleaved chunks must be equal. The layers of a guessed shape do not count. */
static bool suits_layers(const np_job_spec *spec)
{
    return spec->model.heads == 0 ||
           fmod(spec->model.layers, (double)spec->pp * spec->virtual_stages) == 0 ||
           (spec->virtual_stages == 1 && last_stage_layers(spec) > 0);
}

/* Adds the best micro-batch and interleaving for these degrees. */
static void add_best(listing *list, np_job_spec spec)
{
    layout best = {.seconds = INFINITY};
    uint32_t deepest =
        spec.strategy == NP_MEGATRON ? MOST_VIRTUAL_STAGES : TORCHTITAN_VIRTUAL_STAGES;
    uint32_t most_stages = list->asked->virtual_stages ?: spec.pp > 1 ? deepest : 1;
    for (spec.virtual_stages = list->asked->virtual_stages ?: 1;
         spec.virtual_stages <= most_stages && spec.virtual_stages <= spec.model.layers;
         spec.virtual_stages++) {
        if (!suits_layers(&spec))
            continue;
        for (uint32_t batch = 1; batch <= MOST_MICRO_BATCH; batch *= 2) {
            spec.micro_batch = list->asked->micro_batch ?: batch;
            consider(list, spec, &best);
        }
    }
    if (isfinite(best.seconds))
        g_array_append_val(list->layouts, best);
}

static void add_strategies(listing *list, np_job_spec spec, uint32_t data_degree)
{
    spec.etp = spec.etp ?: spec.ep > 1 ? 1 : spec.tp;
    spec.distributed_optimizer = spec.overlap_gradients = spec.strategy == NP_MEGATRON;
    add_best(list, spec);
    if (spec.strategy != NP_MEGATRON || list->asked->virtual_stages > TORCHTITAN_VIRTUAL_STAGES)
        return;
    spec.distributed_optimizer = spec.overlap_gradients = false;
    /* A pipeline gathers its shards only once a step, so copies of them save it little. */
    uint32_t most_copies = spec.pp > 1 ? 1 : MAX(data_degree / 2, 1);
    for (uint32_t copies = 1; copies <= most_copies && data_degree % copies == 0; copies *= 2) {
        spec.strategy = copies == 1 ? NP_FSDP : NP_HSDP;
        spec.dp_shard = data_degree / copies;
        add_best(list, spec);
    }
}

/* Experts are spread over powers of two, and the ranks that the stages leave. */
static void add_stages(listing *list, np_job_spec spec, uint32_t left)
{
    for (spec.pp = 1; spec.pp <= spec.model.layers; spec.pp++)
        for (spec.ep = list->asked->ep ?: 1;
             left % spec.pp == 0 && spec.ep <= MAX(spec.model.experts, 1); spec.ep *= 2)
            if (allows(list->asked->pp, spec.pp) && allows(list->asked->ep, spec.ep))
                add_strategies(list, spec, left / spec.pp);
}

static void add_layouts(listing *list, np_job_spec spec)
{
    uint32_t ranks = spec.hosts * spec.gpus_per_host;
    uint32_t most_tp = spec.tp ?: spec.gpus_per_host * CLAMP(spec.nvlink_hosts, 1, spec.hosts);
    uint32_t most_cp = spec.cp ?: MAX(spec.seq_length / FEWEST_TOKENS, 1);
    spec.sequence_parallel = true;
    for (spec.tp = list->asked->tp ?: 1; spec.tp <= MIN(most_tp, ranks); spec.tp *= 2)
        for (spec.cp = list->asked->cp ?: 1; spec.cp <= MIN(most_cp, ranks); spec.cp *= 2)
            if (ranks % ((uint64_t)spec.tp * spec.cp) == 0)
                add_stages(list, spec, ranks / spec.tp / spec.cp);
}

static int faster_first(const void *a, const void *b)
{
    double x = ((const layout *)a)->seconds, y = ((const layout *)b)->seconds;
    return (x > y) - (x < y);
}

static np_status place(np_network *network, np_place_request request, const np_job_spec *spec,
                       np_job **job, np_placement **placement, np_error *err)
{
    NP_TRY(np_job_new(spec, job, err));
    request.job = *job;
    request.effort = NP_EFFORT_LEVEL_FAST;
    request.objective = NP_OBJECTIVE_TIME;
    request.brief = true;
    return np_place(network, &request, placement, err);
}

static char *megatron_flags(const np_job_spec *spec)
{
    GString *flags = g_string_new(NULL);
    g_string_printf(
        flags,
        "--tensor-model-parallel-size %u --context-parallel-size %u "
        "--pipeline-model-parallel-size %u --micro-batch-size %u --global-batch-size %u "
        "--use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather%s",
        spec->tp, spec->cp, spec->pp, spec->micro_batch, spec->global_batch,
        spec->tp > 1 ? " --sequence-parallel" : "");
    if (spec->virtual_stages > 1)
        g_string_append_printf(flags, " --num-virtual-stages-per-pipeline-rank %u",
                               spec->virtual_stages);
    if (spec->model.heads > 0 && fmod(spec->model.layers, spec->pp) != 0)
        g_string_append_printf(flags, " --decoder-last-pipeline-num-layers %.0f",
                               last_stage_layers(spec));
    if (spec->ep > 1)
        g_string_append_printf(flags,
                               " --expert-model-parallel-size %u --expert-tensor-parallel-size %u "
                               "--moe-token-dispatcher-type %s",
                               spec->ep, spec->etp,
                               (const char *[]){"alltoall", "allgather", "flex"}[spec->dispatcher]);
    if (spec->recompute)
        g_string_append(flags, " --recompute-granularity full --recompute-method uniform "
                               "--recompute-num-layers 1");
    return g_string_free(flags, false);
}

/* Its local batch is what one replica's pipeline works through. */
static char *torchtitan_flags(const np_job_spec *spec, const np_job *job)
{
    uint32_t degree = np_job_data_degree(job);
    uint32_t copies = spec->strategy == NP_FSDP ? 1 : np_grid_size(&job->dense, NP_AXIS_DATA);
    GString *flags = g_string_new(NULL);
    g_string_printf(flags,
                    "--parallelism.data_parallel_replicate_degree %u "
                    "--parallelism.data_parallel_shard_degree %u "
                    "--parallelism.tensor_parallel_degree %u "
                    "--parallelism.context_parallel_degree %u "
                    "--parallelism.expert_parallel_degree %u --training.local_batch_size %u "
                    "--training.global_batch_size %u --activation_checkpoint.mode %s",
                    copies, degree / copies, spec->tp, spec->cp, spec->ep,
                    spec->pp > 1 ? spec->global_batch / degree : spec->micro_batch,
                    spec->global_batch, spec->recompute ? "full" : "none");
    if (spec->pp > 1)
        g_string_append_printf(flags,
                               " --parallelism.pipeline_parallel_degree %u "
                               "--parallelism.pipeline_parallel_microbatch_size %u "
                               "--parallelism.pipeline_parallel_schedule %s",
                               spec->pp, spec->micro_batch,
                               spec->schedule == NP_GPIPE           ? "GPipe"
                               : spec->schedule == NP_ZERO_BUBBLE_V ? "ZBVZeroBubble"
                               : spec->virtual_stages > 1           ? "Interleaved1F1B"
                                                                    : "1F1B");
    return g_string_free(flags, false);
}

/* What the plan chose, as `place` and `run` take it. */
static char *own_flags(const np_job_spec *spec)
{
    g_auto(GStrv) strategies = g_strsplit(NP_STRATEGIES, "|", -1);
    GString *flags = g_string_new(NULL);
    g_string_printf(flags,
                    "--strategy %s --tp %u --cp %u --pp %u --virtual-stages %u --micro-batch %u "
                    "--sequence-parallel",
                    strategies[spec->strategy], spec->tp, spec->cp, spec->pp, spec->virtual_stages,
                    spec->micro_batch);
    if (spec->ep > 1)
        g_string_append_printf(flags, " --ep %u --etp %u", spec->ep, spec->etp);
    if (spec->strategy == NP_HSDP && spec->dp_shard > 0)
        g_string_append_printf(flags, " --dp-shard %u", spec->dp_shard);
    if (spec->strategy == NP_MEGATRON)
        g_string_append(flags, " --distributed-optimizer --overlap-grad-reduce");
    return g_string_free(g_string_append(flags, spec->recompute ? " --recompute" : ""), false);
}

static cJSON *describe(const np_job_spec *spec, const np_job *job, const np_placement *placement)
{
    cJSON *json = np_placement_to_json(placement), *described = np_job_to_json(job);
    cJSON_AddNumberToObject(described, "micro_batch", spec->micro_batch);
    cJSON_AddNumberToObject(described, "virtual_stages", spec->virtual_stages);
    cJSON_AddBoolToObject(described, "recompute", spec->recompute);
    cJSON_AddItemToObject(json, "job", described);
    g_autofree char *own = own_flags(spec);
    np_json_add_text(json, "netplace", own);
    bool titan = framework_of(spec) == TORCHTITAN;
    g_autofree char *flags = titan ? torchtitan_flags(spec, job) : megatron_flags(spec);
    if (framework_of(spec) != OTHER_FRAMEWORK)
        np_json_add_text(json, titan ? "torchtitan" : "megatron", flags);
    return json;
}

/* Leaves the `count` fastest, and after them the fastest of each framework that has none there. */
static void keep_best(GArray *layouts, uint32_t placed, uint32_t count)
{
    layout *all = (layout *)layouts->data;
    bool seen[FRAMEWORKS] = {false};
    uint32_t kept = 0;
    for (uint32_t i = 0; i < placed; i++) {
        if (i < count || !seen[framework_of(&all[i].spec)])
            all[kept++] = all[i];
        seen[framework_of(&all[i].spec)] = true;
    }
    g_array_set_size(layouts, kept);
}

/* Those that were placed gather at the front, the fastest first. */
static np_status place_promising(np_network *network, np_place_request request, GArray *layouts,
                                 uint32_t count, np_error *err)
{
    layout *all = (layout *)layouts->data;
    double most = fmax(MOST_PLACED_RANKS / all->spec.hosts / all->spec.gpus_per_host, count);
    double fastest[FRAMEWORKS] = {INFINITY, INFINITY, INFINITY};
    uint32_t placed = 0;
    for (uint32_t i = 0; i < layouts->len; i++) {
        layout next = all[i];
        double *own = &fastest[framework_of(&next.spec)];
        if (placed >= count && isfinite(*own) &&
            (placed >= most || next.seconds >= fmax(*own, all[count - 1].seconds)))
            continue;
        if (np_progress_cancelled(request.progress))
            return np_error_set(err, NP_EINTERRUPTED, "interrupted");
        g_autoptr(np_job) job = NULL;
        g_autoptr(np_placement) placement = NULL;
        NP_TRY(place(network, request, &next.spec, &job, &placement, err));
        next.seconds = placement->price.training_seconds;
        *own = fmin(*own, next.seconds);
        all[placed++] = next;
        qsort(all, placed, sizeof *all, faster_first);
    }
    keep_best(layouts, placed, count);
    return NP_OK;
}

static np_status check_spec(const np_network *network, const np_job_spec *spec, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(network);
    if (spec->model.layers == 0 || spec->global_batch == 0 || spec->seq_length == 0 ||
        spec->hosts == 0)
        return np_error_set(err, NP_EINVAL,
                            "a plan needs --nodes, --model or --parameters, --global-batch and "
                            "--seq-length");
    if (spec->gpu == NULL || spec->gpus_per_host == 0)
        return np_error_set(err, NP_EINVAL,
                            "the hosts' GPUs are not known; give --gpu and --gpus-per-node");
    if (spec->compute_seconds > 0 || spec->ranks > 0)
        return np_error_set(err, NP_EINVAL, "a mesh or a measured time belongs to one layout");
    if (snapshot->fabric != NULL && snapshot->fabric->kind == NP_FABRIC_TORUS)
        return np_error_set(err, NP_EINVAL, "layouts cannot be priced on a torus");
    if (spec->hosts > snapshot->hosts->len)
        return np_error_set(err, NP_ENOFIT, "%u hosts are needed, and the cluster has %u",
                            spec->hosts, snapshot->hosts->len);
    if ((uint64_t)spec->hosts * spec->gpus_per_host > NP_MAX_PLANNED_RANKS)
        return np_error_set(err, NP_ETOOBIG, "a plan is for at most %d GPUs", NP_MAX_PLANNED_RANKS);
    return NP_OK;
}

np_status np_rank_layouts(np_network *network, np_place_request request, const np_job_spec *spec,
                          uint32_t count, cJSON **out, np_error *err)
{
    NP_TRY(check_spec(network, spec, err));
    g_autoptr(GArray) layouts = g_array_new(false, false, sizeof(layout));
    listing list = {spec, layouts, INFINITY};
    np_job_spec tried = *spec;
    add_layouts(&list, tried);
    tried.recompute = true;
    if (layouts->len == 0)
        add_layouts(&list, tried);
    if (layouts->len == 0 && isinf(list.least_memory))
        return np_error_set(err, NP_ENOFIT, "no degrees divide the model, the batch and the GPUs");
    if (layouts->len == 0)
        return np_error_set(
            err, NP_ENOFIT,
            "no layout fits: the smallest needs about %.0f GiB on each GPU, and the "
            "%s has %.0f",
            list.least_memory / (1 << 30), spec->gpu->name, spec->gpu->memory_gib);
    g_array_sort(layouts, faster_first);
    NP_TRY(place_promising(network, request, layouts, count, err));
    g_autoptr(cJSON) ranked = cJSON_CreateArray();
    for (guint i = 0; i < layouts->len; i++) {
        const np_job_spec *chosen = &g_array_index(layouts, layout, i).spec;
        g_autoptr(np_job) job = NULL;
        g_autoptr(np_placement) placement = NULL;
        NP_TRY(place(network, request, chosen, &job, &placement, err));
        placement->basis = np_basis_of(network, placement->hosts, placement->host_count);
        np_placement_note_basis(placement);
        cJSON_AddItemToArray(ranked, describe(chosen, job, placement));
    }
    *out = g_steal_pointer(&ranked);
    return NP_OK;
}
