#include "cli/remote.h"

#include "base/hostfile.h"
#include "base/http.h"
#include "base/text.h"
#include "base/units.h"
#include "matrix/formats/import.h"
#include "ops/place/current.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define POLL_S 0.25

/* A server opens no file, so the hosts go as names. */
static np_status add_hosts(const np_call *call, cJSON *members, np_error *err)
{
    g_autoptr(GArray) listed = NULL;
    NP_TRY(np_read_listed_hosts(call->options, g_getenv("SLURM_JOB_NODELIST"), &listed, err));
    if (listed == NULL)
        return NP_OK;
    cJSON *names = cJSON_AddArrayToObject(members, "hosts");
    for (guint i = 0; i < listed->len; i++)
        np_json_append_text(names, g_array_index(listed, np_listed_host, i).name);
    if (np_listed_ranks(&g_array_index(listed, np_listed_host, 0)) > 0 &&
        np_options_find(call->options, "gpus-per-node") != NULL &&
        !np_options_given(call->options, "gpus-per-node"))
        np_progress_note(call->progress, "The host file's slots do not go to a server; "
                                         "--gpus-per-node sets the ranks on each host.");
    return NP_OK;
}

static np_status request_placement(const np_call *call, np_api_request request, cJSON **out,
                                   np_error *err)
{
    g_autoptr(np_options) options = np_options_copy(call->options);
    g_autoptr(np_api) api = NULL;
    NP_TRY(np_options_inline_job(options, err));
    NP_TRY(np_api_open(call, &api, err));
    request.options = options;
    return np_api_json(api, &request, out, err);
}

np_status np_remote_place(const np_call *call, cJSON **out, np_error *err)
{
    if (np_options_flag(call->options, "probe"))
        return np_error_set(err, NP_EINVAL, "--probe cannot be used with --server; probe first");
    g_autoptr(cJSON) members = cJSON_CreateObject();
    NP_TRY(add_hosts(call, members, err));
    bool implied = members->child != NULL || np_options_given(call->options, "snapshot");
    return request_placement(call,
                             (np_api_request){"POST", "/v1/clusters/{cluster}/placements",
                                              .members = members, .any_cluster = implied},
                             out, err);
}

np_status np_remote_repair(const np_call *call, cJSON **out, np_error *err)
{
    return request_placement(
        call,
        (np_api_request){"POST", "/v1/clusters/{cluster}/placements/{id}/repair",
                         np_options_text(call->options, "placement"), .any_cluster = true},
        out, err);
}

/* For the routes that take a job, and perhaps its --order. */
static np_status ask_about_job(const np_call *call, const char *path, char **out, np_error *err)
{
    g_auto(np_current) current = {0};
    g_autoptr(cJSON) members = cJSON_CreateObject();
    if (np_current_given(call->options)) {
        NP_TRY(np_current_read_order(call->options, &current, err));
        g_autofree char *list = g_strjoinv("\n", current.names);
        cJSON_AddStringToObject(members, "order_list", list);
        cJSON_AddNullToObject(members, "order");
    } else {
        current.options = np_options_copy(call->options);
    }
    g_autoptr(np_api) api = NULL;
    NP_TRY(np_options_inline_job(current.options, err));
    NP_TRY(np_api_open(call, &api, err));
    return np_api_text(api,
                       &(np_api_request){"POST", path, NULL, current.options, members,
                                         .any_cluster = current.names != NULL},
                       out, err);
}

np_status np_remote_report(const np_call *call, GString *page, np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(ask_about_job(call, "/ui/clusters/{cluster}/report", &text, err));
    g_string_append(page, text);
    return NP_OK;
}

np_status np_remote_diagnose(const np_call *call, np_error *err)
{
    g_autofree char *answer = NULL;
    g_autoptr(cJSON) diagnosis = NULL;
    NP_TRY(ask_about_job(call, "/v1/clusters/{cluster}/diagnosis", &answer, err));
    if (np_json_parse(answer, strlen(answer), &diagnosis, err) != NP_OK)
        return np_error_set(err, NP_EFAILED, "the server's answer: %s", err->message);
    g_autoptr(cJSON) text = cJSON_DetachItemFromObjectCaseSensitive(diagnosis, "explanation");
    if (np_call_wants_json(call))
        np_print_json(diagnosis);
    else if (cJSON_IsString(text))
        fputs(text->valuestring, stdout);
    return NP_OK;
}

