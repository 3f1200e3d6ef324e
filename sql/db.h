/* The connection behind a store, the same for SQLite and PostgreSQL. Only sql/ uses it.
 *
 * Statements number their parameters $1, $2, ..., and keep to what both dialects share, which
 * includes RETURNING and ON CONFLICT. They are prepared once, so their text must be constant. */
#pragma once

#include "sql/rows.h"
#include "sql/store.h"

/* A broken uniqueness rule gives NP_ECONFLICT, and any other failure NP_ESTORE. Outside a
 * transaction, a connection that was lost is opened again. */
NP_CHECKED np_status np_db_query(np_store *store, const char *sql, const np_value *values,
                                 np_rows **out, np_error *err);
NP_CHECKED np_status np_db_run(np_store *store, const char *sql, const np_value *values,
                               np_error *err);

/* The first column of the first row, or 0 if there is none. */
NP_CHECKED np_status np_db_int(np_store *store, const char *sql, const np_value *values,
                               int64_t *out, np_error *err);

/* Runs queries in one exchange with the database's server, if it has one. np_db_query then gives
 * each result once, until another statement runs. Their texts are constant, and
 * their values integers and valid text. A failure is left for the query itself to report. */
void np_db_read_ahead(np_store *store, const np_statement *queries, size_t count);

/* np_db_int for an insert that does no harm if it runs twice. Outside a transaction it may share
 * its commit with those of the store's siblings. */
NP_CHECKED np_status np_db_insert_together(np_store *store, const char *sql, const np_value *values,
                                           int64_t *out, np_error *err);

/* Rolls back when it goes out of scope, unless it was committed:
 *     g_auto(np_transaction) transaction = {0};
 *     NP_TRY(np_db_begin(store, "leases", &transaction, err));
 *     ...
 *     return np_db_commit(&transaction, err);
 */
typedef struct {
    np_store *store;
} np_transaction;

/* Transactions that write in one `scope` run one after another, on every machine. A NULL scope
 * only reads, and sees the database as of one moment. They do not nest. */
NP_CHECKED np_status np_db_begin(np_store *store, const char *scope, np_transaction *out,
                                 np_error *err);
NP_CHECKED np_status np_db_commit(np_transaction *transaction, np_error *err);
void np_db_rollback(np_transaction *transaction);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_transaction, np_db_rollback)

/* Inserts many rows inside a transaction, by COPY in PostgreSQL. `target` is "table (a, b)". No
 * other statement may run until it has ended or is freed. */
typedef struct np_bulk np_bulk;
NP_CHECKED np_status np_bulk_begin(np_store *store, const char *target, np_bulk **out,
                                   np_error *err);
NP_CHECKED np_status np_bulk_add(np_bulk *bulk, const np_value *values, np_error *err);
NP_CHECKED np_status np_bulk_end(np_bulk *bulk, np_error *err);
void np_bulk_free(np_bulk *bulk);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_bulk, np_bulk_free)
