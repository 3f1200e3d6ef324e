#include "ops/probe/part.h"

#include "base/hostlist.h"
#include "base/units.h"
#include "matrix/history/match.h"
#include "matrix/listed.h"
#include "ops/check/steps.h"
#include "ops/place/occupancy.h"
#include "sql/placements.h"
#include <math.h>
#include <string.h>

static bool is_tree(const np_fabric *fabric)
{
    return fabric != NULL && fabric->kind == NP_FABRIC_TREE;
}

/* How many ports of a host are below a switch. */
static uint32_t ports_below(const np_fabric *fabric, uint32_t host, uint32_t at)
{
    uint32_t count = 0;
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++)
        count += np_fabric_below(fabric, np_fabric_port(fabric, host, rail), at);
    return count;
}

static bool is_attached(const np_fabric *fabric, uint32_t host)
{
    return fabric->ports[np_fabric_port(fabric, host, 0)].parent != NP_NONE;
}

/* A job's traffic may go anywhere, to storage too. One whose place is unknown could be below any
 * switch. */
static bool *switches_above(const np_fabric *fabric, const bool *held)
{
    bool *above = g_new0(bool, fabric->switch_count + 1);
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        if (!held[port / fabric->rail_count])
            continue;
        if (!is_attached(fabric, port / fabric->rail_count))
            return memset(above, true, fabric->switch_count);
        for (uint32_t at = fabric->ports[port].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent)
            above[at] = true;
    }
    return above;
}

/* No flow crosses an uplink if all of the hosts are below it, or none is. */
static void keep_off_uplink(const np_fabric *fabric, uint32_t at, bool *clear)
{
    bool all_below = true;
    for (uint32_t host = 0; host < fabric->host_count && all_below; host++)
        all_below = !clear[host] || ports_below(fabric, host, at) == fabric->rail_count;
    for (uint32_t host = 0; host < fabric->host_count && !all_below; host++)
        clear[host] = clear[host] && ports_below(fabric, host, at) == 0;
}

/* By host of `known`. Without a tree, any two flows may share a link. */
static bool *clear_of(const np_snapshot *known, const bool *held, const np_snapshot *wanted)
{
    const np_fabric *fabric = known->fabric;
    bool *clear = g_new0(bool, known->hosts->len);
    if (!is_tree(fabric))
        return clear;
    for (uint32_t host = 0; host < known->hosts->len; host++)
        clear[host] = !held[host] && is_attached(fabric, host) &&
                      np_snapshot_find_host(wanted, np_snapshot_host(known, host)->name) != NP_NONE;
    g_autofree bool *above = switches_above(fabric, held);
    for (uint32_t at = 0; at < fabric->switch_count; at++)
        if (above[at] && fabric->switches[at].uplink.parent != NP_NONE)
            keep_off_uplink(fabric, at, clear);
    return clear;
}

np_status np_probe_clear_hosts(np_context *context, const np_snapshot *known,
                               const np_snapshot *wanted, np_snapshot **out, np_error *err)
{
    g_autofree bool *clear = NULL; /* NULL while nothing is reserved */
    if (known != NULL) {
        g_autofree bool *held = NULL;
        NP_TRY(np_held_hosts(context, known, &held, err));
        if (memchr(held, true, known->hosts->len) != NULL)
            clear = clear_of(known, held, wanted);
    }
    np_snapshot *hosts = *out = np_snapshot_new(np_date_now());
    for (uint32_t i = 0; i < wanted->hosts->len; i++) {
        const np_host *host = np_snapshot_host(wanted, i);
        uint32_t same = clear != NULL ? np_snapshot_find_host(known, host->name) : NP_NONE;
        if (clear == NULL || (same != NP_NONE && clear[same]))
            np_pairs_set_all(
                &np_snapshot_host(hosts, np_snapshot_add_host(hosts, host->name))->labels,
                &host->labels);
    }
    return NP_OK;
}

