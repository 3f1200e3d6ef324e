/* Clusters and their snapshots, in SQLite or PostgreSQL. A store is one connection: use it from
 * one thread at a time. Ids count from 1 across the whole store, and are never used again. */
#pragma once

#include "base/progress.h"
#include "matrix/snapshot.h"

#define NP_MAX_CLUSTER_NAME 63

typedef struct np_store np_store;

/* `location` is a SQLite file, which is made if it is missing, or a postgresql:// URL. An older
 * schema is migrated, and a newer one is refused. */
NP_CHECKED np_status np_store_open(const char *location, np_store **out, np_error *err);

/* For one that was opened before, and so is lost if it is missing. */
NP_CHECKED np_status np_store_reopen(const char *location, np_store **out, np_error *err);

void np_store_close(np_store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_store, np_store_close)

/* Makes a small change and takes it back, which a read-only store or a full disk refuses. */
NP_CHECKED np_status np_store_try_write(np_store *store, np_error *err);

/* Seconds since 1970 by the database server's clock, so that all of its users agree on when a hold
 * ends. A SQLite file has no clock, so there it is this machine's. */
NP_CHECKED np_status np_store_now(np_store *store, int64_t *out, np_error *err);

/* Reads, in one round trip, what serving a placement in this cluster begins with: the token of this
 * digest at `now`, or with NULL whether there are any; the cluster; the holders; and the tenants.
 * The calls that ask for those next are answered from it. */
void np_store_read_ahead(np_store *store, const char *cluster, const char *digest, int64_t now);

/* The location without its password, for messages. Borrowed. */
const char *np_store_name(const np_store *store);

/* Letters, digits and "._-", starting with a letter or a digit. */
NP_CHECKED np_status np_cluster_name_check(const char *name, np_error *err);

/* Saves the snapshot, whole or not at all, as the cluster's newest, and sets its id and those of
 * its runs. A run that has an id is shared, not written again. A snapshot with a parent is refused
 * with NP_ECONFLICT if another has been saved since, unless `may_fork`. */
NP_CHECKED np_status np_store_save(np_store *store, const char *cluster, np_snapshot *snapshot,
                                   bool may_fork, np_error *err);

/* The same, and at once sets a host's labels for all later snapshots. `labels` is an object of
 * texts, in which a null takes a label off. */
NP_CHECKED np_status np_store_save_labelled(np_store *store, const char *cluster,
                                            np_snapshot *snapshot, const char *host,
                                            const cJSON *labels, np_error *err);

/* An `id` of 0 is the cluster's newest. NP_ENOTFOUND if there is none. */
NP_CHECKED np_status np_store_load(np_store *store, const char *cluster, int64_t id,
                                   np_snapshot **out, np_error *err);

/* The same, but runs that `known` holds are shared with it and not read again. For walking through
 * history. `known` may be NULL, and otherwise comes from this database. */
NP_CHECKED np_status np_store_load_beside(np_store *store, const char *cluster, int64_t id,
                                          const np_snapshot *known, np_snapshot **out,
                                          np_error *err);

/* The hosts' facts can be most of a snapshot, and a placement needs only those of the hosts that it
 * chose. Such a snapshot must not be extended, nor shared before its facts are added. */
NP_CHECKED np_status np_store_load_without_facts(np_store *store, const char *cluster, int64_t id,
                                                 np_snapshot **out, np_error *err);
NP_CHECKED np_status np_store_add_facts(np_store *store, np_snapshot *snapshot,
                                        const uint32_t *hosts, size_t count, np_error *err);

/* The cluster that a snapshot belongs to. Free with g_free. */
NP_CHECKED np_status np_store_cluster_of(np_store *store, int64_t id, char **out, np_error *err);

typedef struct {
    char *name;
    int64_t newest;  /* a snapshot's id */
    int64_t created; /* that snapshot's date */
    uint32_t host_count;
    int64_t baseline; /* the pinned snapshot, or 0 */
} np_cluster_entry;

/* np_cluster_entry for each cluster that has a snapshot, the last one saved to first. */
NP_CHECKED np_status np_store_clusters(np_store *store, GArray **out, np_error *err);

/* One of those. The entry's name is NULL. */
NP_CHECKED np_status np_store_cluster(np_store *store, const char *cluster, np_cluster_entry *out,
                                      np_error *err);

/* The names and identities in a snapshot, as np_run_host elements, without loading the rest. */
NP_CHECKED np_status np_store_host_names(np_store *store, int64_t id, GArray **out, np_error *err);

typedef struct {
    int64_t id, parent, created;
    uint32_t host_count, run_count;
    np_run_kind kind; /* of its newest run; an import if it has none */
} np_snapshot_entry;

/* np_snapshot_entry for at most `limit` snapshots with ids below `before`, newest first. Zero
 * sets no bound for either. */
NP_CHECKED np_status np_store_snapshots(np_store *store, const char *cluster, int64_t before,
                                        uint32_t limit, GArray **out, np_error *err);

/* Pins the snapshot that checks compare with; 0 unpins. */
NP_CHECKED np_status np_store_pin_baseline(np_store *store, const char *cluster, int64_t id,
                                           np_error *err);

/* Deletes snapshots, and the runs and host records that no other uses. The newest and the pinned
 * one are kept even if they are listed. `deleted` may be NULL. */
NP_CHECKED np_status np_store_delete(np_store *store, const char *cluster, const int64_t *ids,
                                     size_t count, size_t *deleted, np_error *err);

/* Keeps what an unfinished run has measured so far, in place of what was kept for the cluster
 * before, and leaves the run's id at 0. NULL only drops what was kept. */
NP_CHECKED np_status np_store_keep_unfinished(np_store *store, const char *cluster,
                                              const np_run *run, np_error *err);

/* That run, with an id of 0, or NULL if there is none. */
NP_CHECKED np_status np_store_load_unfinished(np_store *store, const char *cluster, np_run **out,
                                              np_error *err);

/* Excludes other holders on every machine, and frees itself when its process dies. */
typedef struct np_lock np_lock;

/* NP_ECONFLICT, naming the holder, if it is still taken after `wait_s`. `purpose` is a word such
 * as "probe". The lock does not use `store` afterwards. `work` may be NULL; cancelling it ends
 * the wait, and it is cancelled should the lock be lost. */
NP_CHECKED np_status np_store_lock(np_store *store, const char *cluster, const char *purpose,
                                   double wait_s, np_progress *work, np_lock **out, np_error *err);
void np_lock_release(np_lock *lock);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_lock, np_lock_release)
