#include "base/http.h"

#include "base/units.h"
#include <curl/curl.h>
#include <gio/gio.h>
#include <math.h>
#include <string.h>

#define FIRST_BACK_OFF_S 0.1
#define MAX_BACK_OFF_S 20.0
#define MAX_RETRY_AFTER_S 120.0
#define MAX_CONNECT_S 15.0
enum { MAX_REPLY_HEADERS = 256, MAX_CONNECT_ATTEMPTS = 6 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

struct np_http {
    np_http_settings settings;
    CURLM *multi;
};

typedef struct {
    const np_http *http;
    np_http_request *request;
    CURL *easy; /* while in flight */
    struct curl_slist *headers;
    double not_before;
    bool done;
    bool too_big;
    char reason[CURL_ERROR_SIZE];
} transfer;

np_http_request *np_http_request_new(const char *method, const char *url, const char *content_type,
                                     const char *body)
{
    np_http_request *request = g_new0(np_http_request, 1);
    request->method = g_strdup(method);
    request->url = g_strdup(url);
    request->body = g_strdup(body);
    request->reply = g_string_new(NULL);
    np_pairs_set(&request->headers, "Content-Type", content_type);
    return request;
}

np_http_request *np_http_request_json(const char *method, const char *url, const cJSON *body)
{
    g_autofree char *text = body != NULL ? np_json_print(body, false) : NULL;
    return np_http_request_new(method, url, text != NULL ? "application/json" : NULL, text);
}

void np_http_request_free(np_http_request *request)
{
    if (request == NULL)
        return;
    g_free(request->method);
    g_free(request->url);
    g_free(request->body);
    g_string_free(request->reply, true);
    np_pairs_clear(&request->headers);
    np_pairs_clear(&request->reply_headers);
    g_free(request);
}

GPtrArray *np_http_batch_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)np_http_request_free);
}

static void *start_libcurl(void *unused)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    return unused;
}

np_http *np_http_new(const np_http_settings *settings)
{
    static GOnce once = G_ONCE_INIT;
    (void)g_once(&once, start_libcurl, NULL);
    np_http *http = g_new0(np_http, 1);
    http->settings = *settings;
    http->settings.timeout_s = settings->timeout_s > 0 ? settings->timeout_s : 60;
    http->settings.max_reply_bytes = settings->max_reply_bytes ?: 64 << 20;
    http->settings.parallel = settings->parallel ?: 32;
    http->multi = curl_multi_init();
    curl_multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, (long)http->settings.parallel);
    return http;
}

void np_http_free(np_http *http)
{
    if (http != NULL)
        curl_multi_cleanup(http->multi);
    g_free(http);
}

bool np_http_transient(const np_http_request *request)
{
    long status = request->status;
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

bool np_http_succeeded(const np_http_request *request)
{
    return request->status >= 200 && request->status < 300;
}

double np_http_retry_after(const np_http_request *request)
{
    const char *text = np_pairs_get(&request->reply_headers, "retry-after");
    if (text == NULL)
        return 0;
    double seconds = g_ascii_isdigit(*text) ? g_ascii_strtod(text, NULL)
                                            : (double)(curl_getdate(text, NULL) - np_date_now());
    return CLAMP(seconds, 0, MAX_RETRY_AFTER_S);
}

/* By libcurl's own parser, so that what is checked is what gets connected to. */
static char *url_part(const char *url, CURLUPart part)
{
    g_autoptr(CURLU) parsed = curl_url();
    char *text = NULL;
    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parsed, part, &text, CURLU_DEFAULT_PORT);
    char *lower = text != NULL ? g_ascii_strdown(text, -1) : NULL;
    curl_free(text);
    return lower;
}

char *np_url_origin(const char *url)
{
    g_autofree char *scheme = url_part(url, CURLUPART_SCHEME);
    g_autofree char *host = url_part(url, CURLUPART_HOST);
    g_autofree char *port = url_part(url, CURLUPART_PORT);
    if (g_strcmp0(scheme, "http") != 0 && g_strcmp0(scheme, "https") != 0)
        return NULL;
    return g_strdup_printf("%s://%s:%s", scheme, host, port);
}

static bool is_loopback(const char *url)
{
    g_autofree char *host = url_part(url, CURLUPART_HOST);
    g_autoptr(GInetAddress) address = host != NULL ? g_inet_address_new_from_string(host) : NULL;
    if (address != NULL)
        return g_inet_address_get_is_loopback(address);
    return g_strcmp0(host, "localhost") == 0 || g_strcmp0(host, "[::1]") == 0;
}

