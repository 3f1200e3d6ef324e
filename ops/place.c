#include "ops/place.h"

#include "base/hostfile.h"
#include "base/units.h"

const np_option_group np_place_options_group = {
    "The search",
    (const np_option[]){
        {"hosts", NP_OPTION_TEXT, "FILE|LIST", NULL,
         "the hosts to choose from; by default the Slurm allocation, or else the whole cluster",
         .local = true},
        {"objective", NP_OPTION_CHOICE, "time|sum", "time",
         "minimise a step's time, or the total of bytes times each pair's weight"},
        {"effort", NP_OPTION_CHOICE, "fast|default|thorough", "default", "how hard to search"},
        {"seed", NP_OPTION_COUNT, "N", "1", "the same seed gives the same placement"},
        {"stale-after", NP_OPTION_DURATION, "TIME", "168h", "warn of a snapshot older than this"},
        {0},
    },
};

const np_option_group np_constraint_options = {
    "Constraints (a LEVEL is rack, pod, the number of a switch level, or a label's key)",
    (const np_option[]){
        {"require", NP_OPTION_LIST, "LIST", NULL, "hosts that the job must use"},
        {"exclude", NP_OPTION_LIST, "LIST", NULL, "hosts that it must not"},
        {"pin", NP_OPTION_LIST, "RANK=HOST", NULL, "run a rank on a host"},
        {"select", NP_OPTION_LIST, "SELECTOR", NULL,
         "only hosts whose labels match: KEY=VALUE, KEY!=VALUE, KEY or !KEY"},
        {"pool", NP_OPTION_TEXT, "NAME", NULL, "only hosts with this value of the label pool"},
        {"gpu-model", NP_OPTION_TEXT, "TEXT", NULL, "only hosts whose GPUs' name holds this"},
        {"gpu-memory", NP_OPTION_BYTES, "SIZE", NULL, "only hosts whose GPUs have this much"},
        {"within", NP_OPTION_TEXT, "LEVEL", NULL, "stay inside one group of this level"},
        {"prefer-within", NP_OPTION_TEXT, "LEVEL", NULL, "the same, if the job fits in one"},
        {"spread", NP_OPTION_TEXT, "LEVEL", NULL,
         "deal whole data-parallel replicas evenly over the groups of this level"},
        {"near", NP_OPTION_TEXT, "HOST", NULL,
         "use the hosts nearest to this one, such as storage"},
        {"spares", NP_OPTION_COUNT, "N", "0", "also choose this many stand-ins close to the job"},
        {0},
    },
};

np_place_setting np_place_setting_here(const np_context *context)
{
    return (np_place_setting){.now = np_date_now(),
                              .progress = context->progress,
                              .allocation = g_getenv("SLURM_JOB_NODELIST")};
}

void np_placed_job_free(np_placed_job *placed)
{
    if (placed == NULL)
        return;
    np_job_free(placed->job);
    g_free(placed->offered);
    np_occupancy_clear(&placed->occupancy);
    np_placement_free(placed->placement);
    g_free(placed);
}

np_status np_read_listed_hosts(const np_options *options, const char *allocation, GArray **out,
                               np_error *err)
{
    const char *hosts = np_options_text(options, "hosts");
    const char *encoding = np_options_encoding(options);
    if (hosts != NULL)
        return np_hostfile_read(hosts, encoding, out, err);
    return allocation != NULL && *allocation != '\0' ? np_hostfile_parse(allocation, out, err)
                                                     : NP_OK;
}

static np_status offer_listed(const np_snapshot *snapshot, const GArray *listed,
                              np_placed_job *placed, np_error *err)
{
    np_place_request *request = &placed->request;
    request->offered = placed->offered = g_new0(uint32_t, listed->len + 1);
    const char *missing = NULL;
    for (uint32_t i = 0; i < listed->len; i++) {
        const char *name = g_array_index(listed, np_listed_host, i).name;
        uint32_t host = np_snapshot_find_host(snapshot, name);
        if (host != NP_NONE)
            placed->offered[request->offered_count++] = host;
        else if (missing == NULL)
            missing = name;
    }
    if (request->offered_count == 0)
        return np_error_set(
            err, NP_ENOTFOUND,
            "the snapshot has none of the listed hosts; add --probe to measure them");
    uint32_t missing_count = listed->len - request->offered_count;
    if (missing != NULL)
        np_progress_note(request->progress,
                         "Left out as never measured: %s%s (%u of the %u listed hosts); --probe "
                         "measures them.",
                         missing, missing_count > 1 ? " and others" : "", missing_count,
                         listed->len);
    return NP_OK;
}

/* The commonest count, so that one host with a GPU missing does not shrink the job. */
static uint32_t usual_gpu_count(const np_snapshot *snapshot, const np_place_request *request)
{
    uint32_t hosts_with[NP_MAX_GPUS_PER_HOST + 1] = {0}, usual = 0;
    uint32_t count = request->offered != NULL ? request->offered_count : snapshot->hosts->len;
    for (uint32_t i = 0; i < count; i++) {
        const np_host *host =
            np_snapshot_host(snapshot, request->offered != NULL ? request->offered[i] : i);
        uint32_t gpus = MIN(host->gpu_count, NP_MAX_GPUS_PER_HOST);
        if (gpus > 0 && ++hosts_with[gpus] + (gpus > usual) > hosts_with[usual])
            usual = gpus;
    }
    return usual;
}

