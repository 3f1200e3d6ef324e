#include "sql/placements.h"

#include "sql/parts.h"
#include "sql/records.h"
#include <inttypes.h>
#include <string.h>

const char *const np_record_state_names[] = {"advice",  "held",     "released",
                                             "expired", "replaced", NULL};

/* A stored np_uplink_load is an array of these. */
enum { POSITION, RAIL, STEPS, UP_GBIT, DOWN_GBIT, TERMS };

np_record *np_record_new(void)
{
    np_record *record = g_new0(np_record, 1);
    record->hosts = g_ptr_array_new_with_free_func(g_free);
    record->identities = g_ptr_array_new_with_free_func(g_free);
    record->traffic = g_array_new(false, false, sizeof(np_uplink_load));
    return record;
}

void np_record_free(np_record *record)
{
    if (record == NULL)
        return;
    g_free(record->cluster);
    g_free(record->tenant);
    g_free(record->key);
    np_pairs_clear(&record->tags);
    g_ptr_array_unref(record->hosts);
    g_ptr_array_unref(record->identities);
    g_array_unref(record->traffic);
    cJSON_Delete(record->options);
    cJSON_Delete(record->answer);
    g_free(record->printed_answer);
    g_free(record);
}

static np_status end_hold(np_store *store, int64_t id, np_record_state state, int64_t at,
                          np_error *err)
{
    NP_TRY(
        np_db_run(store, "DELETE FROM np_holds WHERE placement = $1", NP_VALUES(NP_INT(id)), err));
    return np_db_run(
        store, "UPDATE np_placements SET state = $2, expires = $3 WHERE id = $1 AND state = 'held'",
        NP_VALUES(NP_INT(id), NP_TEXT(np_record_state_names[state]), NP_INT(at)), err);
}

np_status np_store_with_holds(np_store *store, np_status (*work)(void *self, np_error *err),
                              void *self, np_error *err)
{
    g_auto(np_transaction) transaction = {0};
    g_autoptr(np_rows) held = NULL;
    int64_t now = 0;
    NP_TRY(np_db_begin(store, "holds", &transaction, err));
    NP_TRY(np_store_now(store, &now, err));
    NP_TRY(np_db_query(store, "SELECT id, expires FROM np_placements WHERE state = 'held'", NULL,
                       &held, err));
    for (size_t row = 0; row < np_rows_count(held); row++)
        if (np_rows_int(held, row, 1) <= now)
            NP_TRY(end_hold(store, np_rows_int(held, row, 0), NP_RECORD_EXPIRED,
                            np_rows_int(held, row, 1), err));
    NP_TRY(work(self, err));
    return np_db_commit(&transaction, err);
}

static np_status add_holds(np_store *store, const np_record *record, np_error *err)
{
    g_autoptr(np_bulk) bulk = NULL;
    NP_TRY(np_bulk_begin(store, "np_holds (cluster, host, placement)", &bulk, err));
    for (guint i = 0; i < record->hosts->len; i++)
        NP_TRY(np_bulk_add(bulk,
                           NP_VALUES(NP_TEXT(record->cluster), NP_TEXT(record->hosts->pdata[i]),
                                     NP_INT(record->id)),
                           err));
    return np_bulk_end(bulk, err);
}

static char *traffic_to_stored(const GArray *traffic)
{
    g_autoptr(cJSON) array = cJSON_CreateArray();
    for (guint i = 0; i < traffic->len; i++) {
        const np_uplink_load *load = &g_array_index(traffic, np_uplink_load, i);
        double terms[TERMS] = {load->position, load->rail, load->steps, load->up_gbit,
                               load->down_gbit};
        cJSON_AddItemToArray(array, cJSON_CreateDoubleArray(terms, TERMS));
    }
    return np_json_print(array, false);
}

