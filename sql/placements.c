#include "sql/placements.h"

#include "sql/records.h"
#include <inttypes.h>

static np_status end_hold(np_store *store, int64_t id, const char *state, int64_t at, np_error *err)
{
    NP_TRY(
        np_db_run(store, "DELETE FROM np_holds WHERE placement = $1", NP_VALUES(NP_INT(id)), err));
    return np_db_run(
        store, "UPDATE np_placements SET state = $2, expires = $3 WHERE id = $1 AND state = 'held'",
        NP_VALUES(NP_INT(id), NP_TEXT(state), NP_INT(at)), err);
}

np_status np_store_with_holds(np_store *store, int64_t now,
                              np_status (*work)(void *self, np_error *err), void *self,
                              np_error *err)
{
    g_auto(np_transaction) transaction = {0};
    g_autoptr(np_rows) held = NULL;
    NP_TRY(np_db_begin(store, "holds", &transaction, err));
    NP_TRY(np_db_query(store, "SELECT id, expires FROM np_placements WHERE state = 'held'", NULL,
                       &held, err));
    for (size_t row = 0; row < np_rows_count(held); row++)
        if (np_rows_int(held, row, 1) <= now)
            NP_TRY(end_hold(store, np_rows_int(held, row, 0), "expired", np_rows_int(held, row, 1),
                            err));
    NP_TRY(work(self, err));
    return np_db_commit(&transaction, err);
}

static np_status add_holds(np_store *store, const np_new_placement *placement, int64_t id,
                           np_error *err)
{
    g_autoptr(np_bulk) bulk = NULL;
    NP_TRY(np_bulk_begin(store, "np_holds (cluster, host, placement)", &bulk, err));
    for (const cJSON *host = placement->hosts->child; host != NULL; host = host->next)
        NP_TRY(np_bulk_add(
            bulk, NP_VALUES(NP_TEXT(placement->cluster), NP_TEXT(host->valuestring), NP_INT(id)),
            err));
    return np_bulk_end(bulk, err);
}

np_status np_store_add_placement(np_store *store, const np_new_placement *placement, int64_t *id,
                                 np_error *err)
{
    bool holds = placement->expires != 0;
    g_autofree char *options = np_json_print(placement->options, false);
    g_autofree char *tags = np_json_print(placement->tags, false);
    g_autofree char *hosts = np_json_print(placement->hosts, false);
    g_autofree char *identities =
        placement->identities != NULL ? np_json_print(placement->identities, false) : NULL;
    g_autofree char *traffic = np_json_print(placement->traffic, false);
    g_autofree char *result = np_json_print(placement->result, false);
    if (holds && placement->replaces != 0)
        NP_TRY(end_hold(store, placement->replaces, "replaced", placement->created, err));
    NP_TRY(np_db_int(
        store,
        "INSERT INTO np_placements (cluster, tenant, snapshot, created, state, expires,"
        " replaces, idempotency_key, options, tags, hosts, traffic, result, identities,"
        " spare_count)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)"
        " RETURNING id",
        NP_VALUES(
            NP_TEXT(placement->cluster), NP_TEXT(placement->tenant), NP_INT(placement->snapshot),
            NP_INT(placement->created), NP_TEXT(holds ? "held" : "advice"),
            NP_INT(holds ? placement->expires : placement->created), NP_ID(placement->replaces),
            NP_TEXT(placement->key), NP_TEXT(options), NP_TEXT(tags), NP_TEXT(hosts),
            NP_TEXT(traffic), NP_TEXT(result), NP_TEXT(identities), NP_INT(placement->spare_count)),
        id, err));
    return holds ? add_holds(store, placement, *id, err) : NP_OK;
}

/* "+ 0" and "||" leave the planner only the index of held placements, whatever it believes of a
 * table that may grow by thousands of rows a second. */
np_status np_store_holders(np_store *store, const char *cluster, int64_t now, cJSON **out,
                           np_error *err)
{
    return np_db_records(store,
                         "SELECT id, tenant, CASE WHEN cluster = $1 THEN hosts END, identities,"
                         " traffic FROM np_placements WHERE state = 'held' AND expires + 0 > $2"
                         " AND (cluster || '' = $1 OR identities IS NOT NULL) ORDER BY id + 0",
                         NP_VALUES(NP_TEXT(cluster), NP_INT(now)),
                         "id tenant ?{hosts ?{identities {traffic", out, err);
}

