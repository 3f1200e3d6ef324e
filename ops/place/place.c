/* The one pipeline of placing: choose the cluster; give a repeated key its first answer; load the
 * network, or probe it; search around holds and pools; confirm what was probed; record and hold. */
#include "ops/place/place.h"

#include "matrix/listed.h"
#include "ops/place/steps.h"
#include "placer/layouts.h"
#include <string.h>

enum { PLANNED_LAYOUTS = 10 };

/* What a record may keep of a request. A long list of the cluster's own hosts must always fit. */
enum { MAX_RECORDED_BYTES = 128 << 10, MAX_RECORDED_BYTES_A_HOST = 256 };

void np_placed_job_free(np_placed_job *placed)
{
    if (placed == NULL)
        return;
    np_placing_drop_placement(placed);
    np_job_free(placed->job);
    np_record_free(placed->record);
    g_free(placed);
}

static void placing_clear(np_placing *work)
{
    np_placed_job_free(work->placed);
    cJSON_Delete(work->asked);
    g_clear_pointer(&work->network, np_network_unref);
    g_strfreev(work->running);
    g_free(work->offered);
    np_occupancy_clear(&work->occupancy);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_placing, placing_clear)

static np_status network_of(np_snapshot *snapshot, const np_options *options, np_network **out,
                            np_error *err)
{
    np_matrix_choice choice;
    NP_TRY(np_choice_read(options, snapshot, &choice, err));
    return np_network_new(snapshot, &choice, out, err);
}

np_status np_place_choose_samples(np_network *usual, const np_options *options, np_network **out,
                                  np_error *err)
{
    if (np_options_any_given(options, &np_choice_options))
        return network_of(np_network_snapshot(usual), options, out, err);
    *out = np_network_ref(usual);
    return NP_OK;
}

np_status np_place_load(np_context *context, const np_options *options, np_network **out,
                        np_error *err)
{
    const np_server_hooks *server = context->server;
    if (server == NULL) {
        g_autoptr(np_snapshot) snapshot = NULL;
        NP_TRY(np_context_load(context, &snapshot, err));
        return network_of(snapshot, options, out, err);
    }
    g_autoptr(np_network) usual = NULL;
    NP_TRY(np_context_settle(context, err));
    if (np_options_any_given(options, &np_choice_options))
        NP_TRY(np_context_await_turn(context, err));
    NP_TRY(server->load(server->self, NULL, &usual, err));
    return np_place_choose_samples(usual, options, out, err);
}

/* Hosts' facts can be most of a snapshot, and a new job needs only those of its own hosts. */
static bool defers_facts(const np_placing *work)
{
    const np_job_request *request = work->request;
    return request->network == NULL && request->probe == NULL && work->context->server == NULL &&
           request->mode == NP_PLACE_AFRESH;
}

static np_status load(np_placing *work, np_network **out, np_error *err)
{
    const np_job_request *request = work->request;
    if (request->network != NULL) {
        *out = np_network_ref(request->network);
        return NP_OK;
    }
    if (!defers_facts(work))
        return np_place_load(work->context, request->options, out, err);
    g_autoptr(np_snapshot) snapshot = NULL;
    NP_TRY(np_context_load_without_facts(work->context, &snapshot, err));
    return network_of(snapshot, request->options, out, err);
}

/* A probe chooses its cluster itself, once it knows which machines its hosts are. */
static np_status choose_cluster(np_context *context, const np_job_request *request, np_error *err)
{
    if (request->network != NULL || request->probe != NULL)
        return NP_OK;
    char **names = request->running ?: request->hosts;
    if (names != NULL)
        NP_TRY(np_context_choose(context, (const char *const *)names, g_strv_length(names), err));
    if (request->running != NULL && context->cluster == NULL)
        return np_error_set(err, NP_ENOTFOUND,
                            "no cluster has any of the job's hosts; probe or import them first");
    return np_context_settle(context, err);
}

static np_status check_recorded_size(const np_placing *work, const np_snapshot *snapshot,
                                     np_error *err)
{
    g_autofree char *text = np_json_print(work->asked, false);
    size_t limit = MAX_RECORDED_BYTES + (size_t)MAX_RECORDED_BYTES_A_HOST * snapshot->hosts->len;
    if (strlen(text) > limit)
        return np_error_set(err, NP_ETOOBIG,
                            "the options of a recorded placement take at most %zu bytes here",
                            limit);
    return NP_OK;
}

static np_status find_hosts(np_placing *work, np_error *err)
{
    if (work->request->probe != NULL)
        return np_placing_probe(work, err);
    g_autoptr(np_network) network = NULL;
    NP_TRY(load(work, &network, err));
    if (work->asked != NULL)
        NP_TRY(check_recorded_size(work, np_network_snapshot(network), err));
    NP_TRY(np_placing_prepare(work, network, err));
    return np_placing_search(work, err);
}

