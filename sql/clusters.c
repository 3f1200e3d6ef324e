/* Listing, pinning and thinning out a cluster's history. */
#include "sql/parts.h"
#include <inttypes.h>
#include <string.h>

np_status np_cluster_name_check(const char *name, np_error *err)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");
    if (name[length] != '\0' || length > NP_MAX_CLUSTER_NAME || !g_ascii_isalnum(*name))
        return np_error_set(err, NP_EINVAL,
                            "\"%.80s\" cannot be a name: use up to %d letters, digits, dots, "
                            "dashes and underscores, starting with a letter or a digit",
                            name, NP_MAX_CLUSTER_NAME);
    return NP_OK;
}

np_status np_cluster_add(np_store *store, const char *cluster, np_error *err)
{
    NP_TRY(np_cluster_name_check(cluster, err));
    return np_db_run(store, "INSERT INTO np_clusters (name) VALUES ($1) ON CONFLICT DO NOTHING",
                     NP_VALUES(NP_TEXT(cluster)), err);
}

#define SELECT_CLUSTERS                                                                            \
    "SELECT name, newest, created, host_count, baseline"                                           \
    " FROM np_clusters JOIN np_snapshots ON id = newest"

const char np_cluster_query[] = SELECT_CLUSTERS " WHERE name = $1";

static np_cluster_entry cluster_at(const np_rows *rows, size_t row)
{
    return (np_cluster_entry){NULL, np_rows_int(rows, row, 1), np_rows_int(rows, row, 2),
                              np_rows_int(rows, row, 3), np_rows_int(rows, row, 4)};
}

static void cluster_entry_clear(void *entry)
{
    g_free(((np_cluster_entry *)entry)->name);
}

np_status np_store_clusters(np_store *store, GArray **out, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store, SELECT_CLUSTERS " ORDER BY newest DESC", NULL, &rows, err));
    NP_TRY(np_rows_need_text(store, rows, 1, "a cluster", err));
    *out = g_array_new(false, false, sizeof(np_cluster_entry));
    g_array_set_clear_func(*out, cluster_entry_clear);
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        np_cluster_entry entry = cluster_at(rows, row);
        entry.name = g_strdup(np_rows_text(rows, row, 0));
        g_array_append_val(*out, entry);
    }
    return NP_OK;
}

np_status np_store_cluster(np_store *store, const char *cluster, np_cluster_entry *out,
                           np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store, np_cluster_query, NP_VALUES(NP_TEXT(cluster)), &rows, err));
    if (np_rows_count(rows) == 0)
        return np_error_set(err, NP_ENOTFOUND, "cluster %.80s has no snapshot", cluster);
    *out = cluster_at(rows, 0);
    return NP_OK;
}

np_status np_store_cluster_of(np_store *store, int64_t id, char **out, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store, "SELECT cluster FROM np_snapshots WHERE id = $1",
                       NP_VALUES(NP_INT(id)), &rows, err));
    if (np_rows_count(rows) == 0)
        return np_error_set(err, NP_ENOTFOUND, "there is no snapshot %" PRId64, id);
    *out = g_strdup(np_rows_text(rows, 0, 0));
    return NP_OK;
}

static void named_host_clear(void *element)
{
    np_run_host *host = element;
    g_free(host->name);
    g_free(host->identity);
}

np_status np_store_host_names(np_store *store, int64_t id, GArray **out, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store,
                       "SELECT name, identity FROM np_roster_hosts"
                       " WHERE roster = (SELECT roster FROM np_snapshots WHERE id = $1)"
                       " ORDER BY host",
                       NP_VALUES(NP_INT(id)), &rows, err));
    NP_TRY(np_rows_need_text(store, rows, 1, "a list of hosts", err));
    *out = g_array_new(false, false, sizeof(np_run_host));
    g_array_set_clear_func(*out, named_host_clear);
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        np_run_host host = {g_strdup(np_rows_text(rows, row, 0)),
                            g_strdup(np_rows_text(rows, row, 1))};
        g_array_append_val(*out, host);
    }
    return NP_OK;
}

np_status np_store_snapshots(np_store *store, const char *cluster, int64_t before, uint32_t limit,
                             GArray **out, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store,
                       "SELECT id, parent, created, host_count, run_count, kind FROM np_snapshots"
                       " WHERE cluster = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
                       NP_VALUES(NP_TEXT(cluster), NP_INT(before != 0 ? before : INT64_MAX),
                                 NP_INT(limit != 0 ? limit : UINT32_MAX)),
                       &rows, err));
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(np_snapshot_entry));
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        int kind = np_name_position(np_run_kind_names, np_rows_text(rows, row, 5));
        if (kind < 0)
            return np_damaged(store, "a snapshot", err);
        np_snapshot_entry entry = {np_rows_int(rows, row, 0), np_rows_int(rows, row, 1),
                                   np_rows_int(rows, row, 2), np_rows_int(rows, row, 3),
                                   np_rows_int(rows, row, 4), kind};
        g_array_append_val(entries, entry);
    }
    *out = g_steal_pointer(&entries);
    return NP_OK;
}