bool np_url_is_confidential(const char *url)
{
    g_autofree char *origin = np_url_origin(url);
    return origin != NULL && (g_str_has_prefix(origin, "https:") || is_loopback(url));
}

void np_form_add(GString *form, const char *key, const char *value)
{
    if (value == NULL)
        return;
    if (form->len > 0 && form->str[form->len - 1] != '?')
        g_string_append_c(form, '&');
    g_string_append_uri_escaped(form, key, NULL, false);
    g_string_append_c(form, '=');
    g_string_append_uri_escaped(form, value, NULL, false);
}

static size_t take_body(const char *data, size_t size, size_t count, void *self)
{
    transfer *running = self;
    GString *reply = running->request->reply;
    running->too_big = size * count > running->http->settings.max_reply_bytes - reply->len;
    if (running->too_big)
        return 0;
    g_string_append_len(reply, data, (gssize)(size * count));
    return size * count;
}

static size_t take_header(const char *data, size_t size, size_t count, void *self)
{
    np_pairs *headers = &((transfer *)self)->request->reply_headers;
    const char *colon = memchr(data, ':', size * count);
    if (colon != NULL && headers->count < MAX_REPLY_HEADERS) {
        g_autofree char *name = g_ascii_strdown(data, colon - data);
        g_autofree char *value = g_strndup(colon + 1, (size_t)(data + size * count - colon - 1));
        np_pairs_set(headers, name, g_strstrip(value));
    }
    return size * count;
}

static void set_pem(CURL *easy, CURLoption option, const char *pem)
{
    if (pem != NULL) {
        struct curl_blob blob = {(void *)pem, strlen(pem), CURL_BLOB_COPY};
        curl_easy_setopt(easy, option, &blob);
    }
}

static void set_connection(CURL *easy, const np_http_settings *settings, const char *url)
{
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "netplace/" NP_VERSION);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)ceil(settings->timeout_s * 1000));
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
                     (long)ceil(fmin(settings->timeout_s, MAX_CONNECT_S) * 1000));
    /* A proxy would read in the clear what was meant never to leave this machine. */
    if (settings->direct || is_loopback(url))
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (settings->ca_file != NULL || settings->ca_pem != NULL) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, settings->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    set_pem(easy, CURLOPT_CAINFO_BLOB, settings->ca_pem);
    set_pem(easy, CURLOPT_SSLCERT_BLOB, settings->certificate_pem);
    set_pem(easy, CURLOPT_SSLKEY_BLOB, settings->key_pem);
}