static np_status refuse_reserved_in(np_context *context, const char *const *names,
                                    const np_snapshot *wanted, np_error *err)
{
    int64_t held = 0;
    NP_TRY(np_store_count_held(context->store, NULL, 0, &held, err));
    if (held == 0)
        return NP_OK;
    NP_TRY(np_context_choose(context, names, wanted->hosts->len, err));
    if (context->cluster == NULL)
        return NP_OK;
    g_autoptr(np_snapshot) known = NULL;
    np_status status = np_context_load(context, &known, err);
    if (status != NP_OK)
        return status == NP_ENOTFOUND ? NP_OK : status;
    g_autoptr(np_snapshot) clear = NULL;
    g_autoptr(np_snapshot) respelt = np_snapshot_new(0);
    g_auto(GStrv) spelt = np_listed_respell(known, (char *const *)names);
    for (char **name = spelt; *name != NULL; name++)
        np_snapshot_add_host(respelt, *name);
    NP_TRY(np_probe_clear_hosts(context, known, respelt, &clear, err));
    g_autoptr(GPtrArray) barred = g_ptr_array_new();
    for (uint32_t i = 0; i < wanted->hosts->len; i++)
        if (np_snapshot_find_host(known, spelt[i]) != NP_NONE &&
            np_snapshot_find_host(clear, spelt[i]) == NP_NONE)
            g_ptr_array_add(barred, (char *)names[i]);
    if (barred->len == 0)
        return NP_OK;
    g_autofree char *list = np_hostlist_compress((const char *const *)barred->pdata, barred->len);
    return np_error_because(
        err, NP_ECONFLICT, NP_REASON_RESERVED,
        "measuring would slow running jobs, since reservations hold these hosts "
        "or may share their links: %.200s. Leave them out, run netplace check "
        "instead, or give --despite-reservations",
        list);
}

np_status np_probe_refuse_reserved(const np_context *context, const np_snapshot *wanted,
                                   np_error *err)
{

    g_autofree const char **names = g_new0(const char *, wanted->hosts->len + 1);
    for (uint32_t i = 0; i < wanted->hosts->len; i++)
        names[i] = np_snapshot_host(wanted, i)->name;

    /* The cluster that knows these hosts need not be the one that their probe is stored in. */
    np_context reader = {.store = context->store, .cluster = g_strdup(context->cluster)};
    np_status status = refuse_reserved_in(&reader, names, wanted, err);
    g_free(reader.cluster);
    return status;
}

/* Both are over the same hosts. A port that only `other` has attached joins its neighbours there.
 */
static void graft(np_fabric *base, const np_fabric *other, bool other_is_newer)
{
    uint32_t ports = np_fabric_uplink(base, 0);
    g_autofree uint32_t *same_switch = g_new(uint32_t, other->switch_count + 1);
    memset(same_switch, 0xff, other->switch_count * sizeof *same_switch);
    for (uint32_t port = 0; port < ports; port++)
        if (other->ports[port].parent != NP_NONE && base->ports[port].parent != NP_NONE)
            same_switch[other->ports[port].parent] = base->ports[port].parent;
    for (uint32_t port = 0; port < ports; port++) {
        uint32_t parent = base->ports[port].parent;
        if (other->ports[port].parent == NP_NONE || (parent != NP_NONE && !other_is_newer))
            continue;
        base->ports[port] = other->ports[port];
        base->ports[port].parent =
            parent != NP_NONE ? parent : same_switch[other->ports[port].parent];
    }
}

static void join_fabrics(np_snapshot *joined, const np_snapshot *probed, bool rewire)
{
    g_autofree uint32_t *same = np_same_hosts(joined, probed);
    g_autoptr(np_fabric) found = np_fabric_remap(probed->fabric, same, joined->hosts->len);
    bool alike = is_tree(joined->fabric) && joined->fabric->rail_count == found->rail_count;
    if (alike)
        graft(rewire ? found : joined->fabric, rewire ? joined->fabric : found, !rewire);
    if (!rewire)
        return;
    np_snapshot_set_fabric(joined, g_steal_pointer(&found));
    joined->evidence = probed->evidence;
    joined->evidence.cut_short = true; /* the hosts that were kept took no part */
}

