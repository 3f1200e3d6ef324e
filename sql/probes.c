#include "sql/probes.h"

#include "sql/records.h"
#include <inttypes.h>

#define COLUMNS                                                                                    \
    "id, cluster, created, state, attempt, stage, fraction, error, options, result, operation, "   \
    "code"
#define FIELDS                                                                                     \
    "id cluster @created state attempt ?stage ?fraction ?error {options ?{result operation ?code"
#define CLAIMABLE                                                                                  \
    " WHERE cluster = $1 AND state IN ('queued', 'running')"                                       \
    " AND (state = 'queued' OR heartbeat < $2)"

np_status np_store_queue_probe(np_store *store, const char *cluster, const char *operation,
                               const cJSON *options, int64_t now, cJSON **out, np_error *err)
{
    g_autofree char *text = np_json_print(options, false);
    np_status status =
        np_db_record(store,
                     "INSERT INTO np_probes (cluster, options, created, state, operation)"
                     " VALUES ($1, $2, $3, 'queued', $4) RETURNING " COLUMNS,
                     NP_VALUES(NP_TEXT(cluster), NP_TEXT(text), NP_INT(now), NP_TEXT(operation)),
                     FIELDS, out, err);
    if (status == NP_ECONFLICT)
        return np_error_set(err, status, "cluster %s is being measured already", cluster);
    return status;
}

np_status np_store_probe(np_store *store, const char *cluster, int64_t id, cJSON **out,
                         np_error *err)
{
    NP_TRY(np_db_record(store, "SELECT " COLUMNS " FROM np_probes WHERE cluster = $1 AND id = $2",
                        NP_VALUES(NP_TEXT(cluster), NP_INT(id)), FIELDS, out, err));
    if (*out == NULL)
        return np_error_set(err, NP_ENOTFOUND, "cluster %s has no probe %" PRId64, cluster, id);
    return NP_OK;
}

np_status np_store_probes(np_store *store, const char *cluster, int64_t before, uint32_t limit,
                          cJSON **out, np_error *err)
{
    return np_db_records(
        store,
        "SELECT " COLUMNS
        " FROM np_probes WHERE cluster = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        NP_VALUES(NP_TEXT(cluster), NP_INT(before != 0 ? before : INT64_MAX), NP_INT(limit)),
        FIELDS, out, err);
}

np_status np_store_cancel_probe(np_store *store, const char *cluster, int64_t id, np_error *err)
{
    return np_db_run(store,
                     "UPDATE np_probes SET state = 'cancelled'"
                     " WHERE cluster = $1 AND id = $2 AND state IN ('queued', 'running')",
                     NP_VALUES(NP_TEXT(cluster), NP_INT(id)), err);
}

np_status np_store_claim_probe(np_store *store, const char *cluster, int64_t now, cJSON **out,
                               np_error *err)
{
    /* Looking first spares SQLite a write lock on every poll. */
    np_value silent_since = NP_INT(now - NP_PROBE_SILENCE_S);
    int64_t id = 0;
    *out = NULL;
    NP_TRY(np_db_int(store, "SELECT id FROM np_probes" CLAIMABLE,
                     NP_VALUES(NP_TEXT(cluster), silent_since), &id, err));
    if (id == 0)
        return NP_OK;
    NP_TRY(np_db_run(store,
                     "UPDATE np_probes SET state = 'failed',"
                     " error = 'each server that ran it died'" CLAIMABLE
                     " AND state = 'running' AND attempt >= $3",
                     NP_VALUES(NP_TEXT(cluster), silent_since, NP_INT(NP_PROBE_ATTEMPTS)), err));
    return np_db_record(store,
                        "UPDATE np_probes SET state = 'running', attempt = attempt + 1,"
                        " heartbeat = $3" CLAIMABLE " RETURNING " COLUMNS,
                        NP_VALUES(NP_TEXT(cluster), silent_since, NP_INT(now)), FIELDS, out, err);
}

np_status np_store_update_probe(np_store *store, const cJSON *claim, const np_probe_update *update,
                                int64_t now, np_error *err)
{
    g_autofree char *result = update->result ? np_json_print(update->result, false) : NULL;
    int64_t id = 0;
    NP_TRY(np_db_int(
        store,
        "UPDATE np_probes SET state = $3, stage = $4, fraction = $5, error = $6,"
        " result = $7, heartbeat = $8, code = $9"
        " WHERE id = $1 AND attempt = $2 AND state = 'running' RETURNING id",
        NP_VALUES(
            NP_INT(np_json_number(claim, "id", 0)), NP_INT(np_json_number(claim, "attempt", 0)),
            NP_TEXT(update->state), NP_TEXT(update->stage), NP_REAL(update->fraction),
            NP_TEXT(update->error ? update->error->message : NULL), NP_TEXT(result), NP_INT(now),
            NP_TEXT(update->error ? np_status_code(update->error->status) : NULL)),
        &id, err));
    return id != 0 ? NP_OK : np_error_set(err, NP_ECONFLICT, "the probe was cancelled");
}
