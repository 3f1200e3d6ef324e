/* From a method and a path to a handler's answer, apart from how they travel. */
#include "server/service.h"
#include <microhttpd.h>
#include <string.h>

#define TURN_WAIT_S 15

static bool add_parameter(np_pairs *parameters, const char *braces, size_t braces_length,
                          const char *segment, size_t length)
{
    g_autofree char *name = g_strndup(braces + 1, braces_length - 2);
    g_autofree char *value = g_uri_unescape_segment(segment, segment + length, NULL);
    if (length == 0 || value == NULL || !g_utf8_validate(value, -1, NULL))
        return false;
    np_pairs_set(parameters, name, value);
    return true;
}

static bool matches(const char *pattern, const char *path, np_pairs *parameters)
{
    np_pairs_clear(parameters);
    while (*pattern == '/' && *path == '/') {
        size_t wanted = strcspn(++pattern, "/");
        size_t given = strcspn(++path, "/");
        if (*pattern == '{' ? !add_parameter(parameters, pattern, wanted, path, given)
                            : wanted != given || memcmp(pattern, path, given) != 0)
            return false;
        pattern += wanted;
        path += given;
    }
    return *pattern == '\0' && *path == '\0';
}

char *np_route_methods(const char *path)
{
    g_auto(np_pairs) parameters = {0};
    GString *methods = g_string_new(NULL);
    for (const np_operation *route = NULL; (route = np_route_after(route)) != NULL;)
        if (matches(route->path, path, &parameters))
            g_string_append_printf(methods, "%s%s", methods->len > 0 ? ", " : "", route->method);
    return g_string_free(methods, false);
}

np_status np_request_find_route(np_request *request, const char *method, const char *path,
                                np_error *err)
{
    const char *wanted = strcmp(method, "HEAD") == 0 ? "GET" : method;
    for (const np_operation *route = NULL; (route = np_route_after(route)) != NULL;) {
        if (strcmp(route->method, wanted) == 0 &&
            matches(route->path, path, &request->parameters)) {
            request->route = route;
            return NP_OK;
        }
    }
    g_autofree char *methods = np_route_methods(path);
    if (*methods == '\0')
        return np_error_set(err, NP_ENOTFOUND, "there is no %.200s; see /v1/openapi.json", path);
    request->status = MHD_HTTP_METHOD_NOT_ALLOWED;
    return np_error_set(err, NP_EINVAL, "%.200s answers to %s", path, methods);
}

static np_status identify(np_request *request, np_context *context, const char *token,
                          np_error *err)
{
    np_service *service = request->service;
    const np_service_settings *settings = &service->settings;
    bool has_tokens = service->had_tokens;
    if (!has_tokens && settings->without_tokens > settings->anonymous)
        NP_TRY(np_op_has_tokens(context, &has_tokens, err));
    if (has_tokens)
        service->had_tokens = true;
    if (token != NULL)
        return np_op_identify(context, token, &request->caller, err);
    bool trusted = !has_tokens && request->from_owner;
    request->caller =
        (np_caller){trusted ? settings->without_tokens : settings->anonymous, NP_DEFAULT_TENANT};
    return NP_OK;
}

static np_status authorise(np_request *request, np_context *context, const char *token,
                           np_error *err)
{
    if (request->caller.role == NP_ROLE_NONE)
        NP_TRY(identify(request, context, token, err));
    if (request->caller.role >= request->route->role)
        return NP_OK;
    if (token != NULL && request->caller.role != NP_ROLE_NONE) {
        request->status = MHD_HTTP_FORBIDDEN;
        return np_error_set(err, NP_EFAILED, "this needs the role %s, and the token's is %s",
                            np_role_names[request->route->role],
                            np_role_names[request->caller.role]);
    }
    request->status = MHD_HTTP_UNAUTHORIZED;
    return np_error_set(err, NP_EFAILED, "%s",
                        token != NULL ? "the token is unknown, revoked or expired"
                                      : "this needs a token, as Authorization: Bearer TOKEN");
}

np_status np_request_authorise(np_request *request, const char *token, np_error *err)
{
    if (request->route->role == NP_ROLE_NONE)
        return NP_OK;
    np_context context = {0};
    NP_TRY(np_service_lend(request->service, &context, err));
    np_status status = authorise(request, &context, token, err);
    np_service_take_back(request->service, &context);
    return status;
}

