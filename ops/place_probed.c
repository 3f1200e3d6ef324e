#include "ops/place_probed.h"

#include "ops/probe_part.h"
#include "placer/traffic.h"

#define MAX_CONFIRMATIONS 3
#define MESH_FROM 4 /* a larger all-to-all is stood in for by a ring of its hosts */

const np_option_group np_probe_first_options = {
    "Measuring first",
    (const np_option[]){
        {"probe", NP_OPTION_FLAG, NULL, NULL,
         "probe the hosts first, and confirm the placement's links afterwards", .local = true},
        {0},
    },
};

static void add_route(GArray *routes, const np_placement *placement, uint32_t from, uint32_t to,
                      uint32_t rail)
{
    np_route route = {placement->hosts[from], placement->hosts[to], rail, rail};
    g_array_append_val(routes, route);
}

static np_status list_routes(const np_placed_job *placed, uint32_t rails, GArray *routes,
                             np_error *err)
{
    g_autoptr(np_traffic) traffic = NULL;
    NP_TRY(np_traffic_new(placed->job, rails, MESH_FROM, &traffic, err));
    for (uint32_t p = 0; p < traffic->phase_count; p++) {
        const np_traffic_phase *phase = &traffic->phases[p];
        for (const np_job_flow *flow = phase->flows; flow < phase->flows + phase->flow_count;
             flow++)
            add_route(routes, placed->placement, flow->from, flow->to, flow->rail);
        for (const np_mesh *mesh = phase->meshes; mesh < phase->meshes + phase->mesh_count; mesh++)
            for (uint32_t i = 0; i < mesh->count; i++)
                add_route(routes, placed->placement, mesh->positions[i],
                          mesh->positions[(i + 1) % mesh->count], mesh->rail);
    }
    return NP_OK;
}

static np_status place(np_context *context, const np_options *options, const np_probe *probe,
                       np_placed_job **out, np_error *err)
{
    g_autoptr(np_network) network = NULL;
    NP_TRY(np_network_new(np_probe_snapshot(probe), NULL, &network, err));
    g_clear_pointer(out, np_placed_job_free);
    return np_op_place_here(context, network, options, out, err);
}

static np_status place_and_confirm(np_context *context, const np_options *options, np_probe *probe,
                                   np_placed_job **placed, np_error *err)
{
    NP_TRY(place(context, options, probe, placed, err));
    for (int turn = 0; turn < MAX_CONFIRMATIONS; turn++) {
        g_autoptr(GArray) routes = g_array_new(false, false, sizeof(np_route));
        NP_TRY(list_routes(*placed, np_probe_snapshot(probe)->fabric->rail_count, routes, err));
        bool changed = false;
        NP_TRY(np_probe_confirm(probe, (const np_route *)routes->data, routes->len, &changed, err));
        if (!changed)
            return NP_OK;
        np_progress_note(context->progress,
                         "The network fell short of what the placement relied on; placing again.");
        NP_TRY(place(context, options, probe, placed, err));
    }
    np_progress_note(context->progress,
                     "The network keeps changing, so this placement is not confirmed.");
    return NP_OK;
}

static np_status refuse_idle_probe_options(const np_options *options, np_error *err)
{
    for (const np_option *option = np_probe_options.options; option->name != NULL; option++)
        if (g_strcmp0(option->name, "hosts") != 0 && np_options_typed(options, option->name))
            return np_error_set(err, NP_EINVAL, "--%s needs --probe", option->name);
    return NP_OK;
}

/* A job that is written wrongly should not cost a probe. */
static np_status check_job(const np_options *options, const np_snapshot *hosts, np_error *err)
{
    uint32_t gpus = 0;
    for (uint32_t i = 0; i < hosts->hosts->len; i++)
        gpus = MAX(gpus, np_snapshot_host(hosts, i)->gpu_count);
    g_autoptr(np_job) job = NULL;
    return np_job_new(options, gpus, &job, err);
}

np_status np_op_place_probed(np_context *context, const np_options *options, np_placed_job **out,
                             np_error *err)
{
    if (!np_options_flag(options, "probe")) {
        NP_TRY(refuse_idle_probe_options(options, err));
        return np_op_place(context, options, out, err);
    }
    g_autoptr(np_snapshot) hosts = NULL;
    g_autoptr(np_probe) probe = NULL;
    g_autoptr(np_placed_job) placed = NULL;
    NP_TRY(np_probe_listed_hosts(options, &hosts, err));
    NP_TRY(np_probe_refuse_reserved(context, options, hosts, err));
    NP_TRY(np_probe_open(context, options, hosts, &probe, err));
    NP_TRY(check_job(options, hosts, err));
    NP_TRY(np_probe_survey(probe, err));
    np_error failure;
    np_status status = place_and_confirm(context, options, probe, &placed, &failure);
    if (status != NP_EINTERRUPTED)
        NP_TRY(np_probe_store(probe, err));
    if (status != NP_OK)
        return np_error_set(err, status, "%s", failure.message);

    /* The stored snapshot is the placement's own, but for the samples that confirmed it. */
    np_network_snapshot(placed->placement->network)->id = np_probe_snapshot(probe)->id;
    *out = g_steal_pointer(&placed);
    return NP_OK;
}