static void set_message(transfer *next)
{
    const np_http_request *request = next->request;
    next->headers = curl_slist_append(NULL, "Expect:");
    for (size_t i = 0; i < request->headers.count; i++) {
        const np_pair *header = &request->headers.items[i];
        g_autofree char *line = g_strconcat(header->key, ": ", header->value, NULL);
        next->headers = curl_slist_append(next->headers, line);
    }
    curl_easy_setopt(next->easy, CURLOPT_HTTPHEADER, next->headers);
    curl_easy_setopt(next->easy, CURLOPT_CUSTOMREQUEST, request->method);
    /* Some servers refuse a POST or PUT that states no length. */
    if (request->body != NULL || request->method[0] == 'P')
        curl_easy_setopt(next->easy, CURLOPT_POSTFIELDS, request->body ?: "");
    curl_easy_setopt(next->easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(next->easy, CURLOPT_WRITEDATA, next);
    curl_easy_setopt(next->easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(next->easy, CURLOPT_HEADERDATA, next);
    curl_easy_setopt(next->easy, CURLOPT_ERRORBUFFER, next->reason);
    curl_easy_setopt(next->easy, CURLOPT_PRIVATE, next);
}

static np_status prepare(const np_http_settings *settings, np_http_request *request, np_error *err)
{
    g_autofree char *origin = np_url_origin(request->url);
    if (origin == NULL)
        return np_error_set(err, NP_EINVAL, "the address is not an http:// or https:// URL");
    if (settings->prepare != NULL)
        NP_TRY(settings->prepare(settings->self, request, err));
    for (size_t i = 0; i < request->headers.count; i++) {
        const np_pair *header = &request->headers.items[i];
        if (strpbrk(header->key, "\r\n:") != NULL || strpbrk(header->value, "\r\n") != NULL)
            return np_error_set(err, NP_EINVAL, "the header %.40s holds a line break", header->key);
    }
    return NP_OK;
}

/* Whether it is now in flight. */
static bool start(transfer *next)
{
    np_http_request *request = next->request;
    next->done = prepare(&next->http->settings, request, &request->error) != NP_OK;
    request->attempts++;
    request->status = 0;
    g_string_truncate(request->reply, 0);
    np_pairs_clear(&request->reply_headers);
    if (next->done)
        return false;
    next->easy = curl_easy_init();
    set_connection(next->easy, &next->http->settings, request->url);
    set_message(next);
    curl_multi_add_handle(next->http->multi, next->easy);
    return true;
}

static void stop(transfer *running)
{
    curl_multi_remove_handle(running->http->multi, running->easy);
    g_clear_pointer(&running->easy, curl_easy_cleanup);
    g_clear_pointer(&running->headers, curl_slist_free_all);
}

/* Whether another attempt might do better. */
static bool record_failure(transfer *ended, CURLcode code)
{
    np_error *err = &ended->request->error;
    g_autofree char *origin = np_url_origin(ended->request->url);
    if (ended->too_big) {
        np_error_write(err, NP_ETOOBIG, "%s: the reply is longer than %s", origin,
                       np_quantity((double)ended->http->settings.max_reply_bytes, NP_BYTES).text);
        return false;
    }
    np_error_write(err, code == CURLE_OPERATION_TIMEDOUT ? NP_ETIMEOUT : NP_EFAILED, "%s: %s",
                   origin, ended->reason[0] != '\0' ? ended->reason : curl_easy_strerror(code));
    /* A wrong address should fail in seconds, however patient the caller is with a busy server. */
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST)
        return ended->request->attempts < MAX_CONNECT_ATTEMPTS;
    return code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE &&
           code != CURLE_SSL_CERTPROBLEM && code != CURLE_URL_MALFORMAT;
}

static void finish(transfer *ended, CURLcode code)
{
    const np_http_settings *settings = &ended->http->settings;
    np_http_request *request = ended->request;
    bool again = false;
    if (code == CURLE_OK) {
        curl_easy_getinfo(ended->easy, CURLINFO_RESPONSE_CODE, &request->status);
        request->error = (np_error){0};
        again = settings->retries != NULL ? settings->retries(settings->self, request)
                                          : np_http_transient(request);
    } else {
        again = record_failure(ended, code);
    }
    stop(ended);
    ended->done = !again || request->attempts >= settings->attempts;
    double ceiling = fmin(FIRST_BACK_OFF_S * exp2(request->attempts - 1), MAX_BACK_OFF_S);
    ended->not_before =
        np_clock() + np_http_retry_after(request) + g_random_double_range(ceiling / 2, ceiling);
}

/* How many attempts ended. */
static unsigned advance(np_http *http)
{
    int count = 0;
    unsigned ended = 0;
    curl_multi_perform(http->multi, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(http->multi, &count)); ended++) {
        char *which = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &which);
        finish((transfer *)(void *)which, message->data.result);
    }
    return ended;
}

static void run(np_http *http, transfer *transfers, size_t count)
{
    unsigned flying = 0;
    for (size_t first = 0; first < count && !np_progress_cancelled(http->settings.progress);) {
        double now = np_clock();
        for (size_t i = first; i < count && flying < http->settings.parallel; i++)
            if (!transfers[i].done && transfers[i].easy == NULL && transfers[i].not_before <= now)
                flying += start(&transfers[i]);
        unsigned ended = advance(http);
        flying -= ended;
        while (first < count && transfers[first].done)
            first++;
        if (ended == 0 && first < count)
            curl_multi_poll(http->multi, NULL, 0, (int)(NP_CANCEL_CHECK_S * 1000), NULL);
    }
}

np_status np_http_send_all(np_http *http, GPtrArray *requests, np_error *err)
{
    g_autofree transfer *transfers = g_new0(transfer, requests->len);
    for (guint i = 0; i < requests->len; i++) {
        transfers[i] = (transfer){.http = http, .request = requests->pdata[i]};
        transfers[i].request->attempts = 0;
    }
    run(http, transfers, requests->len);
    np_status status = NP_OK;
    for (guint i = 0; i < requests->len; i++) {
        np_http_request *request = transfers[i].request;
        if (transfers[i].easy != NULL)
            stop(&transfers[i]);
        if (!transfers[i].done) {
            request->status = 0;
            np_error_write(&request->error, NP_EINTERRUPTED, "interrupted");
        }
        if (request->status == 0 && status == NP_OK) {
            *err = request->error;
            status = err->status;
        }
    }
    return status;
}

np_status np_http_send(np_http *http, np_http_request *request, np_error *err)
{
    g_autoptr(GPtrArray) one = g_ptr_array_new();
    g_ptr_array_add(one, request);
    return np_http_send_all(http, one, err);
}