np_status np_remote_export(const np_call *call, np_error *err)
{
    g_autoptr(np_api) api = NULL;
    g_autoptr(cJSON) members = cJSON_CreateObject();
    g_autofree char *text = NULL;
    const char *snapshot = np_options_text(call->options, "snapshot");
    np_json_add_text(members, "format", np_options_text(call->options, "format"));
    NP_TRY(np_api_open(call, &api, err));
    NP_TRY(np_api_text(api,
                       &(np_api_request){"GET", "/v1/clusters/{cluster}/snapshots/{snapshot}",
                                         snapshot != NULL ? snapshot : "newest", call->options,
                                         members},
                       &text, err));
    return np_text_write(NULL, text, strlen(text), err);
}

static np_status fetch_snapshot(np_api *api, const char *cluster, int64_t id, np_snapshot **out,
                                np_error *err)
{
    static const np_option_group *const groups[] = {&np_import_options, NULL};
    g_autofree char *name = g_strdup_printf("%" PRId64, id);
    g_autofree char *text = NULL;
    g_autoptr(np_options) defaults = np_options_new(groups);
    g_autoptr(np_importer) importer = NULL;
    np_api_use_cluster(api, cluster);
    NP_TRY(np_api_text(
        api, &(np_api_request){"GET", "/v1/clusters/{cluster}/snapshots/{snapshot}", name}, &text,
        err));
    NP_TRY(np_importer_new(defaults, np_date_now(), &importer, err));
    NP_TRY(np_importer_read(importer, "the server's snapshot", text, false, err));
    NP_TRY(np_importer_finish(importer, out, err));
    (*out)->id = id;
    return NP_OK;
}

np_status np_remote_snapshot(const np_call *call, np_snapshot **out, char **cluster, np_error *err)
{
    g_autoptr(np_api) api = NULL;
    g_autoptr(cJSON) entry = NULL;
    NP_TRY(np_api_open(call, &api, err));
    NP_TRY(np_api_json(api, &(np_api_request){"GET", "/v1/clusters/{cluster}"}, &entry, err));
    int64_t id = np_options_count(call->options, "snapshot")
                     ?: (int64_t)np_json_number(entry, "snapshot", 0);
    NP_TRY(fetch_snapshot(api, np_json_text(entry, "name"), id, out, err));
    *cluster = g_strdup(np_json_text(entry, "name"));
    return NP_OK;
}

np_status np_remote_ranks(const np_call *call, const cJSON *record, np_ranks *out, np_error *err)
{
    g_autoptr(np_api) api = NULL;
    g_autoptr(np_snapshot) snapshot = NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    const cJSON *name;
    cJSON_ArrayForEach (name, np_json_get(record, "hosts"))
        if (cJSON_IsString(name))
            g_ptr_array_add(names, name->valuestring);
    double gpus = np_json_number(record, "gpus_per_node", 1);
    if (names->len == 0 || gpus < 1 || gpus > NP_MAX_GPUS_PER_HOST)
        return np_error_set(err, NP_EFAILED, "the server's answer lists no ranks");
    NP_TRY(np_api_open(call, &api, err));
    NP_TRY(fetch_snapshot(api, np_json_text(record, "cluster"),
                          (int64_t)np_json_number(record, "snapshot", 0), &snapshot, err));
    *out = np_ranks_of(snapshot, (const char *const *)names->pdata, names->len, (uint32_t)gpus);
    return NP_OK;
}

