/* Rosters, which name hosts, and inventories, which describe them. */
#include "sql/parts.h"
#include <math.h>
#include <string.h>

#define LONG_FACT_BYTES 256

np_status np_roster_save(np_store *store, const np_run_host *hosts, size_t count, int64_t *id,
                         np_error *err)
{
    g_autoptr(np_content) content = np_content_new();
    np_content_table(content, "np_roster_hosts (roster, host, name, identity)");
    for (size_t i = 0; i < count; i++)
        np_content_add(content,
                       NP_VALUES(NP_INT(i), NP_TEXT(hosts[i].name), NP_TEXT(hosts[i].identity)));
    return np_content_save(store, content, "np_rosters", id, err);
}

np_status np_roster_fetch(np_store *store, int64_t id, np_roster_cache *cache, np_error *err)
{
    if (cache->rows != NULL && cache->id == id)
        return NP_OK;
    np_roster_cache_clear(cache);
    cache->id = id;
    NP_TRY(np_db_query(store,
                       "SELECT name, identity FROM np_roster_hosts WHERE roster = $1 ORDER BY host",
                       NP_VALUES(NP_INT(id)), &cache->rows, err));
    return np_rows_need_text(store, cache->rows, 1, "a list of hosts", err);
}

void np_roster_cache_clear(np_roster_cache *cache)
{
    g_clear_pointer(&cache->rows, np_rows_free);
}

static void add_number(cJSON *object, const char *key, double number)
{
    if (isfinite(number))
        cJSON_AddNumberToObject(object, key, number);
}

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
        add_number(nic, "line_gbit", host->nics[i].line_gbit);
    }
    cJSON *gpus = cJSON_AddArrayToObject(details, "gpus");
    for (uint32_t i = 0; i < host->gpu_count; i++) {
        cJSON *gpu = np_json_append_object(gpus);
        np_json_add_text(gpu, "uuid", host->gpus[i].uuid);
        np_json_add_text(gpu, "model", host->gpus[i].model);
        add_number(gpu, "memory_bytes", host->gpus[i].memory_bytes);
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

static np_status load_documents(np_store *store, int64_t inventory, np_rows **out, np_error *err)
{
    return np_db_query(store,
                       "SELECT id, body FROM np_documents WHERE id IN"
                       " (SELECT details FROM np_inventory_hosts WHERE inventory = $1"
                       "  UNION SELECT facts FROM np_inventory_hosts WHERE inventory = $1"
                       "  UNION SELECT long_facts FROM np_inventory_hosts WHERE inventory = $1)",
                       NP_VALUES(NP_INT(inventory)), out, err);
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
    NP_TRY(load_documents(store, previous, &stored, err));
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

np_status np_inventory_load(np_store *store, int64_t id, np_snapshot *snapshot, np_error *err)
{
    g_autoptr(np_rows) stored = NULL;
    g_autoptr(np_rows) rows = NULL;
    NP_TRY(load_documents(store, id, &stored, err));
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
        NP_TRY(parse_document(store, bodies, np_rows_int(rows, row, 5), &facts, err));
        NP_TRY(parse_document(store, bodies, np_rows_int(rows, row, 6), &long_facts, err));
        np_host *host = np_snapshot_host(snapshot, index);
        np_host_set_health(host, health, np_rows_text(rows, row, 2));
        host->busy = np_rows_int(rows, row, 3) != 0;
        read_details(host, details.json);
        np_pairs_from_stored(&host->facts, facts.json);
        np_pairs_from_stored(&host->facts, long_facts.json);
    }
    return NP_OK;
}
