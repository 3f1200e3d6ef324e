#include "server/serve.h"

#include "base/text.h"
#include "base/units.h"
#include "ops/queue.h"
#include "server/listener.h"
#include <errno.h>
#include <string.h>

#define DEFAULT_PORT 8470
#define MAX_PEM_BYTES (1 << 20)
#define TICK_US 50000
#define TIDY_EVERY_S 60

const np_option_group np_serve_options = {
    "The server",
    (const np_option[]){
        {"listen", NP_OPTION_TEXT, "ADDRESS:PORT", "127.0.0.1:" G_STRINGIFY(DEFAULT_PORT),
         "where to listen; anything but loopback needs tokens", .local = true},
        {"tls-cert", NP_OPTION_TEXT, "FILE", NULL, "serve HTTPS with this PEM certificate chain",
         .local = true},
        {"tls-key", NP_OPTION_TEXT, "FILE", NULL, "the private key of --tls-cert", .local = true},
        {"anonymous", NP_OPTION_CHOICE, "none|reader|user|admin", NULL,
         "on loopback, the role of requests without a token; by default none, but admin for "
         "you and root until the first token is made"},
        {"inventory", NP_OPTION_LIST, "CLUSTER=FILE|LIST", NULL,
         "the hosts that requests may have measured; by default none", .local = true},
        {"access-log", NP_OPTION_TEXT, "FILE", NULL,
         "append a line of JSON for each request; - is standard error", .local = true},
        {"max-connections", NP_OPTION_COUNT, "N", "512", "clients at once"},
        {"client-timeout", NP_OPTION_DURATION, "TIME", "60s",
         "how long a client may idle, or take over a request's headers"},
        {"max-rate", NP_OPTION_COUNT, "N", "10000", "requests a second of one tenant; 0: any"},
        {"max-search-time", NP_OPTION_DURATION, "TIME", "20s",
         "after this a search answers with the best so far"},
        {"db-connections", NP_OPTION_COUNT, "N", "12", "connections to the database, at most"},
        {"keep-placements", NP_OPTION_DURATION, "TIME", "720h",
         "how long the record of a placement outlives its hold"},
        {0},
    },
};

static np_status read_address(const np_options *options, GSocketAddress **out, np_error *err)
{
    const char *text = np_options_text(options, "listen");
    g_autoptr(GSocketConnectable) parsed = g_network_address_parse(text, DEFAULT_PORT, NULL);
    const char *host = parsed ? g_network_address_get_hostname(G_NETWORK_ADDRESS(parsed)) : "";
    g_autoptr(GInetAddress) address =
        g_inet_address_new_from_string(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host);
    if (address == NULL)
        return np_error_set(err, NP_EINVAL,
                            "--listen: \"%.80s\" is not an IP address and a port, such as "
                            "127.0.0.1:8470, 0.0.0.0:8470 or [::]:8470",
                            text);
    *out =
        g_inet_socket_address_new(address, g_network_address_get_port(G_NETWORK_ADDRESS(parsed)));
    return NP_OK;
}

static GInetAddress *host_of(GSocketAddress *address)
{
    return g_inet_socket_address_get_address(G_INET_SOCKET_ADDRESS(address));
}

static np_status open_service(const char *db, const np_options *options, bool loopback,
                              np_service **out, np_error *err)
{
    bool stated = np_options_given(options, "anonymous");
    np_role anonymous = stated ? np_options_choice(options, "anonymous") : NP_ROLE_NONE;
    if (!loopback && anonymous != NP_ROLE_NONE)
        return np_error_set(err, NP_EINVAL, "--anonymous is only for a server on loopback");
    if (!np_options_count(options, "db-connections") ||
        !np_options_count(options, "max-connections"))
        return np_error_set(err, NP_EINVAL, "a server needs at least one connection of each kind");
    if (np_options_number(options, "client-timeout") < 1)
        return np_error_set(err, NP_EINVAL, "--client-timeout must be at least 1s");
    g_autofree char *location = NULL;
    NP_TRY(np_context_location(db, &location, err));
    unsigned connections = np_options_count(options, "db-connections");
    np_service_settings settings = {
        .location = location,
        .connections = connections,
        .turns = CLAMP(connections / 2, 1, MAX(g_get_num_processors(), 2)),
        .max_rate = np_options_count(options, "max-rate"),
        .max_work_s = np_options_number(options, "max-search-time"),
        .anonymous = anonymous,
        .without_tokens = loopback && !stated ? NP_ROLE_ADMIN : anonymous,
    };
    return np_service_new(&settings, out, err);
}

