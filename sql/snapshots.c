/* Saving and loading whole snapshots. */
#include "sql/parts.h"
#include <inttypes.h>

static np_status save_roster(np_store *store, const np_snapshot *snapshot, int64_t *id,
                             np_error *err)
{
    g_autofree np_run_host *names = g_new(np_run_host, snapshot->hosts->len);
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        names[i] = (np_run_host){host->name, host->identity};
    }
    return np_roster_save(store, names, snapshot->hosts->len, id, err);
}

/* A run is written again if a retention rule has deleted it since it was loaded. */
static np_status save_runs(np_store *store, const char *cluster, const np_snapshot *snapshot,
                           int64_t *ids, np_error *err)
{
    for (guint i = 0; i < snapshot->runs->len; i++) {
        const np_run *run = snapshot->runs->pdata[i];
        if (run->id != 0)
            NP_TRY(np_db_int(
                store, "SELECT id FROM np_runs WHERE id = $1 AND cluster = $2 AND started = $3",
                NP_VALUES(NP_INT(run->id), NP_TEXT(cluster), NP_INT(run->started)), &ids[i], err));
        if (ids[i] == 0)
            NP_TRY(np_run_save(store, cluster, run, &ids[i], err));
    }
    return NP_OK;
}

static np_status list_runs(np_store *store, int64_t id, const int64_t *runs, size_t count,
                           np_error *err)
{
    g_autoptr(np_bulk) bulk = NULL;
    NP_TRY(np_bulk_begin(store, "np_snapshot_runs (snapshot, ordinal, run)", &bulk, err));
    for (size_t i = 0; i < count; i++)
        NP_TRY(np_bulk_add(bulk, NP_VALUES(NP_INT(id), NP_INT(i), NP_INT(runs[i])), err));
    return np_bulk_end(bulk, err);
}

static np_status insert_snapshot(np_store *store, const char *cluster, const np_snapshot *snapshot,
                                 int64_t previous, int64_t *id, np_error *err)
{
    int64_t roster = 0;
    int64_t inventory = 0;
    int64_t fabric = 0;
    NP_TRY(save_roster(store, snapshot, &roster, err));
    NP_TRY(np_db_int(store, "SELECT inventory FROM np_snapshots WHERE id = $1",
                     NP_VALUES(NP_INT(previous)), &inventory, err));
    NP_TRY(np_inventory_save(store, snapshot, inventory, &inventory, err));
    if (snapshot->fabric != NULL)
        NP_TRY(np_fabric_save(store, snapshot->fabric, &fabric, err));

    cJSON *sentences = cJSON_CreateArray();
    for (guint i = 0; i < snapshot->notes->len; i++)
        np_json_append_text(sentences, snapshot->notes->pdata[i]);
    g_autofree char *notes = np_json_to_stored(sentences);
    g_autofree char *evidence = np_evidence_is_empty(&snapshot->evidence)
                                    ? NULL
                                    : np_json_to_stored(np_evidence_to_json(&snapshot->evidence));
    guint runs = snapshot->runs->len;
    np_run_kind kind = runs > 0 ? ((np_run *)snapshot->runs->pdata[runs - 1])->kind : NP_RUN_IMPORT;
    return np_db_int(store,
                     "INSERT INTO np_snapshots (cluster, parent, created, kind, host_count,"
                     " run_count, roster, inventory, fabric, notes, evidence)"
                     " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING id",
                     NP_VALUES(NP_TEXT(cluster), NP_ID(snapshot->parent), NP_INT(snapshot->created),
                               NP_TEXT(np_run_kind_names[kind]), NP_INT(snapshot->hosts->len),
                               NP_INT(runs), NP_INT(roster), NP_INT(inventory), NP_ID(fabric),
                               NP_TEXT(notes), NP_TEXT(evidence)),
                     id, err);
}

