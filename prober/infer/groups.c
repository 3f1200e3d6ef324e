/* Top down: divide a switch's ports into blocks, and then divide each block.
 *
 * Round trips and rates vote on pairs, the votes are clustered, and both models are fitted again to
 * the clusters, a few times over (expectation-maximisation). The blocks stand only if they gain
 * more likelihood than a search among so many partitions would find in noise. The clearest blocks
 * need not be the largest, so they are clustered in their turn until no level above them shows. */
#include "prober/infer/groups.h"

#include "base/sets.h"
#include <math.h>
#include <string.h>

#define REFITS 3
#define MANY_ITEMS 256

/* Where one switch adds to the round trip another would too, while other tenants' load slows whole
 * racks at once. So a level that only rates show then needs far more evidence. */
#define AGAINST_LATENCY (8 * NP_DECISIVE)

#define QUEUE_FACTOR 4       /* times the mean idle round trip; busy hosts alone add less */
#define COARSE_THRESHOLD 0.6 /* a higher one parts the same flows as the noise does */

typedef struct {
    np_partition *partition;
    double evidence; /* in nats, net of the search */
    bool by_latency;
} proposal;

/* One model for each kind of evidence. */
typedef struct {
    np_latency_model *latency;
    np_rate_model *flows, *pings;
} models;

static bool divides(const np_partition *partition)
{
    for (uint32_t block = 0; block < partition->block_count; block++)
        if (partition->size[block] + 2 > partition->count)
            return false;
    return partition->block_count < partition->count;
}

/* One block and the loose items beside it are the two sides of one cut. */
static void join_the_rest(np_partition *partition)
{
    uint32_t blocks = 0;
    for (uint32_t block = 0; block < partition->block_count; block++)
        blocks += partition->size[block] > 1;
    if (blocks != 1)
        return;
    uint32_t loose = partition->block_count - 1;
    for (uint32_t item = 0; item < partition->count; item++)
        partition->block[item] = partition->size[partition->block[item]] == 1;
    partition->block_count = 2;
    partition->size[0] = partition->count - loose;
    partition->size[1] = loose;
}

/* Starts from the votes of one model, and replaces `best` if it ends better. */
static void refine(models all, GArray *votes, bool unrooted, proposal *best)
{
    uint32_t items = all.latency->on->item_count;
    g_autoptr(np_partition) partition = np_cluster_votes(items, votes);
    proposal own = {0};
    for (int refit = 0; refit < REFITS && divides(partition); refit++) {
        if (unrooted)
            join_the_rest(partition);
        double by_latency = np_latency_fit(all.latency, partition);
        own.evidence = by_latency + np_rate_fit(all.flows, partition) +
                       np_rate_fit(all.pings, partition) - np_partition_cost(partition);
        own.by_latency = by_latency > NP_DECISIVE;
        g_array_set_size(votes, 0);
        np_latency_vote(all.latency, votes);
        np_rate_vote(all.flows, votes);
        np_rate_vote(all.pings, votes);
        np_partition *next = np_cluster_votes(items, votes);
        bool same = memcmp(next->block, partition->block, items * sizeof *next->block) == 0;
        np_partition_free(partition);
        partition = next;
        if (same)
            break;
    }
    g_array_set_size(votes, 0);
    if (!divides(partition) || (best->partition != NULL && best->evidence + 1 >= own.evidence))
        return;
    np_partition_free(best->partition);
    own.partition = g_steal_pointer(&partition);
    *best = own;
}

static void refine_from_load(models all, np_rate_model *first, proposal *best)
{
    g_autoptr(GArray) votes = g_array_new(false, false, sizeof(np_vote));
    np_rate_fit(first, NULL);
    np_rate_vote(first, votes);
    refine(all, votes, all.latency->on->outward_us == NULL, best);
}

/* So well supported that other starts are not worth their time. */
static bool is_plain(const proposal *found, const np_comparisons *on)
{
    return found->evidence > on->item_count * NP_DECISIVE / 2;
}

/* A model that has no signal would drown the other, so each gets a start of its own. `offsets` is
 * a guess at the ports' latencies to the switch, and gets their fit. */
