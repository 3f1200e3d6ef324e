/* Each stream and each ping draws a hash for each tier, which picks one member of a hashed link on
 * the way up and the same one on the way down, as going through one spine does. Every member, in
 * each direction, is a limit that its streams share. A member that holds streams back has a queue,
 * except at the sender, whose backlog waits in its memory. */
#include "tests/support/simulator.h"

#include "tests/support/fair_shares.h"
#include <math.h>
#include <stdlib.h>

#define LOADED_SECONDS 0.25
#define IDLE_SECONDS 0.02
#define COLD_PINGS 2
#define SPIKE 30
#define CABLE_SPREAD 0.15 /* of a link's delay, fixed for each link */

typedef struct {
    test_network *network;
    uint32_t *first_limit; /* by node: its members going up, and then going down */
    GArray *limits;        /* Gbit/s: all members, the processor, then those of flows and streams */
    uint32_t processor;
    double *wait_us; /* by member */
} round_state;

static double uniform(test_network *network, double least, double most)
{
    return least + (most - least) * np_random_unit(&network->random);
}

static double exponential(test_network *network, double mean)
{
    return mean > 0 ? -mean * log(1 - uniform(network, 0, 1)) : 0;
}

static double normal(test_network *network, double deviation)
{
    if (deviation == 0)
        return 0;
    double radius = sqrt(exponential(network, 2));
    return deviation * radius * cos(uniform(network, 0, 2 * G_PI));
}

static uint32_t add_limit(round_state *state, double gbit)
{
    g_array_append_val(state->limits, gbit);
    return state->limits->len - 1;
}

static double member_gbit(test_network *network, uint32_t index, int way)
{
    const test_conditions *given = &network->conditions;
    const test_node *node = &network->clos->nodes[index];
    double gbit = node->gbit[way] / node->members;
    if (node->tier == 0)
        return given->burst_seconds > 0 && network->sent_seconds[index] > given->burst_seconds
                   ? gbit / 4
                   : gbit;
    if (given->tenant_links > 0 && uniform(network, 0, 1) < given->tenant_links)
        gbit *= 1 - uniform(network, 0, given->tenant_share);
    return gbit;
}

static void lay_limits(round_state *state)
{
    const test_clos *clos = state->network->clos;
    for (uint32_t node = 0; node < clos->count; node++) {
        state->first_limit[node] = state->limits->len;
        uint32_t members = clos->nodes[node].members;
        for (uint32_t i = 0; i < 2 * members; i++)
            add_limit(state, member_gbit(state->network, node, i < members ? TEST_UP : TEST_DOWN));
    }
    state->processor = add_limit(state, state->network->conditions.shared_gbit);
}

static uint32_t port_of(const test_network *network, uint32_t host, uint32_t rail)
{
    g_assert(host < network->clos->hosts && rail < network->clos->rails);
    return host * network->clos->rails + rail;
}

/* Sets the stream's limits to the members on a new path, and returns the delay of their cables.
 * NaN if there is no way. All ports are equally far from a root, so both ends climb in step. */
static double draw_path(const round_state *state, uint32_t from, uint32_t to, test_stream *stream)
{
    const test_node *nodes = state->network->clos->nodes;
    double us = nodes[from].dead || nodes[to].dead ? NAN : 0;
    stream->limit_count = 0;
    for (; from != to; from = nodes[from].above, to = nodes[to].above) {
        if (nodes[from].above == TEST_TOP)
            return NAN;
        uint64_t hash = np_random_next(&state->network->random);
        stream->limits[stream->limit_count++] =
            state->first_limit[from] + (uint32_t)(hash % nodes[from].members);
        stream->limits[stream->limit_count++] =
            state->first_limit[to] + nodes[to].members + (uint32_t)(hash % nodes[to].members);
        us += nodes[from].us + nodes[to].us;
    }
    return us;
}

static void *pair_key(const test_network *network, uint32_t from, uint32_t to)
{
    return GSIZE_TO_POINTER((size_t)from * network->clos->hosts + to);
}

static const double *pair_gbit(const test_network *network, np_route route)
{
    return g_hash_table_lookup(network->pair_gbit, pair_key(network, route.from, route.to));
}

static uint32_t streams_of(const test_network *network, const np_probe_flow *flow)
{
    return flow->streams > 0 ? flow->streams : network->engine.streams;
}

