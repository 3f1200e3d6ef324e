/* Single pairs can be slow while their hosts are fine with everyone else. */
#include "matrix/history/diff.h"
#include "matrix/history/match.h"
#include "prober/check/check.h"
#include <math.h>

enum { MOST_RETESTS = 16, PINGS = 20 };

typedef struct {
    np_route route;
    int64_t at; /* when it was last measured; 0 for one that this check has just found */
} suspect;

static void add_sample(np_check *check, np_metric metric, np_route route, np_sample sample)
{
    const np_engine *engine = &check->guard->engine;
    bool has_streams = metric == NP_BANDWIDTH || metric == NP_RETRANSMITS;
    np_method method = {metric, .from_rail = route.from_rail, .to_rail = route.to_rail,
                        .streams = has_streams ? engine->streams : 0, .gpus = engine->gpus};
    sample.from = route.from;
    sample.to = route.to;
    np_series_add(np_run_series(check->run, &method), sample);
}

static void keep_flow(np_check *check, const np_probe_flow *flow, uint32_t round)
{
    add_sample(check, NP_BANDWIDTH, flow->route,
               (np_sample){.value = (float)flow->gbit,
                           .spread = (float)fmax(flow->spread, 0),
                           .round = round,
                           .flags = flow->flags});
    if (flow->retransmits >= 0)
        add_sample(check, NP_RETRANSMITS, flow->route,
                   (np_sample){.value = (float)flow->retransmits, .round = round});
}

static void add_suspect(GArray *suspects, suspect added)
{
    for (guint i = 0; i < suspects->len; i++) {
        np_route listed = g_array_index(suspects, suspect, i).route;
        if (listed.from == added.route.from && listed.to == added.route.to)
            return;
    }
    if (suspects->len < 64 * MOST_RETESTS)
        g_array_append_val(suspects, added);
}

static bool crosses_open_question(const np_check *check, np_route route)
{
    uint32_t directed_links[NP_MAX_PATH];
    for (uint32_t i = np_guard_path(check->guard, route, directed_links); i-- > 0;)
        if (check->links[directed_links[i] / 2] == NP_LINK_UNCONFIRMED)
            return true;
    return false;
}

/* The flows that measured the links are samples too, where the links explain them. */
static void sort_lone_flows(np_check *check, GArray *suspects)
{
    const GArray *flows = check->guard->lone_flows;
    for (guint i = 0; i < flows->len; i++) {
        const np_lone_flow *lone = &g_array_index(flows, np_lone_flow, i);
        double share = lone->flow.gbit / np_guard_wired_gbit(check->guard, lone->flow.route);
        if (fabs(share - 1) <= check->tolerance / 2)
            keep_flow(check, &lone->flow, lone->round);
        else if (!(share >= 1 - check->tolerance))
            add_suspect(suspects, (suspect){lone->flow.route, 0});
    }
}

static void add_known_slow_pairs(const np_check *check, GArray *suspects)
{
    g_autoptr(np_matrix) matrix = np_matrix_new(check->snapshot, NULL);
    for (uint32_t from = 0; from < check->snapshot->hosts->len; from++) {
        const uint32_t *receivers = NULL;
        for (size_t i = np_matrix_sampled(matrix, NP_BANDWIDTH, from, &receivers); i-- > 0;) {
            np_cell cell = np_matrix_cell(matrix, NP_BANDWIDTH, from, receivers[i]);
            np_route route = {from, receivers[i]};
            bool moved_with_link =
                check->changed[np_fabric_port(check->snapshot->fabric, from, 0)] ||
                check->changed[np_fabric_port(check->snapshot->fabric, route.to, 0)];
            if (!moved_with_link && cell.at != 0 &&
                !(cell.value >= (1 - check->tolerance) * np_guard_wired_gbit(check->guard, route)))
                add_suspect(suspects, (suspect){route, cell.at});
        }
    }
}

static int oldest_first(const void *a, const void *b)
{
    int64_t first = ((const suspect *)a)->at;
    int64_t second = ((const suspect *)b)->at;
    return (first > second) - (first < second);
}

