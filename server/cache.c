/* Each cluster's newest snapshot. Every request asks the store which one that is, so a new one is
 * used as soon as anyone has saved it. */
#include "server/service.h"

#define MAX_CACHED_CLUSTERS 64

typedef struct {
    np_snapshot *snapshot;
    np_network *network; /* NULL until a request needs it */
} cached_cluster;

static void cached_cluster_clear(cached_cluster *cached)
{
    np_snapshot_unref(cached->snapshot);
    g_clear_pointer(&cached->network, np_network_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(cached_cluster, cached_cluster_clear)

void np_cached_cluster_free(void *cached)
{
    cached_cluster_clear(cached);
    g_free(cached);
}

static cached_cluster share(const cached_cluster *cached)
{
    return (cached_cluster){np_snapshot_ref(cached->snapshot),
                            cached->network != NULL ? np_network_ref(cached->network) : NULL};
}

static cached_cluster look_up(np_service *service, const char *cluster)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&service->mutex);
    const cached_cluster *cached = g_hash_table_lookup(service->cache, cluster);
    return cached != NULL ? share(cached) : (cached_cluster){0};
}

static void keep(np_service *service, const char *cluster, const cached_cluster *cached)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&service->mutex);
    if (g_hash_table_size(service->cache) >= MAX_CACHED_CLUSTERS &&
        !g_hash_table_contains(service->cache, cluster))
        g_hash_table_remove_all(service->cache);
    cached_cluster copy = share(cached);
    g_hash_table_insert(service->cache, g_strdup(cluster), g_memdup2(&copy, sizeof copy));
}

/* The date tells apart two snapshots with one id, in a database that was restored from a backup. */
static bool is_newest(const cached_cluster *cached, const np_cluster_entry *entry)
{
    return cached->snapshot != NULL && cached->snapshot->id == entry->newest &&
           cached->snapshot->created == entry->created;
}

static np_status refresh(np_service *service, np_context *context, const np_cluster_entry *entry,
                         bool with_network, cached_cluster *cached, np_error *err)
{
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&service->loading);
    cached_cluster_clear(cached);
    *cached = look_up(service, context->cluster);
    if (!is_newest(cached, entry)) {
        bool older = cached->snapshot != NULL && cached->snapshot->id < entry->newest;
        np_snapshot *snapshot = NULL;
        NP_TRY(np_context_load_beside(context, entry->newest, older ? cached->snapshot : NULL,
                                      &snapshot, err));
        cached_cluster_clear(cached);
        cached->snapshot = snapshot;
    }
    if (with_network && cached->network == NULL)
        NP_TRY(np_network_new(cached->snapshot, NULL, &cached->network, err));
    keep(service, context->cluster, cached);
    return NP_OK;
}

np_status np_service_load(np_service *service, np_context *context, np_snapshot **snapshot,
                          np_network **network, np_error *err)
{
    np_cluster_entry entry;
    NP_TRY(np_context_cluster(context, &entry, err));
    g_auto(cached_cluster) cached = {0};
    if (context->snapshot_id != 0 && context->snapshot_id != entry.newest) {
        NP_TRY(np_context_load(context, &cached.snapshot, err));
        if (network != NULL)
            NP_TRY(np_network_new(cached.snapshot, NULL, &cached.network, err));
    } else {
        cached = look_up(service, context->cluster);
        if (!is_newest(&cached, &entry) || (network != NULL && cached.network == NULL))
            NP_TRY(refresh(service, context, &entry, network != NULL, &cached, err));
        np_snapshot_unref(context->cached);
        context->cached = np_snapshot_ref(cached.snapshot);
    }
    if (snapshot != NULL)
        *snapshot = g_steal_pointer(&cached.snapshot);
    if (network != NULL)
        *network = g_steal_pointer(&cached.network);
    return NP_OK;
}
