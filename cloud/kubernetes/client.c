#include "cloud/kubernetes/client.h"

#include <string.h>

#define PAGE "500"
#define MAX_PAGES 2000

np_status np_kube_open(const np_options *options, np_progress *progress, np_kube **out,
                       np_error *err)
{
    g_autoptr(np_kube) kube = g_new0(np_kube, 1);
    NP_TRY(np_kube_configure(kube, options, err));
    if (!np_url_is_confidential(kube->server))
        return np_error_set(err, NP_EINVAL,
                            "the Kubernetes API server's address must be https://, or on loopback");
    if (g_str_has_suffix(kube->server, "/"))
        kube->server[strlen(kube->server) - 1] = '\0';
    kube->http = np_http_new(&(np_http_settings){.ca_pem = kube->ca_pem,
                                                 .certificate_pem = kube->certificate_pem,
                                                 .key_pem = kube->key_pem,
                                                 .direct = kube->in_cluster,
                                                 .parallel = 16,
                                                 .attempts = 4,
                                                 .progress = progress});
    *out = g_steal_pointer(&kube);
    return NP_OK;
}

void np_kube_free(np_kube *kube)
{
    if (kube == NULL)
        return;
    np_http_free(kube->http);
    g_free(kube->server);
    g_free(kube->token);
    g_free(kube->ca_pem);
    g_free(kube->certificate_pem);
    g_free(kube->key_pem);
    g_free(kube);
}

static np_http_request *new_request(const np_kube *kube, const char *method, const char *target,
                                    const char *content_type, const char *body)
{
    g_autofree char *url = g_strconcat(kube->server, target, NULL);
    np_http_request *request = np_http_request_new(method, url, content_type, body);
    g_autofree char *bearer = kube->token ? g_strconcat("Bearer ", kube->token, NULL) : NULL;
    np_pairs_set(&request->headers, "Authorization", bearer);
    return request;
}

static np_status check_reply(const np_kube *kube, const np_http_request *request, np_error *err)
{
    if (np_http_succeeded(request) ||
        (request->status == 404 && strcmp(request->method, "DELETE") == 0))
        return NP_OK;
    g_autoptr(cJSON) status = NULL;
    const char *message =
        np_json_parse(request->reply->str, request->reply->len, &status, err) == NP_OK
            ? np_json_text(status, "message")
            : NULL;
    if (message == NULL)
        message =
            request->status == 404 ? "this kind of object is not installed" : "no reason given";
    const char *path = request->url + strlen(kube->server);
    return np_error_set(err, NP_EFAILED, "Kubernetes answered %s %.*s with %ld: %.600s",
                        request->method, (int)strcspn(path, "?"), path, request->status, message);
}

np_status np_kube_get(np_kube *kube, const char *path, cJSON **out, np_error *err)
{
    g_autoptr(np_http_request) request = new_request(kube, "GET", path, NULL, NULL);
    NP_TRY(np_http_send(kube->http, request, err));
    NP_TRY(check_reply(kube, request, err));
    if (np_json_parse(request->reply->str, request->reply->len, out, err) != NP_OK)
        return np_error_set(err, NP_EFAILED, "the answer to GET %.*s is not JSON",
                            (int)strcspn(path, "?"), path);
    return NP_OK;
}

static np_status get_page(np_kube *kube, const char *path, np_kube_selector selector,
                          const char *cursor, cJSON **out, np_error *err)
{
    g_autoptr(GString) query = g_string_new(NULL);
    np_form_add(query, "limit", PAGE);
    np_form_add(query, "labelSelector", selector.labels);
    np_form_add(query, "fieldSelector", selector.fields);
    np_form_add(query, "continue", cursor);
    g_autofree char *target = g_strconcat(path, "?", query->str, NULL);
    NP_TRY(np_kube_get(kube, target, out, err));
    if (!cJSON_IsArray(np_json_get(*out, "items")))
        return np_error_set(err, NP_EFAILED, "the answer to GET %s is not a Kubernetes list", path);
    return NP_OK;
}

np_status np_kube_list(np_kube *kube, const char *path, np_kube_selector selector, cJSON **out,
                       np_error *err)
{
    g_autoptr(cJSON) all = cJSON_CreateArray();
    g_autofree char *cursor = NULL;
    for (int pages = 0; pages < MAX_PAGES; pages++) {
        g_autoptr(cJSON) page = NULL;
        NP_TRY(get_page(kube, path, selector, cursor, &page, err));
        np_json_move_items(all, cJSON_GetObjectItemCaseSensitive(page, "items"));
        g_free(cursor);
        cursor = g_strdup(np_json_text(np_json_get(page, "metadata"), "continue"));
        if (cursor == NULL || *cursor == '\0') {
            *out = g_steal_pointer(&all);
            return NP_OK;
        }
    }
    return np_error_set(err, NP_ETOOBIG, "%s has more than %d pages", path, MAX_PAGES);
}

void np_kube_add(const np_kube *kube, GPtrArray *batch, const char *method, const char *path,
                 const char *name, const char *content_type, const cJSON *body)
{
    g_autofree char *escaped = g_uri_escape_string(name, NULL, false);
    g_autofree char *target =
        g_strconcat(path, "/", escaped, body != NULL ? "?fieldManager=netplace" : "",
                    g_strcmp0(content_type, NP_KUBE_APPLY) == 0 ? "&force=true" : "", NULL);
    g_autofree char *text = body != NULL ? np_json_print(body, false) : NULL;
    g_ptr_array_add(batch, new_request(kube, method, target, content_type, text));
}

np_status np_kube_send(np_kube *kube, GPtrArray *batch, np_error *err)
{
    NP_TRY(np_http_send_all(kube->http, batch, err));
    for (guint i = 0; i < batch->len; i++)
        NP_TRY(check_reply(kube, batch->pdata[i], err));
    return NP_OK;
}
