#include "server/listener.h"

#include "base/units.h"
#include "server/peer.h"
#include <fcntl.h>
#include <math.h>
#include <microhttpd.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define SPARE_CONNECTIONS 64 /* past the limit, to say 503 on */
#define SMALL_BODY_BYTES 65536
#define USUAL_BODY_BYTES ((size_t)1 << 20)
#define SLOWEST_BYTES_PER_S 16384
#define MAX_LOGGED_PATH 512
#define LINGER_S 5
#define DRAIN_POLL_US 10000

struct np_listener {
    np_service *service;
    np_listener_settings settings;
    bool loopback;
    unsigned port;
    struct MHD_Daemon *daemon;
    atomic_uint connections, exchanges;
    atomic_int_least64_t last_logged;
    GMutex mutex; /* for the clients */
    GHashTable *clients;
};

/* libmicrohttpd's timeout starts again with each byte, so it never ends a client that dribbles. */
typedef struct {
    int fd;
    enum { UNASKED, OWNER, STRANGER } sender; /* asked once, and only until there are tokens */
    _Atomic double deadline;
} client;

static client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* By when this many bytes must have crossed. */
static double deadline_for(const np_listener *listener, double since, size_t bytes)
{
    return since + listener->settings.client_timeout_s + (double)bytes / SLOWEST_BYTES_PER_S;
}

typedef struct {
    np_request request;
    double started;
    size_t received;
    bool body_unread;
} exchange;

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static const char *bearer_token(struct MHD_Connection *connection)
{
    const char *value = header(connection, "Authorization");
    if (value == NULL || g_ascii_strncasecmp(value, "Bearer ", 7) != 0)
        return NULL;
    return value + 7 + strspn(value + 7, " ");
}

static bool names_loopback(const char *authority)
{
    g_autoptr(GSocketConnectable) parsed = g_network_address_parse(authority, 0, NULL);
    const char *host = parsed ? g_network_address_get_hostname(G_NETWORK_ADDRESS(parsed)) : "";
    g_autoptr(GInetAddress) address = g_inet_address_new_from_string(host);
    return address ? g_inet_address_get_is_loopback(address)
                   : !g_ascii_strcasecmp(host, "localhost");
}

/* A page elsewhere can make the user's browser send requests here, or point a name of its own at
 * 127.0.0.1 and read the answers too. It cannot forge these headers, and has no token. */
static np_status refuse_other_sites(const np_listener *listener, struct MHD_Connection *connection,
                                    np_request *request, np_error *err)
{
    if (!listener->loopback || bearer_token(connection) != NULL)
        return NP_OK;
    const char *host = header(connection, "Host");
    const char *origin = header(connection, "Origin");
    const char *site = header(connection, "Sec-Fetch-Site");
    const char *origin_host = origin != NULL ? strstr(origin, "://") : NULL;
    bool open = request->route->role == NP_ROLE_NONE;
    bool foreign_name = host != NULL && !names_loopback(host);
    bool foreign_page = (origin && (!origin_host || g_strcmp0(origin_host + 3, host) != 0)) ||
                        (site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0);
    if (open || !(foreign_name || foreign_page))
        return NP_OK;
    request->status = MHD_HTTP_FORBIDDEN;
    return np_error_set(err, NP_EFAILED, "without a token, %s",
                        foreign_name ? "this server answers only as localhost or a loopback address"
                                     : "a page of another site cannot use this server");
}

/* A proxy that runs as root would pass root's rights on to everyone. */
static bool is_from_owner(const np_listener *listener, struct MHD_Connection *connection)
{
    client *peer = client_of(connection);
    if (!listener->loopback || listener->service->had_tokens ||
        header(connection, "Forwarded") != NULL || header(connection, "X-Forwarded-For") != NULL)
        return false;
    if (peer->sender == UNASKED)
        peer->sender = np_peer_is_owner(peer->fd) ? OWNER : STRANGER;
    return peer->sender == OWNER;
}

static size_t body_limit(const np_operation *route)
{
    return route->max_body_bytes != 0 ? route->max_body_bytes : USUAL_BODY_BYTES;
}

