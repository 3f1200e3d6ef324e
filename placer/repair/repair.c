#include "placer/repair.h"

#include "base/hostlist.h"
#include "placer/repair/before.h"
#include "placer/repair/moves.h"
#include "placer/search/scope.h"
#include <math.h>
#include <string.h>

#define UNASKED_MIGRATIONS 2

typedef struct {
    np_network *network;
    const np_snapshot *snapshot;
    np_place_request request;
    uint32_t count;
    uint32_t *old;     /* by position; NP_NONE for a host that the snapshot lacks */
    uint32_t *kept;    /* the same, and NP_NONE for those to replace too */
    char **reasons;    /* by position; NULL where it stays */
    bool *unavailable; /* by host */
    uint32_t *offered;
    GPtrArray *excluded; /* names, which the request borrows */
} mending;

static void clear_mending(mending *m)
{
    for (uint32_t position = 0; position < m->count; position++)
        g_free(m->reasons[position]);
    g_clear_pointer(&m->network, np_network_unref);
    g_free(m->old);
    g_free(m->kept);
    g_free(m->reasons);
    g_free(m->unavailable);
    g_free(m->offered);
    g_clear_pointer(&m->excluded, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(mending, clear_mending)

static void condemn(mending *m, uint32_t position, char *reason)
{
    m->kept[position] = NP_NONE;
    m->reasons[position] = reason;
}

/* Hosts that are declared busy with this very job are free for it. */
static np_status free_own_hosts(mending *m, np_error *err)
{
    g_autoptr(np_snapshot) freed = NULL;
    for (uint32_t position = 0; position < m->count; position++) {
        if (m->old[position] == NP_NONE || !np_snapshot_host(m->snapshot, m->old[position])->busy)
            continue;
        if (freed == NULL)
            freed = np_snapshot_extend(m->snapshot, m->snapshot->created);
        np_snapshot_host(freed, m->old[position])->busy = false;
    }
    if (freed == NULL)
        return NP_OK;
    freed->id = m->snapshot->id;
    g_autoptr(np_network) before = g_steal_pointer(&m->network);
    NP_TRY(np_network_like(before, freed, &m->network, err));
    m->snapshot = freed;
    return NP_OK;
}

/* --hosts lists the stand-ins, and need not repeat the job's own. */
static void offer_own_hosts(mending *m)
{
    np_place_request *request = &m->request;
    if (request->offered == NULL)
        return;
    g_autofree bool *own = g_new0(bool, m->snapshot->hosts->len);
    m->offered = g_new(uint32_t, m->count + request->offered_count);
    uint32_t count = 0;
    for (uint32_t position = 0; position < m->count; position++)
        if (m->old[position] != NP_NONE)
            own[m->offered[count++] = m->old[position]] = true;
    for (uint32_t i = 0; i < request->offered_count; i++)
        if (!own[request->offered[i]])
            m->offered[count++] = request->offered[i];
    request->offered = m->offered;
    request->offered_count = count;
}

/* A failed host may have left the snapshot already, and naming it is then no mistake. */
static np_status forget_departed(mending *m, const char *const *hosts, np_error *err)
{
    GPtrArray *excluded = m->excluded = g_ptr_array_new_with_free_func(g_free);
    for (const char *const *list = m->request.constraints.excluded; list && *list; list++)
        NP_TRY(np_hostlist_expand(*list, excluded, err));
    for (uint32_t position = 0; position < m->count; position++)
        for (guint i = excluded->len; m->old[position] == NP_NONE && i-- > 0;)
            if (strcmp(excluded->pdata[i], hosts[position]) == 0)
                g_ptr_array_remove_index_fast(excluded, i);
    g_ptr_array_add(excluded, NULL);
    m->request.constraints.excluded = (const char *const *)excluded->pdata;
    return NP_OK;
}

/* What the constraints say of the job's own hosts, as if they were offered for a new job. */
static np_status judge_own_hosts(const mending *m, np_rules **out, np_error *err)
{
    g_autofree uint32_t *own = g_new(uint32_t, m->count);
    np_place_request request = m->request;
    request.offered = own;
    request.offered_count = 0;
    for (uint32_t position = 0; position < m->count; position++)
        if (m->old[position] != NP_NONE)
            own[request.offered_count++] = m->old[position];
    request.constraints.required = request.constraints.pins = NULL;
    request.constraints.near = NULL;
    return np_rules_new(m->network, &request, out, err);
}

static np_status condemn_faulty(mending *m, np_error *err)
{
    g_autoptr(np_rules) rules = NULL;
    NP_TRY(judge_own_hosts(m, &rules, err));
    for (uint32_t position = 0; position < m->count; position++) {
        if (m->old[position] == NP_NONE) {
            condemn(m, position, g_strdup("not in the snapshot"));
            continue;
        }
        const np_host *host = np_snapshot_host(m->snapshot, m->old[position]);
        np_bar bar = rules->bar[m->old[position]];
        if (bar == NP_BARRED_SLOW || bar == NP_BARRED_HEALTH)
            condemn(m, position,
                    g_strjoin(": ", np_health_names[host->health], host->health_reason, NULL));
        else if (bar != NP_ALLOWED)
            condemn(m, position, g_strdup(np_bar_reasons[bar]));
    }
    return NP_OK;
}

static bool is_cut(const mending *m, const np_job_flow *flow)
{
    uint32_t from = m->kept[flow->from];
    uint32_t to = m->kept[flow->to];
    const np_matrix *matrix = np_network_matrix(m->network);
    return from != NP_NONE && to != NP_NONE &&
           (np_matrix_cell(matrix, NP_BANDWIDTH, from, to).origin == NP_CELL_UNREACHABLE ||
            np_matrix_cell(matrix, NP_LATENCY, from, to).origin == NP_CELL_UNREACHABLE);
}

/* The position at the most cuts, or NP_NONE. A tie spares the lower rank. */
static uint32_t most_cut(const mending *m, const np_traffic *traffic)
{
    g_autofree uint32_t *cuts = g_new0(uint32_t, m->count);
    for (const np_traffic_phase *phase = traffic->phases;
         phase < traffic->phases + traffic->phase_count; phase++) {
        for (const np_job_flow *flow = phase->flows; flow < phase->flows + phase->flow_count;
             flow++) {
            bool cut = is_cut(m, flow);
            cuts[flow->from] += cut;
            cuts[flow->to] += cut;
        }
    }
    uint32_t worst = 0;
    for (uint32_t position = 1; position < m->count; position++)
        if (cuts[position] >= cuts[worst])
            worst = position;
    return cuts[worst] > 0 ? worst : NP_NONE;
}

static bool any_pair_failed(const mending *m, np_metric metric)
{
    const np_matrix *matrix = np_network_matrix(m->network);
    for (const uint32_t *host = m->kept; host < m->kept + m->count; host++) {
        const uint32_t *peers = NULL;
        size_t count = *host != NP_NONE ? np_matrix_sampled(matrix, metric, *host, &peers) : 0;
        for (size_t i = 0; i < count; i++)
            if (np_host_usable(np_snapshot_host(m->snapshot, peers[i])) &&
                np_matrix_cell(matrix, metric, *host, peers[i]).origin == NP_CELL_UNREACHABLE)
                return true;
    }
    return false;
}

static np_status condemn_cut_off(mending *m, np_error *err)
{
    /* Listing every flow of a large all-to-all is slow, and seldom needed. */
    if (!any_pair_failed(m, NP_BANDWIDTH) && !any_pair_failed(m, NP_LATENCY))
        return NP_OK;
    g_autoptr(np_traffic) traffic = NULL;
    NP_TRY(np_traffic_new(m->request.job, 1, NP_NONE, &traffic, err));
    for (uint32_t position = most_cut(m, traffic); position != NP_NONE;
         position = most_cut(m, traffic))
        condemn(m, position, g_strdup("cut off from a peer"));
    return NP_OK;
}

/* Moving ranks from one slow host to another gains nothing. */
static void bar_slow_hosts(mending *m)
{
    for (uint32_t host = 0; host < m->snapshot->hosts->len; host++)
        m->unavailable[host] |= np_snapshot_host(m->snapshot, host)->health == NP_SLOW;
}

/* Keeps one more slow host, the lowest rank first. False if none is left. */
static bool pardon_slow_host(mending *m)
{
    for (uint32_t position = 0; position < m->count; position++) {
        uint32_t host = m->old[position];
        if (m->kept[position] != NP_NONE ||
            !g_str_has_prefix(m->reasons[position], np_health_names[NP_SLOW]))
            continue;
        m->kept[position] = host;
        m->unavailable[host] = false;
        return true;
    }
    return false;
}

/* Whether the job's own spares, which may have been made ready for this, can fill every gap. */
static bool fill_with_spares(const mending *m, np_placement **out)
{
    if (m->request.own_spares == NULL)
        return false;
    g_autofree bool *others = g_new(bool, m->snapshot->hosts->len);
    for (uint32_t host = 0; host < m->snapshot->hosts->len; host++)
        others[host] = m->unavailable[host] || !m->request.own_spares[host];
    for (uint32_t position = 0; position < m->count; position++)
        if (m->kept[position] != NP_NONE)
            others[m->kept[position]] = false;
    np_place_request request = m->request;
    request.unavailable = others;
    np_error no_fit;
    if (np_place_around(m->network, &request, m->kept, out, &no_fit) != NP_OK)
        return false;
    /* Placed once more, so that the hosts that were passed over are not reported as held. */
    g_autoptr(np_placement) found = g_steal_pointer(out);
    return np_place_around(m->network, &m->request, found->hosts, out, &no_fit) == NP_OK;
}

/* Healthy stand-ins go to the dead hosts first, then to the slow ones. A slow stand-in is the last
 * resort. */
static np_status fill_gaps(mending *m, const bool *held, np_placement **out, np_error *err)
{
    bar_slow_hosts(m);
    if (fill_with_spares(m, out))
        return NP_OK;
    np_status status = np_place_around(m->network, &m->request, m->kept, out, err);
    while (status == NP_ENOFIT && pardon_slow_host(m))
        status = np_place_around(m->network, &m->request, m->kept, out, err);
    if (status != NP_ENOFIT)
        return status;
    m->request.unavailable = held;
    return np_place_around(m->network, &m->request, m->kept, out, err);
}

/* Spares are there to be used up, so the mended job keeps as many as are left. */
static np_status restore_spares(mending *m, uint32_t wanted, np_placement **placement,
                                np_error *err)
{
    uint32_t *spares = &m->request.constraints.spares;
    for (*spares = MIN(wanted, m->snapshot->hosts->len - m->count); *spares > 0; --*spares) {
        np_placement *with_spares = NULL;
        np_status status =
            np_place_around(m->network, &m->request, (*placement)->hosts, &with_spares, err);
        if (status == NP_ENOFIT)
            continue;
        NP_TRY(status);
        np_placement_free(*placement);
        *placement = with_spares;
        break;
    }
    if (*spares < wanted)
        g_ptr_array_add((*placement)->notes,
                        g_strdup_printf("Spares left: %u of %u.", *spares, wanted));
    return NP_OK;
}

static void clear_migration(void *migration)
{
    g_array_unref(((np_migration *)migration)->moves);
}

static void record_replacements(mending *m, const char *const *names, np_repair *repair)
{
    for (uint32_t position = 0; position < m->count; position++) {
        np_move move = {position, NULL, repair->placement->hosts[position]};
        if (move.to == m->old[position]) {
            if (m->reasons[position] != NULL)
                g_ptr_array_add(repair->placement->notes,
                                g_strdup_printf("%s stays, since no healthy host is free; it is %s",
                                                names[position], m->reasons[position]));
            continue;
        }
        move.from = g_strdup(names[position]);
        move.reason = g_steal_pointer(&m->reasons[position]);
        g_array_append_val(repair->replacements, move);
    }
}

static np_status price_old_hosts(const mending *m, np_repair *repair, np_error *err)
{
    repair->faulty_seconds = repair->sound_seconds = NAN;
    for (uint32_t position = 0; position < m->count; position++)
        if (m->old[position] == NP_NONE)
            return NP_OK;
    return np_price_old_hosts(m->network, &m->request, m->old, repair, err);
}

static np_status migrate(mending *m, const np_repair_request *wanted, np_repair *repair,
                         np_error *err)
{
    memcpy(m->kept, repair->placement->hosts, m->count * sizeof *m->kept);
    bool unasked = wanted->migrations == 0 &&
                   repair->placement->price.seconds > NP_REPAIR_SETBACK * repair->sound_seconds;
    uint32_t most = unasked ? UNASKED_MIGRATIONS : wanted->migrations;
    NP_TRY(np_propose_migrations(m->network, &m->request, most, m->kept, repair->migrations, err));
    repair->sought = most > 0;
    repair->migrated = wanted->migrate;
    if (!wanted->migrate || repair->migrations->len == 0)
        return NP_OK;
    g_clear_pointer(&repair->placement, np_placement_free);
    return np_place_around(m->network, &m->request, m->kept, &repair->placement, err);
}

np_status np_repair_job(np_network *network, const np_place_request *request,
                        const np_repair_request *repair, np_repair **out, np_error *err)
{
    const np_snapshot *snapshot = np_network_snapshot(network);
    if (snapshot->fabric != NULL && snapshot->fabric->kind == NP_FABRIC_TORUS)
        return np_error_set(err, NP_EINVAL,
                            "a job on a torus keeps its shape only whole; place it again");
    uint32_t count = request->job->host_count;
    g_auto(mending) m = {np_network_ref(network),
                         snapshot,
                         *request,
                         count,
                         g_new(uint32_t, count),
                         g_new(uint32_t, count),
                         g_new0(char *, count),
                         g_new0(bool, snapshot->hosts->len)};
    for (uint32_t position = 0; position < count; position++)
        m.old[position] = m.kept[position] =
            np_snapshot_find_host(snapshot, repair->hosts[position]);
    if (request->unavailable != NULL)
        memcpy(m.unavailable, request->unavailable, snapshot->hosts->len);
    m.request.unavailable = m.unavailable;
    offer_own_hosts(&m);
    NP_TRY(free_own_hosts(&m, err));
    NP_TRY(forget_departed(&m, repair->hosts, err));
    NP_TRY(condemn_faulty(&m, err));
    NP_TRY(condemn_cut_off(&m, err));

    g_autoptr(np_repair) mended = g_new0(np_repair, 1);
    mended->replacements = np_moves_new();
    mended->migrations = g_array_new(false, false, sizeof(np_migration));
    g_array_set_clear_func(mended->migrations, clear_migration);
    m.request.constraints.spares = 0;
    NP_TRY(fill_gaps(&m, request->unavailable, &mended->placement, err));
    NP_TRY(restore_spares(&m, request->constraints.spares, &mended->placement, err));
    record_replacements(&m, repair->hosts, mended);
    NP_TRY(price_old_hosts(&m, mended, err));
    NP_TRY(migrate(&m, repair, mended, err));
    double setback = mended->placement->price.seconds / mended->sound_seconds;
    if (setback > NP_REPAIR_SETBACK)
        g_ptr_array_add(mended->placement->notes,
                        g_strdup_printf("The job still communicates %.1f times as long as it did "
                                        "before the fault.",
                                        setback));
    *out = g_steal_pointer(&mended);
    return NP_OK;
}

void np_repair_free(np_repair *repair)
{
    if (repair == NULL)
        return;
    np_placement_free(repair->placement);
    g_array_unref(repair->replacements);
    g_array_unref(repair->migrations);
    g_free(repair);
}
