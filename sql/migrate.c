/* A migration's number is the schema version that it brings. Released files never change. */
#include "base/units.h"
#include "sql/backend.h"
#include "sql/db.h"
#include <string.h>

static const char history_table[] =
    "CREATE TABLE IF NOT EXISTS np_migrations (version BIGINT NOT NULL, file TEXT PRIMARY KEY,"
    " netplace TEXT NOT NULL, applied BIGINT NOT NULL)";

static int64_t version_of(const np_migration *migration)
{
    return g_ascii_strtoll(migration->file, NULL, 10);
}

static bool applies(const np_migration *migration, const np_backend *backend)
{
    const char *suffix = strchr(migration->file, '.') + 1;
    return strcmp(suffix, "sql") == 0 || g_str_has_prefix(suffix, backend->dialect);
}

/* Fills `pending` with the np_migration that the database lacks. */
static np_status find_pending(np_store *store, GPtrArray *pending, np_error *err)
{
    int64_t known = 0;
    g_ptr_array_set_size(pending, 0);
    for (const np_migration *migration = np_migrations; migration->file != NULL; migration++) {
        known = version_of(migration);
        if (applies(migration, store->backend))
            g_ptr_array_add(pending, (void *)migration);
    }
    int64_t has_schema = 0;
    NP_TRY(np_db_int(store, store->backend->has_schema, NULL, &has_schema, err));
    if (!has_schema)
        return NP_OK;
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store,
                       "SELECT version, file, netplace FROM np_migrations ORDER BY version DESC",
                       NULL, &rows, err));
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        const char *file = np_rows_text(rows, row, 1);
        if (np_rows_int(rows, row, 0) > known)
            return np_error_set(err, NP_ESTORE,
                                "%s has a newer schema, version %" G_GINT64_FORMAT
                                " (%s, from netplace %s); netplace " NP_VERSION
                                " knows up to version %" G_GINT64_FORMAT ", so upgrade it",
                                store->name, np_rows_int(rows, row, 0), file,
                                np_rows_text(rows, row, 2), known);
        for (guint i = pending->len; i-- > 0;)
            if (g_strcmp0(((const np_migration *)pending->pdata[i])->file, file) == 0)
                g_ptr_array_remove_index(pending, i);
    }
    return NP_OK;
}

static np_status apply(np_store *store, const np_migration *migration, np_error *err)
{
    g_autoptr(GString) sql = g_string_new(migration->sql);
    g_string_replace(sql, "@KEY@", store->backend->key_type, 0);
    g_string_replace(sql, "@BLOB@", store->backend->blob_type, 0);
    g_string_replace(sql, "@CLUSTERED@", store->backend->clustered, 0);
    if (np_db_script(store, sql->str, err) != NP_OK)
        return np_error_prefix(err, "cannot apply %s", migration->file);
    return np_db_run(store, "INSERT INTO np_migrations VALUES ($1, $2, $3, $4)",
                     NP_VALUES(NP_INT(version_of(migration)), NP_TEXT(migration->file),
                               NP_TEXT(NP_VERSION), NP_INT(np_date_now())),
                     err);
}

np_status np_db_migrate(np_store *store, np_error *err)
{
    /* A current database is only read, so that users who may not write can open it. */
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    NP_TRY(find_pending(store, pending, err));
    if (pending->len == 0)
        return NP_OK;
    g_auto(np_transaction) transaction = {0};
    NP_TRY(np_db_begin(store, "schema", &transaction, err));
    NP_TRY(np_db_script(store, history_table, err));
    NP_TRY(find_pending(store, pending, err));
    for (guint i = 0; i < pending->len; i++)
        NP_TRY(apply(store, pending->pdata[i], err));
    return np_db_commit(&transaction, err);
}
