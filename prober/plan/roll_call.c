/* Idle pings: who answers at all, and the latency samples. */
#include "base/statistics.h"
#include "prober/plan/state.h"
#include <math.h>

#define QUICK_PINGS 3
#define SAMPLE_PINGS 20
#define EXHAUSTIVE_PINGS 100
#define OPENING_PARTNERS 2
#define SECOND_OPINIONS 4
#define CHANCES 4
#define PAUSE_US 150000 /* times the chances used: a busy host can miss a ping's short wait */
#define MAX_STALLS 3
#define PINGS_A_PORT 8 /* pairs in one round of an exhaustive probe */

static void give_up(np_survey *survey, uint32_t port, np_health health, const char *reason)
{
    uint32_t rails = survey->engine->rail_count;
    uint32_t host = port / rails;
    survey->absent[port] = true;
    survey->sketch.edited = true;
    bool has_rails_left = false;
    for (uint32_t rail = 0; rail < rails; rail++)
        has_rails_left |= !survey->absent[host * rails + rail];
    np_fault *fault = &survey->found.faults[host];
    g_free(fault->reason);
    *fault = has_rails_left
                 ? (np_fault){NP_UNHEALTHY, g_strdup_printf("on rail %u, %s", port % rails, reason)}
                 : (np_fault){health, g_strdup(reason)};
}

static void drop_lost_hosts(np_survey *survey)
{
    const np_engine *engine = survey->engine;
    for (uint32_t port = 0; port < survey->found.tree->port_count; port++) {
        const char *reason = engine->ops->lost(engine, port / engine->rail_count);
        if (reason != NULL && !survey->absent[port])
            give_up(survey, port, NP_UNREACHABLE, reason);
    }
}

static void add_ping(const np_survey *survey, GArray *pings, np_port_pair pair, uint32_t count)
{
    const bool *absent = survey->absent;
    np_probe_ping ping = {np_route_between(survey, pair.from, pair.to), count};
    if (!np_same_host(survey, pair.from, pair.to) && !absent[pair.from] && !absent[pair.to])
        g_array_append_val(pings, ping);
}

/* Clears `silent` for both ends of each ping that came back. */
static np_status send_pings(np_survey *survey, GArray *pings, bool *silent, np_error *err)
{
    np_round round = {.pings = (np_probe_ping *)pings->data, .ping_count = pings->len};
    if (pings->len == 0)
        return NP_OK;
    NP_TRY(survey->engine->ops->run(survey->engine, &round, err));
    for (const np_probe_ping *ping = round.pings; ping < round.pings + round.ping_count; ping++) {
        np_port_pair pair = np_ports_of(survey, ping->route);
        if (ping->p50_us >= 0)
            silent[pair.from] = silent[pair.to] = false;
    }
    return NP_OK;
}

/* Ports of the suspect's rail, those that are above suspicion first. */
static void add_second_opinions(np_survey *survey, GArray *pings, uint32_t port, const bool *silent)
{
    uint32_t hosts = survey->engine->host_count;
    uint32_t rails = survey->engine->rail_count;
    uint32_t start = np_random_below(&survey->random, hosts);
    guint end = pings->len + SECOND_OPINIONS;
    for (int suspects = 0; suspects < 2; suspects++) {
        for (uint32_t i = 0; i < hosts && pings->len < end; i++) {
            uint32_t partner = (start + i) % hosts * rails + port % rails;
            if (silent[partner] == suspects)
                add_ping(survey, pings, (np_port_pair){port, partner}, QUICK_PINGS);
        }
    }
}

/* Gives each silent port more chances, with other partners, and then gives it up. */
static np_status judge_silent(np_survey *survey, bool *silent, np_error *err)
{
    drop_lost_hosts(survey);
    g_autoptr(GArray) pings = g_array_new(false, false, sizeof(np_probe_ping));
    for (int chance = 0; chance < CHANCES && !np_progress_cancelled(survey->progress); chance++) {
        g_array_set_size(pings, 0);
        for (uint32_t port = 0; port < survey->found.tree->port_count; port++)
            if (silent[port] && !survey->absent[port])
                add_second_opinions(survey, pings, port, silent);
        if (pings->len == 0)
            return NP_OK;
        g_usleep((gulong)chance * PAUSE_US);
        NP_TRY(send_pings(survey, pings, silent, err));
        drop_lost_hosts(survey);
    }
    for (guint i = 0; i < pings->len && !np_progress_cancelled(survey->progress); i++) {
        uint32_t port = np_ports_of(survey, g_array_index(pings, np_probe_ping, i).route).from;
        if (silent[port] && !survey->absent[port])
            give_up(survey, port, NP_UNREACHABLE,
                    "its agent runs, but no other host can reach it over the data network");
    }
    return NP_OK;
}

static np_status call_roll(np_survey *survey, GArray *pings, np_error *err)
{
    g_autofree bool *silent = g_new(bool, survey->found.tree->port_count);
    for (uint32_t port = 0; port < survey->found.tree->port_count; port++)
        silent[port] = true;
    NP_TRY(send_pings(survey, pings, silent, err));
    NP_TRY(judge_silent(survey, silent, err));
    np_survey_refit(survey);
    return NP_OK;
}

