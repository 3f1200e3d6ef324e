/* Where an operation works: a store, a cluster and a snapshot of it. One thread uses a context.
 *
 * A user need not name a cluster. Hosts that are stored then join the cluster that has mostly the
 * same ones, or else start a new one, and reading takes the cluster that was last saved to. */
#pragma once

#include "base/progress.h"
#include "sql/pool.h"

#define NP_DEFAULT_TENANT "default"

struct np_network;

struct np_queue;

/* What a server does for the operations that it runs. Each call may swap the context's store. */
typedef struct {
    /* The settled cluster's snapshot and its network of default samples, from a cache. Either
     * result may be NULL. */
    np_status (*load)(void *self, np_snapshot **snapshot, struct np_network **network,
                      np_error *err);
    np_status (*await_turn)(void *self, np_error *err); /* before work that may take long */
    const struct np_queue *queue;                       /* which measures for it */
    void *self;
} np_server_hooks;

typedef struct {
    np_store *store;
    char *cluster;         /* NULL until it is named or chosen */
    int64_t snapshot_id;   /* 0: the newest */
    np_progress *progress; /* borrowed; may be NULL */
    np_snapshot *cached;   /* NULL, or a snapshot of this store that need not be read again */

    /* The caller. All of it is borrowed. */
    const char *tenant;            /* NULL for NP_DEFAULT_TENANT */
    bool confined;                 /* to that tenant's records and pools, being no administrator */
    const char *allocation;        /* the Slurm host list that stands in for --hosts, or NULL */
    const np_server_hooks *server; /* NULL outside a server */
} np_context;

/* The only tenant whose records the caller may see, or NULL for all. */
static inline const char *np_context_confinement(const np_context *context)
{
    return context->confined ? context->tenant : NULL;
}

/* Whether netplace made this cluster's name up, as no user named one. */
bool np_cluster_is_unnamed(const char *name);

/* Where netplace keeps the user's own files. It may not exist yet. Free with g_free. */
char *np_state_folder(void);

/* `db`, or NETPLACE_DB, or else a file in the user's state folder. Free with g_free. */
NP_CHECKED np_status np_context_location(const char *db, char **out, np_error *err);

/* `db` may be NULL, as above. A NULL `cluster` is NETPLACE_CLUSTER, or else left to be chosen. */
NP_CHECKED np_status np_context_open(const char *db, const char *cluster, int64_t snapshot_id,
                                     np_progress *progress, np_context **out, np_error *err);
void np_context_free(np_context *context);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_context, np_context_free)

/* Call before work that may take long. In a server it fails if too many requests are at such work.
 */
NP_CHECKED np_status np_context_await_turn(np_context *context, np_error *err);

/* The settled cluster's entry, without its name. NP_ENOTFOUND says what to run first. */
NP_CHECKED np_status np_context_cluster(np_context *context, np_cluster_entry *out, np_error *err);

/* Loads the chosen snapshot, and settles the cluster. NP_ENOTFOUND says what to run first. */
NP_CHECKED np_status np_context_load(np_context *context, np_snapshot **out, np_error *err);

/* The same, as np_store_load_beside. */
NP_CHECKED np_status np_context_load_beside(np_context *context, int64_t id,
                                            const np_snapshot *known, np_snapshot **out,
                                            np_error *err);

/* As np_store_load_without_facts. */
NP_CHECKED np_status np_context_load_without_facts(np_context *context, np_snapshot **out,
                                                   np_error *err);

/* np_store_clusters. NP_ENOTFOUND for an empty store, which is likely the wrong one. */
NP_CHECKED np_status np_context_clusters(const np_context *context, GArray **out, np_error *err);

/* Settles the cluster as np_context_load does, for work that needs no snapshot. */
NP_CHECKED np_status np_context_settle(np_context *context, np_error *err);

/* Settles the cluster to read, unless it is settled already: the one that has the most of the
 * hosts. Where none has any of these very names, they match as in np_listed_match. It stays
 * unsettled if that finds none either. */
NP_CHECKED np_status np_context_choose(np_context *context, const char *const *hosts, size_t count,
                                       np_error *err);

/* The same, by the very names of a snapshot's hosts, for work that will store them. */
NP_CHECKED np_status np_context_choose_like(np_context *context, const np_snapshot *snapshot,
                                            np_error *err);

/* Settles the cluster to record these hosts in: the one with mostly the same, by their identities
 * as well as their names, or else a new one. */
NP_CHECKED np_status np_context_choose_for(np_context *context, const np_snapshot *snapshot,
                                           np_error *err);

/* Gives a snapshot that is not stored yet the labels that were set for its hosts. If it has no
 * pools and a tenant does, its hosts also keep the pools that they had. */
NP_CHECKED np_status np_context_apply_labels(const np_context *context, np_snapshot *snapshot,
                                             np_error *err);

/* Makes each host with the label NP_LABEL_DRAINED unhealthy, whatever was measured, and one that
 * has lost it healthy again. Saving does this too. */
void np_apply_drains(np_snapshot *snapshot);

/* Saves the snapshot as the cluster's newest, choosing the cluster by its hosts if need be. If the
 * store fails, new measurements are tried again for a while, and then written to a file. */
NP_CHECKED np_status np_context_save(np_context *context, np_snapshot *snapshot, np_error *err);

/* Takes the lock of the settled cluster: hold it while probing, and from loading a snapshot until
 * its extension is saved. NP_ECONFLICT after `wait_s`. */
NP_CHECKED np_status np_context_lock(np_context *context, const char *purpose, double wait_s,
                                     np_lock **out, np_error *err);