np_status np_store_pin_baseline(np_store *store, const char *cluster, int64_t id, np_error *err)
{
    g_auto(np_transaction) transaction = {0};
    int64_t found = 0;
    NP_TRY(np_db_begin(store, NP_SNAPSHOT_SCOPE, &transaction, err));
    NP_TRY(np_db_int(store, "SELECT id FROM np_snapshots WHERE id = $1 AND cluster = $2",
                     NP_VALUES(NP_INT(id), NP_TEXT(cluster)), &found, err));
    if (found != id)
        return np_error_set(err, NP_ENOTFOUND, "cluster %s has no snapshot %" PRId64, cluster, id);
    NP_TRY(np_db_run(store, "UPDATE np_clusters SET baseline = $2 WHERE name = $1",
                     NP_VALUES(NP_TEXT(cluster), NP_ID(id)), err));
    return np_db_commit(&transaction, err);
}

/* Runs each of `statements`, which end with NULL, on each id that the query `unused` gives. */
static np_status delete_each(np_store *store, const char *unused, const char *const *statements,
                             size_t *count, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store, unused, NULL, &rows, err));
    *count = np_rows_count(rows);
    for (size_t row = 0; row < *count; row++)
        for (size_t i = 0; statements[i] != NULL; i++)
            NP_TRY(
                np_db_run(store, statements[i], NP_VALUES(NP_INT(np_rows_int(rows, row, 0))), err));
    return NP_OK;
}

static np_status delete_unused_contents(np_store *store, np_error *err)
{
    size_t count = 0;
    NP_TRY(delete_each(store,
                       "SELECT id FROM np_rosters EXCEPT SELECT roster FROM np_snapshots"
                       " EXCEPT SELECT roster FROM np_runs",
                       (const char *[]){"DELETE FROM np_roster_hosts WHERE roster = $1",
                                        "DELETE FROM np_rosters WHERE id = $1", NULL},
                       &count, err));
    NP_TRY(delete_each(store, "SELECT id FROM np_fabrics EXCEPT SELECT fabric FROM np_snapshots",
                       (const char *[]){"DELETE FROM np_fabric_links WHERE fabric = $1",
                                        "DELETE FROM np_fabric_shapes WHERE fabric = $1",
                                        "DELETE FROM np_fabrics WHERE id = $1", NULL},
                       &count, err));
    NP_TRY(delete_each(store,
                       "SELECT id FROM np_inventories EXCEPT SELECT inventory FROM np_snapshots",
                       (const char *[]){"DELETE FROM np_inventory_hosts WHERE inventory = $1",
                                        "DELETE FROM np_inventories WHERE id = $1", NULL},
                       &count, err));
    if (count == 0)
        return NP_OK;
    return delete_each(store,
                       "SELECT id FROM np_documents EXCEPT SELECT details FROM np_inventory_hosts"
                       " EXCEPT SELECT facts FROM np_inventory_hosts"
                       " EXCEPT SELECT long_facts FROM np_inventory_hosts",
                       (const char *[]){"DELETE FROM np_documents WHERE id = $1", NULL}, &count,
                       err);
}

static np_status delete_unused_runs(np_store *store, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store,
                       "SELECT id FROM np_runs EXCEPT SELECT run FROM np_snapshot_runs"
                       " EXCEPT SELECT unfinished_run FROM np_clusters",
                       NULL, &rows, err));
    for (size_t row = 0; row < np_rows_count(rows); row++)
        NP_TRY(np_run_delete(store, np_rows_int(rows, row, 0), err));
    return NP_OK;
}

np_status np_store_delete(np_store *store, const char *cluster, const int64_t *ids, size_t count,
                          size_t *deleted, np_error *err)
{
    g_auto(np_transaction) transaction = {0};
    size_t gone = 0;
    NP_TRY(np_db_begin(store, NP_SNAPSHOT_SCOPE, &transaction, err));
    for (size_t i = 0; i < count; i++) {
        int64_t id = 0;
        NP_TRY(np_db_int(store,
                         "DELETE FROM np_snapshots WHERE id = $1 AND cluster = $2 AND NOT EXISTS"
                         " (SELECT 1 FROM np_clusters WHERE $1 IN (newest, baseline)) RETURNING id",
                         NP_VALUES(NP_INT(ids[i]), NP_TEXT(cluster)), &id, err));
        NP_TRY(np_db_run(store, "DELETE FROM np_snapshot_runs WHERE snapshot = $1",
                         NP_VALUES(NP_INT(id)), err));
        gone += id != 0;
    }
    if (gone > 0) {
        NP_TRY(delete_unused_runs(store, err));
        NP_TRY(delete_unused_contents(store, err));
    }
    NP_TRY(np_db_commit(&transaction, err));
    if (deleted != NULL)
        *deleted = gone;
    return NP_OK;
}