/* Returns the flags of a flow that does not start. */
static uint32_t start_flow(round_state *state, const np_probe_flow *flow, GArray *streams)
{
    test_network *network = state->network;
    const test_conditions *given = &network->conditions;
    uint32_t from = port_of(network, flow->route.from, flow->route.from_rail);
    uint32_t to = port_of(network, flow->route.to, flow->route.to_rail);
    g_assert(flow->route.from != flow->route.to);
    const double *cap = pair_gbit(network, flow->route);
    test_stream stream;
    if (isnan(draw_path(state, from, to, &stream)) || (cap != NULL && *cap == 0))
        return NP_SAMPLE_UNREACHABLE;
    if (network->clos->nodes[from].stalls || network->clos->nodes[to].stalls)
        return NP_SAMPLE_FAILED | NP_SAMPLE_STALLED;
    uint32_t pair = cap != NULL ? add_limit(state, *cap) : 0;
    for (uint32_t i = 0; i < streams_of(network, flow); i++) {
        draw_path(state, from, to, &stream);
        stream.weight = exp(normal(network, given->unfairness));
        if (cap != NULL)
            stream.limits[stream.limit_count++] = pair;
        if (given->stream_gbit > 0)
            stream.limits[stream.limit_count++] = add_limit(state, given->stream_gbit);
        if (given->shared_gbit > 0)
            stream.limits[stream.limit_count++] = state->processor;
        g_array_append_val(streams, stream);
    }
    return 0;
}

static void finish_flow(round_state *state, np_probe_flow *flow, const test_stream *streams)
{
    test_network *network = state->network;
    const test_conditions *given = &network->conditions;
    flow->gbit = 0;
    for (const test_stream *at = streams; at < streams + streams_of(network, flow); at++) {
        flow->gbit += at->gbit;
        if (at->bottleneck == state->processor)
            flow->flags |= NP_SAMPLE_CPU_BOUND;
        if (at->bottleneck < state->processor && at->bottleneck != at->limits[0] &&
            state->wait_us[at->bottleneck] == 0)
            state->wait_us[at->bottleneck] = given->queue_us * uniform(network, 0.5, 1.5);
    }
    /* Hiccups only ever cost; a window that is timed a little wrong may also flatter. */
    double lost = fabs(normal(network, given->noise));
    flow->gbit *= exp(normal(network, given->noise / 2) - lost);
    flow->seconds = flow->bytes > 0 ? (double)flow->bytes * 8e-9 / flow->gbit : NAN;
}

static void run_flows(round_state *state, np_round *round, double seconds)
{
    test_network *network = state->network;
    g_autoptr(GArray) streams = g_array_new(false, false, sizeof(test_stream));
    for (np_probe_flow *flow = round->flows; flow < round->flows + round->flow_count; flow++)
        *flow =
            (np_probe_flow){flow->route, flow->streams,  flow->bytes,
                            NAN,         .seconds = NAN, .flags = start_flow(state, flow, streams)};
    test_stream *next = (test_stream *)(void *)streams->data;
    test_share_fairly(next, streams->len, (const double *)(void *)state->limits->data,
                      state->limits->len);
    g_autofree bool *sent = g_new0(bool, network->clos->ports);
    for (np_probe_flow *flow = round->flows; flow < round->flows + round->flow_count; flow++) {
        if (flow->flags != 0)
            continue;
        finish_flow(state, flow, next);
        next += streams_of(network, flow);
        uint32_t port = port_of(network, flow->route.from, flow->route.from_rail);
        network->sent_seconds[port] += sent[port] ? 0 : seconds;
        sent[port] = true;
    }
}

