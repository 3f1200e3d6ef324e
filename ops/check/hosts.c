#include "base/hostfile.h"
#include "base/hostlist.h"
#include "base/units.h"
#include "matrix/history/age.h"
#include "matrix/history/match.h"
#include "matrix/merge.h"
#include "ops/check/steps.h"
#include "ops/place/occupancy.h"

static np_host *add_copy(np_snapshot *snapshot, const np_host *original)
{
    np_host *host = np_snapshot_host(snapshot, np_snapshot_add_host(snapshot, original->name));

    /* The snapshot's index points at the name that it made. */
    g_autoptr(np_host) copy = np_host_copy(original);
    np_host empty = *host;
    *host = *copy;
    *copy = empty;
    copy->name = host->name;
    host->name = empty.name;
    return host;
}

static void add_known_host(np_snapshot *snapshot, const np_host *then, const np_host *now)
{
    np_host *host = add_copy(snapshot, now->health == NP_UNREACHABLE ? then : now);

    /* A check tests no GPU and knows no promise, so it cannot clear what `accept` found. */
    bool returned = g_str_has_prefix(then->health_reason ?: "", NP_FAILED_ACCEPTANCE);
    const np_host *judged = returned && then->health >= now->health ? then : now;
    np_host_set_health(host, judged->health, judged->health_reason);
    host->busy = then->busy;
    np_pairs_set_all(&host->labels, &then->labels);
    np_pairs_set_all(&host->labels, &now->labels);
    np_pairs_set_all(&host->aliases, &then->aliases);
    np_pairs_set_all(&host->aliases, &now->aliases);
}

static void note_hosts(np_snapshot *snapshot, const GPtrArray *names, const char *what)
{
    g_autofree char *list = np_hostlist_compress((const char *const *)names->pdata, names->len);
    if (names->len > 0)
        np_snapshot_note(snapshot, "%s: %.300s.", what, list);
}

static void note_unplaced(np_snapshot *snapshot)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        if (snapshot->fabric->ports[np_fabric_port(snapshot->fabric, host, 0)].parent == NP_NONE &&
            np_snapshot_host(snapshot, host)->health != NP_UNREACHABLE)
            g_ptr_array_add(names, np_snapshot_host(snapshot, host)->name);
    note_hosts(snapshot, names, "New hosts, which are probed once no host is busy or degraded");
}

np_snapshot *np_check_extend(const np_snapshot *last, const np_snapshot *live,
                             double forget_after_s)
{
    np_snapshot *snapshot = np_snapshot_new(np_date_now());
    snapshot->parent = last->id;
    snapshot->evidence = last->evidence;
    g_autofree uint32_t *same = np_same_hosts(last, live);
    g_autofree int64_t *dates = np_host_measured_dates(last);
    g_autofree uint32_t *old_host = g_new(uint32_t, last->hosts->len + live->hosts->len);
    g_autoptr(GPtrArray) forgotten = g_ptr_array_new();
    for (uint32_t host = 0; host < last->hosts->len; host++) {
        const np_host *then = np_snapshot_host(last, host);
        old_host[snapshot->hosts->len] = host;
        if (same[host] != NP_NONE)
            add_known_host(snapshot, then, np_snapshot_host(live, same[host]));
        else if (np_snapshot_find_host(live, then->name) != NP_NONE)
            continue;
        else if ((double)(snapshot->created - dates[host]) < forget_after_s)
            add_copy(snapshot, then);
        else
            g_ptr_array_add(forgotten, then->name);
    }
    for (uint32_t host = 0; host < live->hosts->len; host++)
        if (np_snapshot_find_host(snapshot, np_snapshot_host(live, host)->name) == NP_NONE) {
            old_host[snapshot->hosts->len] = NP_NONE;
            snapshot->evidence.cut_short |= last->evidence.loaded;
            add_copy(snapshot, np_snapshot_host(live, host));
        }
    for (guint i = 0; i < last->runs->len; i++)
        np_snapshot_add_run(snapshot, last->runs->pdata[i]);
    note_hosts(snapshot, forgotten, "No longer listed, and dropped");
    if (last->fabric == NULL)
        return snapshot;
    np_snapshot_set_fabric(snapshot, np_fabric_remap(last->fabric, old_host, snapshot->hosts->len));
    note_unplaced(snapshot);
    return snapshot;
}

static void mark(np_guard *guard, uint32_t host, const char *reason)
{
    if (host != NP_NONE && guard->busy[host] == NULL)
        guard->busy[host] = g_strdup(reason);
}

static np_status mark_listed(const GArray *listed, np_guard *guard, np_error *err)
{
    /* A scheduler may spell a name otherwise, and its job must be spared all the same. */
    g_autoptr(np_snapshot) named = np_snapshot_new(0);
    for (guint i = 0; i < listed->len; i++)
        np_snapshot_add_host(named, g_array_index(listed, np_listed_host, i).name);
    g_autofree uint32_t *hosts = np_snapshot_match_hosts(guard->snapshot, named);
    guint found = 0;
    for (guint i = 0; i < named->hosts->len; i++) {
        found += hosts[i] != NP_NONE;
        mark(guard, hosts[i], "--busy lists it");
    }
    if (found == 0)
        return np_error_set(err, NP_EINVAL,
                            "--busy: none of its hosts, such as %s, is in the cluster",
                            g_array_index(listed, np_listed_host, 0).name);
    return NP_OK;
}

static np_status mark_reserved(void *context, np_guard *guard, np_error *err)
{
    g_autofree bool *held = NULL;
    NP_TRY(np_held_hosts(context, guard->snapshot, &held, err));
    for (uint32_t host = 0; host < guard->snapshot->hosts->len; host++)
        if (held[host])
            mark(guard, host, "it is reserved");
    return NP_OK;
}

np_status np_check_mark_busy(np_context *context, const GArray *listed, np_guard *guard,
                             np_error *err)
{
    guard->consult = mark_reserved;
    guard->source = context;
    if (listed != NULL && listed->len > 0)
        NP_TRY(mark_listed(listed, guard, err));
    for (uint32_t i = 0; i < guard->snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(guard->snapshot, i);
        if (host->busy)
            mark(guard, i, "it is declared busy");
        else if (guard->inner_host[i] == NP_NONE && host->health != NP_UNREACHABLE)
            mark(guard, i, "it is not listed, so it may be running a job");
    }
    return NP_OK;
}
