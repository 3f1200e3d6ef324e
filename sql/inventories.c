/* All that is known of hosts besides their names. */
#include "sql/parts.h"
#include <math.h>
#include <string.h>

#define LONG_FACT_BYTES 256

/* NULL if nothing is known. */
static cJSON *details_of(const np_host *host)
{
    if (host->aliases.count + host->labels.count + host->nic_count + host->gpu_count == 0)
        return NULL;
    cJSON *details = cJSON_CreateObject();
    cJSON_AddItemToObject(details, "aliases", np_pairs_to_json(&host->aliases));
    cJSON_AddItemToObject(details, "labels", np_pairs_to_json(&host->labels));
    cJSON *nics = cJSON_AddArrayToObject(details, "nics");
    for (uint32_t i = 0; i < host->nic_count; i++) {
        cJSON *nic = np_json_append_object(nics);
        np_json_add_text(nic, "device", host->nics[i].device);
        np_json_add_text(nic, "address", host->nics[i].address);
        np_json_add_known(nic, "line_gbit", host->nics[i].line_gbit);
    }
    cJSON *gpus = cJSON_AddArrayToObject(details, "gpus");
    for (uint32_t i = 0; i < host->gpu_count; i++) {
        cJSON *gpu = np_json_append_object(gpus);
        np_json_add_text(gpu, "uuid", host->gpus[i].uuid);
        np_json_add_text(gpu, "model", host->gpus[i].model);
        np_json_add_known(gpu, "memory_bytes", host->gpus[i].memory_bytes);
    }
    return details;
}

/* Long facts, such as the wiring of the GPUs, are the same on many hosts, and short ones, such as
 * the boot id, are not. NULL if it has none of that kind. */
static cJSON *facts_of(const np_host *host, bool long_ones)
{
    g_autoptr(cJSON) facts = cJSON_CreateObject();
    for (size_t i = 0; i < host->facts.count; i++)
        if ((strlen(host->facts.items[i].value) >= LONG_FACT_BYTES) == long_ones)
            np_json_add_text(facts, host->facts.items[i].key, host->facts.items[i].value);
    return facts->child != NULL ? g_steal_pointer(&facts) : NULL;
}

static void read_details(np_host *host, const cJSON *details)
{
    np_pairs_from_stored(&host->aliases, np_json_get(details, "aliases"));
    np_pairs_from_stored(&host->labels, np_json_get(details, "labels"));
    const cJSON *nics = np_json_get(details, "nics");
    const cJSON *gpus = np_json_get(details, "gpus");
    const cJSON *item;
    cJSON_ArrayForEach (item, nics)
        np_host_add_nic(host, np_json_text(item, "device"), np_json_text(item, "address"),
                        np_json_number(item, "line_gbit", NAN));
    cJSON_ArrayForEach (item, gpus)
        np_host_add_gpu(host, np_json_text(item, "uuid"), np_json_text(item, "model"),
                        np_json_number(item, "memory_bytes", NAN));
}

#define DOCUMENTS_OF(column) "SELECT " column " FROM np_inventory_hosts WHERE inventory = $1"
#define DOCUMENTS "SELECT id, body FROM np_documents WHERE id IN (" DOCUMENTS_OF("details")

static np_status load_documents(np_store *store, int64_t inventory, bool with_facts, np_rows **out,
                                np_error *err)
{
    static const char details[] = DOCUMENTS ")";
    static const char all[] =
        DOCUMENTS " UNION " DOCUMENTS_OF("facts") " UNION " DOCUMENTS_OF("long_facts") ")";
    return np_db_query(store, with_facts ? all : details, NP_VALUES(NP_INT(inventory)), out, err);
}

typedef struct {
    GHashTable *ids;  /* by body */
    GPtrArray *fresh; /* bodies that are not stored yet, numbered on from `last_id` */
    int64_t last_id;
} documents;

/* Takes the JSON over. NULL has the id 0. */
static int64_t document_id(documents *known, cJSON *json)
{
    if (json == NULL)
        return 0;
    g_autofree char *printed = np_json_to_stored(json);
    g_autofree char *body = g_utf8_make_valid(printed, -1);
    size_t id = GPOINTER_TO_SIZE(g_hash_table_lookup(known->ids, body));
    if (id == 0) {
        id = known->last_id + known->fresh->len + 1;
        g_hash_table_insert(known->ids, body, GSIZE_TO_POINTER(id));
        g_ptr_array_add(known->fresh, g_steal_pointer(&body));
    }
    return (int64_t)id;
}

static np_status save_documents(np_store *store, const documents *known, np_error *err)
{
    g_autoptr(np_bulk) bulk = NULL;
    NP_TRY(np_bulk_begin(store, "np_documents (id, body)", &bulk, err));
    for (guint i = 0; i < known->fresh->len; i++)
        NP_TRY(np_bulk_add(
            bulk, NP_VALUES(NP_INT(known->last_id + i + 1), NP_TEXT(known->fresh->pdata[i])), err));
    return np_bulk_end(bulk, err);
}

static void add_host(np_content *content, documents *known, uint32_t index, const np_host *host)
{
    int64_t details = document_id(known, details_of(host));
    int64_t facts = document_id(known, facts_of(host, false));
    int64_t long_facts = document_id(known, facts_of(host, true));
    if (details || facts || long_facts || host->health != NP_HEALTHY || host->health_reason ||
        host->busy)
        np_content_add(content, NP_VALUES(NP_INT(index), NP_TEXT(np_health_names[host->health]),
                                          NP_TEXT(host->health_reason), NP_INT(host->busy),
                                          NP_ID(details), NP_ID(facts), NP_ID(long_facts)));
}

