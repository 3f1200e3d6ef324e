/* Health, readiness, and counters in Prometheus's text format. */
#include "base/units.h"
#include "ops/snapshots/history.h"
#include "server/handlers.h"
#include "server/service.h"
#include <inttypes.h>
#include <microhttpd.h>

#define STATUS_LIMIT 600

static const double bucket_s[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30};

typedef struct {
    uint64_t by_status[STATUS_LIMIT];
    uint64_t within[G_N_ELEMENTS(bucket_s)];
    uint64_t count;
    double seconds;
} route_counters;

void np_service_count(np_service *service, const np_operation *route, unsigned status,
                      double seconds)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&service->mutex);
    route_counters *counters = g_hash_table_lookup(service->counters, route);
    if (counters == NULL)
        g_hash_table_insert(service->counters, (void *)route, counters = g_new0(route_counters, 1));
    counters->by_status[status % STATUS_LIMIT]++;
    counters->count++;
    counters->seconds += seconds;
    for (size_t i = 0; i < G_N_ELEMENTS(bucket_s); i++)
        counters->within[i] += seconds <= bucket_s[i];
}

static void write_route(const np_operation *route, const route_counters *counters, GString *totals,
                        GString *times)
{
    g_autofree char *labels =
        g_strdup_printf("method=\"%s\",route=\"%s\"", route ? route->method : "other",
                        route ? route->path : "other");
    for (unsigned status = 0; status < STATUS_LIMIT; status++)
        if (counters->by_status[status] > 0)
            g_string_append_printf(totals,
                                   "netplace_http_requests_total{%s,code=\"%u\"} %" PRIu64 "\n",
                                   labels, status, counters->by_status[status]);
    const char *name = "netplace_http_request_duration_seconds";
    for (size_t i = 0; i < G_N_ELEMENTS(bucket_s); i++)
        g_string_append_printf(times, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, labels,
                               bucket_s[i], counters->within[i]);
    g_string_append_printf(
        times, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n%s_sum{%s} %f\n%s_count{%s} %" PRIu64 "\n",
        name, labels, counters->count, name, labels, counters->seconds, name, labels,
        counters->count);
}

static void write_head(GString *out, const char *name, const char *type, const char *help)
{
    g_string_append_printf(out, "# HELP netplace_%s %s\n# TYPE netplace_%s %s\n", name, help, name,
                           type);
}

static void write_requests(np_service *service, GString *out)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&service->mutex);
    g_autoptr(GString) times = g_string_new(NULL);
    write_head(out, "http_requests_total", "counter", "Requests answered.");
    write_head(times, "http_request_duration_seconds", "histogram", "Time to answer a request.");
    for (const np_operation *route = NULL;;) {
        route = np_route_after(route);
        const route_counters *counters = g_hash_table_lookup(service->counters, route);
        if (counters != NULL)
            write_route(route, counters, out, times);
        if (route == NULL)
            break;
    }
    g_string_append(out, times->str);
}

/* Names of clusters need no escaping. */
static void write_clusters(const GArray *clusters, GString *out)
{
    const np_cluster_entry *entries = (const np_cluster_entry *)clusters->data;
    write_head(out, "cluster_hosts", "gauge", "Hosts in the cluster's newest snapshot.");
    for (guint i = 0; i < clusters->len; i++)
        g_string_append_printf(out, "netplace_cluster_hosts{cluster=\"%s\"} %u\n", entries[i].name,
                               entries[i].host_count);
    write_head(out, "snapshot_timestamp_seconds", "gauge", "When that snapshot was made.");
    for (guint i = 0; i < clusters->len; i++)
        g_string_append_printf(out,
                               "netplace_snapshot_timestamp_seconds{cluster=\"%s\"} %" PRId64 "\n",
                               entries[i].name, entries[i].created);
}

np_status np_get_metrics(np_request *request, np_error *err)
{
    g_autoptr(GArray) clusters = NULL;
    int64_t held = 0;
    NP_TRY(np_op_clusters(request->context, &clusters, err));
    NP_TRY(np_op_count_held_hosts(request->context, &held, err));
    write_requests(request->service, request->reply);
    write_clusters(clusters, request->reply);
    write_head(request->reply, "reserved_hosts", "gauge", "Hosts that reservations hold.");
    g_string_append_printf(request->reply, "netplace_reserved_hosts %" PRId64 "\n", held);
    request->media_type = "text/plain; version=0.0.4; charset=utf-8";
    return NP_OK;
}

np_status np_get_health(np_request *request, np_error *err G_GNUC_UNUSED)
{
    cJSON *health = cJSON_CreateObject();
    cJSON_AddStringToObject(health, "status", "ok");
    return np_reply_json(request, health);
}

np_status np_get_readiness(np_request *request, np_error *err)
{
    if (request->service->draining)
        return np_error_set(err, NP_EINTERRUPTED, "the server is stopping");
    np_context context = {0};
    NP_TRY(np_service_lend(request->service, &context, err));
    np_status status = np_op_has_tokens(&context, &(bool){false}, err);
    np_service_take_back(request->service, &context);
    return status == NP_OK ? np_get_health(request, err) : status;
}
