#include "sql/db.h"

#include "base/http.h"
#include "base/units.h"
#include "sql/backend.h"
#include "sql/batch.h"
#include <math.h>
#include <string.h>
#include <unistd.h>

#define LOCK_POLL_S 0.05

/* Owns its statement's values. */
typedef struct {
    np_statement statement;
    np_rows *rows;
} early_result;

static void early_result_clear(void *element)
{
    early_result *result = element;
    for (const np_value *value = result->statement.values; value->type != NP_DB_END; value++)
        if (value->type == NP_DB_TEXT)
            g_free((void *)value->bytes);
    g_free((void *)result->statement.values);
    np_rows_free(result->rows);
}

static np_status choose_backend(const char *location, const np_backend **out, np_error *err)
{
    if (g_str_has_prefix(location, "postgresql://") || g_str_has_prefix(location, "postgres://"))
        *out = &np_postgres_backend;
    else if (*location == '\0' || strstr(location, "://") || strstr(location, "password="))
        /* Not quoted, since it may hold a password. */
        return np_error_set(err, NP_EINVAL,
                            "the database must be a file or a URL that starts with postgresql://");
    else
        *out = &np_sqlite_backend;
    return NP_OK;
}

static np_status name_failure(const np_store *store, np_status status, np_error *err)
{
    if (status != NP_OK)
        np_error_prefix(err, "%s", store->name);
    return status;
}

/* Ends a use of the connection. */
static np_status finish(np_store *store, np_status status, np_error *err)
{
    np_db_give_back(store);
    return name_failure(store, status, err);
}

np_store *np_store_new(const np_backend *backend, const char *location)
{
    np_store *store = g_new0(np_store, 1);
    store->backend = backend;
    store->ahead = g_array_new(false, false, sizeof(early_result));
    g_array_set_clear_func(store->ahead, early_result_clear);
    store->location = g_strdup(location);
    return store;
}

static np_status open_store(const char *location, bool may_create, np_store **out, np_error *err)
{
    const np_backend *backend = NULL;
    NP_TRY(choose_backend(location, &backend, err));
    g_autoptr(np_store) store = np_store_new(backend, location);
    NP_TRY(name_failure(store, backend->open(store, may_create, err), err));
    NP_TRY(np_db_migrate(store, err));
    *out = g_steal_pointer(&store);
    return NP_OK;
}

np_status np_store_open(const char *location, np_store **out, np_error *err)
{
    return open_store(location, true, out, err);
}

np_status np_store_reopen(const char *location, np_store **out, np_error *err)
{
    return open_store(location, false, out, err);
}

np_status np_store_try_write(np_store *store, np_error *err)
{
    g_auto(np_transaction) never_committed = {0};
    NP_TRY(np_db_begin(store, "schema", &never_committed, err));
    return np_db_script(store, "UPDATE np_migrations SET applied = applied + 1", err);
}

/* Asking at most once a second saves a busy server a round trip in each request. */
np_status np_store_now(np_store *store, int64_t *out, np_error *err)
{
    if (store->backend->clock == NULL) {
        *out = np_date_now();
        return NP_OK;
    }
    if (store->clock.read_at == 0 || np_clock() - store->clock.read_at > 1) {
        int64_t microseconds = 0;
        NP_TRY(np_db_int(store, store->backend->clock, NULL, &microseconds, err));
        store->clock.read_at = np_clock();
        store->clock.offset = (double)microseconds / 1e6 - store->clock.read_at;
    }
    *out = (int64_t)(np_clock() + store->clock.offset);
    return NP_OK;
}

void np_store_close(np_store *store)
{
    if (store == NULL)
        return;
    if (store->connection != NULL)
        store->backend->close(store->connection);
    g_array_unref(store->ahead);
    g_free(store->location);
    g_free(store->name);
    g_free(store);
}

const char *np_store_name(const np_store *store)
{
    return store->name;
}

/* Values as the back ends take them. What a host says of itself need not be UTF-8, and PostgreSQL
 * would refuse the whole snapshot for it. */