np_status np_roll_call_open(np_survey *survey, np_error *err)
{
    uint32_t hosts = survey->engine->host_count;
    uint32_t rails = survey->engine->rail_count;
    drop_lost_hosts(survey);
    g_autoptr(GArray) pings = g_array_new(false, false, sizeof(np_probe_ping));
    g_autofree uint32_t *ring = g_new(uint32_t, hosts);
    for (uint32_t host = 0; host < hosts; host++)
        ring[host] = host;
    for (uint32_t turn = 0; turn < OPENING_PARTNERS * rails; turn++) {
        np_random_shuffle(&survey->random, ring, hosts);
        for (uint32_t i = 0; i < hosts; i++)
            add_ping(survey, pings,
                     (np_port_pair){ring[i] * rails + turn % rails,
                                    ring[(i + 1) % hosts] * rails + turn % rails},
                     QUICK_PINGS);
    }
    NP_TRY(call_roll(survey, pings, err));
    g_autofree double *trips = g_new(double, pings->len + 1);
    size_t count = 0;
    for (guint i = 0; i < pings->len; i++)
        if (g_array_index(pings, np_probe_ping, i).p50_us >= 0)
            trips[count++] = g_array_index(pings, np_probe_ping, i).p50_us;
    survey->idle_us = np_quantile(trips, count, 0.9);
    return NP_OK;
}

static void keep_samples(np_survey *survey, const GArray *pings)
{
    for (guint i = 0; i < pings->len && !np_progress_cancelled(survey->progress); i++) {
        const np_probe_ping *ping = &g_array_index(pings, np_probe_ping, i);
        np_port_pair pair = np_ports_of(survey, ping->route);
        np_logged_ping logged = {pair.from,           pair.to,
                                 (float)ping->min_us, (float)ping->p50_us,
                                 (float)ping->p95_us, (float)ping->p99_us};
        if (!survey->absent[pair.from] && !survey->absent[pair.to])
            g_array_append_val(survey->found.idle, logged);
    }
}

/* From each port, one ping that turns round at each switch above it. */
static void add_level_pings(np_survey *survey, GArray *pings, uint32_t port)
{
    const np_tree *tree = survey->found.tree;
    np_node below = {.first = tree->position[port], .count = 1};
    for (uint32_t node = tree->fabric->ports[port].parent; node != NP_NONE;
         node = np_tree_above(tree, node)) {
        uint32_t others = tree->nodes[node].count - below.count;
        uint32_t at = tree->nodes[node].first + np_random_below(&survey->random, others);
        at += at >= below.first ? below.count : 0;
        if (others > 0)
            add_ping(survey, pings, (np_port_pair){port, tree->order[at]}, SAMPLE_PINGS);
        below = tree->nodes[node];
    }
}

static np_status ping_every_pair(np_survey *survey, np_error *err)
{
    uint32_t rails = survey->engine->rail_count;
    uint32_t ports = survey->found.tree->port_count;
    uint32_t shifts = survey->engine->host_count / 2;
    g_autofree bool *ignored = g_new0(bool, ports);
    for (uint32_t shift = 1; shift <= shifts && !np_survey_must_stop(survey);) {
        np_progress_step(survey->progress, "pinging every pair", (shift - 1.0) / shifts);
        g_autoptr(GArray) pings = g_array_new(false, false, sizeof(np_probe_ping));
        for (uint32_t end = MIN(shift + PINGS_A_PORT, shifts + 1); shift < end; shift++)
            for (uint32_t port = 0; port < ports; port++)
                add_ping(survey, pings, (np_port_pair){port, (port + shift * rails) % ports},
                         survey->settings.exhaustive ? EXHAUSTIVE_PINGS : SAMPLE_PINGS);
        NP_TRY(send_pings(survey, pings, ignored, err));
        keep_samples(survey, pings);
    }
    return NP_OK;
}

np_status np_roll_call_close(np_survey *survey, np_error *err)
{
    if (np_progress_cancelled(survey->progress))
        return NP_OK;
    if (survey->every_pair && survey->found.idle->len == 0)
        NP_TRY(ping_every_pair(survey, err));
    g_autoptr(GArray) pings = g_array_new(false, false, sizeof(np_probe_ping));
    for (uint32_t i = 0; i < survey->found.tree->attached; i++)
        add_level_pings(survey, pings, survey->found.tree->order[i]);
    NP_TRY(call_roll(survey, pings, err));
    keep_samples(survey, pings);
    return NP_OK;
}

static const char *cause_of_failure(const np_logged_flow *flow)
{
    if (flow->flags & NP_SAMPLE_STALLED)
        return "small messages pass but large ones stall; compare its MTU with the others'";
    if (flow->flags & NP_SAMPLE_UNREACHABLE)
        return "it answers pings but takes no connections; check that its firewall lets TCP in";
    return "it answers pings, but its transfers break off with one host after another";
}

np_status np_roll_call_failures(np_survey *survey, const np_logged_round *round, np_error *err)
{
    g_autofree bool *silent = g_new0(bool, survey->found.tree->port_count);
    for (const np_logged_flow *flow = round->flows; flow < round->flows + round->count; flow++)
        if (isnan(flow->gbit))
            silent[flow->from] = silent[flow->to] = true;
    NP_TRY(judge_silent(survey, silent, err));

    /* A port that answers pings, and stalls with one partner after another. */
    const bool *absent = survey->absent;
    for (const np_logged_flow *flow = round->flows; flow < round->flows + round->count; flow++) {
        const uint32_t ends[2] = {flow->from, flow->to};
        for (int way = NP_UP; way <= NP_DOWN && !absent[flow->from] && !absent[flow->to]; way++) {
            np_port_state *state = &survey->ports[ends[way]];
            if (flow->gbit > 0)
                state->stalls[way] = 0;
            else if (round->kind == NP_ROUND_PAIRS && !(flow->flags & NP_SAMPLE_CPU_BOUND) &&
                     (state->stalls[way] == 0 || state->stalled_with[way] != ends[!way]))
                state->stalls[way]++;
            state->stalled_with[way] = ends[!way];
            if (state->stalls[way] >= MAX_STALLS)
                give_up(survey, ends[way], NP_UNHEALTHY, cause_of_failure(flow));
        }
    }
    return NP_OK;
}