/* What loading would refuse must not become the cluster's newest. */
static np_status check_fabric(const np_snapshot *snapshot, np_error *err)
{
    if (snapshot->fabric == NULL)
        return NP_OK;
    if (snapshot->fabric->host_count != snapshot->hosts->len)
        return np_error_set(err, NP_EINVAL, "the fabric has %u hosts, and its snapshot %u",
                            snapshot->fabric->host_count, snapshot->hosts->len);
    return np_fabric_check(snapshot->fabric, err);
}

/* `labels` may be NULL. */
static np_status save(np_store *store, const char *cluster, np_snapshot *snapshot, bool may_fork,
                      const char *host, const cJSON *labels, np_error *err)
{
    NP_TRY(check_fabric(snapshot, err));
    g_auto(np_transaction) transaction = {0};
    int64_t newest = 0;
    NP_TRY(np_db_begin(store, NP_SNAPSHOT_SCOPE, &transaction, err));
    NP_TRY(np_cluster_add(store, cluster, err));
    NP_TRY(np_db_int(store, "SELECT newest FROM np_clusters WHERE name = $1",
                     NP_VALUES(NP_TEXT(cluster)), &newest, err));
    if (!may_fork && snapshot->parent != 0 && snapshot->parent != newest)
        return np_error_set(err, NP_ECONFLICT,
                            "cluster %s gained snapshot %" PRId64 " while snapshot %" PRId64
                            " was being extended; nothing was saved, so run the command again",
                            cluster, newest, snapshot->parent);
    int64_t id = 0;
    g_autofree int64_t *runs = g_new0(int64_t, snapshot->runs->len + 1);
    NP_TRY(save_runs(store, cluster, snapshot, runs, err));
    NP_TRY(insert_snapshot(store, cluster, snapshot, newest, &id, err));
    NP_TRY(list_runs(store, id, runs, snapshot->runs->len, err));
    NP_TRY(np_db_run(store, "UPDATE np_clusters SET newest = $2 WHERE name = $1",
                     NP_VALUES(NP_TEXT(cluster), NP_INT(id)), err));
    NP_TRY(np_labels_save(store, cluster, host, labels, err));
    NP_TRY(np_db_commit(&transaction, err));
    snapshot->id = id;
    for (guint i = 0; i < snapshot->runs->len; i++) {
        np_run *run = snapshot->runs->pdata[i];
        if (run->id != runs[i]) /* other threads may be reading a shared run */
            run->id = runs[i];
    }
    return NP_OK;
}

np_status np_store_save(np_store *store, const char *cluster, np_snapshot *snapshot, bool may_fork,
                        np_error *err)
{
    return save(store, cluster, snapshot, may_fork, NULL, NULL, err);
}

np_status np_store_save_labelled(np_store *store, const char *cluster, np_snapshot *snapshot,
                                 const char *host, const cJSON *labels, np_error *err)
{
    return save(store, cluster, snapshot, false, host, labels, err);
}

static np_status load_hosts(np_store *store, int64_t id, np_roster_cache *roster,
                            np_snapshot *snapshot, np_error *err)
{
    NP_TRY(np_roster_fetch(store, id, roster, err));
    for (size_t row = 0; row < np_rows_count(roster->rows); row++) {
        if (np_snapshot_add_host(snapshot, np_rows_text(roster->rows, row, 0)) != row)
            return np_damaged(store, "a list of hosts", err);
        np_snapshot_host(snapshot, row)->identity = g_strdup(np_rows_text(roster->rows, row, 1));
    }
    return NP_OK;
}

static np_run *share_run(const np_snapshot *known, int64_t id)
{
    for (guint i = 0; known != NULL && i < known->runs->len; i++)
        if (((np_run *)known->runs->pdata[i])->id == id)
            return np_run_ref(known->runs->pdata[i]);
    return NULL;
}

