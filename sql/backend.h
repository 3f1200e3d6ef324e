/* What a database supplies to db.c and migrate.c. */
#pragma once

#include "sql/rows.h"
#include "sql/store.h"

#define NP_MAX_VALUES 32 /* in one statement */

/* Messages need not name the database. Values hold valid text, and no NULL pointer or NaN. */
typedef struct {
    const char *dialect; /* the suffix of the migrations that only it runs */
    const char *key_type, *blob_type, *clustered;
    const char *has_schema; /* a query that counts tables named np_migrations */
    const char *clock;      /* a query for the microseconds since 1970; NULL with no server */

    /* Sets the store's name even on failure, and a connection that `close` accepts. */
    np_status (*open)(np_store *store, bool may_create, np_error *err);
    void (*close)(void *connection);
    np_status (*script)(np_store *store, const char *sql, np_error *err);
    np_status (*query)(np_store *store, const char *sql, const np_value *values, np_rows *rows,
                       np_error *err);

    /* Fills one np_rows for each query, or else gives false. NULL where that saves nothing. */
    bool (*query_many)(np_store *store, const np_statement *queries, size_t count,
                       np_rows *const *rows);
    np_status (*begin)(np_store *store, const char *scope, np_error *err);
    np_status (*bulk_begin)(np_store *store, const char *target, np_error *err);
    np_status (*bulk_add)(np_store *store, const np_value *values, np_error *err);
    np_status (*bulk_end)(np_store *store, bool keep, np_error *err);

    /* Tries once, and may keep a handle in `lock` between tries. If the lock is taken, gives
     * NP_ECONFLICT with the holder's words as the message. Other messages name what failed. */
    np_status (*try_lock)(np_store *store, const char *cluster, const char *holder, np_lock *lock,
                          np_error *err);
} np_backend;

typedef struct {
    double offset;  /* the server's clock less np_clock */
    double read_at; /* by np_clock; 0 for never */
} np_store_clock;

struct np_store {
    const np_backend *backend;
    void *connection; /* a pool's store has one only while it borrows it */
    char *location;
    char *name;
    bool in_transaction;
    GArray *ahead; /* results that were read ahead, for db.c */
    np_store_clock clock;

    /* NULL unless it is a pool's. */
    struct np_pool *pool;
    struct np_batches *batches; /* also NULL where batches save nothing */
    np_store *lender;           /* of its connection */
};

/* With no name and no connection. */
np_store *np_store_new(const np_backend *backend, const char *location);

/* Around each use of the connection. Only a pool's store borrows one, and it keeps that to the end
 * of a transaction. */
NP_CHECKED np_status np_db_borrow(np_store *store, np_error *err);
void np_db_give_back(np_store *store);

struct np_lock {
    void *handle;
    GDestroyNotify release;
    np_progress *work; /* may be NULL */
};

extern const np_backend np_sqlite_backend, np_postgres_backend;

typedef struct {
    const char *file; /* "001_snapshots.sql", or "001_snapshots_views.sqlite.sql" for one dialect */
    const char *sql;
} np_migration;

/* The files of sql/migrations, in order; ends with a NULL file. */
extern const np_migration np_migrations[];

NP_CHECKED np_status np_db_script(np_store *store, const char *sql, np_error *err);
NP_CHECKED np_status np_db_migrate(np_store *store, np_error *err);