static np_status read_pem(const np_options *options, const char *name, char **out, np_error *err)
{
    if (!np_options_given(options, "tls-cert") && !np_options_given(options, "tls-key"))
        return NP_OK;
    if (!np_options_given(options, name))
        return np_error_set(err, NP_EINVAL, "HTTPS also needs --%s", name);
    return np_text_read(np_options_text(options, name), NULL, MAX_PEM_BYTES, out, err);
}

static void close_log(FILE **log)
{
    if (*log != NULL && *log != stderr)
        fclose(*log);
}

static np_status open_log(const char *path, FILE **out, np_error *err)
{
    if (path == NULL)
        return NP_OK;
    *out = strcmp(path, "-") == 0 ? stderr : fopen(path, "ae");
    if (*out == NULL)
        return np_error_set(err, NP_EINVAL, "--access-log: %s: %s", path, g_strerror(errno));
    return NP_OK;
}

static void forget_placements(np_service *service, double keep_s, np_progress *log)
{
    np_context context = {0};
    np_error err;
    if (np_service_lend(service, &context, &err) != NP_OK ||
        np_op_forget_records(&context, keep_s, &err) != NP_OK)
        np_progress_note(log, "Cannot forget old placements: %s", err.message);
    np_service_take_back(service, &context);
}

typedef struct {
    np_service *service;
    double keep_s;
    np_progress *progress;
} tidying;

static void *tidy(void *handle)
{
    const tidying *self = handle;
    while (np_pause(TIDY_EVERY_S, self->progress, &(np_error){0}) == NP_OK)
        forget_placements(self->service, self->keep_s, self->progress);
    return NULL;
}

/* Tidying has a thread of its own, so that a stuck database delays no timeout. */
static void keep_house(np_service *service, np_listener *listener, const np_options *options,
                       np_progress *progress)
{
    tidying work = {service, np_options_number(options, "keep-placements"), progress};
    GThread *tidier = g_thread_new("tidy", tidy, &work);
    for (; !np_progress_cancelled(progress); g_usleep(TICK_US)) {
        np_service_cancel_overdue(service);
        np_listener_drop_slow(listener);
    }
    g_thread_join(tidier);
}

static void announce(const np_listener *listener, const np_listener_settings *settings,
                     void (*listening)(const char *url))
{
    g_autofree char *host = g_inet_address_to_string(host_of(settings->address));
    g_autofree char *url = g_uri_join(G_URI_FLAGS_NONE, settings->key_pem ? "https" : "http", NULL,
                                      host, (int)np_listener_port(listener), "", NULL, NULL);
    np_progress_note(settings->log, "Listening on %s", url);
    if (listening != NULL)
        listening(url);
    if (settings->key_pem == NULL && !g_inet_address_get_is_loopback(host_of(settings->address)))
        np_progress_note(settings->log, "Tokens cross the network unencrypted, unless a proxy adds "
                                        "TLS; --tls-cert and --tls-key add it here.");
}

np_status np_serve(const char *db, const np_options *options, np_progress *progress,
                   void (*listening)(const char *url), np_error *err)
{
    g_autoptr(GSocketAddress) address = NULL;
    g_autofree char *certificate = NULL;
    g_autofree char *key = NULL;
    g_autoptr(np_service) service = NULL;
    NP_TRY(read_address(options, &address, err));
    NP_TRY(read_pem(options, "tls-cert", &certificate, err));
    NP_TRY(read_pem(options, "tls-key", &key, err));
    bool loopback = g_inet_address_get_is_loopback(host_of(address));
    NP_TRY(open_service(db, options, loopback, &service, err));
    if (!loopback && !service->had_tokens)
        return np_error_set(err, NP_EINVAL,
                            "other machines could reach this address, and there are no tokens; "
                            "make one with netplace token create, or listen on loopback");

    __attribute__((cleanup(close_log))) FILE *access_log = NULL;
    NP_TRY(open_log(np_options_text(options, "access-log"), &access_log, err));
    g_autoptr(np_queue) queue = NULL;
    NP_TRY(np_queue_start(service->location, np_options_list(options, "inventory"), options,
                          progress, &queue, err));
    service->queue = queue;
    np_listener_settings settings = {address,
                                     certificate,
                                     key,
                                     np_options_count(options, "max-connections"),
                                     np_options_number(options, "client-timeout"),
                                     progress,
                                     access_log};
    g_autoptr(np_listener) listener = NULL;
    NP_TRY(np_listener_start(service, &settings, &listener, err));
    announce(listener, &settings, listening);
    keep_house(service, listener, options, progress);
    return NP_OK;
}
