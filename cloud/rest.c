#include "cloud/rest.h"

#include "base/units.h"
#include "cloud/tree.h"
#include <math.h>
#include <string.h>

enum { MAX_REJECTIONS = 3, MAX_PAGES = 10000 };
#define BEARER "Bearer "

static const char *code_of(const cJSON *error)
{
    return np_json_text(error, "reason") ?: np_json_text(error, "code");
}

static const cJSON *details_of(const cJSON *error)
{
    const cJSON *details = np_json_get(error, "errors") ?: np_json_get(error, "details");
    return cJSON_IsArray(details) ? details->child : NULL;
}

bool np_rest_error_has(const cJSON *error, const char *const *codes)
{
    bool found = code_of(error) != NULL && g_strv_contains(codes, code_of(error));
    for (const cJSON *detail = details_of(error); detail != NULL && !found; detail = detail->next)
        found = np_rest_error_has(detail, codes);
    return found;
}

static void append_error(GString *text, const cJSON *error)
{
    const char *message = np_json_text(error, "message");
    if (message != NULL && strstr(text->str, message) == NULL)
        g_string_append_printf(text, "%s%s", text->len > 0 ? "; " : "", message);
    if (code_of(error) != NULL && strstr(text->str, code_of(error)) == NULL)
        g_string_append_printf(text, " (%s)", code_of(error));
    for (const cJSON *detail = details_of(error); detail != NULL; detail = detail->next)
        append_error(text, detail);
}

np_status np_rest_describe(const cJSON *error, np_error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    append_error(text, error);
    return np_error_set(err, NP_EFAILED, "%.600s", text->len > 0 ? text->str : "no reason given");
}

static np_status renew_token(np_rest *rest, np_error *err)
{
    double now = (double)np_date_now();
    if (rest->token.text != NULL && now < rest->renew_at)
        return NP_OK;
    g_clear_pointer(&rest->token.text, g_free);
    const char *command = rest->cloud.settings.token_command;
    rest->token.source = "--token-command";
    NP_TRY(command != NULL ? np_token_from_command(command, &rest->token, err)
                           : rest->find_token(&rest->cloud, &rest->token, err));
    rest->renew_at = fmax(rest->token.expires - NP_RENEW_BEFORE_S, (now + rest->token.expires) / 2);
    return NP_OK;
}

/* Replies name URLs to go on with, and the token must not follow them elsewhere. */
static np_status authorise(void *self, np_http_request *request, np_error *err)
{
    np_rest *rest = self;
    g_autofree char *ours = np_url_origin(rest->endpoint);
    g_autofree char *origin = np_url_origin(request->url);
    if (g_strcmp0(ours, origin) != 0)
        return np_error_set(err, NP_EFAILED, "%s sent us on to %s, which gets no token", ours,
                            origin);
    NP_TRY(renew_token(rest, err));
    g_autofree char *value = g_strconcat(BEARER, rest->token.text, NULL);
    np_pairs_set(&request->headers, "Authorization", value);
    return NP_OK;
}

static const char *token_of(const np_http_request *request)
{
    return np_pairs_get(&request->headers, "Authorization") + strlen(BEARER);
}

static bool retries(void *self, const np_http_request *request)
{
    np_rest *rest = self;
    if (np_http_succeeded(request)) {
        rest->rejections = 0;
        return false;
    }
    if (request->status == 401) {
        if (g_strcmp0(token_of(request), rest->token.text) == 0) {
            g_clear_pointer(&rest->token.text, g_free);
            rest->rejections++;
        }
        return rest->rejections < MAX_REJECTIONS;
    }
    g_autoptr(cJSON) reply = NULL;
    np_error ignored;
    return np_http_transient(request) ||
           (np_json_parse(request->reply->str, request->reply->len, &reply, &ignored) == NP_OK &&
            np_rest_error_has(np_json_get(reply, "error"), rest->transient_codes));
}

np_status np_rest_open(np_rest *rest, const char *usual_endpoint, const char *ca_file,
                       np_error *err)
{
    NP_TRY(np_cloud_endpoint(&rest->cloud, usual_endpoint, &rest->endpoint, err));
    np_http_settings settings = np_cloud_http_settings(&rest->cloud, ca_file);
    settings.prepare = authorise;
    settings.retries = retries;
    settings.self = rest;
    rest->http = np_http_new(&settings);
    return NP_OK;
}

void np_rest_close(np_cloud *cloud)
{
    np_rest *rest = (np_rest *)cloud;
    np_http_free(rest->http);
    g_free(rest->endpoint);
    g_free(rest->base);
    g_free(rest->token.text);
}

np_status np_rest_credentials(np_cloud *cloud, const char **source, np_error *err)
{
    np_rest *rest = (np_rest *)cloud;
    NP_TRY(renew_token(rest, err));
    *source = rest->token.source;
    return NP_OK;
}

np_http_request *np_rest_request(const np_rest *rest, const char *method, const cJSON *body,
                                 const char *format, ...)
{
    g_autoptr(GString) url = g_string_new(rest->base);
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(url, format, arguments);
    va_end(arguments);
    return np_http_request_json(method, url->str, body);
}

void np_rest_send_all(np_rest *rest, GPtrArray *requests)
{
    np_error each_keeps_its_own;
    np_status status G_GNUC_UNUSED = np_http_send_all(rest->http, requests, &each_keeps_its_own);
}

np_status np_rest_reply(const np_rest *rest, const np_http_request *request, cJSON **out,
                        np_error *err)
{
    if (request->status == 0)
        return np_error_pass(&request->error, err);
    const char *name = rest->cloud.provider->name;
    const char *text = request->reply->len > 0 ? request->reply->str : "{}";
    bool parsed = np_json_parse(text, strlen(text), out, err) == NP_OK;
    if (np_http_succeeded(request))
        return parsed ? NP_OK : np_error_set(err, NP_EFAILED, "%s's reply is not JSON", name);
    np_rest_describe(np_json_get(*out, "error"), err);
    np_error_redact(err, token_of(request));
    np_status status = request->status == 404   ? NP_ENOTFOUND
                       : request->status == 412 ? NP_ECONFLICT
                                                : NP_EFAILED;
    return np_error_set(err, status, "%s answered %ld: %s", name, request->status, err->message);
}

np_status np_rest_call(np_rest *rest, np_http_request *request, cJSON **out, np_error *err)
{
    NP_TRY(np_http_send(rest->http, request, err));
    return np_rest_reply(rest, request, out, err);
}

/* NULL after the last page. */
static char *next_page(const char *first, const cJSON *page)
{
    const char *token = np_json_text(page, "nextPageToken");
    const char *link = np_json_text(page, "nextLink");
    if (token == NULL || *token == '\0')
        return link != NULL && *link != '\0' ? g_strdup(link) : NULL;
    GString *url = g_string_new(first);
    np_form_add(url, "pageToken", token);
    return g_string_free(url, false);
}

np_status np_rest_list(np_rest *rest, const char *url, cJSON *out, np_error *err)
{
    g_autofree char *next = g_strdup(url);
    for (unsigned pages = 0; next != NULL; pages++) {
        if (pages == MAX_PAGES)
            return np_error_set(err, NP_EFAILED, "the list has more than %d pages", MAX_PAGES);
        g_autoptr(np_http_request) request = np_http_request_new("GET", next, NULL, NULL);
        g_autoptr(cJSON) page = NULL;
        NP_TRY(np_rest_call(rest, request, &page, err));
        np_json_move_items(out, np_tree_at(page, "items") ?: np_tree_at(page, "value"));
        g_free(next);
        next = next_page(url, page);
    }
    return NP_OK;
}