np_status np_remote_history(const np_call *call, cJSON **out, np_error *err)
{
    if (np_options_typed(call->options, "pin") || np_options_typed(call->options, "unpin") ||
        np_options_typed(call->options, "keep"))
        return np_error_set(
            err, NP_EINVAL,
            "a server only lists history; to change it, name its database with --db");
    g_autoptr(np_api) api = NULL;
    g_autoptr(cJSON) members = cJSON_CreateObject();
    if (np_options_count(call->options, "limit") > 0)
        cJSON_AddNumberToObject(members, "limit", np_options_count(call->options, "limit"));
    NP_TRY(np_api_open(call, &api, err));
    return np_api_json(
        api, &(np_api_request){"GET", "/v1/clusters/{cluster}/history", .members = members}, out,
        err);
}

np_status np_remote_import(const np_call *call, cJSON **out, np_error *err)
{
    const char *path = NULL;
    g_autofree char *text = NULL;
    g_autoptr(np_api) api = NULL;
    NP_TRY(np_call_operand(call, "file to a server at a time, and add others with --merge", &path,
                           err));
    NP_TRY(np_text_read(path, np_options_encoding(call->options), NP_MAX_INPUT_BYTES, &text, err));
    NP_TRY(np_api_open(call, &api, err));
    return np_api_json(api,
                       &(np_api_request){"POST", "/v1/clusters/{cluster}/snapshots",
                                         .options = call->options, .upload = text,
                                         .measures = true},
                       out, err);
}

static np_status follow_probe(const np_call *call, np_api *api, const np_api_request *request,
                              cJSON **out, np_error *err)
{
    for (;;) {
        g_autoptr(cJSON) probe = NULL;
        NP_TRY(np_api_json(api, request, &probe, err));
        const char *state = np_json_text(probe, "state");
        if (np_json_get(probe, "result") != NULL) {
            *out = cJSON_DetachItemFromObjectCaseSensitive(probe, "result");
            np_json_add_text(*out, "cluster", np_json_text(probe, "cluster"));
            return NP_OK;
        }
        if (g_strcmp0(state, "queued") != 0 && g_strcmp0(state, "running") != 0)
            return np_error_set(err, NP_EFAILED, "probe %s: %s", request->name,
                                np_json_text(probe, "error") ?: "it was cancelled");
        np_progress_step(call->progress, np_json_text(probe, "stage") ?: state,
                         np_json_number(probe, "fraction", NAN));
        NP_TRY(np_pause(POLL_S, call->progress, err));
    }
}

np_status np_remote_probe(const np_call *call, cJSON **out, np_error *err)
{
    g_autoptr(cJSON) members = cJSON_CreateObject();
    g_autoptr(np_api) api = NULL;
    g_autoptr(cJSON) queued = NULL;
    NP_TRY(add_hosts(call, members, err));
    NP_TRY(np_api_open(call, &api, err));
    NP_TRY(np_api_json(api,
                       &(np_api_request){"POST", "/v1/clusters/{cluster}/probes", NULL,
                                         call->options, members, .measures = true},
                       &queued, err));
    g_autofree char *id = g_strdup_printf("%.0f", np_json_number(queued, "id", 0));
    np_api_request request = {"GET", "/v1/clusters/{cluster}/probes/{id}", id};
    np_status status = follow_probe(call, api, &request, out, err);
    if (status == NP_OK || !atomic_exchange(&call->progress->cancelled, false))
        return status;
    g_autoptr(cJSON) cancelled = NULL;
    request.method = "DELETE";
    NP_TRY(np_api_json(api, &request, &cancelled, err));
    return np_error_set(err, NP_EINTERRUPTED, "probe %s was cancelled", id);
}

np_status np_remote_diff(const np_call *call, int64_t before, int64_t after, cJSON **out,
                         np_error *err)
{
    g_autoptr(np_api) api = NULL;
    g_autoptr(cJSON) members = cJSON_CreateObject();
    g_autofree char *id = after != 0 ? g_strdup_printf("%" PRId64, after)
                                     : g_strdup(np_options_text(call->options, "snapshot"));
    if (before != 0)
        cJSON_AddNumberToObject(members, "against", (double)before);
    NP_TRY(np_api_open(call, &api, err));
    return np_api_json(api,
                       &(np_api_request){"GET", "/v1/clusters/{cluster}/snapshots/{snapshot}/diff",
                                         id != NULL ? id : "newest", call->options, members},
                       out, err);
}
