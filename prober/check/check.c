#include "prober/check/check.h"

#include "base/units.h"
#include "matrix/history/prune.h"

np_status np_check_run(np_check *check, np_error *err)
{
    np_snapshot *snapshot = check->snapshot;
    const np_engine *engine = &check->guard->engine;
    uint32_t links = np_fabric_link_count(snapshot->fabric);
    check->links = g_new0(np_link_check, links);
    check->changed = g_new0(bool, links);
    check->changes = np_changes_new();
    check->run = np_run_new(NP_RUN_CHECK, engine->name, engine->transport, snapshot->created);
    np_pairs_set(&check->run->facts, "netplace", NP_VERSION);
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        np_run_add_host(check->run, np_snapshot_host(snapshot, host)->name,
                        np_snapshot_host(snapshot, host)->identity);

    np_progress_step(check->progress, "looking for running jobs", 0);
    if (!check->guard->just_looked)
        NP_TRY(np_guard_look(check->guard, err));
    if (check->windows[NP_WATCH_WINDOWS - 1] != NULL)
        np_check_watched(check);
    NP_TRY(np_check_links(check, err));
    NP_TRY(np_check_pairs(check, err));
    np_progress_step(check->progress, "checking", 1);
    if (np_progress_cancelled(check->progress))
        return np_error_set(err, NP_EINTERRUPTED, "interrupted; nothing was stored");
    np_check_latency(check);
    np_check_hosts(check);
    np_snapshot_add_run(snapshot, check->run);
    np_snapshot_prune(snapshot, check->changed);
    return NP_OK;
}

void np_check_clear(np_check *check)
{
    g_free(check->links);
    g_free(check->changed);
    g_clear_pointer(&check->changes, g_array_unref);
    np_run_unref(check->run);
}
