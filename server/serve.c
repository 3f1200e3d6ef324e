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

typedef struct {
    const char *listen, *certificate_file, *key_file, *access_log;
    const char *const *inventories;
    int anonymous; /* an np_role, or -1 if none is stated */
    uint32_t max_connections, db_connections, max_rate;
    double client_timeout_s, max_search_s, keep_s;
} serve_settings;

const np_option_group np_serve_options = {
    "The server",
    (const np_option[]){
        {"listen", NP_OPTION_TEXT, "ADDRESS:PORT", "127.0.0.1:" G_STRINGIFY(DEFAULT_PORT),
         "where to listen; anything but loopback needs tokens", .local = true,
         NP_INTO(serve_settings, listen)},
        {"tls-cert", NP_OPTION_TEXT, "FILE", NULL, "serve HTTPS with this PEM certificate chain",
         .local = true, NP_INTO(serve_settings, certificate_file)},
        {"tls-key", NP_OPTION_TEXT, "FILE", NULL, "the private key of --tls-cert", .local = true,
         NP_INTO(serve_settings, key_file)},
        {"anonymous", NP_OPTION_CHOICE, "none|reader|user|admin", NULL,
         "on loopback, the role of requests without a token; by default none, but admin for "
         "you and root until the first token is made",
         NP_INTO(serve_settings, anonymous)},
        {"inventory", NP_OPTION_LIST, "CLUSTER=FILE|LIST", NULL,
         "the hosts that requests may have measured; by default none", .local = true,
         NP_INTO(serve_settings, inventories)},
        {"access-log", NP_OPTION_TEXT, "FILE", NULL,
         "append a line of JSON for each request; - is standard error", .local = true,
         NP_INTO(serve_settings, access_log)},
        {"max-connections", NP_OPTION_COUNT, "N", "512", "clients at once",
         NP_INTO(serve_settings, max_connections)},
        {"client-timeout", NP_OPTION_DURATION, "TIME", "60s",
         "how long a client may idle, or take over a request's headers",
         NP_INTO(serve_settings, client_timeout_s)},
        {"max-rate", NP_OPTION_COUNT, "N", "10000", "requests a second of one tenant; 0: any",
         NP_INTO(serve_settings, max_rate)},
        {"max-search-time", NP_OPTION_DURATION, "TIME", "20s",
         "after this a search answers with the best so far", NP_INTO(serve_settings, max_search_s)},
        {"db-connections", NP_OPTION_COUNT, "N", "12", "connections to the database, at most",
         NP_INTO(serve_settings, db_connections)},
        {"keep-placements", NP_OPTION_DURATION, "TIME", "720h",
         "how long the record of a placement outlives its hold", NP_INTO(serve_settings, keep_s)},
        {0},
    },
};

static np_status read_address(const char *text, GSocketAddress **out, np_error *err)
{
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

static np_status open_service(const char *db, const serve_settings *asked, bool loopback,
                              np_service **out, np_error *err)
{
    bool stated = asked->anonymous >= 0;
    np_role anonymous = stated ? (np_role)asked->anonymous : NP_ROLE_NONE;
    if (!loopback && anonymous != NP_ROLE_NONE)
        return np_error_set(err, NP_EINVAL, "--anonymous is only for a server on loopback");
    if (asked->db_connections == 0 || asked->max_connections == 0)
        return np_error_set(err, NP_EINVAL, "a server needs at least one connection of each kind");
    if (asked->client_timeout_s < 1)
        return np_error_set(err, NP_EINVAL, "--client-timeout must be at least 1s");
    g_autofree char *location = NULL;
    NP_TRY(np_context_location(db, &location, err));
    unsigned connections = asked->db_connections;
    np_service_settings settings = {
        .location = location,
        .connections = connections,
        .turns = CLAMP(connections / 2, 1, MAX(g_get_num_processors(), 2)),
        .max_rate = asked->max_rate,
        .max_work_s = asked->max_search_s,
        .anonymous = anonymous,
        .without_tokens = loopback && !stated ? NP_ROLE_ADMIN : anonymous,
    };
    return np_service_new(&settings, out, err);
}

static np_status read_pems(const serve_settings *asked, char **certificate, char **key,
                           np_error *err)
{
    if (asked->certificate_file == NULL && asked->key_file == NULL)
        return NP_OK;
    if (asked->certificate_file == NULL || asked->key_file == NULL)
        return np_error_set(err, NP_EINVAL, "HTTPS also needs --%s",
                            asked->key_file ? "tls-cert" : "tls-key");
    NP_TRY(np_text_read(asked->certificate_file, NULL, MAX_PEM_BYTES, certificate, err));
    return np_text_read(asked->key_file, NULL, MAX_PEM_BYTES, key, err);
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
static void keep_house(np_service *service, np_listener *listener, double keep_s,
                       np_progress *progress)
{
    tidying work = {service, keep_s, progress};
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
    serve_settings asked;
    np_options_bind(options, &np_serve_options, &asked);
    NP_TRY(read_address(asked.listen, &address, err));
    NP_TRY(read_pems(&asked, &certificate, &key, err));
    bool loopback = g_inet_address_get_is_loopback(host_of(address));
    NP_TRY(open_service(db, &asked, loopback, &service, err));
    if (!loopback && !service->had_tokens)
        return np_error_set(err, NP_EINVAL,
                            "other machines could reach this address, and there are no tokens; "
                            "make one with netplace token create, or listen on loopback");

    __attribute__((cleanup(close_log))) FILE *access_log = NULL;
    NP_TRY(open_log(asked.access_log, &access_log, err));
    g_autoptr(np_queue) queue = NULL;
    NP_TRY(np_queue_start(service->location, asked.inventories, options, progress, &queue, err));
    service->queue = queue;
    np_listener_settings settings = {
        address,  certificate, key, asked.max_connections, asked.client_timeout_s,
        progress, access_log};
    g_autoptr(np_listener) listener = NULL;
    NP_TRY(np_listener_start(service, &settings, &listener, err));
    announce(listener, &settings, listening);
    keep_house(service, listener, asked.keep_s, progress);
    return NP_OK;
}
