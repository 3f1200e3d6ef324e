/* An HTTP client over libcurl. TLS is always verified, and no redirect is ever followed, so a
 * secret goes only where it was sent. */
#pragma once

#include "base/pairs.h"
#include "base/progress.h"

typedef struct {
    char *method;
    char *url;
    np_pairs headers;
    char *body; /* NULL: none */
    void *user; /* the caller's own */

    /* What the last attempt gave. */
    unsigned attempts;
    long status;            /* 0: no reply came, and `error` says why */
    GString *reply;         /* never NULL */
    np_pairs reply_headers; /* names in lower case */
    np_error error;
} np_http_request;

/* Copies its arguments. `content_type` and `body` may be NULL. */
np_http_request *np_http_request_new(const char *method, const char *url, const char *content_type,
                                     const char *body);
np_http_request *np_http_request_json(const char *method, const char *url, const cJSON *body);
void np_http_request_free(np_http_request *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_http_request, np_http_request_free)

/* An empty array that frees the requests put in it. */
GPtrArray *np_http_batch_new(void);

/* Zero means the default. Text is borrowed until the client is freed. */
typedef struct {
    const char *ca_file; /* either of these two replaces the system's authorities */
    const char *ca_pem;
    const char *certificate_pem; /* with its key, where the server asks for one */
    const char *key_pem;
    bool direct;            /* ignore the environment's proxies */
    double timeout_s;       /* for each attempt; 60 */
    size_t max_reply_bytes; /* 64 MiB */
    unsigned parallel;      /* requests in flight; 32 */
    unsigned attempts;      /* 1; use more only for requests that are safe to repeat */
    np_progress *progress;  /* cancelling it abandons the requests */

    /* Runs before every attempt, to sign it. A failure ends that request. */
    np_status (*prepare)(void *self, np_http_request *request, np_error *err);
    /* Whether a reply is worth another attempt; by default np_http_transient. */
    bool (*retries)(void *self, const np_http_request *request);
    void *self;
} np_http_settings;

/* Keeps connections open between calls. One thread at a time. */
typedef struct np_http np_http;

np_http *np_http_new(const np_http_settings *settings);
void np_http_free(np_http *http);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_http, np_http_free)

/* Any reply is a result, a 500 too; no reply is an error. Attempts back off exponentially, with
 * jitter, and honour Retry-After. */
NP_CHECKED np_status np_http_send(np_http *http, np_http_request *request, np_error *err);

/* Runs them at once, each to its own end, and fails as the first that got no reply. */
NP_CHECKED np_status np_http_send_all(np_http *http, GPtrArray *requests, np_error *err);

/* 408, 429, 500, 502, 503 or 504. */
bool np_http_transient(const np_http_request *request);
bool np_http_succeeded(const np_http_request *request);

/* The seconds that the reply asks us to wait, or 0. */
double np_http_retry_after(const np_http_request *request);

/* "https://host:443", for messages and comparisons: a path or a password may be a secret. NULL
 * for anything but an HTTP or HTTPS URL. Free with g_free. */
char *np_url_origin(const char *url);

/* Whether nobody on the way can read what is sent there: HTTPS, or loopback. */
bool np_url_is_confidential(const char *url);

/* Appends KEY=VALUE, encoded, to a form or a query. A NULL value appends nothing. */
void np_form_add(GString *form, const char *key, const char *value);
