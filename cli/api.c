#include "cli/api.h"

#include "base/http.h"
#include "base/process.h"
#include "cli/listing.h"
#include "server/service.h"
#include <string.h>

#define TIMEOUT_S 300
#define MAX_REPLY_BYTES ((size_t)1 << 30)

struct np_api {
    const np_call *call;
    char *cluster; /* NULL until it is needed */
    np_service *service;
    np_http *http;
    const char *server, *token;
};

static np_status open_remote(np_api *api, np_error *err)
{
    g_autofree char *origin = np_url_origin(api->server);
    api->token = np_environment("NETPLACE_API_TOKEN");
    if (origin == NULL)
        return np_error_set(err, NP_EINVAL, "--server takes a URL such as https://netplace:8470");
    if (api->token != NULL && !np_url_is_confidential(api->server))
        return np_error_set(err, NP_EINVAL, "the token would go to %s unencrypted; use https://",
                            origin);
    api->http = np_http_new(&(np_http_settings){.ca_file = np_environment("NETPLACE_CA_FILE"),
                                                .timeout_s = TIMEOUT_S,
                                                .progress = api->call->progress,
                                                .max_reply_bytes = MAX_REPLY_BYTES});
    return NP_OK;
}

static np_status open_local(np_api *api, np_error *err)
{
    g_autofree char *location = NULL;
    NP_TRY(np_context_location(np_options_text(api->call->options, "db"), &location, err));
    np_service_settings settings = {location, .connections = 1, .turns = 1,
                                    .anonymous = NP_ROLE_ADMIN, .without_tokens = NP_ROLE_ADMIN};
    return np_service_new(&settings, &api->service, err);
}

np_status np_api_open(const np_call *call, np_api **out, np_error *err)
{
    g_autoptr(np_api) api = g_new0(np_api, 1);
    const char *cluster = np_options_text(call->options, "cluster");
    api->call = call;
    api->cluster = g_strdup(cluster != NULL ? cluster : np_environment("NETPLACE_CLUSTER"));
    api->server = np_call_server(call);
    NP_TRY(api->server != NULL ? open_remote(api, err) : open_local(api, err));
    *out = g_steal_pointer(&api);
    return NP_OK;
}

void np_api_free(np_api *api)
{
    if (api == NULL)
        return;
    np_service_free(api->service);
    g_clear_pointer(&api->http, np_http_free);
    g_free(api->cluster);
    g_free(api);
}

void np_api_use_cluster(np_api *api, const char *cluster)
{
    g_free(api->cluster);
    api->cluster = g_strdup(cluster);
}

/* Writing to a cluster that was only guessed could mix unrelated hosts into its history. */
static np_status settle_cluster(np_api *api, bool must_be_named, np_error *err)
{
    if (api->cluster != NULL)
        return NP_OK;
    if (must_be_named)
        return np_error_set(err, NP_EINVAL, "name the server's cluster with --cluster");
    g_autoptr(cJSON) page = NULL;
    NP_TRY(np_api_json(api, &(np_api_request){"GET", "/v1/clusters"}, &page, err));
    const cJSON *latest = cJSON_GetArrayItem(np_json_get(page, "items"), 0);
    api->cluster = g_strdup(np_json_text(latest, "name"));
    if (latest == NULL || api->cluster == NULL)
        return np_error_set(
            err, NP_ENOTFOUND,
            "there is no snapshot yet; run netplace probe or netplace import first");
    if (latest->next != NULL)
        np_progress_note(api->call->progress,
                         "Using cluster %s, the latest; --cluster picks another.", api->cluster);
    return NP_OK;
}

