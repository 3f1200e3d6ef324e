/* A lock is an advisory lock on a session of its own, and a row of np_locks.
 *
 * The session ends when its process dies, but also when PostgreSQL restarts or a proxy hangs up.
 * The row stays in each case. A holder that lives connects again and takes the advisory lock back,
 * so a row without one is taken over only once its holder has had time for that. */
#include "base/http.h"
#include "base/units.h"
#include "sql/db.h"
#include "sql/postgres.h"

#define TICK_S 0.2
#define GRACE_S 3.0
#define RESTART_GRACE_S 20.0 /* a holder may have to time out on a machine that was away */

typedef struct {
    np_store *session;
    np_lock *lock;
    char *cluster, *token;
    uint64_t number;
    GAsyncQueue *stop;
    GThread *keeper; /* NULL until it is held */
} claim;

static void *keep(void *handle)
{
    claim *self = handle;
    np_error err;
    while (g_async_queue_timeout_pop(self->stop, (guint64)(TICK_S * G_USEC_PER_SEC)) == NULL) {
        g_autoptr(np_rows) rows = NULL;
        np_status status = np_db_query(
            self->session,
            "SELECT pg_try_advisory_lock($1) FROM np_locks WHERE cluster = $2 AND token = $3",
            NP_VALUES(NP_INT(self->number), NP_TEXT(self->cluster), NP_TEXT(self->token)), &rows,
            &err);
        if (status != NP_OK || np_rows_count(rows) > 0)
            continue;
        np_progress_note(self->lock->work,
                         "Stopping: cluster %s was taken over while the database was out of reach.",
                         self->cluster);
        if (self->lock->work != NULL)
            self->lock->work->cancelled = true;
        break;
    }
    return NULL;
}

static np_status unlock(const claim *self, np_error *err)
{
    NP_TRY(np_db_run(self->session, "DELETE FROM np_locks WHERE cluster = $1 AND token = $2",
                     NP_VALUES(NP_TEXT(self->cluster), NP_TEXT(self->token)), err));
    return np_db_script(self->session, "SELECT pg_advisory_unlock_all()", err);
}

/* Closing alone would return before the server has let go. */
static void release(void *handle)
{
    claim *self = handle;
    if (self->keeper != NULL) {
        g_async_queue_push(self->stop, self);
        g_thread_join(self->keeper);
        np_status if_it_fails_the_grace_ends_it G_GNUC_UNUSED = unlock(self, &(np_error){0});
    }
    np_store_close(self->session);
    g_async_queue_unref(self->stop);
    g_free(self->cluster);
    g_free(self->token);
    g_free(self);
}

/* Gives the token of a holder that has not come back, or NULL if there is no holder. */
static np_status outwait_holder(const claim *self, char **gone, np_error *err)
{
    for (double since = np_clock();;) {
        g_autoptr(np_rows) rows = NULL;
        NP_TRY(np_db_query(
            self->session,
            "SELECT held, holder, token, server_started = pg_postmaster_start_time() FROM"
            " (SELECT count(*) AS held FROM pg_locks JOIN pg_database d ON d.oid = database"
            "  WHERE locktype = 'advisory' AND datname = current_database()"
            "  AND (classid::bigint << 32 | objid::bigint) = $1) AS advisory"
            " LEFT JOIN np_locks ON cluster = $2",
            NP_VALUES(NP_INT(self->number), NP_TEXT(self->cluster)), &rows, err));
        if (np_rows_int(rows, 0, 0) > 0)
            return np_error_set(err, NP_ECONFLICT, "%s", np_rows_text(rows, 0, 1) ?: "");
        const char *token = np_rows_text(rows, 0, 2);
        double grace_s = np_rows_int(rows, 0, 3) ? GRACE_S : RESTART_GRACE_S;
        if (token == NULL || np_clock() - since > grace_s) {
            *gone = g_strdup(token);
            return NP_OK;
        }
        NP_TRY(np_pause(TICK_S, self->lock->work, err));
    }
}

np_status np_postgres_try_lock(np_store *store, const char *cluster, const char *holder,
                               np_lock *lock, np_error *err)
{
    if (lock->handle == NULL) {
        claim fresh = {NULL,
                       lock,
                       g_strdup(cluster),
                       g_uuid_string_random(),
                       np_postgres_lock_number("cluster", cluster),
                       g_async_queue_new()};
        lock->handle = g_memdup2(&fresh, sizeof fresh);
        lock->release = release;
        NP_TRY(np_store_reopen(store->location, &((claim *)lock->handle)->session, err));
    }
    claim *self = lock->handle;
    g_autofree char *gone = NULL;
    int64_t taken = 0;
    NP_TRY(outwait_holder(self, &gone, err));
    NP_TRY(np_db_int(self->session,
                     "INSERT INTO np_locks SELECT $2, $3, $4, pg_postmaster_start_time()"
                     " WHERE pg_try_advisory_lock($1) ON CONFLICT (cluster) DO UPDATE"
                     " SET holder = $3, token = $4, server_started = excluded.server_started"
                     " WHERE np_locks.token = $5 RETURNING 1",
                     NP_VALUES(NP_INT(self->number), NP_TEXT(cluster), NP_TEXT(holder),
                               NP_TEXT(self->token), NP_TEXT(gone)),
                     &taken, err));
    if (!taken) {
        NP_TRY(unlock(self, err));
        return np_error_set(err, NP_ECONFLICT, "%s", "");
    }
    self->keeper = g_thread_new("lock", keep, self);
    return NP_OK;
}
