#include "cloud/sweep.h"

#include "base/http.h"
#include "base/units.h"
#include <math.h>

#define LISTING_PATIENCE_S 15.0
#define DETACH_PATIENCE_S 600.0
#define FIRST_POLL_S 0.05
#define MAX_POLL_S 5.0

typedef struct {
    GHashTable *seen, *done; /* IDs of live instances; and of all that was released */
    bool committed;
    unsigned detaching;
    bool took_instances;
} sweep_state;

bool np_sweep_spares(const np_sweep *sweep, const np_instance *instance, bool committed)
{
    bool kept = instance->keep == NP_KEPT ||
                (instance->keep == NP_CHOSEN && (committed || sweep->committed)) ||
                (sweep->spared != NULL && g_hash_table_contains(sweep->spared, instance->id));
    return kept && (!sweep->kept_too || instance->kind == NP_CLOUD_DISK);
}

bool np_sweep_finds_costs(const np_sweep *sweep, const GPtrArray *listed)
{
    for (guint i = 0; i < listed->len; i++) {
        const np_instance *instance = listed->pdata[i];
        if (!np_sweep_spares(sweep, instance, sweep->committed) &&
            (instance->kind != NP_CLOUD_INSTANCE || instance->state != NP_ENDING))
            return true;
    }
    return false;
}

static void record(GPtrArray *released, const GPtrArray *victims)
{
    for (guint i = 0; released != NULL && i < victims->len; i++) {
        const np_instance *victim = victims->pdata[i];
        np_instance *copy = np_instances_add(released, victim->id, NULL);
        copy->lease = g_strdup(victim->lease);
        copy->kind = victim->kind;
    }
}

static np_status sweep_once(np_cloud *cloud, const np_sweep *sweep, sweep_state *state,
                            GPtrArray *released, np_error *err)
{
    g_autoptr(GPtrArray) listed = NULL;
    np_cloud_query query = {.lease = sweep->lease, .leftovers = sweep->leftovers};
    NP_TRY(np_cloud_list(cloud, &query, &listed, err));
    state->committed |= np_instances_committed(listed);
    state->detaching = 0;
    state->took_instances = false;
    g_autoptr(GPtrArray) victims = g_ptr_array_new();
    for (guint i = 0; i < listed->len; i++) {
        np_instance *instance = listed->pdata[i];
        if (instance->kind == NP_CLOUD_INSTANCE)
            g_hash_table_add(state->seen, g_strdup(instance->id));
        if (np_sweep_spares(sweep, instance, state->committed))
            continue;
        if (instance->state == NP_ENDING) {
            state->detaching += instance->kind != NP_CLOUD_INSTANCE;
        } else if (g_hash_table_add(state->done, g_strdup(instance->id))) {
            g_ptr_array_add(victims, instance);
            state->took_instances |= instance->kind == NP_CLOUD_INSTANCE;
        }
    }
    if (!sweep->dry_run)
        NP_TRY(np_cloud_release(cloud, victims, err));
    record(released, victims);
    return NP_OK;
}

np_status np_cloud_sweep(np_cloud *cloud, const np_sweep *sweep, GPtrArray *released, np_error *err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) done = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    sweep_state state = {.seen = seen, .done = done};
    double started = np_clock();
    for (unsigned polls = 0;; polls++) {
        NP_TRY(sweep_once(cloud, sweep, &state, released, err));
        if (sweep->dry_run)
            return NP_OK;
        /* What they leave behind shows only now. */
        if (state.took_instances && sweep->leftovers && np_cloud_has_tags(cloud))
            continue;
        double waited = np_clock() - started;
        bool unlisted = g_hash_table_size(seen) < sweep->expected;
        if (!(unlisted && waited < LISTING_PATIENCE_S) &&
            !(state.detaching > 0 && waited < DETACH_PATIENCE_S))
            break;
        np_progress_step(cloud->progress,
                         unlisted ? "waiting for the cloud to list every instance"
                                  : "waiting for disks and NICs to come free",
                         NAN);
        NP_TRY(np_pause(fmin(FIRST_POLL_S * exp2(polls), MAX_POLL_S), NULL, err));
    }
    if (g_hash_table_size(seen) < sweep->expected || state.detaching > 0)
        np_progress_note(cloud->progress,
                         "more of the lease %s may turn up; run netplace cloud gc later",
                         sweep->lease);
    return NP_OK;
}