typedef struct {
    np_value values[NP_MAX_VALUES + 1];
    GSList *repaired;
} clean_values;

static void clean_values_init(clean_values *clean, const np_value *values)
{
    size_t count = 0;
    clean->repaired = NULL;
    for (; values != NULL && values[count].type != NP_DB_END; count++) {
        g_assert(count < NP_MAX_VALUES);
        np_value value = values[count];
        bool points = value.type == NP_DB_TEXT || value.type == NP_DB_BLOB;
        if ((points && value.bytes == NULL) || (value.type == NP_DB_REAL && isnan(value.real)))
            value.type = NP_DB_NULL;
        if (value.type == NP_DB_TEXT && !g_utf8_validate(value.bytes, -1, NULL)) {
            clean->repaired = g_slist_prepend(clean->repaired, g_utf8_make_valid(value.bytes, -1));
            value.bytes = clean->repaired->data;
        }
        clean->values[count] = value;
    }
    clean->values[count].type = NP_DB_END;
}

static np_value *copy_values(const np_value *values)
{
    size_t count = 1;
    while (values[count - 1].type != NP_DB_END)
        count++;
    np_value *copy = g_memdup2(values, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        if (copy[i].type == NP_DB_TEXT)
            copy[i].bytes = g_strdup(copy[i].bytes);
    return copy;
}

void np_db_read_ahead(np_store *store, const np_statement *queries, size_t count)
{
    g_array_set_size(store->ahead, 0);
    g_autofree np_rows **rows = g_new(np_rows *, count);
    if (store->batches == NULL || !np_batch_run(store, false, queries, count, rows))
        return;
    for (size_t i = 0; i < count; i++) {
        early_result result = {{queries[i].sql, copy_values(queries[i].values)}, rows[i]};
        g_array_append_val(store->ahead, result);
    }
}

static bool take_ahead(np_store *store, const char *sql, const np_value *values, np_rows **out)
{
    for (guint i = 0; i < store->ahead->len; i++) {
        early_result *result = &g_array_index(store->ahead, early_result, i);
        if (np_statements_equal(&result->statement, &(np_statement){sql, values})) {
            *out = g_steal_pointer(&result->rows);
            g_array_remove_index(store->ahead, i);
            return true;
        }
    }
    g_array_set_size(store->ahead, 0);
    return false;
}

np_status np_db_query(np_store *store, const char *sql, const np_value *values, np_rows **out,
                      np_error *err)
{
    if (take_ahead(store, sql, values, out))
        return NP_OK;
    NP_TRY(np_db_borrow(store, err));
    g_autoptr(np_rows) rows = np_rows_new();
    clean_values clean;
    clean_values_init(&clean, values);
    np_status status = store->backend->query(store, sql, clean.values, rows, err);
    g_slist_free_full(clean.repaired, g_free);
    NP_TRY(finish(store, status, err));
    *out = g_steal_pointer(&rows);
    return NP_OK;
}

np_status np_db_run(np_store *store, const char *sql, const np_value *values, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    return np_db_query(store, sql, values, &rows, err);
}

np_status np_db_int(np_store *store, const char *sql, const np_value *values, int64_t *out,
                    np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store, sql, values, &rows, err));
    *out = rows->count > 0 ? np_rows_int(rows, 0, 0) : 0;
    return NP_OK;
}

np_status np_db_insert_together(np_store *store, const char *sql, const np_value *values,
                                int64_t *out, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    if (store->batches != NULL && !store->in_transaction) {
        clean_values clean;
        clean_values_init(&clean, values);
        g_array_set_size(store->ahead, 0);
        np_batch_run(store, true, &(np_statement){sql, clean.values}, 1, &rows);
        g_slist_free_full(clean.repaired, g_free);
    }
    if (rows == NULL)
        return np_db_int(store, sql, values, out, err);
    *out = np_rows_int(rows, 0, 0);
    return NP_OK;
}