static np_status load_runs(np_store *store, const np_snapshot *known, np_roster_cache *roster,
                           np_snapshot *snapshot, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store,
                       "SELECT run FROM np_snapshot_runs WHERE snapshot = $1 ORDER BY ordinal",
                       NP_VALUES(NP_INT(snapshot->id)), &rows, err));
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        g_autoptr(np_run) run = share_run(known, np_rows_int(rows, row, 0));
        if (run == NULL)
            NP_TRY(np_run_load(store, np_rows_int(rows, row, 0), roster, &run, err));
        np_snapshot_add_run(snapshot, run);
    }
    return NP_OK;
}

static np_status load_notes(np_store *store, const char *text, np_snapshot *snapshot, np_error *err)
{
    g_autoptr(cJSON) notes = NULL;
    NP_TRY(np_stored_json(store, text, &notes, err));
    const cJSON *note;
    cJSON_ArrayForEach (note, notes) {
        if (cJSON_IsString(note))
            np_snapshot_note(snapshot, "%s", note->valuestring);
    }
    return NP_OK;
}

static np_status load_evidence(np_store *store, const char *text, np_snapshot *snapshot,
                               np_error *err)
{
    g_autoptr(cJSON) json = NULL;
    NP_TRY(np_stored_json(store, text, &json, err));
    if (np_evidence_from_json(json, &snapshot->evidence, err) != NP_OK)
        return np_damaged(store, "a snapshot's evidence", err);
    return NP_OK;
}

static np_status load(np_store *store, const char *cluster, int64_t id, const np_snapshot *known,
                      bool with_facts, np_snapshot **out, np_error *err)
{
    g_auto(np_transaction) transaction = {0};
    NP_TRY(np_db_begin(store, NULL, &transaction, err));
    if (id == 0) {
        np_cluster_entry entry;
        NP_TRY(np_store_cluster(store, cluster, &entry, err));
        id = entry.newest;
    }
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(np_db_query(store,
                       "SELECT parent, created, roster, inventory, fabric, notes, evidence"
                       " FROM np_snapshots WHERE id = $1 AND cluster = $2",
                       NP_VALUES(NP_INT(id), NP_TEXT(cluster)), &rows, err));
    if (np_rows_count(rows) == 0)
        return np_error_set(err, NP_ENOTFOUND, "cluster %s has no snapshot %" PRId64, cluster, id);
    g_autoptr(np_snapshot) snapshot = np_snapshot_new(np_rows_int(rows, 0, 1));
    g_auto(np_roster_cache) roster = {0};
    snapshot->id = id;
    snapshot->parent = np_rows_int(rows, 0, 0);
    NP_TRY(load_hosts(store, np_rows_int(rows, 0, 2), &roster, snapshot, err));
    NP_TRY(np_inventory_load(store, np_rows_int(rows, 0, 3), with_facts, snapshot, err));
    if (np_rows_int(rows, 0, 4) != 0)
        NP_TRY(np_fabric_load(store, np_rows_int(rows, 0, 4), snapshot, err));
    NP_TRY(load_notes(store, np_rows_text(rows, 0, 5), snapshot, err));
    NP_TRY(load_evidence(store, np_rows_text(rows, 0, 6), snapshot, err));
    NP_TRY(load_runs(store, known, &roster, snapshot, err));
    *out = g_steal_pointer(&snapshot);
    return NP_OK;
}

np_status np_store_load(np_store *store, const char *cluster, int64_t id, np_snapshot **out,
                        np_error *err)
{
    return load(store, cluster, id, NULL, true, out, err);
}

np_status np_store_load_beside(np_store *store, const char *cluster, int64_t id,
                               const np_snapshot *known, np_snapshot **out, np_error *err)
{
    return load(store, cluster, id, known, true, out, err);
}

np_status np_store_load_without_facts(np_store *store, const char *cluster, int64_t id,
                                      np_snapshot **out, np_error *err)
{
    return load(store, cluster, id, NULL, false, out, err);
}
