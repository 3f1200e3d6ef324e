/* From a request, over HTTP or in this process, to its handler; and what handlers read requests
 * and write replies with. */
#include "api/operation.h"
#include "ops/portable.h"
#include <string.h>

#define DEFAULT_PAGE 100
#define MAX_PAGE 1000
#define MAX_BODY_VALUES (2 << 20)

/* Parameters that any route takes. */
static const char *const general[] = {"snapshot", "limit", "cursor", NULL};

void np_request_init(np_request *request, np_service *service)
{
    *request = (np_request){
        .service = service, .body = g_string_new(NULL), .status = 200, .reply = g_string_new(NULL)};
}

void np_request_clear(np_request *request)
{
    np_pairs_clear(&request->parameters);
    np_pairs_clear(&request->query);
    np_options_free(request->options);
    g_string_free(request->body, true);
    if (request->reply != NULL)
        g_string_free(request->reply, true);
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

np_status np_context_take_snapshot(np_context *context, cJSON *members, np_error *err)
{
    g_autoptr(cJSON) snapshot = cJSON_DetachItemFromObjectCaseSensitive(members, "snapshot");
    if (snapshot == NULL || cJSON_IsNull(snapshot))
        return NP_OK;
    if (snapshot->valueint < 1 || snapshot->valueint != snapshot->valuedouble)
        return np_error_set(err, NP_EINVAL, "snapshot takes a whole number above 0");
    context->snapshot_id = snapshot->valueint;
    return NP_OK;
}

/* A body has a placement's tags as an object. */
static np_status set_tags(np_options *options, const cJSON *object, np_error *err)
{
    g_auto(np_pairs) tags = {0};
    if (!cJSON_IsNull(object) && np_pairs_from_json(&tags, object, err) != NP_OK)
        return np_error_prefix(err, "tags");
    for (size_t i = 0; i < tags.count; i++) {
        if (strchr(tags.items[i].key, '=') != NULL)
            return np_error_set(err, NP_EINVAL, "tags: a key cannot hold \"=\"");
        g_autofree char *tag = g_strconcat(tags.items[i].key, "=", tags.items[i].value, NULL);
        NP_TRY(np_options_set(options, "tag", tag, err));
    }
    return NP_OK;
}

static np_status read_body(np_request *request, np_error *err)
{
    g_autoptr(cJSON) body = NULL;
    NP_TRY(np_request_json(request, &body, err));
    bool books = np_options_find(request->options, "idempotency-key") != NULL;
    g_autoptr(cJSON) tags = books ? cJSON_DetachItemFromObjectCaseSensitive(body, "tags") : NULL;
    NP_TRY(np_context_take_snapshot(request->context, body, err));
    NP_TRY(np_options_from_request(request->options, body, err));
    if (tags != NULL)
        NP_TRY(set_tags(request->options, tags, err));
    if (books && request->idempotency_key != NULL)
        NP_TRY(np_options_set(request->options, "idempotency-key", request->idempotency_key, err));
    return NP_OK;
}

np_status np_request_read_options(np_request *request, np_error *err)
{
    const np_operation *route = request->route;
    g_autoptr(cJSON) query = np_pairs_to_json(&request->query);
    request->options = route->groups != NULL ? np_options_new(route->groups) : NULL;
    for (size_t i = 0; general[i] != NULL; i++)
        if (request->options == NULL || np_options_find(request->options, general[i]) == NULL)
            cJSON_DeleteItemFromObjectCaseSensitive(query, general[i]);
    if (request->options == NULL)
        return query->child == NULL
                   ? NP_OK
                   : np_error_set(err, NP_EINVAL, "this operation has no parameter \"%.80s\"",
                                  query->child->string);
    if (*route->method == 'P' && !(route->traits & NP_UPLOADS))
        NP_TRY(read_body(request, err));
    return np_options_fill(request->options, query, NP_FROM_REQUEST, err);
}

static np_status handle(np_request *request, np_error *err)
{
    const np_operation *route = request->route;
    if (route->traits & NP_TAKES_LONG)
        NP_TRY(np_context_await_turn(request->context, err));
    if (!(route->traits & (NP_FINDS_CLUSTER | NP_ADDS_SNAPSHOT)) &&
        strstr(route->path, "{cluster}") != NULL)
        NP_TRY(np_context_settle(request->context, err));
    return route->handle(request, err);
}

np_status np_request_serve(np_request *request, np_error *err)
{
    np_context *context = request->context;
    unsigned traits = request->route->traits;
    const char *cluster = np_pairs_get(&request->parameters, "cluster");

    /* Writing to a cluster that was only guessed could mix unrelated hosts into its history. */
    if (traits & NP_ADDS_SNAPSHOT || g_strcmp0(cluster, NP_ANY_CLUSTER) != 0)
        context->cluster = g_strdup(cluster);
    if (context->cluster != NULL)
        NP_TRY(np_cluster_name_check(context->cluster, err));
    NP_TRY(np_request_id(request, "snapshot", &context->snapshot_id, err));
    NP_TRY(np_request_read_options(request, err));
    NP_TRY(handle(request, err));
    request->status = traits & NP_QUEUES ? 202 : traits & NP_CREATES ? 201 : request->status;
    return NP_OK;
}

np_status np_operation_run(np_context *context, const np_ask *ask, char **out, np_error *err)
{
    static const char *const none[] = {NULL};
    g_auto(np_request) request;
    np_request_init(&request, NULL);
    request.route = np_operation_named(ask->operation);
    request.context = context;
    request.options = ask->options != NULL ? np_options_copy(ask->options) : NULL;
    g_string_assign(request.body, ask->body ?: "");
    g_autofree char *name = np_operation_operand(request.route);
    guint count = ask->operands != NULL ? g_strv_length((char **)ask->operands) : 0;
    if (request.route->traits & NP_UPLOADS)
        request.files = ask->operands ?: none;
    else if (count != (name != NULL))
        return np_error_set(err, NP_EINVAL, "%s takes %s %s", ask->operation,
                            name != NULL ? "one" : "no", name ?: "operand");
    else if (name != NULL)
        np_pairs_set(&request.parameters, name, ask->operands[0]);
    NP_TRY(handle(&request, err));
    *out = g_string_free(g_steal_pointer(&request.reply), false);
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
    const np_server_hooks *server = request->context->server;
    return server != NULL ? server->load(server->self, out, NULL, err)
                          : np_context_load(request->context, out, err);
}

np_status np_reply_json(np_request *request, cJSON *json)
{
    g_autoptr(cJSON) owned = json;
    g_autofree char *text = np_json_print(owned, false);
    g_string_append_c(g_string_assign(request->reply, text), '\n');
    request->media_type = "application/json";
    return NP_OK;
}

np_status np_reply_for_id(np_request *request,
                          np_status (*operation)(np_context *, int64_t, cJSON **, np_error *),
                          np_error *err)
{
    int64_t id = 0;
    cJSON *answer = NULL;
    NP_TRY(np_request_id(request, "id", &id, err));
    NP_TRY(operation(request->context, id, &answer, err));
    return np_reply_json(request, answer);
}

np_status np_request_page(const np_request *request, np_page *out, np_error *err)
{
    int64_t limit = 0;
    NP_TRY(np_request_id(request, "limit", &limit, err));
    out->limit = request->service == NULL ? INT32_MAX - 1
                 : limit != 0             ? (uint32_t)MIN(limit, MAX_PAGE)
                                          : DEFAULT_PAGE;
    return np_request_id(request, "cursor", &out->cursor, err);
}

np_status np_reply_page(np_request *request, cJSON *items, int64_t next)
{
    if (request->service == NULL)
        return np_reply_json(request, items);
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