static np_status fill_path(np_api *api, const np_api_request *request, GString *path, np_error *err)
{
    g_auto(GStrv) segments = g_strsplit(request->path + 1, "/", -1);
    for (char **segment = segments; *segment != NULL; segment++) {
        const char *value = **segment == '{' ? request->name : *segment;
        if (strcmp(*segment, "{cluster}") == 0 && request->any_cluster) {
            value = api->cluster ?: NP_ANY_CLUSTER;
        } else if (strcmp(*segment, "{cluster}") == 0) {
            NP_TRY(settle_cluster(api, request->measures, err));
            value = api->cluster;
        }
        g_string_append_uri_escaped(g_string_append_c(path, '/'), value, NULL, false);
    }
    return NP_OK;
}

/* The given options that the route declares, and the request's own members. */
static np_status gather(const np_api_request *request, const np_endpoint *route, cJSON *members,
                        np_error *err)
{
    g_autoptr(cJSON) given = request->options && route->groups
                                 ? np_options_to_json(request->options)
                                 : cJSON_CreateObject();
    g_autoptr(np_options) declared = route->groups ? np_options_new(route->groups) : NULL;
    const cJSON *item;
    cJSON_ArrayForEach (item, request->members)
        cJSON_AddItemToObject(members, item->string, cJSON_Duplicate(item, true));
    cJSON_ArrayForEach (item, given) {
        g_autofree char *name = g_strdelimit(g_strdup(item->string), "_", '-');
        const np_option *option = np_options_find(declared, name);
        if (option == NULL || np_json_get(members, item->string) != NULL)
            continue;
        if (option->local)
            return np_error_set(err, NP_EINVAL, "--%s cannot be used with --server", name);
        cJSON_AddItemToObject(members, item->string, cJSON_Duplicate(item, true));
    }
    /* A null stands for an option that was turned into another. */
    for (cJSON *member = members->child, *next; member != NULL; member = next) {
        next = member->next;
        if (cJSON_IsNull(member))
            cJSON_Delete(cJSON_DetachItemViaPointer(members, member));
    }
    return NP_OK;
}

static np_status compose(np_api *api, const np_api_request *request, np_request *out, np_error *err)
{
    g_autoptr(cJSON) members = cJSON_CreateObject();
    NP_TRY(gather(request, out->route, members, err));
    np_pairs_set(&out->query, "snapshot", np_options_text(api->call->options, "snapshot"));
    if (request->upload == NULL && *request->method == 'P') {
        g_autofree char *body = np_json_print(members, false);
        g_string_assign(out->body, body);
        return NP_OK;
    }
    g_string_assign(out->body, request->upload != NULL ? request->upload : "");
    for (const cJSON *member = members->child; member != NULL; member = member->next) {
        if (cJSON_IsArray(member) && cJSON_GetArraySize(member) > 1)
            return np_error_set(err, NP_EINVAL, "a server takes one --%s here", member->string);
        const cJSON *value = cJSON_IsArray(member) ? member->child : member;
        g_autofree char *printed = np_json_print(value, false);
        np_pairs_set(&out->query, member->string,
                     cJSON_IsString(value) ? value->valuestring : printed);
    }
    return NP_OK;
}

static np_status send_remote(np_api *api, const char *path, np_request *request, np_error *err)
{
    g_autoptr(GString) query = g_string_new(NULL);
    for (size_t i = 0; i < request->query.count; i++)
        np_form_add(query, request->query.items[i].key, request->query.items[i].value);
    int length = (int)strlen(api->server) - g_str_has_suffix(api->server, "/");
    g_autofree char *url = g_strdup_printf("%.*s%s%s%s", length, api->server, path,
                                           query->len > 0 ? "?" : "", query->str);
    g_autoptr(np_http_request) sent = np_http_request_new(
        request->route->method, url, NULL, request->body->len > 0 ? request->body->str : NULL);
    g_autofree char *bearer = api->token ? g_strconcat("Bearer ", api->token, NULL) : NULL;
    np_pairs_set(&sent->headers, "Authorization", bearer);
    NP_TRY(np_http_send(api->http, sent, err));
    g_string_assign(request->reply, sent->reply->str);
    if (np_http_succeeded(sent))
        return NP_OK;
    g_autoptr(cJSON) problem = NULL;
    if (np_json_parse(sent->reply->str, sent->reply->len, &problem, err) != NP_OK ||
        np_json_text(problem, "detail") == NULL)
        return np_error_set(err, NP_EFAILED, "the server answered with status %ld", sent->status);
    np_status status = np_problem_status(problem);
    return np_error_set(err, status, "%s%s",
                        np_json_text(problem, "detail_in_flags") ?: np_json_text(problem, "detail"),
                        sent->status == 401 ? "; netplace reads it from NETPLACE_API_TOKEN" : "");
}

