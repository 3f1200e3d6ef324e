/* The parts that a snapshot is stored in. All of these run inside a transaction. */
#pragma once

#include "sql/db.h"

#define NP_SNAPSHOT_SCOPE "snapshots"

/* Rows that are stored once for each content. Add them, then find or store the whole. */
typedef struct np_content np_content;
np_content *np_content_new(void);
void np_content_free(np_content *content);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_content, np_content_free)

/* Starts the rows of a bulk target, whose first column takes the content's id. */
void np_content_table(np_content *content, const char *target);

/* The other columns of a row. Text and blobs must outlive the content. */
void np_content_add(np_content *content, const np_value *values);

/* `index` is the table of ids and digests. */
NP_CHECKED np_status np_content_save(np_store *store, const np_content *content, const char *index,
                                     int64_t *id, np_error *err);

/* For what the database holds, but netplace never wrote. */
#define np_damaged(store, what, err)                                                               \
    np_error_set(err, NP_ESTORE, "%s is damaged: it holds %s that cannot be read",                 \
                 np_store_name(store), what)

/* Damage, unless the first `columns` of every row are text. */
NP_CHECKED np_status np_rows_need_text(np_store *store, const np_rows *rows, int columns,
                                       const char *what, np_error *err);

/* The position of a stored name among `names`, which end with NULL; -1 if it is not there. */
int np_name_position(const char *const *names, const char *name);

/* Stored JSON; NULL text gives NULL. */
NP_CHECKED np_status np_stored_json(np_store *store, const char *text, cJSON **out, np_error *err);

/* Takes the JSON over. Free with g_free. */
char *np_json_to_stored(cJSON *json);
void np_pairs_from_stored(np_pairs *pairs, const cJSON *object);

/* A roster's rows are a name and an identity. */
NP_CHECKED np_status np_roster_save(np_store *store, const np_run_host *hosts, size_t count,
                                    int64_t *id, np_error *err);

/* Documents that the inventory `previous` holds are shared with it. */
NP_CHECKED np_status np_inventory_save(np_store *store, const np_snapshot *snapshot,
                                       int64_t previous, int64_t *id, np_error *err);
NP_CHECKED np_status np_inventory_load(np_store *store, int64_t id, bool with_facts,
                                       np_snapshot *snapshot, np_error *err);

NP_CHECKED np_status np_fabric_save(np_store *store, const np_fabric *fabric, int64_t *id,
                                    np_error *err);
NP_CHECKED np_status np_fabric_load(np_store *store, int64_t id, np_snapshot *snapshot,
                                    np_error *err);

/* The roster that was read last, since most runs of a snapshot share one. Zeroed is empty. */
typedef struct {
    int64_t id;
    np_rows *rows;
} np_roster_cache;

NP_CHECKED np_status np_roster_fetch(np_store *store, int64_t id, np_roster_cache *cache,
                                     np_error *err);
void np_roster_cache_clear(np_roster_cache *cache);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_roster_cache, np_roster_cache_clear)

NP_CHECKED np_status np_run_save(np_store *store, const char *cluster, const np_run *run,
                                 int64_t *id, np_error *err);
NP_CHECKED np_status np_run_load(np_store *store, int64_t id, np_roster_cache *roster, np_run **out,
                                 np_error *err);
NP_CHECKED np_status np_run_delete(np_store *store, int64_t id, np_error *err);

NP_CHECKED np_status np_samples_save(np_store *store, int64_t id, const np_run *run, np_error *err);
NP_CHECKED np_status np_samples_load(np_store *store, np_run *run, np_error *err);

NP_CHECKED np_status np_cluster_add(np_store *store, const char *cluster, np_error *err);
NP_CHECKED np_status np_labels_save(np_store *store, const char *cluster, const char *host,
                                    const cJSON *labels, np_error *err);

/* The queries that np_store_read_ahead shares with the calls that it answers. */
extern const char np_token_query[], np_any_token_query[], np_cluster_query[], np_holders_query[],
    np_tenants_query[];
