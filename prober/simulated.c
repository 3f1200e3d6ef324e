#include "prober/simulated.h"

#include "base/random.h"
#include <math.h>

#define ROUND_SECONDS 0.1
#define STREAMS 8
#define HOP_US 1.0          /* each link's share of a round trip */
#define HOST_OFFSET_US 4.0  /* the most that a host adds */
#define QUEUE_BITS 240000.0 /* on a slow link, twenty packets take longer than this: */
#define QUEUE_US 200.0      /* the deepest queue; one may be half as deep */

typedef struct {
    uint32_t lanes[NP_MAX_PATH];
    uint32_t count;
    double most;
    bool settled;
} transfer;

typedef struct {
    np_simulated *self;
    np_random random;
    double *left;     /* by lane */
    double *queue_us; /* by lane */
} simulated_round;

static void *pair_key(const np_simulated *self, uint32_t from, uint32_t to)
{
    return GSIZE_TO_POINTER((size_t)from * self->engine.host_count + to);
}

void np_simulated_limit_pair(np_simulated *self, uint32_t from, uint32_t to, double gbit)
{
    g_hash_table_insert(self->pair_limit, pair_key(self, from, to), g_memdup2(&gbit, sizeof gbit));
}

static double noisy(simulated_round *r, double value)
{
    double radius = sqrt(-2 * log(1 - np_random_unit(&r->random)));
    double normal = radius * cos(2 * G_PI * np_random_unit(&r->random));
    return value * fmax(1 + r->self->settings.noise * normal, 0.01);
}

static uint32_t path_of(const np_simulated *self, np_route route, uint32_t *lanes)
{
    uint32_t from = np_fabric_port(self->fabric, route.from, route.from_rail);
    uint32_t to = np_fabric_port(self->fabric, route.to, route.to_rail);
    return self->cut[from] || self->cut[to] ? 0 : np_fabric_path(self->fabric, from, to, lanes);
}

static void set_capacities(simulated_round *r)
{
    const np_simulation *settings = &r->self->settings;
    const np_fabric *fabric = r->self->fabric;
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++) {
        double share[2] = {1, 1};
        if (link < np_fabric_uplink(fabric, 0)) {
            if (settings->burst_seconds > 0 &&
                r->self->sent_seconds[link] > settings->burst_seconds)
                share[NP_UP] = 0.25;
        } else if (np_random_unit(&r->random) < settings->tenant_links) {
            share[NP_UP] = share[NP_DOWN] = 1 - settings->tenant_share * np_random_unit(&r->random);
        }
        for (uint32_t way = NP_UP; way <= NP_DOWN; way++)
            r->left[2 * link + way] = share[way] * np_fabric_lane_gbit(fabric, 2 * link + way);
    }
}

static transfer start_transfer(const np_simulated *self, np_probe_flow *flow)
{
    transfer own = {.most = INFINITY};
    own.count = path_of(self, flow->route, own.lanes);
    const double *limit =
        g_hash_table_lookup(self->pair_limit, pair_key(self, flow->route.from, flow->route.to));
    if (self->settings.stream_gbit > 0)
        own.most = self->settings.stream_gbit * (flow->streams > 0 ? flow->streams : STREAMS);
    if (limit != NULL)
        own.most = fmin(own.most, *limit);
    *flow = (np_probe_flow){flow->route, flow->streams, flow->bytes, .gbit = NAN};
    if (own.count == 0 || own.most == 0)
        flow->flags = NP_SAMPLE_UNREACHABLE;
    else if (self->stalls[own.lanes[0] / 2] || self->stalls[own.lanes[1] / 2])
        flow->flags = NP_SAMPLE_FAILED | NP_SAMPLE_STALLED;
    own.settled = flow->flags != 0;
    return own;
}

/* Of equally full lanes in a row, only the first builds a queue. */
static uint32_t first_full_lane(const transfer *t, const bool *held_elsewhere)
{
    uint32_t first = NP_NONE;
    for (uint32_t k = 0; k < t->count; k++)
        if (!held_elsewhere[t->lanes[k]] && (first == NP_NONE || first % 2 == NP_DOWN ||
                                             (t->lanes[k] % 2 == NP_UP && t->lanes[k] < first)))
            first = t->lanes[k];
    return first;
}

/* One pass of max-min sharing: a lane whose fair share is the least for all of its flows is full,
 * and settles them. Returns whether any flow was left. */
static bool share_once(simulated_round *r, transfer *transfers, np_round *round)
{
    uint32_t lane_count = 2 * np_fabric_link_count(r->self->fabric);
    g_autofree uint32_t *users = g_new0(uint32_t, lane_count);
    g_autofree bool *held_elsewhere = g_new0(bool, lane_count);
    g_autofree double *share = g_new0(double, lane_count);
    bool any = false;
    for (const transfer *t = transfers; t < transfers + round->flow_count; t++)
        for (uint32_t k = 0; !t->settled && k < t->count; k++)
            users[t->lanes[k]]++;
    for (uint32_t lane = 0; lane < lane_count; lane++)
        share[lane] = r->left[lane] / users[lane];
    for (size_t i = 0; i < round->flow_count; i++) {
        const transfer *t = &transfers[i];
        if (t->settled)
            continue;
        any = true;
        round->flows[i].gbit = t->most;
        for (uint32_t k = 0; k < t->count; k++)
            round->flows[i].gbit = fmin(round->flows[i].gbit, share[t->lanes[k]]);
        for (uint32_t k = 0; k < t->count; k++)
            held_elsewhere[t->lanes[k]] |= share[t->lanes[k]] > round->flows[i].gbit;
    }
    for (size_t i = 0; i < round->flow_count; i++) {
        transfer *t = &transfers[i];
        if (t->settled)
            continue;
        t->settled = round->flows[i].gbit == t->most;

        uint32_t first = first_full_lane(t, held_elsewhere);
        if (first != NP_NONE && !r->self->settings.no_queues)
            r->queue_us[first] =
                fmax(QUEUE_US, QUEUE_BITS * 1e-3 / np_fabric_lane_gbit(r->self->fabric, first)) *
                (0.5 + 0.5 * np_random_unit(&r->random));
        t->settled |= first != NP_NONE;
        for (uint32_t k = 0; t->settled && k < t->count; k++)
            r->left[t->lanes[k]] -= round->flows[i].gbit;
    }
    return any;
}

