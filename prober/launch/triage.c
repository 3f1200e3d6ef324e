/* Tells a dead host from a bad pair. An agent can keep answering its coordinator over one network
 * while it is cut off from the other hosts on another. */
#include "matrix/readings.h"
#include "prober/launch/cluster.h"

#define WITNESSES 3

static const char *const causes[NP_FAULTS] = {
    [NP_FAULT_REFUSED] = "the connection was refused",
    [NP_FAULT_TIMED_OUT] = "the connection timed out",
    [NP_FAULT_NO_ROUTE] = "there is no route",
    [NP_FAULT_NO_REPLY] = "nothing came back",
    [NP_FAULT_WRONG_PEER] = "another machine answers there",
    [NP_FAULT_STALLED] = "the connection stalled",
    [NP_FAULT_BROKEN] = "the connection broke",
    [NP_FAULT_ENGINE] = "the engine failed",
};

typedef struct {
    GArray *pings;
    uint8_t *faults;
} trial;

static void trial_clear(trial *self)
{
    g_clear_pointer(&self->pings, g_array_unref);
    g_clear_pointer(&self->faults, g_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(trial, trial_clear)

static trial trial_new(void)
{
    return (trial){g_array_new(false, false, sizeof(np_probe_ping))};
}

static void trial_add(trial *self, uint32_t from, uint32_t to)
{
    g_array_append_val(self->pings, ((np_probe_ping){{from, to}, 2}));
}

static np_route trial_route(const trial *self, guint item)
{
    return g_array_index(self->pings, np_probe_ping, item).route;
}

static np_status trial_run(np_cluster *cluster, trial *self, np_carrier carrier, np_error *err)
{
    g_free(self->faults);
    self->faults = g_new0(uint8_t, self->pings->len + 1);
    np_round round = {.pings = (np_probe_ping *)self->pings->data, .ping_count = self->pings->len};
    return np_cluster_run(cluster, &round, carrier, self->faults, err);
}

static char *describe_failure(const np_cluster *cluster, np_route route, np_fault fault)
{
    const np_station_view *target = &cluster->stations[route.to];
    g_autofree char *rule = g_strdup_printf(
        " (if it is up, allow TCP and UDP port %u between the hosts)", target->port);
    return g_strdup_printf("from %s to %s at %s port %u, %s%s",
                           cluster->fleet->agents[route.from].name,
                           cluster->fleet->agents[route.to].name, target->addresses[0],
                           target->port, causes[fault], fault <= NP_FAULT_NO_ROUTE ? rule : "");
}

/* Its tests stand from `first` on, by turns towards it and from it. */
static void judge_suspect(np_cluster *cluster, const trial *tests, guint first, guint witnesses)
{
    for (guint way = 0; way < 2; way++) {
        guint failed = 0;
        for (guint i = 0; i < witnesses; i++)
            failed += tests->faults[first + 2 * i + way] != NP_FAULT_NONE;
        if (failed < witnesses)
            continue;
        g_autofree char *example =
            describe_failure(cluster, trial_route(tests, first + way), tests->faults[first + way]);
        np_fleet_lose(cluster->fleet, trial_route(tests, first).to, "%s: %s",
                      way == 0 ? "other hosts cannot reach it" : "it cannot reach other hosts",
                      example);
    }
}

/* Those that are not under suspicion, spread over the list so that they are unlikely to share a
 * rack. Hosts that were heard from most lately come first. */
static GArray *find_witnesses(const np_cluster *cluster, const bool *suspected)
{
    GArray *witnesses = g_array_new(false, false, sizeof(uint32_t));
    uint32_t count = cluster->fleet->count;
    for (uint32_t part = 0; part < WITNESSES; part++) {
        uint32_t best = NP_NONE;
        for (uint32_t host = count * part / WITNESSES; host < count * (part + 1) / WITNESSES;
             host++)
            if (np_cluster_has(cluster, host) && !suspected[host] &&
                (best == NP_NONE ||
                 cluster->stations[host].answered_in > cluster->stations[best].answered_in))
                best = host;
        if (best != NP_NONE)
            g_array_append_val(witnesses, best);
    }
    return witnesses;
}

static np_status try_suspects(np_cluster *cluster, const bool *suspected, np_error *err)
{
    g_autoptr(GArray) witnesses = find_witnesses(cluster, suspected);
    g_auto(trial) tests = trial_new();
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        for (guint i = 0; suspected[host] && i < witnesses->len; i++) {
            trial_add(&tests, g_array_index(witnesses, uint32_t, i), host);
            trial_add(&tests, host, g_array_index(witnesses, uint32_t, i));
        }
    }
    if (tests.pings->len == 0)
        return NP_OK;
    NP_TRY(trial_run(cluster, &tests, NP_BY_TCP, err));
    for (guint first = 0; first < tests.pings->len; first += 2 * witnesses->len)
        judge_suspect(cluster, &tests, first, witnesses->len);
    return NP_OK;
}

/* A crowded link can starve a flow for as long, so it must stall alone too. */
static np_status tell_of_stall(np_cluster *cluster, np_route route, np_error *err)
{
    np_probe_flow alone = {route, 1};
    NP_TRY(np_cluster_run(cluster, &(np_round){&alone, 1}, NP_BY_TCP, (uint8_t[1]){0}, err));
    cluster->told_of_stall = alone.flags & NP_SAMPLE_STALLED;
    if (cluster->told_of_stall)
        np_progress_note(
            cluster->fleet->progress,
            "from %s to %s small messages pass and large ones stall; check that the "
            "path carries their MTU of %s",
            cluster->fleet->agents[route.from].name, cluster->fleet->agents[route.to].name,
            np_pairs_get(&np_snapshot_host(cluster->snapshot, route.from)->facts, NP_FACT_MTU)
                ?: "unknown size");
    return NP_OK;
}

np_status np_cluster_triage(np_cluster *cluster, const np_round *round, const uint8_t *faults,
                            np_error *err)
{
    g_autofree bool *suspected = g_new0(bool, cluster->fleet->count);
    bool any = false;
    for (size_t item = 0; item < round->flow_count + round->ping_count; item++) {
        np_route route = np_round_route(round, item);
        if (faults[item] == NP_FAULT_NONE || !np_cluster_has(cluster, route.from) ||
            !np_cluster_has(cluster, route.to))
            continue;
        for (const uint32_t *end = (uint32_t[]){route.from, route.to, NP_NONE}; *end != NP_NONE;
             end++)
            any |= suspected[*end] = cluster->stations[*end].answered_in != cluster->round_number;
    }
    if (any)
        NP_TRY(try_suspects(cluster, suspected, err));
    for (size_t i = 0; i < round->flow_count && !cluster->told_of_stall; i++) {
        np_route route = round->flows[i].route;
        if (round->flows[i].flags & NP_SAMPLE_STALLED && np_cluster_has(cluster, route.from) &&
            np_cluster_has(cluster, route.to))
            return tell_of_stall(cluster, route, err);
    }
    return NP_OK;
}

/* Each host dials the next ones in a ring. */
static trial ring_of_living(const np_cluster *cluster, guint reach)
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    trial ring = trial_new();
    for (guint step = 1; step <= reach && step < living->len; step++)
        for (guint i = 0; i < living->len; i++)
            trial_add(&ring, g_array_index(living, uint32_t, i),
                      g_array_index(living, uint32_t, (i + step) % living->len));
    return ring;
}

