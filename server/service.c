#include "server/service.h"

#include "base/units.h"

#define REQUEST_WAIT_S 10

/* Enough to keep the processors busy while a batch waits for the disk. More would only take memory.
 */
#define REQUESTS_A_CONNECTION 4

np_status np_service_new(const np_service_settings *settings, np_service **out, np_error *err)
{
    g_autoptr(np_service) service = g_new0(np_service, 1);
    service->settings = *settings;
    service->settings.location = service->location = g_strdup(settings->location);
    np_gate_init(&service->request_gate,
                 REQUESTS_A_CONNECTION * MIN(settings->connections, UINT16_MAX));
    np_gate_init(&service->turn_gate, settings->turns);
    g_mutex_init(&service->mutex);
    g_mutex_init(&service->loading);
    service->work = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    service->rates = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    service->cache = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, np_cached_cluster_free);
    service->counters = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    NP_TRY(np_pool_open(settings->location, settings->connections, &service->pool, err));

    np_context context = {0};
    bool has_tokens = false;
    NP_TRY(np_service_lend(service, &context, err));
    np_status status = np_op_has_tokens(&context, &has_tokens, err);
    np_service_take_back(service, &context);
    NP_TRY(status);
    service->had_tokens = has_tokens;
    *out = g_steal_pointer(&service);
    return NP_OK;
}

void np_service_free(np_service *service)
{
    if (service == NULL)
        return;
    np_pool_close(service->pool);
    g_hash_table_unref(service->work);
    g_hash_table_unref(service->rates);
    g_hash_table_unref(service->cache);
    g_hash_table_unref(service->counters);
    np_gate_clear(&service->request_gate);
    np_gate_clear(&service->turn_gate);
    g_mutex_clear(&service->mutex);
    g_mutex_clear(&service->loading);
    g_free(service->location);
    g_free(service);
}

np_status np_service_lend(np_service *service, np_context *context, np_error *err)
{
    if (!np_gate_enter(&service->request_gate, REQUEST_WAIT_S))
        return np_error_set(err, NP_ESTORE, "other requests kept the database busy for %d s",
                            REQUEST_WAIT_S);
    context->store = np_pool_store(service->pool);
    return NP_OK;
}

void np_service_take_back(np_service *service, np_context *context)
{
    if (context->store == NULL)
        return;
    np_pool_close_store(g_steal_pointer(&context->store));
    np_gate_leave(&service->request_gate);
}

void np_service_watch(np_service *service, np_progress *progress, bool watched)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&service->mutex);
    double deadline = np_clock() + service->settings.max_work_s;
    if (watched)
        g_hash_table_insert(service->work, progress, g_memdup2(&deadline, sizeof deadline));
    else
        g_hash_table_remove(service->work, progress);
}

static void cancel_if_overdue(void *progress, void *deadline, void *unused G_GNUC_UNUSED)
{
    if (np_clock() > *(double *)deadline)
        ((np_progress *)progress)->cancelled = true;
}

void np_service_cancel_overdue(np_service *service)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&service->mutex);
    g_hash_table_foreach(service->work, cancel_if_overdue, NULL);
}

bool np_service_within_rate(np_service *service, const char *tenant)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&service->mutex);
    int64_t second = (int64_t)np_clock();
    if (second != service->rate_second)
        g_hash_table_remove_all(service->rates);
    service->rate_second = second;
    unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(service->rates, tenant)) + 1;
    g_hash_table_insert(service->rates, g_strdup(tenant), GUINT_TO_POINTER(count));
    return service->settings.max_rate == 0 || count <= service->settings.max_rate;
}