static np_status refuse_body(const np_request *request, np_error *err)
{
    return np_error_set(err, NP_ETOOBIG, "the body is over %s",
                        np_quantity((double)body_limit(request->route), NP_BYTES).text);
}

/* Paths are decoded a segment at a time, so that a name may hold a slash. */
static size_t keep_escaped(void *self G_GNUC_UNUSED, struct MHD_Connection *at G_GNUC_UNUSED,
                           char *text)
{
    return strlen(text);
}

static enum MHD_Result add_argument(void *self, enum MHD_ValueKind kind G_GNUC_UNUSED,
                                    const char *escaped_key, const char *escaped_value)
{
    np_request *request = self;
    g_autofree char *key = g_uri_unescape_string(escaped_key, NULL);
    g_autofree char *value = g_uri_unescape_string(escaped_value ? escaped_value : "true", NULL);
    if (key == NULL || value == NULL || !g_utf8_validate(key, -1, NULL) ||
        !g_utf8_validate(value, -1, NULL) || np_pairs_get(&request->query, key) != NULL) {
        request->status = MHD_HTTP_BAD_REQUEST;
        return MHD_NO;
    }
    np_pairs_set(&request->query, key, value);
    return MHD_YES;
}

/* All that can be settled from the headers. */
static np_status admit(np_listener *listener, struct MHD_Connection *connection, const char *method,
                       const char *path, exchange *at, np_error *err)
{
    np_request *request = &at->request;
    const char *declared = header(connection, "Content-Length");
    uint64_t length = declared != NULL ? g_ascii_strtoull(declared, NULL, 10) : 0;
    bool chunked = header(connection, "Transfer-Encoding") != NULL;
    at->body_unread = chunked || length > 0;
    if (listener->connections > listener->settings.max_connections)
        return np_error_set(err, NP_ETIMEOUT, "the server has its %u connections already",
                            listener->settings.max_connections);
    NP_TRY(np_request_find_route(request, method, path, err));
    NP_TRY(refuse_other_sites(listener, connection, request, err));
    request->from_owner = is_from_owner(listener, connection);
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_argument, request);
    if (request->status != MHD_HTTP_OK)
        return np_error_set(err, NP_EINVAL, "the query repeats a name, or is not encoded UTF-8");
    request->idempotency_key = header(connection, "Idempotency-Key");
    if (request->idempotency_key != NULL && !g_str_is_ascii(request->idempotency_key))
        return np_error_set(err, NP_EINVAL, "the Idempotency-Key is not ASCII");
    if (length > body_limit(request->route))
        return refuse_body(request, err);
    if (chunked || length > SMALL_BODY_BYTES)
        NP_TRY(np_request_authorise(request, bearer_token(connection), err));
    at->body_unread = false;
    return NP_OK;
}

