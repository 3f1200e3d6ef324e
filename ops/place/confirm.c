/* Measures first, and ends by loading the links that the placement relies on, placing again if one
 * falls short. */
#include "ops/place/steps.h"

#include "ops/probe/part.h"
#include "placer/traffic.h"

#define MAX_CONFIRMATIONS 3
#define MESH_FROM 4 /* a larger all-to-all is stood in for by a ring of its hosts */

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

static np_status search(np_placing *work, const np_probe *probe, np_error *err)
{
    g_autoptr(np_network) network = NULL;
    NP_TRY(np_network_new(np_probe_snapshot(probe), NULL, &network, err));
    NP_TRY(np_placing_prepare(work, network, err));
    return np_placing_search(work, err);
}

static np_status search_and_confirm(np_placing *work, np_probe *probe, np_error *err)
{
    np_progress *progress = work->context->progress;
    NP_TRY(search(work, probe, err));
    for (int turn = 0; turn < MAX_CONFIRMATIONS; turn++) {
        g_autoptr(GArray) routes = g_array_new(false, false, sizeof(np_route));
        NP_TRY(
            list_routes(work->placed, np_probe_snapshot(probe)->fabric->rail_count, routes, err));
        bool changed = false;
        NP_TRY(np_probe_confirm(probe, (const np_route *)routes->data, routes->len, &changed, err));
        if (!changed)
            return NP_OK;
        np_progress_note(progress,
                         "The network fell short of what the placement relied on; placing again.");
        NP_TRY(search(work, probe, err));
    }
    g_ptr_array_add(work->placed->placement->notes,
                    g_strdup("The network keeps changing, so this placement is not confirmed."));
    return NP_OK;
}

/* A job that is written wrongly should not cost a probe. */
static np_status check_job(const np_described_job *described, const np_snapshot *hosts,
                           np_error *err)
{
    uint32_t gpus = 0;
    for (uint32_t i = 0; i < hosts->hosts->len; i++)
        gpus = MAX(gpus, np_snapshot_host(hosts, i)->gpu_count);
    g_autoptr(np_job) job = NULL;
    np_job_spec spec = np_described_job_spec(described, gpus);
    return np_job_new(&spec, &job, err);
}

np_status np_placing_probe(np_placing *work, np_error *err)
{
    const np_job_request *request = work->request;
    g_autoptr(np_probe) probe = NULL;
    np_probe_request asked = np_probe_request_read(request->options);
    if (!request->just_rented && !asked.despite_reservations)
        NP_TRY(np_probe_refuse_reserved(work->context, request->probe, err));
    NP_TRY(np_probe_open(work->context, &asked, request->probe, &probe, err));
    NP_TRY(check_job(&request->job, request->probe, err));
    NP_TRY(np_probe_survey(probe, err));
    np_error failure = {0};
    np_status status = search_and_confirm(work, probe, &failure);
    bool replaces = request->just_rented || asked.replace;
    if (status != NP_EINTERRUPTED)
        NP_TRY(
            np_probe_store(work->context, probe, replaces ? NP_PROBED_ALL : NP_PROBED_SOME, err));
    if (status != NP_OK) {
        *err = failure;
        return status;
    }

    /* The stored snapshot is the placement's own, but for the samples that confirmed it. */
    np_network_snapshot(work->network)->id = np_probe_snapshot(probe)->id;
    return NP_OK;
}
