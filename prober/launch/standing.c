/* Calls agents that listen before the coordinator comes. */
#include "base/units.h"
#include "prober/launch/cluster.h"
#include "prober/wire/system.h"
#include <errno.h>
#include <gio/gio.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/file.h>

#define DIALS_AT_ONCE 128

typedef struct {
    const char *name;
    uint32_t port;
    const np_key *token;
    double timeout;
    np_progress *progress;
    int fd;
    char *failure;
} call;

static void dial(void *item, void *unused G_GNUC_UNUSED)
{
    call *self = item;
    if (np_progress_cancelled(self->progress))
        return;
    g_autoptr(GSocketClient) client = g_socket_client_new();
    g_socket_client_set_enable_proxy(client, false);
    g_socket_client_set_timeout(client, (guint)ceil(self->timeout));
    const char *at = strrchr(self->name, '@');
    g_autoptr(GSocketConnectable) address =
        g_network_address_new(at != NULL ? at + 1 : self->name, (guint16)self->port);
    g_autoptr(GError) failure = NULL;
    g_autoptr(GSocketConnection) line = g_socket_client_connect(client, address, NULL, &failure);
    if (line == NULL) {
        self->failure = g_strdup_printf("no agent on port %u: %s", self->port, failure->message);
        return;
    }
    int fd = fcntl(g_socket_get_fd(g_socket_connection_get_socket(line)), F_DUPFD_CLOEXEC, 0);
    fcntl(fd, F_SETFL, 0);
    np_socket_timeout(fd, self->timeout);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (np_auth_dial(fd, self->token, (np_dial){NP_DIAL_CONTROL})) {
        self->fd = fd;
        return;
    }
    self->failure = g_strdup(errno == EACCES ? "its agent has another token"
                                             : "what listens on its port is not an agent");
    close(fd);
}

np_status np_cluster_dial(np_cluster *cluster, const np_key *token, const uint32_t *ports,
                          np_error *err)
{
    np_fleet *fleet = cluster->fleet;
    double timeout = cluster->settings.connect_timeout;
    g_autofree call *calls = g_new0(call, fleet->count);
    GThreadPool *pool = g_thread_pool_new(dial, NULL, DIALS_AT_ONCE, false, NULL);
    for (uint32_t host = 0; host < fleet->count; host++) {
        /* A Kubernetes node's name need not resolve. */
        const char *address =
            np_pairs_get(&np_snapshot_host(cluster->snapshot, host)->labels, "agent-address");
        calls[host] = (call){address != NULL ? address : fleet->agents[host].name,
                             ports[host],
                             token,
                             timeout,
                             fleet->progress,
                             -1};
        if (ports[host] != 0)
            g_thread_pool_push(pool, &calls[host], NULL);
    }
    g_thread_pool_free(pool, false, true);
    for (uint32_t host = 0; host < fleet->count; host++) {
        if (calls[host].fd >= 0)
            np_fleet_attach(fleet, host, (np_child){0, calls[host].fd, -1}, false,
                            np_clock() + timeout);
        else
            np_fleet_lose(fleet, host, "%s",
                          calls[host].failure != NULL ? calls[host].failure : "it was not called");
        g_free(calls[host].failure);
    }
    return np_fleet_gather(fleet, err);
}

np_status np_launch_standing(np_cluster *cluster, np_error *err)
{
    np_key token;
    const char *path = cluster->settings.token_file;
    const char *text = g_getenv("NETPLACE_TOKEN");
    const char *fault = path != NULL ? np_key_from_file(path, &token) : NULL;
    if (fault != NULL)
        return np_error_set(err, NP_EINVAL, "%s: %s", path, fault);
    if (path == NULL && (text == NULL || !np_key_from_token(text, &token)))
        return np_error_set(err, NP_EINVAL,
                            "standing agents need their token: give --token-file, or 16 or more "
                            "characters in NETPLACE_TOKEN");
    g_autofree uint32_t *ports = g_new(uint32_t, cluster->fleet->count);
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        ports[host] = cluster->settings.port;
    return np_cluster_dial(cluster, &token, ports, err);
}