static proposal propose(const np_comparisons *on, const np_comparisons *queues, uint32_t depth,
                        float *offsets, np_guess *guess)
{
    proposal best = {0};
    g_auto(np_rate_model) flows = np_rate_model_new(on, 1 - on->usual->tolerance);
    g_auto(np_rate_model) pings = np_rate_model_new(queues, 1 - on->usual->tolerance);
    g_auto(np_latency_model) latency = np_latency_model_new(on, offsets);
    for (guint i = 0; i < on->shares->len; i++) {
        const np_share *share = &g_array_index(on->shares, np_share, i);
        bool own = share->depth == depth && (on->item_count == on->port_count || share->matched);
        guess->flows += own;
        guess->slowed_flows += own && flows.slowed[i];
    }
    memcpy(offsets, latency.flat_offset, on->port_count * sizeof *offsets);
    if (on->item_count < NP_FEWEST_ITEMS)
        return best;
    g_autoptr(GArray) votes = g_array_new(false, false, sizeof(np_vote));
    for (np_latency_guess_kind kind = 0; kind < NP_GUESSES && !is_plain(&best, on); kind++) {
        if (np_latency_guess(&latency, kind)) {
            np_latency_vote(&latency, votes);
            refine((models){&latency, &flows, &pings}, votes, kind != NP_GUESS_ROOTED, &best);
        }
    }
    if (flows.slowed_count == 0 || is_plain(&best, on))
        return best;

    latency.silent = !best.by_latency;

    /* Few large groups take far fewer rounds to sort out than many small ones. */
    double threshold = on->item_count == on->port_count ? np_rate_threshold(on) : 1;
    while (threshold > 0 && threshold < COARSE_THRESHOLD) {
        g_auto(np_rate_model) coarse = np_rate_model_new(on, threshold);
        refine_from_load((models){&latency, &coarse, &pings}, &coarse, &best);
        threshold = sqrt(threshold);
    }
    if (on->item_count > MANY_ITEMS && best.evidence > on->item_count)
        return best;
    refine_from_load((models){&latency, &flows, &pings}, &flows, &best);
    if (8 * pings.slowed_count > queues->shares->len)
        refine_from_load((models){&latency, &flows, &pings}, &pings, &best);
    return best;
}

/* An item that was compared only within its block may just have a larger offset than the others. */
static uint32_t count_doubts(const np_partition *partition)
{
    uint64_t doubts = (uint64_t)partition->block_count * (partition->block_count - 1) / 2;
    for (size_t i = 0; i < partition->between.size; i++)
        doubts -= partition->between.slots[i].value <= -NP_DECISIVE;
    for (uint32_t item = 0; item < partition->count; item++)
        doubts += partition->size[partition->block[item]] > 1 &&
                  MIN(partition->margin[item], partition->against[item]) < NP_DECISIVE;
    return (uint32_t)MIN(doubts, UINT32_MAX);
}

/* The ports below one switch, and all evidence among them, numbered by their place in `ports`. */
typedef struct {
    GArray *ports, *trips, *flows, *pings;
    GArray *outward_us; /* empty for a root */
    float least_margin;
} group;

static group group_new(void)
{
    return (group){
        g_array_new(false, false, sizeof(uint32_t)), g_array_new(false, false, sizeof(np_trip)),
        g_array_new(false, false, sizeof(np_share)), g_array_new(false, false, sizeof(np_share)),
        g_array_new(false, false, sizeof(float)),    INFINITY};
}