static void judge_pair(np_check *check, const np_probe_flow *flow, const uint32_t *same)
{
    np_route route = flow->route;
    if (same[route.from] == NP_NONE || same[route.to] == NP_NONE)
        return;
    double usual =
        np_matrix_cell(check->reference, NP_BANDWIDTH, same[route.from], same[route.to]).value;
    usual = isnan(usual) ? NAN : fmin(usual, np_guard_wired_gbit(check->guard, route));
    if (!isnan(usual) && !(flow->gbit >= (1 - check->tolerance) * usual))
        np_changes_add_pair(check->changes, np_snapshot_host(check->snapshot, route.from)->name,
                            np_snapshot_host(check->snapshot, route.to)->name, NP_BANDWIDTH, usual,
                            flow->gbit);
}

/* With the whole network to itself, and a second time if it falls short. */
static np_status retest(np_check *check, np_route route, const uint32_t *same, np_error *err)
{
    np_engine *engine = &check->guard->engine;
    double enough = (1 - check->tolerance) * np_guard_wired_gbit(check->guard, route);
    np_probe_flow best = {.gbit = NAN};
    for (int attempt = 0; attempt < 2 && !(best.gbit >= enough); attempt++) {
        np_probe_flow flow = {.route = route};
        NP_TRY(engine->ops->run(engine, &(np_round){&flow, 1}, err));
        if (!(flow.gbit < best.gbit) && (!isnan(flow.gbit) || isnan(best.gbit)))
            best = flow;
    }
    if (np_guard_allows(check->guard, route)) {
        keep_flow(check, &best, check->guard->rounds);
        judge_pair(check, &best, same);
    }
    return NP_OK;
}

static bool is_testable(const np_check *check, np_route route)
{
    return np_guard_allows(check->guard, route) && !crosses_open_question(check, route) &&
           np_snapshot_host(check->snapshot, route.from)->health <= NP_SLOW &&
           np_snapshot_host(check->snapshot, route.to)->health <= NP_SLOW;
}

/* The same pairs every time, one near and one far, so that history shows how they vary. */
static np_status ping_pairs(np_check *check, np_error *err)
{
    uint32_t count = check->snapshot->hosts->len;
    g_autofree uint32_t *order = np_fabric_sorted_hosts(check->snapshot->fabric);
    g_autoptr(GArray) pings = g_array_new(false, false, sizeof(np_probe_ping));
    for (uint32_t i = 0; i < count; i++) {
        np_probe_ping ping = {{order[i], order[(i + (i % 2 == 0 ? 1 : count / 2)) % count]}, PINGS};
        if (is_testable(check, ping.route))
            g_array_append_val(pings, ping);
    }
    np_round round = {.pings = (np_probe_ping *)pings->data, .ping_count = pings->len};
    if (pings->len > 0)
        NP_TRY(check->guard->engine.ops->run(&check->guard->engine, &round, err));
    for (guint i = 0; i < pings->len; i++) {
        const np_probe_ping *ping = &round.pings[i];
        const double trips[] = {[NP_LATENCY] = ping->p50_us,
                                [NP_LATENCY_MIN] = ping->min_us,
                                [NP_LATENCY_P95] = ping->p95_us,
                                [NP_LATENCY_P99] = ping->p99_us};
        for (np_metric metric = NP_LATENCY; ping->p50_us > 0 && metric <= NP_LATENCY_P99; metric++)
            add_sample(check, metric, ping->route, (np_sample){.value = (float)trips[metric]});
    }
    return NP_OK;
}

np_status np_check_pairs(np_check *check, np_error *err)
{
    g_autoptr(GArray) suspects = g_array_new(false, false, sizeof(suspect));
    sort_lone_flows(check, suspects);
    add_known_slow_pairs(check, suspects);
    g_array_sort(suspects, oldest_first);
    g_autofree uint32_t *same =
        np_same_hosts(check->snapshot, np_matrix_snapshot(check->reference));
    for (guint i = 0, tested = 0; i < suspects->len && tested < MOST_RETESTS; i++) {
        np_route route = g_array_index(suspects, suspect, i).route;
        if (!is_testable(check, route) || np_progress_cancelled(check->progress))
            continue;
        tested++;
        np_status status = retest(check, route, same, err);
        if (status != NP_OK && status != NP_ECONFLICT)
            return status;
    }
    return ping_pairs(check, err);
}
