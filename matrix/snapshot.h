/* What is known of a cluster at one time: hosts, runs and a fabric. Once stored it never changes,
 * and concurrent readers are safe. */
#pragma once

#include "matrix/evidence.h"
#include "matrix/fabric.h"
#include "matrix/run.h"

typedef struct {
    int64_t id;     /* the store's; 0 until stored */
    int64_t parent; /* the snapshot that it extends, or 0 */
    int64_t created;
    GPtrArray *hosts;  /* np_host, in the order that the user gave */
    GPtrArray *runs;   /* np_run, oldest first */
    np_fabric *fabric; /* over these hosts; NULL where no wiring is known */
    GPtrArray *notes;  /* sentences for the user: what is missing, assumed or in dispute */
    np_evidence evidence;
    GHashTable *host_index;
    GHashTable *twin_index; /* stored hosts whose names are other spellings of an earlier one */
} np_snapshot;

np_snapshot *np_snapshot_new(int64_t created);

/* A new snapshot with copies of the hosts and the fabric, that shares the runs. */
np_snapshot *np_snapshot_extend(const np_snapshot *parent, int64_t created);
np_snapshot *np_snapshot_ref(np_snapshot *snapshot);
void np_snapshot_unref(np_snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_snapshot, np_snapshot_unref)

/* Finds this very spelling, or adds it. Add every host before the fabric, or remap the fabric
 * afterwards. */
uint32_t np_snapshot_add_host(np_snapshot *snapshot, const char *name);

/* By name, in any letter case; NP_NONE if it is not there. */
uint32_t np_snapshot_find_host(const np_snapshot *snapshot, const char *name);

static inline np_host *np_snapshot_host(const np_snapshot *snapshot, uint32_t host)
{
    return g_ptr_array_index(snapshot->hosts, host);
}

/* Whether any switch is known. */
static inline bool np_snapshot_is_wired(const np_snapshot *snapshot)
{
    return snapshot->fabric != NULL && snapshot->fabric->switch_count > 0;
}

/* Takes a reference of its own. */
void np_snapshot_add_run(np_snapshot *snapshot, np_run *run);

/* Takes the fabric over. */
void np_snapshot_set_fabric(np_snapshot *snapshot, np_fabric *fabric);
void np_snapshot_note(np_snapshot *snapshot, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* For each of a run's hosts, the snapshot's host, or NP_NONE where it has left or another machine
 * now has its name. Free with g_free. */
uint32_t *np_snapshot_map_hosts(const np_snapshot *snapshot, const np_run *run);
