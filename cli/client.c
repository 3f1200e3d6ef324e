#include "cli/client.h"

#include "base/http.h"
#include "base/process.h"
#include "base/text.h"
#include "ops/portable.h"
#include <math.h>
#include <string.h>

#define TIMEOUT_S 300
#define MAX_REPLY_BYTES ((size_t)1 << 30)
#define POLL_S 0.25

typedef struct {
    const np_call *call;
    const char *server, *token;
    char *cluster; /* NULL leaves it to the server */
    np_http *http;
} client;

static void client_clear(client *self)
{
    g_clear_pointer(&self->http, np_http_free);
    g_free(self->cluster);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(client, client_clear)

/* One HTTP request. Zeroed members are left out. */
typedef struct {
    const np_operation *operation;
    const char *operand;
    const cJSON *members; /* go in the body; in the query for a GET, or beside a body */
    const char *body;
} message;

static np_status connect_to(client *self, np_error *err)
{
    g_autofree char *origin = np_url_origin(self->server);
    self->token = np_environment("NETPLACE_API_TOKEN");
    if (origin == NULL)
        return np_error_set(err, NP_EINVAL, "--server takes a URL such as https://netplace:8470");
    if (self->token != NULL && !np_url_is_confidential(self->server))
        return np_error_set(err, NP_EINVAL, "the token would go to %s unencrypted; use https://",
                            origin);
    self->http = np_http_new(&(np_http_settings){.ca_file = np_environment("NETPLACE_CA_FILE"),
                                                 .timeout_s = TIMEOUT_S,
                                                 .progress = self->call->progress,
                                                 .max_reply_bytes = MAX_REPLY_BYTES});
    return NP_OK;
}

static void append_path(const client *self, const message *sent, const char *snapshot, GString *url)
{
    g_auto(GStrv) segments = g_strsplit(sent->operation->path + 1, "/", -1);
    for (char **segment = segments; *segment != NULL; segment++) {
        const char *value = **segment != '{' ? *segment : strcmp(*segment, "{cluster}") == 0 ? self->cluster ?: NP_ANY_CLUSTER : sent->operand ?: snapshot ?: "newest";
        g_string_append_uri_escaped(g_string_append_c(url, '/'), value, NULL, false);
    }
}

static np_status add_to_query(const cJSON *members, GString *query, np_error *err)
{
    const cJSON *member;
    cJSON_ArrayForEach (member, members) {
        if (cJSON_IsArray(member) && cJSON_GetArraySize(member) > 1)
            return np_error_set(err, NP_EINVAL, "a server takes one --%s here", member->string);
        const cJSON *value = cJSON_IsArray(member) ? member->child : member;
        g_autofree char *printed = np_json_print(value, false);
        np_form_add(query, member->string, cJSON_IsString(value) ? value->valuestring : printed);
    }
    return NP_OK;
}

static np_status read_problem(const np_http_request *request, np_error *err)
{
    g_autoptr(cJSON) problem = NULL;
    if (np_json_parse(request->reply->str, request->reply->len, &problem, err) != NP_OK ||
        np_json_text(problem, "detail") == NULL)
        return np_error_set(err, NP_EFAILED, "the server answered with status %ld",
                            request->status);
    np_status status = np_status_of_code(np_json_text(problem, "code")) ?: NP_EFAILED;
    return np_error_set(err, status, "%s%s",
                        np_json_text(problem, "detail_in_flags") ?: np_json_text(problem, "detail"),
                        request->status == 401 ? "; netplace reads it from NETPLACE_API_TOKEN"
                                               : "");
}

static np_status send_text(client *self, const message *sent, char **out, np_error *err)
{
    const char *snapshot = np_options_text(self->call->options, "snapshot");
    bool in_body = sent->body == NULL && *sent->operation->method == 'P';
    g_autofree char *printed =
        in_body && sent->members ? np_json_print(sent->members, false) : NULL;
    g_autoptr(GString) url = g_string_new_len(
        self->server, (gssize)strlen(self->server) - g_str_has_suffix(self->server, "/"));
    g_autoptr(GString) query = g_string_new(NULL);
    append_path(self, sent, snapshot, url);
    if (snapshot != NULL)
        np_form_add(query, "snapshot", snapshot);
    NP_TRY(add_to_query(in_body ? NULL : sent->members, query, err));
    g_string_append_printf(url, "%s%s", query->len > 0 ? "?" : "", query->str);

    g_autoptr(np_http_request) request =
        np_http_request_new(sent->operation->method, url->str, NULL, sent->body ?: printed);
    g_autofree char *bearer = self->token ? g_strconcat("Bearer ", self->token, NULL) : NULL;
    np_pairs_set(&request->headers, "Authorization", bearer);
    NP_TRY(np_http_send(self->http, request, err));
    if (!np_http_succeeded(request))
        return read_problem(request, err);
    *out = g_strdup(request->reply->str);
    return NP_OK;
}

np_status np_client_parse(const char *answer, cJSON **out, np_error *err)
{
    g_assert(answer != NULL);
    if (np_json_parse(answer, strlen(answer), out, err) != NP_OK)
        return np_error_set(err, NP_EFAILED, "the server's answer: %s", err->message);
    return NP_OK;
}

static np_status send_json(client *self, const message *sent, cJSON **out, np_error *err)
{
    g_autofree char *text = NULL;
    NP_TRY(send_text(self, sent, &text, err));
    return np_client_parse(text, out, err);
}

/* The server would take the latest cluster too, but the user is to be told of it. */
static np_status settle_cluster(client *self, const message *sent, np_error *err)
{
    const np_operation *operation = sent->operation;
    if (self->cluster != NULL || strstr(operation->path, "{cluster}") == NULL)
        return NP_OK;
    if (operation->traits & NP_ADDS_SNAPSHOT)
        return np_error_set(err, NP_EINVAL, "name the server's cluster with --cluster");
    bool has_clue = sent->operand != NULL || operation->traits & NP_LISTS ||
                    np_json_get(sent->members, "hosts") != NULL ||
                    np_json_get(sent->members, "order_list") != NULL ||
                    np_json_get(sent->members, "against") != NULL;
    if ((operation->traits & NP_FINDS_CLUSTER && has_clue) ||
        np_options_given(self->call->options, "snapshot"))
        return NP_OK;
    g_autoptr(cJSON) page = NULL;
    NP_TRY(send_json(self, &(message){np_operation_named("cluster list")}, &page, err));
    const cJSON *latest = cJSON_GetArrayItem(np_json_get(page, "items"), 0);
    self->cluster = g_strdup(np_json_text(latest, "name"));
    if (latest == NULL || self->cluster == NULL)
        return np_error_set(
            err, NP_ENOTFOUND,
            "there is no snapshot yet; run netplace probe or netplace import first");
    if (latest->next != NULL)
        np_progress_note(self->call->progress,
                         "Using cluster %s, the latest; --cluster picks another.", self->cluster);
    return NP_OK;
}

/* `members` are the message's. */
static np_status list_all(client *self, const message *sent, cJSON *members, char **out,
                          np_error *err)
{
    g_autoptr(cJSON) items = cJSON_CreateArray();
    for (double next = 1; next != 0;) {
        g_autoptr(cJSON) page = NULL;
        NP_TRY(send_json(self, sent, &page, err));
        np_json_move_items(items, cJSON_GetObjectItemCaseSensitive(page, "items"));
        next = np_json_number(page, "next", 0);
        cJSON_DeleteItemFromObjectCaseSensitive(members, "cursor");
        cJSON_AddNumberToObject(members, "cursor", next);
    }
    *out = np_json_print(items, false);
    return NP_OK;
}

static np_status follow(client *self, const char *what, const char *id, char **out, np_error *err)
{
    for (;;) {
        g_autoptr(cJSON) entry = NULL;
        NP_TRY(send_json(self, &(message){np_operation_named("queue show"), id}, &entry, err));
        const char *state = np_json_text(entry, "state");
        if (np_json_get(entry, "result") != NULL) {
            *out = np_json_print(np_json_get(entry, "result"), false);
            return NP_OK;
        }
        np_status failure = np_status_of_code(np_json_text(entry, "code")) ?: NP_EFAILED;
        if (g_strcmp0(state, "queued") != 0 && g_strcmp0(state, "running") != 0)
            return np_error_set(err, failure, "%s %s: %s", what, id,
                                np_json_text(entry, "error") ?: "it was cancelled");
        np_progress_step(self->call->progress, np_json_text(entry, "stage") ?: state,
                         np_json_number(entry, "fraction", NAN));
        NP_TRY(np_pause(POLL_S, self->call->progress, err));
    }
}

static np_status queue_and_wait(client *self, const message *sent, char **out, np_error *err)
{
    g_autoptr(cJSON) entry = NULL;
    NP_TRY(send_json(self, sent, &entry, err));
    g_free(self->cluster);
    self->cluster = g_strdup(np_json_text(entry, "cluster"));
    g_autofree char *id = g_strdup_printf("%.0f", np_json_number(entry, "id", 0));
    np_status status = follow(self, sent->operation->name, id, out, err);
    if (status == NP_OK || !atomic_exchange(&self->call->progress->cancelled, false))
        return status;
    g_autofree char *cancelled = NULL;
    NP_TRY(send_text(self, &(message){np_operation_named("queue cancel"), id}, &cancelled, err));
    return np_error_set(err, NP_EINTERRUPTED, "%s %s was cancelled", sent->operation->name, id);
}

static np_status read_upload(const np_call *call, char **out, np_error *err)
{
    const char *path = NULL;
    NP_TRY(np_call_operand(call, "file to a server at a time, and add others with --merge", &path,
                           err));
    return np_text_read(path, np_options_encoding(call->options), NP_MAX_INPUT_BYTES, out, err);
}

np_status np_client_ask(const np_call *call, const char *cluster, const np_ask *ask, char **out,
                        np_error *err)
{
    const np_operation *operation = np_operation_named(ask->operation);
    g_autofree char *upload = NULL;
    g_autoptr(cJSON) members = NULL;
    if (operation->traits & NP_UPLOADS)
        NP_TRY(read_upload(call, &upload, err));
    const char *operand = upload == NULL && ask->operands != NULL ? ask->operands[0] : NULL;

    /* What is on record has its hosts already. */
    const char *allocation = operand == NULL ? np_environment("SLURM_JOB_NODELIST") : NULL;
    if (operation->groups != NULL && ask->options != NULL)
        NP_TRY(np_options_to_request(ask->options, operation->groups, allocation, &members, err));
    else
        members = cJSON_CreateObject();
    message sent = {operation, operand, members, upload ?: ask->body};

    cluster = cluster ?: np_options_text(call->options, "cluster") ?: np_environment("NETPLACE_CLUSTER");
    g_auto(client) self = {call, np_call_server(call), .cluster = g_strdup(cluster)};
    NP_TRY(connect_to(&self, err));
    NP_TRY(settle_cluster(&self, &sent, err));
    if (operation->traits & NP_LISTS)
        return list_all(&self, &sent, members, out, err);
    return operation->traits & NP_QUEUES ? queue_and_wait(&self, &sent, out, err)
                                         : send_text(&self, &sent, out, err);
}