static np_status handle_in_context(np_request *request, const char *token, np_error *err)
{
    np_context *context = request->context;
    NP_TRY(np_service_lend(request->service, context, err));
    const char *cluster = np_pairs_get(&request->parameters, "cluster");
    if (request->route->traits & NP_PLACES && np_cluster_name_check(cluster, err) == NP_OK)
        np_read_ahead(context, cluster, token);
    NP_TRY(authorise(request, context, token, err));
    if (!np_service_within_rate(request->service, request->caller.tenant)) {
        request->status = MHD_HTTP_TOO_MANY_REQUESTS;
        return np_error_set(err, NP_EFAILED, "tenant %s is past %u requests a second",
                            request->caller.tenant, request->service->settings.max_rate);
    }
    context->tenant = request->caller.tenant;
    context->confined = request->caller.role != NP_ROLE_ADMIN;
    np_service_watch(request->service, context->progress, true);
    return np_request_serve(request, err);
}

/* It waits without a store, so that long work never holds up the quick. */
static np_status await_turn(void *self, np_error *err)
{
    np_request *request = self;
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

static np_status load(void *self, np_snapshot **snapshot, np_network **network, np_error *err)
{
    np_request *request = self;
    if (request->context->snapshot_id != 0)
        NP_TRY(await_turn(request, err));
    return np_service_load(request->service, request->context, snapshot, network, err);
}

np_status np_request_handle(np_request *request, const char *token, np_error *err)
{
    if (request->route->role == NP_ROLE_NONE)
        return request->route->handle(request, err);
    np_progress progress = {0};
    g_autoptr(np_context) context = g_new0(np_context, 1);
    np_server_hooks hooks = {load, await_turn, request->service->queue, request};
    context->progress = &progress;
    context->server = &hooks;
    request->context = context;
    np_status status = handle_in_context(request, token, err);
    request->context = NULL;
    np_service_watch(request->service, &progress, false);
    np_service_take_back(request->service, context);
    if (request->heavy)
        np_gate_leave(&request->service->turn_gate);
    return status;
}

static const unsigned http_statuses[] = {
    [NP_EFAILED] = MHD_HTTP_INTERNAL_SERVER_ERROR,
    [NP_EINVAL] = MHD_HTTP_BAD_REQUEST,
    [NP_ETOOBIG] = 413,
    [NP_ENOTFOUND] = MHD_HTTP_NOT_FOUND,
    [NP_ENOFIT] = MHD_HTTP_CONFLICT,
    [NP_ECONFLICT] = MHD_HTTP_CONFLICT,
    [NP_ESTORE] = MHD_HTTP_SERVICE_UNAVAILABLE,
    [NP_ETIMEOUT] = MHD_HTTP_SERVICE_UNAVAILABLE,
    [NP_EINTERRUPTED] = MHD_HTTP_SERVICE_UNAVAILABLE,
    [NP_EDEGRADED] = MHD_HTTP_CONFLICT,
};

static const struct {
    const char *name;
    unsigned http; /* 0: that of the status */
} reasons[] = {
    [NP_REASON_NEVER_FITS] = {"never-fits", 422},
    [NP_REASON_QUOTA] = {"quota"},
    [NP_REASON_HOLD_ENDED] = {"hold-ended"},
    [NP_REASON_REPLACED] = {"replaced"},
    [NP_REASON_RESERVED] = {"reserved"},
    [NP_REASON_LOCKED] = {"locked"},
    [NP_REASON_FORBIDDEN] = {"forbidden", MHD_HTTP_FORBIDDEN},
};

void np_reply_problem(np_request *request, const np_error *failure)
{
    if (request->status < MHD_HTTP_BAD_REQUEST)
        request->status = reasons[failure->reason].http ?: http_statuses[failure->status];

    /* Where the database is, and why it fails, is for the log and not for strangers. */
    bool hidden = failure->status == NP_ESTORE && request->caller.role != NP_ROLE_ADMIN;
    cJSON *problem = cJSON_CreateObject();
    cJSON_AddStringToObject(problem, "type", "about:blank");
    cJSON_AddStringToObject(problem, "title", MHD_get_reason_phrase_for(request->status));
    cJSON_AddNumberToObject(problem, "status", request->status);
    const char *message = hidden ? "the database is not answering" : failure->message;
    g_autofree char *detail = np_options_spell_fields(
        request->route != NULL ? request->route->groups : NULL, NP_FROM_REQUEST, message);
    cJSON_AddStringToObject(problem, "detail", detail);
    if (strcmp(detail, message) != 0)
        cJSON_AddStringToObject(problem, "detail_in_flags", message);
    cJSON_AddStringToObject(problem, "code", np_status_code(failure->status));
    np_json_add_text(problem, "reason", reasons[failure->reason].name);
    np_reply_json(request, problem);
    request->media_type = "application/problem+json";
}