np_status np_store_add_record(np_store *store, np_record *record, np_error *err)
{
    bool holds = record->state == NP_RECORD_HELD;
    g_assert(holds || record->state == NP_RECORD_ADVICE);
    g_autoptr(cJSON) tag_object = np_pairs_to_json(&record->tags);
    g_autofree char *tags = np_json_print(tag_object, false);
    g_autofree char *options = np_json_print(record->options, false);
    g_autofree char *hosts = np_texts_to_stored(record->hosts);
    g_autofree char *identities =
        record->identities->len > 0 ? np_texts_to_stored(record->identities) : NULL;
    g_autofree char *traffic = traffic_to_stored(record->traffic);
    g_free(record->printed_answer);
    const char *answer = record->printed_answer = np_json_print(record->answer, false);
    if (holds && record->replaces != 0)
        NP_TRY(end_hold(store, record->replaces, NP_RECORD_REPLACED, record->created, err));

    /* Advice without a key that is stored twice is only an id that nobody was told. */
    NP_TRY((holds || record->key != NULL ? np_db_int : np_db_insert_together)(
        store,
        "INSERT INTO np_placements (cluster, tenant, snapshot, created, state, expires,"
        " replaces, idempotency_key, options, tags, hosts, traffic, result, identities,"
        " spare_count)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)"
        " RETURNING id",
        NP_VALUES(NP_TEXT(record->cluster), NP_TEXT(record->tenant), NP_INT(record->snapshot),
                  NP_INT(record->created), NP_TEXT(np_record_state_names[record->state]),
                  NP_INT(record->expires), NP_ID(record->replaces), NP_TEXT(record->key),
                  NP_TEXT(options), NP_TEXT(tags), NP_TEXT(hosts), NP_TEXT(traffic),
                  NP_TEXT(answer), NP_TEXT(identities), NP_INT(record->spare_count)),
        &record->id, err));
    return holds ? add_holds(store, record, err) : NP_OK;
}

/* Every query of records selects these, and then the five that follow, or NULL for each. */
#define SELECT_RECORDS                                                                             \
    "SELECT cluster, tenant, state, hosts, id, snapshot, created, expires, replaces, "             \
    "spare_count, "
enum { CLUSTER, TENANT, STATE, HOSTS, ID, SNAPSHOT, CREATED, EXPIRES, REPLACES, SPARE_COUNT };
enum { TAGS = SPARE_COUNT + 1, OPTIONS, ANSWER, IDENTITIES, TRAFFIC };

static np_status read_traffic(np_store *store, const char *stored, GArray *traffic, np_error *err)
{
    g_autoptr(cJSON) array = NULL;
    NP_TRY(np_stored_json(store, stored, &array, err));
    const cJSON *item;
    cJSON_ArrayForEach (item, array) {
        double terms[TERMS] = {0};
        const cJSON *term = item->child;
        for (int i = 0; i < TERMS && term != NULL; i++, term = term->next)
            terms[i] = CLAMP(term->valuedouble, 0, UINT32_MAX);
        np_uplink_load load = {(uint32_t)terms[POSITION], (uint32_t)terms[RAIL],
                               (uint32_t)terms[STEPS], terms[UP_GBIT], terms[DOWN_GBIT]};
        g_array_append_val(traffic, load);
    }
    return NP_OK;
}

static np_status read_record(np_store *store, const np_rows *rows, size_t row, int64_t now,
                             np_record *record, np_error *err)
{
    g_autoptr(cJSON) tags = NULL;
    NP_TRY(np_stored_json(store, np_rows_text(rows, row, TAGS), &tags, err));
    NP_TRY(np_stored_json(store, np_rows_text(rows, row, OPTIONS), &record->options, err));
    NP_TRY(np_stored_json(store, np_rows_text(rows, row, ANSWER), &record->answer, err));
    NP_TRY(np_texts_from_stored(store, np_rows_text(rows, row, HOSTS), record->hosts, err));
    NP_TRY(
        np_texts_from_stored(store, np_rows_text(rows, row, IDENTITIES), record->identities, err));
    NP_TRY(read_traffic(store, np_rows_text(rows, row, TRAFFIC), record->traffic, err));
    np_pairs_from_stored(&record->tags, tags);
    record->cluster = g_strdup(np_rows_text(rows, row, CLUSTER));
    record->tenant = g_strdup(np_rows_text(rows, row, TENANT));
    record->id = np_rows_int(rows, row, ID);
    record->snapshot = np_rows_int(rows, row, SNAPSHOT);
    record->created = np_rows_int(rows, row, CREATED);
    record->expires = np_rows_int(rows, row, EXPIRES);
    record->replaces = np_rows_int(rows, row, REPLACES);
    record->spare_count = (uint32_t)np_rows_int(rows, row, SPARE_COUNT);
    int state = np_name_position(np_record_state_names, np_rows_text(rows, row, STATE));
    if (state < 0 || record->spare_count >= record->hosts->len ||
        g_ptr_array_find(record->hosts, NULL, NULL))
        return np_damaged(store, "a record", err);
    record->state = state == NP_RECORD_HELD && record->expires <= now ? NP_RECORD_EXPIRED
                                                                      : (np_record_state)state;
    return NP_OK;
}