np_status np_store_count_held(np_store *store, const char *tenant, int64_t except, int64_t now,
                              int64_t *out, np_error *err)
{
    return np_db_int(store,
                     "SELECT count(*) FROM reservations"
                     " WHERE tenant = coalesce($1, tenant) AND placement <> $2 AND expires > $3",
                     NP_VALUES(NP_TEXT(tenant), NP_INT(except), NP_INT(now)), out, err);
}

np_status np_store_find_placement(np_store *store, const char *cluster, const char *tenant,
                                  const char *key, int64_t *id, np_error *err)
{
    return np_db_int(store,
                     "SELECT id FROM np_placements"
                     " WHERE cluster = $1 AND tenant = $2 AND idempotency_key = $3",
                     NP_VALUES(NP_TEXT(cluster), NP_TEXT(tenant), NP_TEXT(key)), id, err);
}

#define FIELDS "id cluster tenant snapshot @created state ?@expires ?replaces {tags"
#define COLUMNS                                                                                    \
    "id, cluster, tenant, snapshot, created,"                                                      \
    " CASE WHEN state = 'held' AND expires <= $3 THEN 'expired' ELSE state END,"                   \
    " CASE WHEN state <> 'advice' THEN expires END, replaces, tags"
#define VISIBLE " FROM np_placements WHERE cluster = $1 AND tenant = coalesce($2, tenant)"

np_status np_store_placement(np_store *store, const char *cluster, const char *tenant, int64_t id,
                             int64_t now, cJSON **out, np_error *err)
{
    NP_TRY(np_db_record(store, "SELECT " COLUMNS ", options, result" VISIBLE " AND id = $4",
                        NP_VALUES(NP_TEXT(cluster), NP_TEXT(tenant), NP_INT(now), NP_INT(id)),
                        FIELDS " {options {result", out, err));
    if (*out == NULL)
        return np_error_set(err, NP_ENOTFOUND, "cluster %s has no placement %" PRId64, cluster, id);
    return NP_OK;
}

static void set_spares_apart(cJSON *record)
{
    g_autoptr(cJSON) count = cJSON_DetachItemFromObjectCaseSensitive(record, "spare_count");
    cJSON *hosts = cJSON_GetObjectItemCaseSensitive(record, "hosts");
    cJSON *spares = cJSON_AddArrayToObject(record, "spares");
    cJSON *spare = cJSON_GetArrayItem(hosts, cJSON_GetArraySize(hosts) - count->valueint);
    for (cJSON *next; spare != NULL; spare = next) {
        next = spare->next;
        cJSON_AddItemToArray(spares, cJSON_DetachItemViaPointer(hosts, spare));
    }
}

#define LISTED "SELECT " COLUMNS ", hosts, spare_count" VISIBLE
#define PAGE " AND id < $4 ORDER BY id DESC LIMIT $5"

np_status np_store_placements(np_store *store, const char *cluster, const char *tenant,
                              bool only_held, int64_t before, uint32_t limit, int64_t now,
                              cJSON **out, np_error *err)
{
    const char *sql =
        only_held ? LISTED " AND state = 'held' AND expires + 0 > $3" PAGE : LISTED PAGE;
    NP_TRY(np_db_records(store, sql,
                         NP_VALUES(NP_TEXT(cluster), NP_TEXT(tenant), NP_INT(now),
                                   NP_INT(before != 0 ? before : INT64_MAX), NP_INT(limit)),
                         FIELDS " {hosts spare_count", out, err));
    for (cJSON *record = (*out)->child; record != NULL; record = record->next)
        set_spares_apart(record);
    return NP_OK;
}

np_status np_store_renew(np_store *store, int64_t id, int64_t expires, np_error *err)
{
    return np_db_run(store,
                     "UPDATE np_placements SET expires = $2 WHERE id = $1 AND state = 'held'",
                     NP_VALUES(NP_INT(id), NP_INT(expires)), err);
}

np_status np_store_release(np_store *store, int64_t id, int64_t now, np_error *err)
{
    return end_hold(store, id, "released", now, err);
}

np_status np_store_forget_placements(np_store *store, int64_t before, np_error *err)
{
    return np_db_run(store,
                     "DELETE FROM np_placements WHERE id IN (SELECT id FROM np_placements"
                     " WHERE expires < $1 AND state <> 'held' LIMIT 50000)",
                     NP_VALUES(NP_INT(before)), err);
}