static void add_headers(np_listener *listener, const np_request *request, const char *path,
                        struct MHD_Response *response)
{
    if (request->media_type != NULL)
        MHD_add_response_header(response, "Content-Type", request->media_type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "X-Frame-Options", "DENY");
    if (request->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (request->status == MHD_HTTP_TOO_MANY_REQUESTS ||
        request->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "1");
    if (request->status == MHD_HTTP_METHOD_NOT_ALLOWED) {
        g_autofree char *methods = np_route_methods(path);
        MHD_add_response_header(response, "Allow", methods);
    }
    if (listener->service->draining)
        MHD_add_response_header(response, "Connection", "close");
}

/* The query is left out, since a careless client may put a secret there. */
static void log_request(FILE *log, const exchange *at, const char *path, const np_error *failure)
{
    const np_request *request = &at->request;
    g_autoptr(cJSON) json = cJSON_CreateObject();
    g_autofree char *shown = g_utf8_make_valid(path, (gssize)strnlen(path, MAX_LOGGED_PATH));
    np_json_add_text(json, "time", np_date(np_date_now()).text);
    np_json_add_text(json, "method", request->route != NULL ? request->route->method : NULL);
    np_json_add_text(json, "path", shown);
    cJSON_AddNumberToObject(json, "status", request->status);
    cJSON_AddNumberToObject(json, "milliseconds", round((np_clock() - at->started) * 1e3));
    if (request->caller.role != NP_ROLE_NONE) {
        np_json_add_text(json, "tenant", request->caller.tenant);
        np_json_add_text(json, "role", np_role_names[request->caller.role]);
    }
    np_json_add_text(json, "detail", failure != NULL ? failure->message : NULL);
    g_autofree char *line = np_json_print(json, false);
    fprintf(log, "%s\n", line);
    fflush(log);
}

/* `failure` is NULL on success. */
static enum MHD_Result answer(np_listener *listener, struct MHD_Connection *connection,
                              const char *path, exchange *at, const np_error *failure)
{
    np_request *request = &at->request;
    if (failure != NULL) {
        np_reply_problem(request, failure);
        /* A line a second, since an outage fails every request alike. */
        int64_t now = np_date_now();
        if (request->status >= 500 && atomic_exchange(&listener->last_logged, now) != now)
            np_progress_note(listener->settings.log, "%u for %s: %s", request->status,
                             request->route ? request->route->path : "a request", failure->message);
    }
    if (listener->settings.access_log != NULL)
        log_request(listener->settings.access_log, at, path, failure);
    np_service_count(listener->service, request->route, request->status, np_clock() - at->started);
    client_of(connection)->deadline = deadline_for(listener, np_clock(), request->reply->len);
    struct MHD_Response *response = MHD_create_response_from_buffer(
        request->reply->len, request->reply->str, MHD_RESPMEM_PERSISTENT);
    add_headers(listener, request, path, response);
    enum MHD_Result queued = MHD_queue_response(connection, request->status, response);
    MHD_destroy_response(response);
    return queued;
}

/* No reply can start while a chunked body arrives, so one that is too big is read on and dropped,
 * for a while. */
static enum MHD_Result receive(const np_listener *listener, client *sender, exchange *at,
                               const char *data, size_t *size)
{
    size_t limit = body_limit(at->request.route);
    at->received += *size;
    if (at->received <= limit)
        g_string_append_len(at->request.body, data, (gssize)*size);
    *size = 0;
    sender->deadline = deadline_for(listener, at->started, at->request.body->len);
    return MHD_YES;
}

static enum MHD_Result on_request(void *self, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version G_GNUC_UNUSED,
                                  const char *data, size_t *size, void **state)
{
    np_listener *listener = self;
    exchange *at = *state;
    np_error err;
    if (at == NULL) {
        listener->exchanges++;
        at = *state = g_new0(exchange, 1);
        at->started = np_clock();
        client_of(connection)->deadline = deadline_for(listener, at->started, 0);
        np_request_init(&at->request, listener->service);
        if (admit(listener, connection, method, path, at, &err) == NP_OK)
            return MHD_YES;
        return answer(listener, connection, path, at, &err);
    }
    if (*size > 0)
        return receive(listener, client_of(connection), at, data, size);
    client_of(connection)->deadline = INFINITY; /* the wait is now the server's */
    np_status status = at->received > body_limit(at->request.route)
                           ? refuse_body(&at->request, &err)
                           : np_request_handle(&at->request, bearer_token(connection), &err);
    return answer(listener, connection, path, at, status != NP_OK ? &err : NULL);
}

/* Closing on a client that is still sending would reset the connection before it reads why. */
static void linger(struct MHD_Connection *connection)
{
    struct pollfd sender = {client_of(connection)->fd, POLLIN};
    char dropped[16384];
    for (double deadline = np_clock() + LINGER_S; np_clock() < deadline;)
        if (poll(&sender, 1, 1000) != 1 || read(sender.fd, dropped, sizeof dropped) <= 0)
            return;
}

static void on_completed(void *self, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code)
{
    np_listener *listener = self;
    g_autofree exchange *at = g_steal_pointer(state);
    if (at == NULL)
        return;
    if (at->body_unread && code == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        linger(connection);
    client_of(connection)->deadline = deadline_for(listener, np_clock(), 0);
    np_request_clear(&at->request);
    listener->exchanges--;
}

/* The socket is closed only after this has been told, so a listed one is never another's. */
static void on_connection(void *self, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    np_listener *listener = self;
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&listener->mutex);
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        client *arrived = *state = g_new0(client, 1);
        arrived->fd =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        arrived->deadline = deadline_for(listener, np_clock(), 0);
        g_hash_table_add(listener->clients, arrived);
    } else {
        g_hash_table_remove(listener->clients, *state);
    }
    listener->connections = g_hash_table_size(listener->clients);
}