static np_status query_records(np_store *store, const char *sql, const np_value *values,
                               int64_t now, GPtrArray **out, np_error *err)
{
    g_autoptr(np_rows) rows = NULL;
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func((GDestroyNotify)np_record_free);
    NP_TRY(np_db_query(store, sql, values, &rows, err));
    NP_TRY(np_rows_need_text(store, rows, HOSTS + 1, "a record", err));
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        g_ptr_array_add(records, np_record_new());
        NP_TRY(read_record(store, rows, row, now, records->pdata[row], err));
    }
    *out = g_steal_pointer(&records);
    return NP_OK;
}

/* "+ 0" leaves the planner only the index of held placements, whatever it believes of a table that
 * may grow by thousands of rows a second. */
#define HELD " FROM np_placements WHERE state = 'held' AND expires + 0 > $1"

const char np_holders_query[] =
    SELECT_RECORDS "NULL, NULL, NULL, identities, traffic" HELD " ORDER BY id + 0";

void np_store_read_ahead(np_store *store, const char *cluster, const char *digest, int64_t now)
{
    int64_t stores_now = 0;
    if (np_store_now(store, &stores_now, &(np_error){0}) != NP_OK)
        return;
    const np_value none[] = {{NP_DB_END}};
    const np_statement queries[] = {
        {digest != NULL ? np_token_query : np_any_token_query,
         digest != NULL ? NP_VALUES(NP_TEXT(digest), NP_INT(now)) : none},
        {np_cluster_query, NP_VALUES(NP_TEXT(cluster))},
        {np_holders_query, NP_VALUES(NP_INT(stores_now))},
        {np_tenants_query, none},
    };
    np_db_read_ahead(store, queries, G_N_ELEMENTS(queries));
}

np_status np_store_holders(np_store *store, GPtrArray **out, np_error *err)
{
    int64_t now = 0;
    NP_TRY(np_store_now(store, &now, err));
    return query_records(store, np_holders_query, NP_VALUES(NP_INT(now)), now, out, err);
}

np_status np_store_count_held(np_store *store, const char *tenant, int64_t except, int64_t *out,
                              np_error *err)
{
    int64_t now = 0;
    NP_TRY(np_store_now(store, &now, err));
    return np_db_int(store,
                     "SELECT count(*) FROM reservations"
                     " WHERE tenant = coalesce($1, tenant) AND placement <> $2 AND expires > $3",
                     NP_VALUES(NP_TEXT(tenant), NP_INT(except), NP_INT(now)), out, err);
}

np_status np_store_find_key(np_store *store, const char *cluster, const char *tenant,
                            const char *key, int64_t *id, np_error *err)
{
#define KEYED "SELECT id FROM np_placements WHERE tenant = $1 AND idempotency_key = $2"
    if (cluster == NULL)
        return np_db_int(store, KEYED " ORDER BY id + 0 DESC",
                         NP_VALUES(NP_TEXT(tenant), NP_TEXT(key)), id, err);
    return np_db_int(store, KEYED " AND cluster = $3",
                     NP_VALUES(NP_TEXT(tenant), NP_TEXT(key), NP_TEXT(cluster)), id, err);
}

np_status np_store_find_successor(np_store *store, int64_t replaced, int64_t *id, np_error *err)
{
    int64_t now = 0;
    NP_TRY(np_store_now(store, &now, err));
    return np_db_int(store,
                     "WITH RECURSIVE chain (latest, earlier) AS (SELECT id, replaces" HELD
                     " UNION SELECT latest, replaces FROM chain JOIN np_placements ON id = earlier)"
                     " SELECT latest FROM chain WHERE earlier = $2",
                     NP_VALUES(NP_INT(now), NP_INT(replaced)), id, err);
}