np_status np_api_text(np_api *api, const np_api_request *request, char **out, np_error *err)
{
    g_autoptr(GString) path = g_string_new(NULL);
    g_auto(np_request) exchange;
    np_request_init(&exchange, api->service);
    NP_TRY(fill_path(api, request, path, err));
    NP_TRY(np_request_find_route(&exchange, request->method, path->str, err));
    NP_TRY(compose(api, request, &exchange, err));
    NP_TRY(api->http != NULL ? send_remote(api, path->str, &exchange, err)
                             : np_request_handle(&exchange, NULL, err));
    *out = g_strdup(exchange.reply->str);
    return NP_OK;
}

np_status np_api_json(np_api *api, const np_api_request *request, cJSON **out, np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(np_api_text(api, request, &text, err));
    if (np_json_parse(text, strlen(text), out, err) != NP_OK)
        return np_error_set(err, NP_EFAILED, "the server's answer: %s", err->message);
    return NP_OK;
}

static np_status list_all(np_api *api, np_api_request request, cJSON *items, np_error *err)
{
    g_autoptr(cJSON) cursor = cJSON_CreateObject();
    request.members = cursor;
    for (;;) {
        g_autoptr(cJSON) page = NULL;
        NP_TRY(np_api_json(api, &request, &page, err));
        np_json_move_items(items, cJSON_GetObjectItemCaseSensitive(page, "items"));
        if (np_json_get(page, "next") == NULL)
            return NP_OK;
        cJSON_DeleteItemFromObjectCaseSensitive(cursor, "cursor");
        cJSON_AddNumberToObject(cursor, "cursor", np_json_number(page, "next", 0));
    }
}

np_status np_api_command(const np_call *call, np_api_request request, const char *columns,
                         np_error *err)
{
    g_autoptr(np_api) api = NULL;
    g_autoptr(cJSON) items = cJSON_CreateArray();
    bool lists = strcmp(request.method, "GET") == 0 && request.name == NULL;
    cJSON *one = NULL;
    NP_TRY(np_api_open(call, &api, err));
    request.options = call->options;
    NP_TRY(lists ? list_all(api, request, items, err) : np_api_json(api, &request, &one, err));
    if (!lists)
        cJSON_AddItemToArray(items, one);
    if (np_call_wants_json(call))
        np_print_json(lists ? items : one);
    else
        np_listing_table(items, columns);
    return NP_OK;
}

void np_api_take_back(const np_call *call, const char *path, double id, const char *noun,
                      const char *participle)
{
    g_autofree char *name = g_strdup_printf("%.0f", id);
    np_api_request request = {"DELETE", path, name, .any_cluster = true};
    g_autoptr(np_api) api = NULL;
    g_autoptr(cJSON) deleted = NULL;
    np_error failure = {0};
    call->progress->cancelled = false; /* a Ctrl-C may be why it is taken back */
    if (np_api_open(call, &api, &failure) == NP_OK &&
        np_api_json(api, &request, &deleted, &failure) == NP_OK)
        np_progress_note(call->progress, "%s %s is %s again.", noun, name, participle);
    else
        np_progress_note(call->progress, "%s %s could not be %s: %s", noun, name, participle,
                         failure.message);
}