/* Else each probe would make the cluster slower to load. */
static void drop_repeated_probes(np_snapshot *joined, const np_snapshot *probed)
{
    for (guint i = joined->runs->len; i-- > 0;) {
        const np_run *run = joined->runs->pdata[i];
        g_autofree uint32_t *same = np_snapshot_map_hosts(probed, run);
        bool repeated = run->kind == NP_RUN_PROBE;
        for (guint host = 0; repeated && host < run->hosts->len; host++)
            repeated = same[host] != NP_NONE;
        if (repeated)
            g_ptr_array_remove_index(joined->runs, i);
    }
}

/* Only `probed` itself, if it has all of the last snapshot's hosts. */
static np_snapshot *join(const np_snapshot *last, np_snapshot *probed, bool rewire)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (uint32_t host = 0; last != NULL && host < last->hosts->len; host++)
        if (np_snapshot_find_host(probed, np_snapshot_host(last, host)->name) == NP_NONE)
            g_ptr_array_add(kept, np_snapshot_host(last, host)->name);
    if (kept->len == 0)
        return np_snapshot_ref(probed);
    g_autofree char *list = np_hostlist_compress((const char *const *)kept->pdata, kept->len);
    np_snapshot_note(probed, "Not probed, and kept as they were: %.300s.", list);
    if (!rewire)
        np_snapshot_note(probed,
                         "The stored wiring is kept too; --replace stores only this probe.");

    np_snapshot *joined = np_check_extend(last, probed, INFINITY);
    join_fabrics(joined, probed, rewire);
    drop_repeated_probes(joined, probed);
    for (guint i = 0; i < probed->runs->len; i++)
        np_snapshot_add_run(joined, probed->runs->pdata[i]);
    g_ptr_array_set_size(joined->notes, 0);
    for (guint i = 0; i < probed->notes->len; i++)
        np_snapshot_note(joined, "%s", (const char *)probed->notes->pdata[i]);
    return joined;
}

static bool shares_a_host(const np_snapshot *last, const np_snapshot *probed)
{
    g_autofree uint32_t *same = np_same_hosts(last, probed);
    for (uint32_t host = 0; host < last->hosts->len; host++)
        if (same[host] != NP_NONE)
            return true;
    return false;
}

np_status np_probe_store(np_context *context, np_probe *probe, np_probe_scope scope, np_error *err)
{
    np_snapshot *probed = np_probe_snapshot(probe);
    g_autoptr(np_snapshot) last = NULL;
    np_error unread = {0};
    /* A store that is away must not lose the measurements: saving waits for it, or rescues them. */
    if (scope != NP_PROBED_ALL && np_context_load(context, &last, &unread) == NP_ESTORE)
        np_progress_note(context->progress, "%s; only the probed hosts are stored.",
                         unread.message);
    /* Such as a cluster that was rented anew under its old name. */
    if (last != NULL && scope == NP_PROBED_SOME && !shares_a_host(last, probed))
        g_clear_pointer(&last, np_snapshot_unref);
    bool rewire = scope == NP_PROBED_INVENTORY || (last != NULL && last->fabric == NULL);
    g_autoptr(np_snapshot) joined = join(last, probed, rewire);
    NP_TRY(np_probe_store_as(probe, joined, err));
    probed->id = joined->id;
    return NP_OK;
}

np_status np_op_probe(np_context *context, const np_probe_request *request, np_snapshot *hosts,
                      np_probe_scope scope, cJSON **out, np_error *err)
{
    g_autoptr(np_probe) probe = NULL;
    if (!request->despite_reservations)
        NP_TRY(np_probe_refuse_reserved(context, hosts, err));
    NP_TRY(np_probe_open(context, request, hosts, &probe, err));
    NP_TRY(np_probe_survey(probe, err));
    NP_TRY(np_probe_store(context, probe, request->replace ? NP_PROBED_ALL : scope, err));
    *out = np_probe_to_json(np_probe_snapshot(probe));
    np_json_add_text(*out, "cluster", context->cluster);
    return NP_OK;
}
