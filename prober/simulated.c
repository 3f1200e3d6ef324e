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
    double most, gbit;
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

static uint32_t ways_of(const np_simulated *self)
{
    return MAX(self->settings.ecmp_ways, 1);
}

/* The parallel parts of the uplinks are further lanes, a whole fabric's worth for each way. */
static uint32_t lane_count_of(const np_simulated *self)
{
    return 2 * np_fabric_link_count(self->fabric) * ways_of(self);
}

static uint32_t path_of(const np_simulated *self, np_route route, uint32_t stream, uint32_t *lanes)
{
    uint32_t from = np_fabric_port(self->fabric, route.from, route.from_rail);
    uint32_t to = np_fabric_port(self->fabric, route.to, route.to_rail);
    uint32_t count =
        self->cut[from] || self->cut[to] ? 0 : np_fabric_path(self->fabric, from, to, lanes);
    np_random hash = np_random_seeded((uint64_t)from << 32 | to, stream);
    for (uint32_t k = 2; k < count; k++)
        lanes[k] += 2 * np_fabric_link_count(self->fabric) * np_random_below(&hash, ways_of(self));
    return count;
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
        uint32_t parts = link < np_fabric_uplink(fabric, 0) ? 1 : ways_of(r->self);
        for (uint32_t part = 0; part < parts; part++)
            for (uint32_t way = NP_UP; way <= NP_DOWN; way++)
                r->left[2 * (part * np_fabric_link_count(fabric) + link) + way] =
                    share[way] * np_fabric_lane_gbit(fabric, 2 * link + way) / parts;
    }
}

/* Streams on one path are one transfer. */
static uint32_t transfers_of(const np_simulated *self, const np_probe_flow *flow)
{
    return ways_of(self) == 1 ? 1 : flow->streams > 0 ? flow->streams : STREAMS;
}

static void start_transfers(const np_simulated *self, np_probe_flow *flow, GArray *transfers)
{
    double most = INFINITY;
    const double *limit =
        g_hash_table_lookup(self->pair_limit, pair_key(self, flow->route.from, flow->route.to));
    if (self->settings.stream_gbit > 0)
        most = self->settings.stream_gbit * (flow->streams > 0 ? flow->streams : STREAMS);
    if (limit != NULL)
        most = fmin(most, *limit);
    *flow = (np_probe_flow){flow->route, flow->streams, flow->bytes, .gbit = NAN};
    for (uint32_t stream = 0; stream < transfers_of(self, flow); stream++) {
        transfer own = {.most = most / transfers_of(self, flow)};
        own.count = path_of(self, flow->route, stream, own.lanes);
        if (own.count == 0 || most == 0)
            flow->flags = NP_SAMPLE_UNREACHABLE;
        else if (self->stalls[own.lanes[0] / 2] || self->stalls[own.lanes[1] / 2])
            flow->flags = NP_SAMPLE_FAILED | NP_SAMPLE_STALLED;
        own.settled = flow->flags != 0;
        g_array_append_val(transfers, own);
    }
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
static bool share_once(simulated_round *r, transfer *transfers, size_t count)
{
    uint32_t lane_count = lane_count_of(r->self);
    g_autofree uint32_t *users = g_new0(uint32_t, lane_count);
    g_autofree bool *held_elsewhere = g_new0(bool, lane_count);
    g_autofree double *share = g_new0(double, lane_count);
    bool any = false;
    for (const transfer *t = transfers; t < transfers + count; t++)
        for (uint32_t k = 0; !t->settled && k < t->count; k++)
            users[t->lanes[k]]++;
    for (uint32_t lane = 0; lane < lane_count; lane++)
        share[lane] = r->left[lane] / users[lane];
    for (size_t i = 0; i < count; i++) {
        transfer *t = &transfers[i];
        if (t->settled)
            continue;
        any = true;
        t->gbit = t->most;
        for (uint32_t k = 0; k < t->count; k++)
            t->gbit = fmin(t->gbit, share[t->lanes[k]]);
        for (uint32_t k = 0; k < t->count; k++)
            held_elsewhere[t->lanes[k]] |= share[t->lanes[k]] > t->gbit;
    }
    for (size_t i = 0; i < count; i++) {
        transfer *t = &transfers[i];
        if (t->settled)
            continue;
        t->settled = t->gbit == t->most;

        uint32_t first = first_full_lane(t, held_elsewhere);
        if (first != NP_NONE && !r->self->settings.no_queues)
            r->queue_us[first] =
                fmax(QUEUE_US, QUEUE_BITS * 1e-3 /
                                   np_fabric_lane_gbit(r->self->fabric,
                                                       first % (lane_count / ways_of(r->self)))) *
                (0.5 + 0.5 * np_random_unit(&r->random));
        t->settled |= first != NP_NONE;
        for (uint32_t k = 0; t->settled && k < t->count; k++)
            r->left[t->lanes[k]] -= t->gbit;
    }
    return any;
}

static void run_flows(simulated_round *r, np_round *round)
{
    np_simulated *self = r->self;
    g_autoptr(GArray) transfers = g_array_new(false, false, sizeof(transfer));
    for (size_t i = 0; i < round->flow_count; i++)
        start_transfers(self, &round->flows[i], transfers);
    set_capacities(r);
    while (share_once(r, (transfer *)transfers->data, transfers->len)) {
    }
    double gbit = 0;
    const transfer *next = (const transfer *)transfers->data;
    for (np_probe_flow *flow = round->flows; flow < round->flows + round->flow_count; flow++) {
        double sum = 0;
        for (uint32_t stream = 0; stream < transfers_of(self, flow); stream++)
            sum += next++->gbit;
        flow->gbit = flow->flags == 0 ? sum : NAN;
        gbit += sum;
    }
    bool bound = self->settings.shared_gbit > 0 && gbit > self->settings.shared_gbit;
    for (size_t i = 0; i < round->flow_count; i++) {
        np_probe_flow *flow = &round->flows[i];
        if (flow->flags != 0)
            continue;
        flow->gbit = noisy(r, flow->gbit * (bound ? self->settings.shared_gbit / gbit : 1));
        flow->flags = bound ? NP_SAMPLE_CPU_BOUND : 0;
        flow->seconds = (double)flow->bytes * 8e-9 / flow->gbit;
        self->sent_seconds[np_fabric_port(self->fabric, flow->route.from, flow->route.from_rail)] +=
            fmax(round->min_seconds, ROUND_SECONDS);
    }
    for (uint32_t lane = 0; bound && lane < lane_count_of(self); lane++)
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
    uint32_t count = path_of(self, ping->route, STREAMS, lanes);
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
    size_t lane_count = lane_count_of(self);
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