static void run_flows(simulated_round *r, np_round *round)
{
    np_simulated *self = r->self;
    g_autofree transfer *transfers = g_new0(transfer, round->flow_count);
    for (size_t i = 0; i < round->flow_count; i++)
        transfers[i] = start_transfer(self, &round->flows[i]);
    set_capacities(r);
    while (share_once(r, transfers, round)) {
    }
    double gbit = 0;
    for (size_t i = 0; i < round->flow_count; i++)
        gbit += fmax(round->flows[i].gbit, 0);
    bool bound = self->settings.shared_gbit > 0 && gbit > self->settings.shared_gbit;
    for (size_t i = 0; i < round->flow_count; i++) {
        np_probe_flow *flow = &round->flows[i];
        if (flow->flags != 0)
            continue;
        flow->gbit = noisy(r, flow->gbit * (bound ? self->settings.shared_gbit / gbit : 1));
        flow->flags = bound ? NP_SAMPLE_CPU_BOUND : 0;
        flow->seconds = (double)flow->bytes * 8e-9 / flow->gbit;
        self->sent_seconds[transfers[i].lanes[0] / 2] += fmax(round->min_seconds, ROUND_SECONDS);
    }
    for (uint32_t lane = 0; bound && lane < 2 * np_fabric_link_count(self->fabric); lane++)
        r->queue_us[lane] = 0;
    self->loaded_rounds++;
}

static double host_offset_us(const np_simulated *self, uint32_t host)
{
    np_random own = np_random_seeded(~self->settings.seed, host);
    return HOST_OFFSET_US * np_random_unit(&own);
}

static void run_ping(simulated_round *r, np_probe_ping *ping)
{
    const np_simulated *self = r->self;
    uint32_t lanes[NP_MAX_PATH];
    uint32_t count = path_of(self, ping->route, lanes);
    double us = HOP_US * (self->settings.level_latency ? 6 : count) +
                host_offset_us(self, ping->route.from) + host_offset_us(self, ping->route.to);
    double queued_us = 0;
    for (uint32_t k = 0; k < count; k++)
        queued_us += r->queue_us[lanes[k]] + r->queue_us[lanes[k] ^ 1];
    uint32_t strays = 0;
    for (uint32_t i = 0; self->settings.stray_pings > 0 && i < ping->count; i++)
        strays += np_random_unit(&r->random) < self->settings.stray_pings;
    if (2 * strays > ping->count)
        queued_us = queued_us > 0 ? 0 : QUEUE_US * np_random_unit(&r->random);
    us = count > 0 ? noisy(r, us + queued_us) : NAN;
    double jitter = self->settings.noise * us;
    *ping = (np_probe_ping){ping->route,
                            ping->count,
                            us - jitter,
                            us,
                            us + 2 * jitter,
                            us + 3 * jitter,
                            count > 0 ? 0 : NP_SAMPLE_UNREACHABLE};
}

static np_status run(np_engine *engine, np_round *round, np_error *err G_GNUC_UNUSED)
{
    np_simulated *self = (np_simulated *)engine;
    if (self->before_round != NULL)
        self->before_round(self, self->data);
    size_t lane_count = 2 * (size_t)np_fabric_link_count(self->fabric);
    g_autofree double *left = g_new0(double, lane_count);
    g_autofree double *queue_us = g_new0(double, lane_count);
    simulated_round r = {self,
                         np_random_seeded(self->settings.seed, self->pings + self->loaded_rounds),
                         left, queue_us};
    if (round->flow_count > 0)
        run_flows(&r, round);
    for (size_t i = 0; i < round->ping_count; i++)
        run_ping(&r, &round->pings[i]);
    self->pings += round->ping_count;
    return NP_OK;
}

static const char *lost(const np_engine *engine G_GNUC_UNUSED, uint32_t host G_GNUC_UNUSED)
{
    return NULL;
}

static void close_engine(np_engine *engine)
{
    np_simulated *self = (np_simulated *)engine;
    np_fabric_free(self->fabric);
    g_hash_table_unref(self->pair_limit);
    g_free(self->cut);
    g_free(self->stalls);
    g_free(self->sent_seconds);
    g_free(self);
}

np_simulated *np_simulated_new(const np_fabric *fabric, const np_simulation *settings)
{
    static const np_engine_ops ops = {.run = run, .lost = lost, .close = close_engine};
    uint32_t ports = np_fabric_uplink(fabric, 0);
    np_simulated *self = g_new(np_simulated, 1);
    *self = (np_simulated){
        .engine = {.ops = &ops,
                   .name = "simulated",
                   .transport = "simulated",
                   .host_count = fabric->host_count,
                   .rail_count = fabric->rail_count,
                   .streams = STREAMS},
        .fabric = np_fabric_copy(fabric),
        .settings = *settings,
        .cut = g_new0(bool, ports),
        .stalls = g_new0(bool, ports),
        .pair_limit = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .sent_seconds = g_new0(double, ports),
    };
    return self;
}
