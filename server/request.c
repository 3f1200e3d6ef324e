/* What handlers read requests and write replies with. */
#include "base/hostlist.h"
#include "server/service.h"
#include <microhttpd.h>
#include <string.h>

#define DEFAULT_PAGE 100
#define MAX_PAGE 1000
#define MAX_BODY_VALUES (2 << 20)
#define TURN_WAIT_S 15

/* Parameters that are no route's options. */
static const char *const general[] = {"snapshot", "limit", "cursor", NULL};

np_status np_request_expect_no_options(const np_request *request, np_error *err)
{
    for (size_t i = 0; i < request->query.count; i++)
        if (!g_strv_contains(general, request->query.items[i].key))
            return np_error_set(err, NP_EINVAL, "this operation has no parameter \"%.80s\"",
                                request->query.items[i].key);
    return NP_OK;
}

np_status np_request_json(const np_request *request, cJSON **out, np_error *err)
{
    const char *text = request->body->len > 0 ? request->body->str : "{}";
    size_t length = request->body->len > 0 ? request->body->len : strlen(text);
    g_autoptr(cJSON) json = NULL;
    if (np_json_parse_within(text, length, MAX_BODY_VALUES, &json, err) != NP_OK)
        return np_error_set(err, NP_EINVAL, "the body: %s", err->message);
    if (!cJSON_IsObject(json))
        return np_error_set(err, NP_EINVAL, "the body must be a JSON object");
    *out = g_steal_pointer(&json);
    return NP_OK;
}

np_status np_request_options(const np_request *request, const cJSON *members, np_options **out,
                             np_error *err)
{
    g_autoptr(np_options) options = np_options_new(request->route->groups);
    g_autoptr(cJSON) query = np_pairs_to_json(&request->query);
    for (size_t i = 0; general[i] != NULL; i++)
        cJSON_DeleteItemFromObjectCaseSensitive(query, general[i]);
    if (members != NULL)
        NP_TRY(np_options_fill(options, members, NP_FROM_REQUEST, err));
    NP_TRY(np_options_fill(options, query, NP_FROM_REQUEST, err));
    *out = g_steal_pointer(&options);
    return NP_OK;
}

np_status np_request_body_options(const np_request *request, np_options **out, np_error *err)
{
    g_autoptr(cJSON) body = NULL;
    NP_TRY(np_request_json(request, &body, err));
    return np_request_options(request, body, out, err);
}

np_status np_request_take_hosts(cJSON *body, char ***out, np_error *err)
{
    g_autoptr(cJSON) hosts = cJSON_DetachItemFromObjectCaseSensitive(body, "hosts");
    *out = NULL;
    if (hosts == NULL || cJSON_IsNull(hosts))
        return NP_OK;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (const cJSON *item = cJSON_IsArray(hosts) ? hosts->child : hosts; item; item = item->next) {
        if (!cJSON_IsString(item))
            return np_error_set(err, NP_EINVAL, "hosts takes a host list, or an array of names");
        if (np_hostlist_expand(item->valuestring, names, err) != NP_OK)
            return np_error_prefix(err, "hosts");
    }
    if (names->len == 0)
        return np_error_set(err, NP_EINVAL, "hosts is empty");
    g_ptr_array_add(names, NULL);
    *out = (char **)g_ptr_array_steal(names, NULL);
    return NP_OK;
}

np_status np_request_id(const np_request *request, const char *name, int64_t *out, np_error *err)
{
    const char *text = np_pairs_get(&request->parameters, name);
    if (text == NULL)
        text = np_pairs_get(&request->query, name);
    gint64 id = 0;
    bool newest = strcmp(name, "snapshot") == 0 && g_strcmp0(text, "newest") == 0;
    if (text != NULL && !newest && !g_ascii_string_to_signed(text, 10, 1, G_MAXINT64, &id, NULL))
        return np_error_set(err, NP_EINVAL, "%s: \"%.40s\" is not a whole number above 0", name,
                            text);
    *out = id;
    return NP_OK;
}

np_status np_request_snapshot(np_request *request, np_snapshot **out, np_error *err)
{
    if (request->context->snapshot_id != 0)
        NP_TRY(np_request_take_turn(request, err));
    return np_service_load(request->service, request->context, out, NULL, err);
}

/* It waits without a connection, so that long work never holds up the quick. */
np_status np_request_take_turn(np_request *request, np_error *err)
{
    if (request->heavy)
        return NP_OK;
    np_service *service = request->service;
    np_service_take_back(service, request->context);
    np_service_watch(service, request->context->progress, false);
    request->heavy = np_gate_enter(&service->turn_gate, TURN_WAIT_S);
    if (!request->heavy) {
        request->status = MHD_HTTP_TOO_MANY_REQUESTS;
        return np_error_set(err, NP_EFAILED,
                            "the server is busy with other long work; try again, or ask for a "
                            "placement at fast effort");
    }
    np_service_watch(service, request->context->progress, true);
    return np_service_lend(service, request->context, err);
}

np_status np_reply_json(np_request *request, cJSON *json)
{
    g_autoptr(cJSON) owned = json;
    g_autofree char *text = np_json_print(owned, false);
    g_string_append_c(g_string_assign(request->reply, text), '\n');
    request->media_type = "application/json";
    return NP_OK;
}

np_status np_request_page(const np_request *request, np_page *out, np_error *err)
{
    int64_t limit = 0;
    NP_TRY(np_request_id(request, "limit", &limit, err));
    out->limit = limit != 0 ? (uint32_t)MIN(limit, MAX_PAGE) : DEFAULT_PAGE;
    return np_request_id(request, "cursor", &out->cursor, err);
}

np_status np_reply_page(np_request *request, cJSON *items, int64_t next)
{
    cJSON *page = cJSON_CreateObject();
    cJSON_AddItemToObject(page, "items", items);
    if (next != 0)
        cJSON_AddNumberToObject(page, "next", (double)next);
    return np_reply_json(request, page);
}

np_status np_reply_page_by_id(np_request *request, np_page page, cJSON *items)
{
    cJSON *extra = cJSON_GetArrayItem(items, (int)page.limit);
    if (extra == NULL)
        return np_reply_page(request, items, 0);
    int64_t next = (int64_t)np_json_number(extra->prev, "id", 0);
    cJSON_Delete(cJSON_DetachItemViaPointer(items, extra));
    return np_reply_page(request, items, next);
}

np_status np_reply_page_of(np_request *request, cJSON *items, np_error *err)
{
    g_autoptr(cJSON) all = items;
    np_page page;
    NP_TRY(np_request_page(request, &page, err));
    cJSON *shown = cJSON_CreateArray();
    int64_t at = 0;
    for (; all->child != NULL && at - page.cursor < page.limit; at++) {
        if (at < page.cursor)
            cJSON_DeleteItemFromArray(all, 0);
        else
            cJSON_AddItemToArray(shown, cJSON_DetachItemFromArray(all, 0));
    }
    return np_reply_page(request, shown, all->child != NULL ? at : 0);
}