static np_constraints read_constraints(const np_options *options)
{
    return (np_constraints){
        .required = np_options_list(options, "require"),
        .excluded = np_options_list(options, "exclude"),
        .pins = np_options_list(options, "pin"),
        .selectors = np_options_list(options, "select"),
        .pool = np_options_text(options, "pool"),
        .gpu_model = np_options_text(options, "gpu-model"),
        .gpu_memory_bytes =
            np_options_given(options, "gpu-memory") ? np_options_number(options, "gpu-memory") : 0,
        .within = np_options_text(options, "within"),
        .prefer_within = np_options_text(options, "prefer-within"),
        .spread = np_options_text(options, "spread"),
        .near = np_options_text(options, "near"),
        .spares = np_options_count(options, "spares"),
    };
}

np_status np_place_prepare(const np_network *network, const np_options *options,
                           const np_place_setting *setting, np_placed_job **out, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(network);
    np_place_setting around = setting != NULL ? *setting : (np_place_setting){0};
    g_autoptr(np_placed_job) placed = g_new0(np_placed_job, 1);
    placed->request = (np_place_request){
        .objective = np_options_choice(options, "objective"),
        .effort = np_options_choice(options, "effort"),
        .seed = np_options_count(options, "seed"),
        .constraints = read_constraints(options),
        .unavailable = around.unavailable,
        .others_gbit = around.others_gbit,
        .now = around.now,
        .stale_after_s = np_options_number(options, "stale-after"),
        .progress = around.progress,
    };
    g_autoptr(GArray) listed = NULL;
    NP_TRY(np_read_listed_hosts(options, around.allocation, &listed, err));
    if (listed != NULL)
        NP_TRY(offer_listed(snapshot, listed, placed, err));
    NP_TRY(np_job_for_fabric(snapshot->fabric, options, usual_gpu_count(snapshot, &placed->request),
                             &placed->request.torus, &placed->job, err));
    placed->request.job = placed->job;
    *out = g_steal_pointer(&placed);
    return NP_OK;
}

np_status np_op_place_on(np_network *network, const np_options *options,
                         const np_place_setting *setting, np_placed_job **out, np_error *err)
{
    g_autoptr(np_placed_job) placed = NULL;
    NP_TRY(np_place_prepare(network, options, setting, &placed, err));
    NP_TRY(np_place(network, &placed->request, &placed->placement, err));
    NP_TRY(np_advise_wait(&placed->request, options, placed->placement, &placed->advice, err));
    *out = g_steal_pointer(&placed);
    return NP_OK;
}

static np_status load_network(np_context *context, const np_options *options, bool with_facts,
                              np_network **out, np_error *err)
{
    g_autoptr(GArray) listed = NULL;
    NP_TRY(np_read_listed_hosts(options, np_place_setting_here(context).allocation, &listed, err));
    if (listed != NULL) {
        g_autofree const char **names = g_new0(const char *, listed->len + 1);
        for (uint32_t i = 0; i < listed->len; i++)
            names[i] = g_array_index(listed, np_listed_host, i).name;
        NP_TRY(np_context_choose(context, names, listed->len, err));
    }
    g_autoptr(np_snapshot) snapshot = NULL;
    NP_TRY(with_facts ? np_context_load(context, &snapshot, err)
                      : np_context_load_without_facts(context, &snapshot, err));
    np_matrix_choice choice;
    NP_TRY(np_choice_read(options, snapshot, &choice, err));
    return np_network_new(snapshot, &choice, out, err);
}

np_status np_place_load(np_context *context, const np_options *options, np_network **out,
                        np_error *err)
{
    return load_network(context, options, true, out, err);
}

np_status np_op_place_here(np_context *context, np_network *network, const np_options *options,
                           np_placed_job **out, np_error *err)
{
    np_place_setting setting = np_place_setting_here(context);
    g_auto(np_occupancy) occupancy = {0};
    NP_TRY(np_occupancy_load(context, network, NULL, 0, setting.now, &occupancy, err));
    setting.unavailable = occupancy.unavailable;
    setting.others_gbit = occupancy.others_gbit;
    NP_TRY(np_op_place_on(network, options, &setting, out, err));
    (*out)->occupancy = occupancy;
    occupancy = (np_occupancy){0};
    return NP_OK;
}

np_status np_op_place(np_context *context, const np_options *options, np_placed_job **out,
                      np_error *err)
{
    g_autoptr(np_network) network = NULL;
    g_autoptr(np_placed_job) placed = NULL;
    NP_TRY(load_network(context, options, false, &network, err));
    NP_TRY(np_op_place_here(context, network, options, &placed, err));
    NP_TRY(np_store_add_facts(context->store, np_network_snapshot(network),
                              placed->placement->hosts, placed->placement->host_count, err));
    *out = g_steal_pointer(&placed);
    return NP_OK;
}

cJSON *np_placed_job_to_json(const np_placed_job *placed)
{
    cJSON *json = np_placement_to_json(placed->placement);
    cJSON_AddItemToObject(json, "job", np_job_to_json(placed->job));
    if (placed->advice.asked)
        cJSON_AddItemToObject(json, "advice", np_wait_advice_to_json(&placed->advice));
    return json;
}