static np_status place_on_record(np_placing *work, np_error *err)
{
    const np_context *context = work->context;
    /* An older snapshot's labels could put a host in a pool that it has left. */
    if (work->request->reserve && context->confined && context->snapshot_id != 0)
        return np_error_set(err, NP_EINVAL, "a reservation is made on the newest snapshot");
    NP_TRY(np_job_request_to_json(work->request, &work->asked, err));
    NP_TRY(np_placing_replay(work, err));
    if (work->placed->record != NULL)
        return NP_OK;
    np_status status = find_hosts(work, err);
    if (status == NP_OK)
        status = np_placing_record(work, err);
    if (status != NP_ENOFIT && status != NP_ECONFLICT)
        return status;

    /* What is in the way may be a twin of this request, with the same key. */
    NP_TRY(np_placing_replay(work, err));
    return work->placed->record != NULL ? NP_OK : status;
}

np_status np_op_place(np_context *context, const np_job_request *request, np_placed_job **out,
                      np_error *err)
{
    g_assert(request->mode == NP_PLACE_AFRESH || request->running != NULL);
    g_assert(context->store != NULL || (request->network != NULL && !request->recorded));
    g_auto(np_placing) work = {context, request, g_new0(np_placed_job, 1)};
    NP_TRY(choose_cluster(context, request, err));
    NP_TRY(request->recorded ? place_on_record(&work, err) : find_hosts(&work, err));
    const np_placement *placement = work.placed->placement;
    if (placement != NULL && defers_facts(&work))
        NP_TRY(np_store_add_facts(context->store, np_network_snapshot(work.network),
                                  placement->hosts, placement->host_count, err));
    *out = g_steal_pointer(&work.placed);
    return NP_OK;
}

np_status np_op_plan(np_context *context, const np_job_request *request, cJSON **out, np_error *err)
{
    g_auto(np_placing) work = {context, request, g_new0(np_placed_job, 1)};
    g_autoptr(np_network) network = NULL;
    np_job_spec spec;
    NP_TRY(choose_cluster(context, request, err));
    NP_TRY(load(&work, &network, err));
    NP_TRY(np_placing_describe(&work, network, &spec, err));
    if (request->job.measured_step_s > 0)
        return np_error_set(err, NP_EINVAL, "a measured step belongs to one layout");
    NP_TRY(np_placing_look_around(&work, err));
    cJSON *layouts = NULL;
    NP_TRY(np_rank_layouts(network, work.search, &spec, PLANNED_LAYOUTS, &layouts, err));
    *out = cJSON_CreateObject();
    cJSON_AddItemToObject(*out, "layouts", layouts);
    return NP_OK;
}

np_status np_op_price(const np_job_request *request, np_placed_job **out, np_error *err)
{
    uint32_t count = g_strv_length(request->running);
    g_autofree uint32_t *hosts =
        np_listed_match(np_network_snapshot(request->network), request->running, count);
    for (uint32_t i = 0; i < count; i++) {
        if (hosts[i] == NP_NONE)
            return np_error_set(err, NP_EINVAL, "the order names %s, which this snapshot lacks",
                                request->running[i]);
    }
    g_auto(np_placing) work = {&(np_context){0}, request, g_new0(np_placed_job, 1)};
    NP_TRY(np_placing_prepare(&work, request->network, err));
    np_placed_job *priced = work.placed;
    priced->placement = np_placement_new(work.network, priced->job, hosts);
    NP_TRY(np_place_price(work.network, &work.search, hosts, &priced->placement->price, err));
    *out = g_steal_pointer(&work.placed);
    return NP_OK;
}

cJSON *np_placed_job_to_json(const np_placed_job *placed)
{
    if (placed->record != NULL)
        return np_record_to_json(placed->record);
    cJSON *json = placed->repair != NULL ? np_repair_to_json(placed->repair)
                                         : np_placement_to_json(placed->placement);
    cJSON_AddItemToObject(json, "job", np_job_to_json(placed->job));
    if (placed->advice.asked)
        cJSON_AddItemToObject(json, "advice", np_wait_advice_to_json(&placed->advice));
    return json;
}

char *np_placed_job_explain(const np_placed_job *placed)
{
    if (placed->record != NULL)
        return g_strdup(np_json_text(placed->record->answer, "explanation") ?: "");
    return placed->repair != NULL ? np_repair_explain(placed->repair)
                                  : np_placement_explain(placed->placement);
}

np_ranks np_placed_job_ranks(const np_placed_job *placed)
{
    const np_placement *placement = placed->placement;
    np_ranks ranks = {np_snapshot_ref(np_network_snapshot(placement->network)),
                      g_array_new(false, false, sizeof(uint32_t)), placement->gpus_per_host};
    g_array_append_vals(ranks.hosts, placement->hosts, placement->host_count);
    return ranks;
}