np_status np_inventory_save(np_store *store, const np_snapshot *snapshot, int64_t previous,
                            int64_t *id, np_error *err)
{
    g_autoptr(np_rows) stored = NULL;
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) fresh = g_ptr_array_new_with_free_func(g_free);
    documents known = {ids, fresh};
    NP_TRY(np_db_int(store, "SELECT max(id) FROM np_documents", NULL, &known.last_id, err));
    NP_TRY(load_documents(store, previous, true, &stored, err));
    for (size_t row = 0; row < np_rows_count(stored); row++)
        g_hash_table_insert(ids, (char *)np_rows_text(stored, row, 1),
                            GSIZE_TO_POINTER(np_rows_int(stored, row, 0)));

    g_autoptr(np_content) content = np_content_new();
    np_content_table(content, "np_inventory_hosts (inventory, host, health, health_reason, busy,"
                              " details, facts, long_facts)");
    for (uint32_t i = 0; i < snapshot->hosts->len; i++)
        add_host(content, &known, i, np_snapshot_host(snapshot, i));
    NP_TRY(save_documents(store, &known, err));
    return np_content_save(store, content, "np_inventories", id, err);
}

/* The document that was parsed last, since hosts that are alike share one. */
typedef struct {
    const char *body;
    cJSON *json;
} parsed_document;

static void parsed_document_clear(parsed_document *parsed)
{
    g_clear_pointer(&parsed->json, cJSON_Delete);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(parsed_document, parsed_document_clear)

static np_status parse_document(np_store *store, GHashTable *bodies, int64_t id,
                                parsed_document *parsed, np_error *err)
{
    const char *body = g_hash_table_lookup(bodies, GSIZE_TO_POINTER(id));
    if (body == NULL && id != 0)
        return np_damaged(store, "a host", err);
    if (body == parsed->body)
        return NP_OK;
    parsed_document_clear(parsed);
    parsed->body = body;
    return np_stored_json(store, body, &parsed->json, err);
}

np_status np_inventory_load(np_store *store, int64_t id, bool with_facts, np_snapshot *snapshot,
                            np_error *err)
{
    g_autoptr(np_rows) stored = NULL;
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(load_documents(store, id, with_facts, &stored, err));
    NP_TRY(np_db_query(store,
                       "SELECT host, health, health_reason, busy, details, facts, long_facts"
                       " FROM np_inventory_hosts WHERE inventory = $1",
                       NP_VALUES(NP_INT(id)), &rows, err));
    g_autoptr(GHashTable) bodies = g_hash_table_new(NULL, NULL);
    for (size_t row = 0; row < np_rows_count(stored); row++)
        g_hash_table_insert(bodies, GSIZE_TO_POINTER(np_rows_int(stored, row, 0)),
                            (char *)np_rows_text(stored, row, 1));
    g_auto(parsed_document) details = {0};
    g_auto(parsed_document) facts = {0};
    g_auto(parsed_document) long_facts = {0};
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        uint64_t index = np_rows_int(rows, row, 0);
        int health = np_name_position(np_health_names, np_rows_text(rows, row, 1));
        if (index >= snapshot->hosts->len || health < 0)
            return np_damaged(store, "a host", err);
        NP_TRY(parse_document(store, bodies, np_rows_int(rows, row, 4), &details, err));
        np_host *host = np_snapshot_host(snapshot, index);
        np_host_set_health(host, health, np_rows_text(rows, row, 2));
        host->busy = np_rows_int(rows, row, 3) != 0;
        read_details(host, details.json);
        for (int i = 0; with_facts && i < 2; i++) {
            parsed_document *parsed = i == 0 ? &facts : &long_facts;
            NP_TRY(parse_document(store, bodies, np_rows_int(rows, row, 5 + i), parsed, err));
            np_pairs_from_stored(&host->facts, parsed->json);
        }
    }
    return NP_OK;
}

/* A shorter list repeats its last host. */
#define HOSTS_A_QUERY 16
#define SOME_HOSTS "($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)"

static np_status add_some_facts(np_store *store, np_snapshot *snapshot, const uint32_t *hosts,
                                size_t count, np_error *err)
{
    np_value values[HOSTS_A_QUERY + 2] = {NP_INT(snapshot->id)};
    for (size_t i = 0; i < HOSTS_A_QUERY; i++)
        values[1 + i] = NP_INT(hosts[MIN(i, count - 1)]);
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(
        np_db_query(store,
                    "SELECT host, (SELECT body FROM np_documents WHERE id = facts),"
                    " (SELECT body FROM np_documents WHERE id = long_facts) FROM np_inventory_hosts"
                    " WHERE inventory = (SELECT inventory FROM np_snapshots WHERE id = $1)"
                    " AND coalesce(facts, long_facts) IS NOT NULL AND host IN " SOME_HOSTS,
                    values, &rows, err));
    for (size_t row = 0; row < np_rows_count(rows); row++) {
        uint64_t host = np_rows_int(rows, row, 0);
        if (host >= snapshot->hosts->len)
            return np_damaged(store, "a host", err);
        for (int column = 1; column <= 2; column++) {
            g_autoptr(cJSON) facts = NULL;
            NP_TRY(np_stored_json(store, np_rows_text(rows, row, column), &facts, err));
            np_pairs_from_stored(&np_snapshot_host(snapshot, host)->facts, facts);
        }
    }
    return NP_OK;
}

np_status np_store_add_facts(np_store *store, np_snapshot *snapshot, const uint32_t *hosts,
                             size_t count, np_error *err)
{
    g_auto(np_transaction) transaction = {0};
    NP_TRY(np_db_begin(store, NULL, &transaction, err));
    for (size_t first = 0; first < count; first += HOSTS_A_QUERY)
        NP_TRY(add_some_facts(store, snapshot, hosts + first, count - first, err));
    return NP_OK;
}