static void group_clear(group *self)
{
    g_array_unref(self->ports);
    g_array_unref(self->trips);
    g_array_unref(self->flows);
    g_array_unref(self->pings);
    g_array_unref(self->outward_us);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(group, group_clear)

/* Pairs that were drawn within a deeper group are all near, and would skew the comparison. */
static GArray *trips_between_items(const np_comparisons *on, const GArray *all, uint32_t depth)
{
    GArray *trips = g_array_new(false, false, sizeof(np_trip));
    for (guint i = 0; i < all->len; i++) {
        const np_trip *trip = &g_array_index(all, np_trip, i);
        if (trip->depth <= depth && on->item[trip->a] != on->item[trip->b])
            g_array_append_vals(trips, trip, 1);
    }
    return trips;
}

static GArray *shares_between_ports(const GArray *all, uint32_t depth)
{
    GArray *shares = g_array_new(false, false, sizeof(np_share));
    for (guint i = 0; i < all->len; i++)
        g_array_append_vals(shares, &g_array_index(all, np_share, i),
                            g_array_index(all, np_share, i).depth <= depth);
    return shares;
}

/* An item's uplink can be seen to be full only if all of its flows are in view. The flows of a
 * round from one item to another fare alike, so they count as one. */
static GArray *shares_between_groups(const np_comparisons *on, const GArray *all, uint32_t depth)
{
    GArray *shares = g_array_new(false, false, sizeof(np_share));
    g_auto(np_pair_map) latest = {0}; /* each two items' share, counted from 1 */
    for (guint i = 0; i < all->len; i++) {
        const np_share *share = &g_array_index(all, np_share, i);
        if (share->depth != depth || on->item[share->a] == on->item[share->b])
            continue;
        float *number = np_pair_map_at(&latest, on->item[share->a], on->item[share->b]);
        np_share *sum = *number > 0 ? &g_array_index(shares, np_share, (guint)*number - 1) : NULL;
        if (sum == NULL || sum->round != share->round) {
            *number = (float)g_array_append_vals(shares, share, 1)->len;
            continue;
        }
        sum->gbit += share->gbit;
        sum->lone_gbit += share->lone_gbit;
        sum->streams += share->streams;
    }
    return shares;
}

/* Clusters the items of `on` once, and makes the blocks its new items if they are proven.
 * `hops_show` says that round trips have shown the level below. */
static np_guess coarsen(const group *self, uint32_t depth, np_comparisons *on, float *offsets,
                        bool hops_show)
{
    g_autoptr(GArray) trips = on->trips = trips_between_items(on, self->trips, depth);
    bool of_ports = on->item_count == on->port_count;
    g_autoptr(GArray) flows = of_ports ? shares_between_ports(self->flows, depth)
                                       : shares_between_groups(on, self->flows, depth);
    on->shares = flows;

    /* A ping between two groups waits at their own uplinks, wherever they are. */
    np_comparisons queues = *on;
    g_autoptr(GArray) pings = of_ports ? shares_between_ports(self->pings, depth)
                                       : g_array_new(false, false, sizeof(np_share));
    queues.shares = pings;
    np_guess guess = {.pinged_pairs = trips->len};
    proposal found = propose(on, &queues, depth, offsets, &guess);
    g_autoptr(np_partition) partition = found.partition;
    if (partition == NULL)
        return guess;
    guess.blocks = np_partition_expand(partition, on->item, on->port_count);
    guess.proven =
        found.evidence > (hops_show && !found.by_latency ? AGAINST_LATENCY : NP_DECISIVE) &&
        depth < NP_MAX_LEVELS;
    guess.by_latency = found.by_latency;
    guess.doubts = count_doubts(partition);
    if (guess.proven) {
        memcpy(on->item, guess.blocks->block, on->port_count * sizeof *on->item);
        on->item_count = partition->block_count;
    }
    return guess;
}

/* Leaves the switch's children in `on`, as its items, and each port's latency to it in `offsets`.
 */
static void divide(const group *self, uint32_t depth, np_comparisons *on, float *offsets,
                   np_division *division)
{
    division->lower = coarsen(self, depth, on, offsets, false);
    if (division->lower.proven)
        division->upper = coarsen(self, depth, on, offsets, division->lower.by_latency);
    for (bool proven = division->upper.proven; proven;) {
        np_guess higher = coarsen(self, depth, on, offsets, division->lower.by_latency);
        proven = higher.proven;
        np_partition_free(higher.blocks);
    }
}

static void deal_shares(const GArray *shares, const uint32_t *item, const uint32_t *place,
                        group *parts, bool pings)
{
    for (guint i = 0; i < shares->len; i++) {
        np_share share = g_array_index(shares, np_share, i);
        group *part = &parts[item[share.a]];
        if (item[share.a] != item[share.b])
            continue;
        share.a = place[share.a];
        share.b = place[share.b];
        g_array_append_val(pings ? part->pings : part->flows, share);
    }
}

/* Deals the ports and the evidence out to the items. */
static group *split(const group *self, const np_comparisons *on, const np_division *division,
                    const float *offsets)
{
    const np_partition *guess = division->lower.blocks;
    group *parts = g_new0(group, on->item_count + 1);
    g_autofree uint32_t *place = g_new0(uint32_t, on->port_count + 1);
    for (uint32_t item = 0; item < on->item_count; item++)
        parts[item] = group_new();
    for (uint32_t port = 0; port < on->port_count; port++) {
        g_assert(on->item[port] < on->item_count);
        group *part = &parts[on->item[port]];
        place[port] = part->ports->len;
        g_array_append_val(part->ports, g_array_index(self->ports, uint32_t, port));
        g_array_append_val(part->outward_us, offsets[port]);
        if (guess->size[guess->block[port]] > 1)
            part->least_margin = fminf(part->least_margin, guess->margin[port]);
        if (division->upper.proven)
            part->least_margin = fminf(part->least_margin, division->upper.blocks->margin[port]);
    }
    for (guint i = 0; i < self->trips->len; i++) {
        np_trip trip = g_array_index(self->trips, np_trip, i);
        np_trip renumbered = {place[trip.a], place[trip.b], trip.us, trip.depth};
        if (on->item[trip.a] == on->item[trip.b])
            g_array_append_val(parts[on->item[trip.a]].trips, renumbered);
    }
    deal_shares(self->flows, on->item, place, parts, false);
    deal_shares(self->pings, on->item, place, parts, true);
    return parts;
}

typedef struct {
    np_fabric *fabric;
    GArray *divisions;
    const np_usual_rate *usual;
} builder;

static void add_switch(builder *to, const group *self, uint32_t parent, uint32_t depth)
{
    uint32_t count = self->ports->len;
    uint32_t node =
        np_fabric_add_switch(to->fabric, NULL, np_link_to(parent, NAN, NP_LINK_ASSUMED));
    g_autofree uint32_t *item = np_sets_new(count);
    g_autofree float *offsets = g_new0(float, count);
    np_comparisons on = {count, count, item, .usual = to->usual,
                         .outward_us = (const float *)(depth > 0 ? self->outward_us->data : NULL)};
    np_division division = {g_memdup2(self->ports->data, count * sizeof(uint32_t)), count,
                            .confidence = 1 / (1 + expf(-self->least_margin))};
    for (guint i = 0; i < self->pings->len; i++)
        division.queued_pings += g_array_index(self->pings, np_share, i).gbit < to->usual->gbit / 2;
    divide(self, depth, &on, offsets, &division);
    g_array_append_val(to->divisions, division);
    for (uint32_t port = 0; port < count; port++)
        to->fabric->ports[division.ports[port]].parent = node;
    if (!division.lower.proven)
        return;
    g_autofree group *parts = split(self, &on, &division, offsets);
    for (uint32_t i = 0; i < on.item_count; i++) {
        if (parts[i].ports->len > 1)
            add_switch(to, &parts[i], node, depth + 1);
        group_clear(&parts[i]);
    }
}

/* Reads the rounds into a root's evidence. */
typedef struct {
    group *root;
    const uint32_t *place; /* of each port in the root, or NP_NONE */
    const np_usual_rate *usual;
    const np_capacity *ports;
    np_pair_map listed; /* each pair's trip, counted from 1 */
    uint32_t *busy_in;  /* for each port, the last round in which it ran at its rate, from 1 */
    double idle_us;     /* the sum of the idle pings' medians, since loaded ones go by theirs */
    size_t idle_pings;
} reader;

static void add_trips(reader *self, const np_recorded_round *round)
{
    const uint32_t *place = self->place;
    EACH_PING (ping, round) {
        np_trip trip = {MIN(place[ping->from], place[ping->to]),
                        MAX(place[ping->from], place[ping->to]), ping->min_us, round->depth};
        if (trip.b == NP_NONE || !(trip.us > 0))
            continue;
        self->idle_us += fmaxf(ping->p50_us, trip.us);
        self->idle_pings++;
        float *number = np_pair_map_at(&self->listed, trip.a, trip.b);
        if (*number == 0)
            *number = (float)g_array_append_val(self->root->trips, trip)->len;
        np_trip *known = &g_array_index(self->root->trips, np_trip, (guint)*number - 1);
        known->us = fminf(known->us, trip.us);
        known->depth = MIN(known->depth, trip.depth);
    }
}

static void add_flows(reader *self, const np_recorded_round *round, uint32_t r)
{
    double full = 1 - self->usual->tolerance;
    EACH_FLOW (flow, round) {
        const np_capacity *up = &self->ports[2 * flow->from + NP_UP];
        const np_capacity *down = &self->ports[2 * flow->to + NP_DOWN];
        np_share share = {self->place[flow->from],
                          self->place[flow->to],
                          r,
                          round->depth,
                          flow->gbit,
                          (float)fmin(np_capacity_then(up, r), np_capacity_then(down, r)),
                          MAX(flow->streams, 1),
                          up->carried_in > 0 && down->carried_in > 0,
                          round->kind == NP_ROUND_MATCHED};
        if (share.a != NP_NONE && share.b != NP_NONE &&
            (np_flow_tells(flow) || share.gbit >= full * share.lone_gbit))
            g_array_append_val(self->root->flows, share);
        if (flow->gbit >= full * up->gbit)
            self->busy_in[flow->from] = r + 1;
        if (flow->gbit >= full * down->gbit)
            self->busy_in[flow->to] = r + 1;
    }
}

/* A ping that waited or was lost met a full link, unless that was one of its own two ports. */
static void add_pings(reader *self, const np_recorded_round *round, uint32_t r, double idle_us)
{
    float lone = (float)self->usual->gbit;
    EACH_PING (ping, round) {
        float kept =
            ping->p50_us > 0 ? fminf((float)(QUEUE_FACTOR * idle_us / ping->p50_us), 1) : 0;
        np_share share = {self->place[ping->from],
                          self->place[ping->to],
                          r,
                          round->depth,
                          lone * fmaxf(kept, 0.01F),
                          lone,
                          1,
                          true};
        if (share.a != NP_NONE && share.b != NP_NONE && lone > 0 && idle_us > 0 &&
            self->busy_in[ping->from] != r + 1 && self->busy_in[ping->to] != r + 1)
            g_array_append_val(self->root->pings, share);
    }
}

static void read_rounds(reader *self, const np_recording *recording)
{
    for (uint32_t r = 0; r < recording->rounds->len; r++)
        if (np_recording_round(recording, r)->kind == NP_ROUND_IDLE)
            add_trips(self, np_recording_round(recording, r));
    double idle_us = self->idle_us / MAX(self->idle_pings, 1);
    for (uint32_t r = 0; r < recording->rounds->len; r++) {
        if (np_round_is_permutation(np_recording_round(recording, r)->kind)) {
            add_flows(self, np_recording_round(recording, r), r);
            add_pings(self, np_recording_round(recording, r), r, idle_us);
        }
    }
    np_pair_map_clear(&self->listed);
}

static void clear_division(void *data)
{
    np_division *division = data;
    g_free(division->ports);
    np_partition_free(division->lower.blocks);
    np_partition_free(division->upper.blocks);
}

np_fabric *np_groups_none(const np_recording *recording, const np_liveness *liveness)
{
    uint32_t rails = recording->rail_count;
    np_fabric *fabric = np_fabric_new(NP_FABRIC_TREE, recording->host_count, rails);
    uint32_t roots[NP_MAX_RAILS] = {0}; /* by plane, counted from 1 */
    for (uint32_t port = 0; port < np_recording_ports(recording); port++) {
        uint32_t *root = &roots[liveness->plane[port % rails]];
        if (!np_port_is_usable(liveness, port))
            continue;
        if (*root == 0)
            *root =
                1 + np_fabric_add_switch(fabric, NULL, np_link_to(NP_NONE, NAN, NP_LINK_ASSUMED));
        fabric->ports[port].parent = *root - 1;
    }
    return fabric;
}

np_fabric *np_groups_infer(const np_recording *recording, const np_liveness *liveness,
                           const np_usual_rate *usual, const np_capacity *ports, GArray **divisions)
{
    g_autoptr(np_fabric) planes = np_groups_none(recording, liveness);
    builder to = {np_fabric_new(NP_FABRIC_TREE, recording->host_count, recording->rail_count),
                  g_array_new(false, false, sizeof(np_division)), usual};
    g_array_set_clear_func(to.divisions, clear_division);
    g_autofree uint32_t *place = g_new0(uint32_t, np_recording_ports(recording) + 1);
    g_autofree uint32_t *busy_in = g_new0(uint32_t, np_recording_ports(recording) + 1);
    for (uint32_t plane = 0; plane < planes->switch_count; plane++) {
        g_auto(group) root = group_new();
        for (uint32_t port = 0; port < np_recording_ports(recording); port++)
            place[port] = planes->ports[port].parent == plane
                              ? g_array_append_val(root.ports, port)->len - 1
                              : NP_NONE;
        read_rounds(&(reader){&root, place, usual, ports, .busy_in = busy_in}, recording);
        add_switch(&to, &root, NP_NONE, 0);
    }
    *divisions = to.divisions;
    return to.fabric;
}