static np_status test_tcp(np_cluster *cluster, np_error *err)
{
    /* Two steps, so that a dead host does not cast suspicion on its neighbours. */
    g_auto(trial) ring = ring_of_living(cluster, 2);
    NP_TRY(trial_run(cluster, &ring, NP_BY_TCP, err));
    g_autofree uint8_t *ways = g_new0(uint8_t, cluster->fleet->count);
    bool any_passed = false;
    for (guint i = 0; i < ring.pings->len; i++) {
        if (ring.faults[i] == NP_FAULT_NONE) {
            ways[trial_route(&ring, i).from] |= 1;
            ways[trial_route(&ring, i).to] |= 2;
            any_passed = true;
        }
    }
    if (ring.pings->len > 0 && !any_passed) {
        g_autofree char *example = describe_failure(cluster, trial_route(&ring, 0), ring.faults[0]);
        return np_error_set(err, NP_EFAILED,
                            "the hosts cannot reach each other: %s. --interface, --subnet or "
                            "--listed-addresses choose another network",
                            example);
    }
    g_autofree bool *suspected = g_new0(bool, cluster->fleet->count);
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        suspected[host] = np_cluster_has(cluster, host) && ways[host] != 3;
    return try_suspects(cluster, suspected, err);
}

np_status np_cluster_test_reach(np_cluster *cluster, np_error *err)
{
    NP_TRY(test_tcp(cluster, err));
    if (cluster->pings_over_tcp)
        return NP_OK;
    g_auto(trial) ring = ring_of_living(cluster, 1);
    NP_TRY(trial_run(cluster, &ring, NP_BY_UDP, err));
    g_auto(trial) silent = trial_new();
    for (guint i = 0; i < ring.pings->len; i++)
        if (ring.faults[i] != NP_FAULT_NONE)
            trial_add(&silent, trial_route(&ring, i).from, trial_route(&ring, i).to);
    NP_TRY(trial_run(cluster, &silent, NP_BY_TCP, err));
    for (guint i = 0; i < silent.pings->len && !cluster->pings_over_tcp; i++) {
        np_route route = trial_route(&silent, i);
        cluster->pings_over_tcp = silent.faults[i] == NP_FAULT_NONE;
        if (cluster->pings_over_tcp)
            np_progress_note(cluster->fleet->progress,
                             "UDP port %u of %s is closed to %s, so pings use TCP, which is slower",
                             cluster->stations[route.to].port,
                             cluster->fleet->agents[route.to].name,
                             cluster->fleet->agents[route.from].name);
    }
    return NP_OK;
}
