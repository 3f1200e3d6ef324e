/* What a server's requests share: connections to the store, cached snapshots, limits and counters.
 * Nothing here is lost when a server dies. Safe across threads. */
#pragma once

#include "api/operation.h"
#include "base/gate.h"
#include "ops/place/place.h"

typedef struct {
    const char *location; /* of the store; copied */
    unsigned connections; /* to it */
    unsigned turns;       /* requests at long work at once */
    unsigned max_rate;    /* requests a second of one tenant; 0 for no limit */
    double max_work_s;    /* after which a request's progress is cancelled */

    /* What a request without a token may do: always, and while the store has never had a token, if
     * the server's own user or root sent it. */
    np_role anonymous, without_tokens;
} np_service_settings;

struct np_service {
    np_service_settings settings;
    char *location;
    np_pool *pool;
    np_gate request_gate, turn_gate;
    const struct np_queue *queue; /* set before serving */
    atomic_bool draining;
    atomic_bool had_tokens; /* so that losing the store never opens the server */

    GMutex mutex;      /* for the members below */
    GHashTable *work;  /* from the np_progress of each request at work to its deadline */
    GHashTable *rates; /* by tenant, its requests in `rate_second` */
    int64_t rate_second;
    GHashTable *cache;    /* by cluster */
    GHashTable *counters; /* by route */

    GMutex loading; /* so that a new snapshot is read once, not by every request that waits */
};

/* Opens the store, to migrate it and to fail early. */
NP_CHECKED np_status np_service_new(const np_service_settings *settings, np_service **out,
                                    np_error *err);
void np_service_free(np_service *service);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_service, np_service_free)

/* Lends the context a store, until np_service_take_back. NP_ESTORE if too many requests have one.
 */
NP_CHECKED np_status np_service_lend(np_service *service, np_context *context, np_error *err);
void np_service_take_back(np_service *service, np_context *context);

/* Starts the clock of a request's work again, or stops it. */
void np_service_watch(np_service *service, np_progress *progress, bool watched);
void np_service_cancel_overdue(np_service *service);
bool np_service_within_rate(np_service *service, const char *tenant);

/* In cache.c. Either result may be NULL. */
NP_CHECKED np_status np_service_load(np_service *service, np_context *context,
                                     np_snapshot **snapshot, np_network **network, np_error *err);
void np_cached_cluster_free(void *cached);

/* In metrics.c. `route` is NULL for a request that matched none. */
void np_service_count(np_service *service, const np_operation *route, unsigned status,
                      double seconds);

/* In routes.c. The table's operations and then the server's own; NULL is before the first and after
 * the last. */
const np_operation *np_route_after(const np_operation *route);

/* The rest is in dispatch.c. */

/* `path` is still percent-encoded. */
NP_CHECKED np_status np_request_find_route(np_request *request, const char *method,
                                           const char *path, np_error *err);

/* The methods that a path answers to, for an Allow header. Free with g_free. */
char *np_route_methods(const char *path);

/* Checks a token, which may be NULL, ahead of reading a large body. */
NP_CHECKED np_status np_request_authorise(np_request *request, const char *token, np_error *err);

/* Authorises, and runs the handler. */
NP_CHECKED np_status np_request_handle(np_request *request, const char *token, np_error *err);

/* Sets the reply to an RFC 9457 problem. */
void np_reply_problem(np_request *request, const np_error *failure);
