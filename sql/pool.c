#include "sql/pool.h"

#include "base/gate.h"
#include "sql/batch.h"

#define CONNECTION_WAIT_S 10

struct np_pool {
    const np_store *first; /* of its members, which are the stores that own the connections */
    np_batches *batches;
    np_gate gate;
    GMutex mutex; /* for the members below */
    GQueue idle;  /* the member that was used last comes first, since its caches are warm */
    np_store_clock clock;
};

np_status np_pool_open(const char *location, unsigned size, np_pool **out, np_error *err)
{
    np_store *first = NULL;
    NP_TRY(np_store_open(location, &first, err));
    np_pool *pool = *out = g_new0(np_pool, 1);
    pool->first = first;
    pool->batches = first->backend->query_many != NULL ? np_batches_new() : NULL;
    np_gate_init(&pool->gate, size);
    g_mutex_init(&pool->mutex);
    g_queue_push_head(&pool->idle, first);
    return NP_OK;
}

void np_pool_close(np_pool *pool)
{
    if (pool == NULL)
        return;
    g_queue_clear_full(&pool->idle, (GDestroyNotify)np_store_close);
    g_clear_pointer(&pool->batches, np_batches_free);
    np_gate_clear(&pool->gate);
    g_mutex_clear(&pool->mutex);
    g_free(pool);
}

np_store *np_pool_store(np_pool *pool)
{
    np_store *store = np_store_new(pool->first->backend, pool->first->location);
    store->name = g_strdup(pool->first->name);
    store->pool = pool;
    store->batches = pool->batches;
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&pool->mutex);
    store->clock = pool->clock;
    return store;
}

void np_pool_close_store(np_store *store)
{
    np_pool *pool = store->pool;
    g_assert(store->lender == NULL);
    g_mutex_lock(&pool->mutex);
    if (store->clock.read_at > pool->clock.read_at)
        pool->clock = store->clock;
    g_mutex_unlock(&pool->mutex);
    np_store_close(store);
}

np_status np_db_borrow(np_store *store, np_error *err)
{
    np_pool *pool = store->pool;
    if (store->connection != NULL)
        return NP_OK;
    if (!np_gate_enter(&pool->gate, CONNECTION_WAIT_S))
        return np_error_set(err, NP_ESTORE, "no connection to the database came free in %d s",
                            CONNECTION_WAIT_S);
    g_mutex_lock(&pool->mutex);
    store->lender = g_queue_pop_head(&pool->idle);
    g_mutex_unlock(&pool->mutex);
    np_status status =
        store->lender != NULL ? NP_OK : np_store_reopen(store->location, &store->lender, err);
    if (status == NP_OK)
        store->connection = store->lender->connection;
    else
        np_gate_leave(&pool->gate);
    return status;
}

void np_db_give_back(np_store *store)
{
    np_pool *pool = store->pool;
    if (store->lender == NULL || store->in_transaction)
        return;
    store->connection = NULL;
    g_mutex_lock(&pool->mutex);
    g_queue_push_head(&pool->idle, g_steal_pointer(&store->lender));
    g_mutex_unlock(&pool->mutex);
    np_gate_leave(&pool->gate);
}