np_status np_db_script(np_store *store, const char *sql, np_error *err)
{
    NP_TRY(np_db_borrow(store, err));
    return finish(store, store->backend->script(store, sql, err), err);
}

np_status np_db_begin(np_store *store, const char *scope, np_transaction *out, np_error *err)
{
    g_assert(!store->in_transaction);
    g_array_set_size(store->ahead, 0);
    NP_TRY(np_db_borrow(store, err));
    np_status status = store->backend->begin(store, scope, err);
    store->in_transaction = true;
    out->store = store;
    if (status != NP_OK)
        np_db_rollback(out);
    return name_failure(store, status, err);
}

np_status np_db_commit(np_transaction *transaction, np_error *err)
{
    NP_TRY(np_db_script(transaction->store, "COMMIT", err));
    transaction->store->in_transaction = false;
    np_db_give_back(g_steal_pointer(&transaction->store));
    return NP_OK;
}

void np_db_rollback(np_transaction *transaction)
{
    np_store *store = g_steal_pointer(&transaction->store);
    if (store == NULL)
        return;
    /* This fails only where the database has ended the transaction itself. */
    np_error ignored;
    store->backend->script(store, "ROLLBACK", &ignored);
    store->in_transaction = false;
    np_db_give_back(store);
}

struct np_bulk {
    np_store *store; /* NULL once it has ended */
};

np_status np_bulk_begin(np_store *store, const char *target, np_bulk **out, np_error *err)
{
    g_assert(store->in_transaction);
    NP_TRY(name_failure(store, store->backend->bulk_begin(store, target, err), err));
    *out = g_new(np_bulk, 1);
    (*out)->store = store;
    return NP_OK;
}

np_status np_bulk_add(np_bulk *bulk, const np_value *values, np_error *err)
{
    clean_values clean;
    clean_values_init(&clean, values);
    np_status status = bulk->store->backend->bulk_add(bulk->store, clean.values, err);
    g_slist_free_full(clean.repaired, g_free);
    return name_failure(bulk->store, status, err);
}

np_status np_bulk_end(np_bulk *bulk, np_error *err)
{
    np_store *store = g_steal_pointer(&bulk->store);
    return name_failure(store, store->backend->bulk_end(store, true, err), err);
}

void np_bulk_free(np_bulk *bulk)
{
    np_error ignored;
    if (bulk != NULL && bulk->store != NULL)
        bulk->store->backend->bulk_end(bulk->store, false, &ignored);
    g_free(bulk);
}

static np_status try_lock(np_store *store, const char *cluster, const char *holder, np_lock *lock,
                          np_error *err)
{
    NP_TRY(np_db_borrow(store, err));
    np_status status = store->backend->try_lock(store, cluster, holder, lock, err);
    np_db_give_back(store);
    return status;
}

np_status np_store_lock(np_store *store, const char *cluster, const char *purpose, double wait_s,
                        np_progress *work, np_lock **out, np_error *err)
{
    NP_TRY(np_cluster_name_check(cluster, err));
    g_autofree char *holder =
        g_strdup_printf("%s (process %d on %s)", purpose, (int)getpid(), g_get_host_name());
    g_autoptr(np_lock) lock = g_new0(np_lock, 1);
    lock->work = work;
    double deadline = np_clock() + wait_s;
    np_status status;
    while ((status = try_lock(store, cluster, holder, lock, err)) == NP_ECONFLICT) {
        if (np_clock() >= deadline)
            return np_error_because(err, NP_ECONFLICT, NP_REASON_LOCKED,
                                    "cluster %s is in use by %s", cluster,
                                    err->message[0] != '\0' ? err->message : "another command");
        NP_TRY(np_pause(LOCK_POLL_S, work, err));
    }
    NP_TRY(status);
    *out = g_steal_pointer(&lock);
    return NP_OK;
}

void np_lock_release(np_lock *lock)
{
    if (lock != NULL && lock->handle != NULL)
        lock->release(lock->handle);
    g_free(lock);
}