/* The cables' delay for the round trip, and the waits of this one way. */
static double travel_us(const round_state *state, uint32_t from, uint32_t to)
{
    test_stream packet;
    double us = draw_path(state, from, to, &packet) / 2;
    for (uint32_t i = 0; i < packet.limit_count; i++)
        if (state->wait_us[packet.limits[i]] > 0)
            us += state->wait_us[packet.limits[i]] * uniform(state->network, 0.5, 1.5);
    return us;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void run_ping(const round_state *state, np_probe_ping *ping)
{
    test_network *network = state->network;
    const test_conditions *given = &network->conditions;
    uint32_t from = port_of(network, ping->route.from, ping->route.from_rail);
    uint32_t to = port_of(network, ping->route.to, ping->route.to_rail);
    g_assert(ping->route.from != ping->route.to && ping->count > 0);
    const double *cap = pair_gbit(network, ping->route);
    double own_us = cap != NULL && *cap == 0
                        ? NAN
                        : given->leaf_us + network->offset_us[from] + network->offset_us[to];
    g_autofree double *trips = g_new(double, ping->count);
    for (uint32_t i = 0; i < ping->count; i++) {
        bool spike = uniform(network, 0, 1) < given->spikes;
        trips[i] = own_us + (i < COLD_PINGS ? given->cold_us : 0) + travel_us(state, from, to);
        trips[i] += travel_us(state, to, from);
        trips[i] += exponential(network, given->jitter_us * (spike ? SPIKE : 1));
    }
    qsort(trips, ping->count, sizeof *trips, ascending);
    *ping = (np_probe_ping){ping->route,
                            ping->count,
                            trips[0],
                            trips[ping->count / 2],
                            trips[ping->count * 95 / 100],
                            trips[ping->count * 99 / 100],
                            isnan(trips[0]) ? NP_SAMPLE_UNREACHABLE : 0};
}

static np_status run_round(np_engine *engine, np_round *round, np_error *err G_GNUC_UNUSED)
{
    test_network *network = (test_network *)engine;
    if (network->before_round != NULL)
        network->before_round(network, round, network->data);
    g_autofree uint32_t *first_limit = g_new0(uint32_t, network->clos->count);
    g_autoptr(GArray) limits = g_array_new(false, false, sizeof(double));
    round_state state = {network, first_limit, limits};
    lay_limits(&state);
    g_autofree double *wait_us = g_new0(double, state.processor + 1);
    state.wait_us = wait_us;
    double seconds =
        fmax(round->min_seconds, round->flow_count > 0 ? LOADED_SECONDS : IDLE_SECONDS);
    if (round->flow_count > 0)
        run_flows(&state, round, seconds);
    for (size_t i = 0; i < round->ping_count; i++)
        run_ping(&state, &round->pings[i]);
    network->loaded_rounds += round->flow_count > 0;
    network->flows += round->flow_count;
    network->pings += round->ping_count;
    network->seconds += seconds;
    return NP_OK;
}

static const char *lost(const np_engine *engine G_GNUC_UNUSED, uint32_t host G_GNUC_UNUSED)
{
    return NULL;
}

static void close_engine(np_engine *engine)
{
    test_network_free((test_network *)engine);
}

test_network *test_network_new(const test_shape *shape, const test_conditions *conditions,
                               uint64_t seed)
{
    static const np_engine_ops ops = {run_round, lost, close_engine};
    test_clos *clos = test_clos_new(shape, seed);
    test_network *network = g_new(test_network, 1);
    *network = (test_network){
        .engine = {&ops, "simulated", "simulated", clos->hosts, clos->rails,
                   conditions->streams > 0 ? conditions->streams : 4},
        .clos = clos,
        .conditions = *conditions,
        .random = np_random_seeded(seed, 1),
        .pair_gbit = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .offset_us = g_new(double, clos->ports),
        .sent_seconds = g_new0(double, clos->ports),
    };
    network->conditions.leaf_us = conditions->leaf_us > 0 ? conditions->leaf_us : 10;
    for (uint32_t port = 0; port < clos->ports; port++)
        network->offset_us[port] = uniform(network, 0, conditions->offset_us);
    for (uint32_t node = clos->ports; node < clos->count; node++)
        clos->nodes[node].us *= uniform(network, 1 - CABLE_SPREAD, 1 + CABLE_SPREAD);
    return network;
}

void test_network_free(test_network *network)
{
    if (network == NULL)
        return;
    test_clos_free(network->clos);
    g_hash_table_unref(network->pair_gbit);
    g_free(network->offset_us);
    g_free(network->sent_seconds);
    g_free(network);
}

void test_limit_pair(test_network *network, uint32_t from, uint32_t to, double gbit)
{
    g_hash_table_insert(network->pair_gbit, pair_key(network, from, to),
                        g_memdup2(&gbit, sizeof gbit));
}