void np_listener_drop_slow(np_listener *listener)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&listener->mutex);
    double now = np_clock();
    GHashTableIter each;
    g_hash_table_iter_init(&each, listener->clients);
    for (void *next; g_hash_table_iter_next(&each, &next, NULL);)
        if (now > ((client *)next)->deadline)
            shutdown(((client *)next)->fd, SHUT_RDWR);
}

static np_status open_socket(np_listener *listener, int *fd, np_error *err)
{
    g_autoptr(GError) error = NULL;
    GSocketAddress *address = listener->settings.address;
    g_autoptr(GSocket) socket = g_socket_new(g_socket_address_get_family(address),
                                             G_SOCKET_TYPE_STREAM, G_SOCKET_PROTOCOL_TCP, &error);
    if (socket != NULL)
        g_socket_set_listen_backlog(socket, SOMAXCONN);
    if (socket == NULL || !g_socket_bind(socket, address, true, &error) ||
        !g_socket_listen(socket, &error))
        return np_error_set(err, NP_EFAILED, "cannot listen: %s", error->message);
    g_autoptr(GSocketAddress) bound = g_socket_get_local_address(socket, NULL);
    listener->port = g_inet_socket_address_get_port(G_INET_SOCKET_ADDRESS(bound));
    listener->loopback = g_inet_address_get_is_loopback(
        g_inet_socket_address_get_address(G_INET_SOCKET_ADDRESS(bound)));
    *fd = fcntl(g_socket_get_fd(socket), F_DUPFD_CLOEXEC, 0);
    return NP_OK;
}

np_status np_listener_start(np_service *service, const np_listener_settings *settings,
                            np_listener **out, np_error *err)
{
    g_autofree np_listener *listener = g_new0(np_listener, 1);
    listener->service = service;
    listener->settings = *settings;
    int fd = -1;
    NP_TRY(open_socket(listener, &fd, err));
    g_mutex_init(&listener->mutex);
    listener->clients = g_hash_table_new_full(NULL, NULL, g_free, NULL);
    bool secure = settings->key_pem != NULL;
    struct MHD_OptionItem items[] = {
        {MHD_OPTION_LISTEN_SOCKET, fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, settings->max_connections + SPARE_CONNECTIONS, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, listener},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, listener},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)keep_escaped, NULL},
        {secure ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (void *)settings->key_pem},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)settings->certificate_pem},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
                     (secure ? MHD_USE_TLS : 0);
    listener->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, listener,
                                        MHD_OPTION_ARRAY, items, MHD_OPTION_END);
    if (listener->daemon == NULL)
        g_hash_table_unref(listener->clients);
    if (listener->daemon == NULL && secure)
        return np_error_set(err, NP_EINVAL,
                            "cannot use the certificate and key: both must be PEM, belong together "
                            "and need no passphrase");
    if (listener->daemon == NULL)
        return np_error_set(err, NP_EFAILED, "cannot start the HTTP server");
    *out = g_steal_pointer(&listener);
    return NP_OK;
}

unsigned np_listener_port(const np_listener *listener)
{
    return listener->port;
}

void np_listener_stop(np_listener *listener)
{
    listener->service->draining = true;
    int fd = MHD_quiesce_daemon(listener->daemon);
    shutdown(fd, SHUT_RDWR);
    double deadline = np_clock() + listener->service->settings.max_work_s + LINGER_S;
    do {
        g_usleep(DRAIN_POLL_US);
        np_service_cancel_overdue(listener->service);
    } while (listener->exchanges > 0 && np_clock() < deadline);
    MHD_stop_daemon(listener->daemon);
    close(fd);
    g_hash_table_unref(listener->clients);
    g_mutex_clear(&listener->mutex);
    g_free(listener);
}
