#include "sql/acceptances.h"

#include "sql/records.h"
#include <inttypes.h>

#define LIST "SELECT id, cluster, snapshot, created, verdict, summary, returned FROM np_acceptances"
#define NEWEST " ORDER BY id DESC LIMIT $2"
#define FIELDS "id cluster snapshot @created verdict summary {returned"

np_status np_store_save_acceptance(np_store *store, const np_snapshot *snapshot,
                                   const cJSON *returned, cJSON *result, np_error *err)
{
    g_autofree char *hosts = np_json_print(returned, false);
    g_autofree char *text = np_json_print(result, false);
    int64_t id = 0;
    NP_TRY(np_db_int(store,
                     "INSERT INTO np_acceptances (cluster, snapshot, created, verdict, summary,"
                     " returned, result) VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
                     NP_VALUES(NP_TEXT(np_json_text(result, "cluster")), NP_INT(snapshot->id),
                               NP_INT(snapshot->created), NP_TEXT(np_json_text(result, "verdict")),
                               NP_TEXT(np_json_text(result, "summary")), NP_TEXT(hosts),
                               NP_TEXT(text)),
                     &id, err));
    cJSON_AddNumberToObject(result, "id", (double)id);
    return NP_OK;
}

np_status np_store_acceptance(np_store *store, const char *cluster, int64_t id, cJSON **out,
                              np_error *err)
{
    g_autoptr(cJSON) row = NULL;
    NP_TRY(np_db_record(store, "SELECT result FROM np_acceptances WHERE cluster = $1 AND id = $2",
                        NP_VALUES(NP_TEXT(cluster), NP_INT(id)), "{result", &row, err));
    if (row == NULL)
        return np_error_set(err, NP_ENOTFOUND, "cluster %s has no acceptance %" PRId64, cluster,
                            id);
    *out = cJSON_DetachItemFromObjectCaseSensitive(row, "result");
    cJSON_AddNumberToObject(*out, "id", (double)id);
    return NP_OK;
}

np_status np_store_acceptances(np_store *store, const char *cluster, int64_t before, uint32_t limit,
                               cJSON **out, np_error *err)
{
    np_value below = NP_INT(before != 0 ? before : INT64_MAX);
    if (cluster == NULL)
        return np_db_records(store, LIST " WHERE id < $1" NEWEST, NP_VALUES(below, NP_INT(limit)),
                             FIELDS, out, err);
    return np_db_records(store, LIST " WHERE id < $1 AND cluster = $3" NEWEST,
                         NP_VALUES(below, NP_INT(limit), NP_TEXT(cluster)), FIELDS, out, err);
}