np_status np_store_record(np_store *store, const char *tenant, int64_t id, np_record **out,
                          np_error *err)
{
    g_autoptr(GPtrArray) found = NULL;
    int64_t now = 0;
    NP_TRY(np_store_now(store, &now, err));
    NP_TRY(query_records(store,
                         SELECT_RECORDS "tags, options, result, NULL, NULL FROM np_placements"
                                        " WHERE id = $1 AND tenant = coalesce($2, tenant)",
                         NP_VALUES(NP_INT(id), NP_TEXT(tenant)), now, &found, err));
    if (found->len == 0)
        return np_error_set(err, NP_ENOTFOUND, "there is no placement %" PRId64, id);
    const np_record *record = found->pdata[0];
    if (!cJSON_IsObject(record->options) || !cJSON_IsObject(record->answer))
        return np_damaged(store, "a record", err);
    *out = g_ptr_array_steal_index(found, 0);
    return NP_OK;
}

/* With no tag, just the comma, which every record has. */
static char *tag_as_stored(const np_record_query *query)
{
    g_autoptr(cJSON) object = cJSON_CreateObject();
    if (query->tag_key != NULL)
        np_json_add_text(object, query->tag_key, query->tag_value);
    g_autofree char *text = np_json_print(object, false);
    return g_strdup_printf(",%.*s", (int)strlen(text) - 2, text + 1);
}

np_status np_store_records(np_store *store, const np_record_query *query, GPtrArray **out,
                           np_error *err)
{
#define LISTED SELECT_RECORDS "tags, NULL, NULL, NULL, NULL"
#define WANTED " AND tenant = coalesce($3, tenant) AND replace(" MEMBERS ", $5, '') <> " MEMBERS
#define MEMBERS "',' || substr(tags, 2)" /* each tag as ,"KEY":"VALUE" */
    static const char all[] = LISTED " FROM np_placements WHERE cluster = $2" WANTED
                                     " AND id < $4 ORDER BY id DESC LIMIT $1";
    static const char held[] = LISTED HELD " AND cluster = coalesce($2, cluster)" WANTED
                                           " AND id + 0 < $4 ORDER BY id + 0 DESC LIMIT $6";
    g_assert(query->only_held || query->cluster != NULL);
    int64_t now = 0;
    NP_TRY(np_store_now(store, &now, err));
    np_value cluster = NP_TEXT(query->cluster), tenant = NP_TEXT(query->tenant);
    np_value before = NP_INT(query->before ?: INT64_MAX), limit = NP_INT(query->limit);
    g_autofree char *member = tag_as_stored(query);
    np_value tag = NP_TEXT(member);
    if (query->only_held)
        return query_records(store, held,
                             NP_VALUES(NP_INT(now), cluster, tenant, before, tag, limit), now, out,
                             err);
    return query_records(store, all, NP_VALUES(limit, cluster, tenant, before, tag), now, out, err);
}

np_status np_store_renew(np_store *store, np_record *record, int64_t ttl_s, np_error *err)
{
    NP_TRY(np_store_now(store, &record->expires, err));
    record->expires += ttl_s;
    return np_db_run(store,
                     "UPDATE np_placements SET expires = $2 WHERE id = $1 AND state = 'held'",
                     NP_VALUES(NP_INT(record->id), NP_INT(record->expires)), err);
}

np_status np_store_release(np_store *store, np_record *record, np_error *err)
{
    NP_TRY(np_store_now(store, &record->expires, err));
    record->state = NP_RECORD_RELEASED;
    return end_hold(store, record->id, record->state, record->expires, err);
}

np_status np_store_forget_records(np_store *store, int64_t age_s, np_error *err)
{
    int64_t now = 0;
    NP_TRY(np_store_now(store, &now, err));
    return np_db_run(store,
                     "DELETE FROM np_placements WHERE id IN (SELECT id FROM np_placements"
                     " WHERE expires < $1 AND state <> 'held' LIMIT 50000)",
                     NP_VALUES(NP_INT(now - age_s)), err);
}
