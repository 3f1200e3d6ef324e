/* A round compares ports inside all doubtful switches of one depth. Each port takes, of a few
 * random partners, the one whose answer is most in doubt: one in its own block while it is weakly
 * attached, or one in a block that its own has not been told apart from. Sorting n ports into k
 * groups that way takes about k comparisons a port, whatever n is. */
#include "prober/plan/compare.h"

#include <math.h>
#include <string.h>

#define CANDIDATES 24
#define PINGS 8            /* of a pair: the first two may be cold, and the least counts */
#define PARTNERS 8         /* that a port pings in a round, and as many ping it */
#define FIRST_PARTNERS 24  /* a group of a tenth of the ports then shows at nearly every port */
#define USUAL_VOTE 4.0     /* what an answer is expected to settle */
#define MOST_WEIGHT 4      /* streams on other flows, for one on a slow port's */
#define FRUITLESS_ROUNDS 6 /* of pings */
#define OWN_BLOCK_DRAW 7
#define LOADED_PARTNERS 4
#define LOADED_PINGS 3
#define FEWEST_TURNS 24 /* of each port, before slowed flows are left unexplained */
#define FEW_PORTS 12
#define RINGS 3 /* to choose from; the best of many would only bear a wrong guess out */
#define FOCUS_CYCLE 3
#define AUDIT_ROUNDS 12    /* in focus, which give most ports two flows inside their blocks */
#define FEWEST_DIVISIBLE 4 /* ports */

typedef struct {
    np_draft *draft;
    uint32_t node;
    const np_division *division;
    const np_partition *guess; /* may be NULL */
    uint32_t *place;           /* of each port in the division */
    uint32_t *members, *first; /* the places block by block, and where each block begins */
    np_pair_map asked;         /* the votes expected from this round, by two blocks */
    float *asked_of;           /* and by place, on its own block */
    float *asked_against;      /* or on all others */
    uint32_t questions;        /* flows that may still go where the doubt is; the rest are load */
    bool auditing;             /* flows stay inside blocks even where nothing is in doubt */
    bool *in_focus;            /* by block; NULL if all are */
    uint32_t *
        inside; /* by block, the flows that stay in it, or may, since their other port is in none */
} matcher;

static const np_division *division_of(const np_planner *planner, uint32_t node)
{
    return &g_array_index(planner->fit->divisions, np_division, node);
}

static matcher matcher_new(np_draft *draft, uint32_t node, const np_partition *guess,
                           uint32_t *place)
{
    const np_division *division = division_of(draft->planner, node);
    uint32_t count = division->port_count;
    matcher self = {draft,
                    node,
                    division,
                    guess,
                    place,
                    g_new0(uint32_t, count),
                    g_new0(uint32_t, count + 2),
                    .inside = g_new0(uint32_t, count),
                    .asked_of = g_new0(float, count),
                    .asked_against = g_new0(float, count)};
    for (uint32_t i = 0; i < count; i++)
        place[division->ports[i]] = i;
    for (uint32_t block = 0; guess != NULL && block < guess->block_count; block++)
        self.first[block + 2] = self.first[block + 1] + guess->size[block];
    for (uint32_t i = 0; guess != NULL && i < count; i++)
        self.members[self.first[guess->block[i] + 1]++] = i;
    return self;
}

static void matcher_clear(matcher *self)
{
    g_free(self->members);
    g_free(self->first);
    g_free(self->asked_of);
    g_free(self->asked_against);
    g_free(self->inside);
    g_free(self->in_focus);
    np_pair_map_clear(&self->asked);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(matcher, matcher_clear)

static bool share_a_block(const matcher *self, uint32_t a, uint32_t b)
{
    return self->guess != NULL &&
           self->guess->block[self->place[a]] == self->guess->block[self->place[b]];
}

/* The votes that a port still lacks to be surely in its block. */
static double looseness(const matcher *self, uint32_t place)
{
    return NP_DECISIVE - self->guess->margin[place] - self->asked_of[place];
}

/* The votes that it would take to settle what these two ports can tell; not positive if none. */
static double doubt(const matcher *self, uint32_t a, uint32_t b)
{
    if (self->guess == NULL)
        return 0;
    if (share_a_block(self, a, b))
        return 2 * fmax(looseness(self, self->place[a]), looseness(self, self->place[b]));
    uint32_t low = MIN(self->guess->block[self->place[a]], self->guess->block[self->place[b]]);
    uint32_t high = MAX(self->guess->block[self->place[a]], self->guess->block[self->place[b]]);
    const float *votes = np_pair_map_find(&self->guess->between, low, high);
    const float *asked = np_pair_map_find(&self->asked, low, high);
    double apart = (votes != NULL ? -*votes : 0) + (asked != NULL ? *asked : 0);
    for (int end = 0; end < 2; end++)
        apart = fmin(apart, self->guess->against[self->place[end ? a : b]] +
                                self->asked_against[self->place[end ? a : b]]);
    return NP_DECISIVE - apart;
}

static void note_asked(matcher *self, uint32_t a, uint32_t b)
{
    if (share_a_block(self, a, b)) {
        self->asked_of[self->place[a]] += (float)USUAL_VOTE;
        self->asked_of[self->place[b]] += (float)USUAL_VOTE;
        self->inside[self->guess->block[self->place[a]]]++;
    } else if (self->guess != NULL) {
        self->asked_against[self->place[a]] += (float)USUAL_VOTE;
        self->asked_against[self->place[b]] += (float)USUAL_VOTE;
        uint32_t blocks[] = {self->guess->block[self->place[a]],
                             self->guess->block[self->place[b]]};
        const float *votes = np_pair_map_find(&self->guess->between, MIN(blocks[0], blocks[1]),
                                              MAX(blocks[0], blocks[1]));
        for (int end = 0; end < 2 && (votes == NULL || *votes > -NP_DECISIVE); end++)
            self->inside[blocks[end]] += self->guess->size[blocks[!end]] == 1;
        *np_pair_map_at(&self->asked, MIN(blocks[0], blocks[1]), MAX(blocks[0], blocks[1])) +=
            (float)USUAL_VOTE;
    }
}

/* Mostly on the port's own rail, as jobs' traffic is, and now and then in its own block. */
static uint32_t draw_candidate(matcher *self, uint32_t port, uint32_t draw)
{
    np_random *random = &self->draft->planner->random;
    if (self->guess != NULL && draw % 8 == OWN_BLOCK_DRAW) {
        uint32_t block = self->guess->block[self->place[port]];
        uint32_t at = self->first[block] + np_random_below(random, self->guess->size[block]);
        return self->division->ports[self->members[at]];
    }
    if (draw % 4 == 2)
        return self->division->ports[np_random_below(random, self->division->port_count)];
    return np_draft_draw_port(self->draft, self->node, port);
}

static int most_doubtful_first(const void *first, const void *second, void *data)
{
    const matcher *self = data;
    uint32_t ranks[2];
    for (int i = 0; i < 2; i++) {
        uint32_t place = self->place[*(const uint32_t *)(i == 0 ? first : second)];
        ranks[i] =
            looseness(self, place) > 0 ? self->guess->size[self->guess->block[place]] : NP_NONE;
    }
    return (ranks[0] > ranks[1]) - (ranks[0] < ranks[1]);
}

static uint32_t *in_turn(matcher *self)
{
    const np_node *node = &self->draft->tree->nodes[self->node];
    uint32_t *ports = np_tree_shuffled(self->draft->tree, node->first, node->count,
                                       &self->draft->planner->random);
    if (self->guess != NULL)
        g_qsort_with_data(ports, (int)node->count, sizeof *ports, most_doubtful_first, self);
    return ports;
}

static uint64_t pairs_among(uint32_t ports)
{
    return (uint64_t)ports * (ports - 1) / 2;
}

static bool lacks_first_pings(const np_division *division)
{
    return division->port_count >= FEWEST_DIVISIBLE &&
           division->lower.pinged_pairs < MIN(pairs_among(division->port_count) * 3 / 4,
                                              (uint64_t)division->port_count * FIRST_PARTNERS / 2);
}

/* A new pair is a new vote. An old one's least round trip can only get a little truer. */
static uint32_t choose_ping_partner(matcher *self, uint32_t port, const np_pair_map *in_round)
{
    uint32_t rails = self->draft->tree->fabric->rail_count;
    bool exploring = lacks_first_pings(self->division) || !self->division->lower.proven;
    uint32_t best = NP_NONE;
    double best_merit = 0;
    for (uint32_t draw = 0; draw < CANDIDATES && best_merit < NP_DECISIVE; draw++) {
        uint32_t other =
            draw_candidate(self, port, draw + np_random_below(&self->draft->planner->random, 8));
        double merit = fmax(doubt(self, port, other), 0) + exploring;
        if (other / rails == port / rails || merit <= best_merit ||
            np_pair_map_find(in_round, MIN(port, other), MAX(port, other)) != NULL)
            continue;
        const float *times =
            np_pair_map_find(&self->draft->planner->pinged, MIN(port, other), MAX(port, other));
        merit /= times != NULL ? 4 * *times : 1;
        if (merit > best_merit) {
            best = other;
            best_merit = merit;
        }
        if (times == NULL && self->guess == NULL)
            break;
    }
    return best;
}

static void add_pings(matcher *self)
{
    g_autofree uint32_t *ports = in_turn(self);
    g_auto(np_pair_map) in_round = {0};
    uint32_t active = self->division->port_count;
    for (uint32_t turn = 0; turn < PARTNERS; turn++) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < active; i++) {
            uint32_t other = choose_ping_partner(self, ports[i], &in_round);
            if (other == NP_NONE)
                continue;
            np_pair_map_at(&in_round, MIN(ports[i], other), MAX(ports[i], other));
            np_draft_add_ping(self->draft, (np_port_pair){ports[i], other}, PINGS);
            note_asked(self, ports[i], other);
            ports[kept++] = ports[i];
        }
        active = kept;
    }
}

/* A slow port's flow gets its whole rate on a link that slows all others, unless those have more
 * streams. So while such a port is in doubt, streams go by the ports' rates. Returns how many a
 * usual port gets then, or 0. */
static uint32_t weighted_streams(const matcher *self)
{
    const np_fit *fit = self->draft->planner->fit;
    double slowest = 1;
    for (uint32_t i = 0; self->guess != NULL && i < self->division->port_count; i++) {
        const np_capacity *ways = &fit->capacities[2 * (size_t)self->division->ports[i]];
        if (looseness(self, i) > 0)
            slowest = fmin(slowest, fmin(ways[0].gbit, ways[1].gbit) / fit->usual.gbit);
    }
    if (slowest > NP_SLOW_SHARE || fit->recording->streams == 0)
        return 0;
    return MAX(fit->recording->streams, (uint32_t)fmin(round(1 / slowest), MOST_WEIGHT));
}

/* When all blocks send at once, the large ones hold the small ones back, whose uplinks then have
 * room: two small groups look like one. So a third of the blocks at a time are in focus, and the
 * others only give them partners. Ports that are in no block have a turn of their own. */
static void focus(matcher *self, uint32_t turn)
{
    self->in_focus = g_new0(bool, self->guess->block_count);
    uint32_t blocks = 0;
    for (uint32_t block = 0; block < self->guess->block_count; block++)
        blocks += self->guess->size[block] > 1;
    uint32_t cycle = MIN(blocks, FOCUS_CYCLE);
    self->auditing = turn < AUDIT_ROUNDS;
    turn %= cycle + (self->guess->block_count > blocks + 1);
    for (uint32_t block = 0, nth = 0; block < self->guess->block_count; block++)
        self->in_focus[block] =
            self->guess->size[block] > 1 ? nth++ % cycle == turn : turn == cycle;
}

static bool is_in_focus(const matcher *self, uint32_t port)
{
    return self->in_focus == NULL || self->in_focus[self->guess->block[self->place[port]]];
}

/* Flows must mostly leave their blocks, or no uplink fills and staying inside tells nothing. */
static double flow_merit(const matcher *self, np_port_pair pair)
{
    uint32_t rails = self->draft->tree->fabric->rail_count;
    uint32_t focused = is_in_focus(self, pair.from) + is_in_focus(self, pair.to);
    if (focused == 0 || !np_draft_ports_are_free(self->draft, pair))
        return 0;
    double merit = fmax(doubt(self, pair.from, pair.to), 0);
    if (!share_a_block(self, pair.from, pair.to) && self->questions == 0)
        merit = NP_DECISIVE - fmin(merit, NP_DECISIVE);
    if (!share_a_block(self, pair.from, pair.to))
        return merit + 1 + (pair.from % rails == pair.to % rails) + (focused == 1) / 2.0;
    uint32_t block = self->guess->block[self->place[pair.from]];
    uint32_t size = self->guess->size[block];
    if (4 * self->inside[block] >= size || (size == 2 && self->guess->block_count <= 3))
        return 0.1;
    return merit + (merit > 0 || (size > 2 && self->auditing) ? 4 : 0.1);
}

static uint32_t choose_flow_partner(matcher *self, uint32_t port, np_direction way, GArray *free)
{
    uint32_t best = NP_NONE;
    double best_merit = 0;
    for (uint32_t draw = 0; draw < 2 * CANDIDATES && free->len > 0; draw++) {
        uint32_t at = np_random_below(&self->draft->planner->random, free->len);
        uint32_t other =
            draw % 2 ? draw_candidate(self, port, draw / 2) : g_array_index(free, uint32_t, at);
        if (draw % 2 == 0 && self->draft->load[2 * other + !way] > 0)
            g_array_remove_index_fast(free, at);
        double merit = flow_merit(self, way == NP_UP ? (np_port_pair){port, other}
                                                     : (np_port_pair){other, port});
        if (merit > best_merit) {
            best = other;
            best_merit = merit;
        }
    }
    return best;
}

/* What a flow of the last permutation at this depth got, as a share of the usual rate. */
static double expected_share(const np_planner *planner, uint32_t depth)
{
    for (uint32_t r = planner->recording->rounds->len; r-- > 0;) {
        const np_recorded_round *round = np_recording_round(planner->recording, r);
        double sum = 0;
        if (!np_round_is_permutation(round->kind) || round->depth != depth)
            continue;
        EACH_FLOW (flow, round)
            sum += np_flow_tells(flow) ? flow->gbit / planner->fit->usual.gbit : 1;
        return CLAMP(sum / MAX(round->flow_count, 1), 1e-3, 1);
    }
    return 1;
}

static void add_flows(matcher *self)
{
    np_draft *draft = self->draft;
    uint32_t count = self->division->port_count;
    g_autofree uint32_t *ports = in_turn(self);
    GArray *free[2]; /* partners for each direction, and some that were taken since */
    for (int way = NP_UP; way <= NP_DOWN; way++)
        free[way] = g_array_append_vals(g_array_new(false, false, sizeof *ports), ports, count);
    uint32_t streams = weighted_streams(self);

    /* Among few ports, the doubtful pairs may all be near ones, and load nothing. */
    self->questions = count > FEW_PORTS ? count : (count + 2) / 3;
    self->auditing |= count <= FEW_PORTS && self->in_focus == NULL;
    double share = expected_share(draft->planner, draft->depth);
    for (uint32_t i = 0; i < 2 * count; i++) {
        np_direction way = i % 2;
        uint32_t port = ports[i / 2];
        uint32_t other = draft->load[2 * port + way] == 0
                             ? choose_flow_partner(self, port, way, free[way])
                             : NP_NONE;
        if (other == NP_NONE)
            continue;
        np_port_pair pair =
            way == NP_UP ? (np_port_pair){port, other} : (np_port_pair){other, port};
        double gbit = np_draft_port_gbit(draft, pair);
        if (!np_draft_affords(draft, share * gbit))
            break;
        double weight = streams * fmin(gbit / draft->planner->fit->usual.gbit, 1);
        np_draft_add_flow(draft, pair, streams > 0 ? (uint32_t)fmax(round(weight), 1) : 0,
                          share * gbit);
        self->questions -= self->questions > 0 && doubt(self, pair.from, pair.to) > 0;
        note_asked(self, pair.from, pair.to);
    }
    g_array_unref(free[NP_UP]);
    g_array_unref(free[NP_DOWN]);
}

/* Sorting into groups takes more rounds the more groups there are, which the ports only bound. */
static uint32_t patience(uint32_t ports)
{
    return 12 + 5 * g_bit_storage(ports);
}

/* Pings across the flows, which tell of every queue that they meet. A port that is busy itself
 * gives none that count, so they are drawn at random. */
static void add_loaded_pings(matcher *self)
{
    uint32_t rails = self->draft->tree->fabric->rail_count;
    g_auto(np_pair_map) in_round = {0};
    for (uint32_t i = 0; i < LOADED_PARTNERS * self->division->port_count; i++) {
        uint32_t port = self->division->ports[i / LOADED_PARTNERS];
        uint32_t other = draw_candidate(self, port, i % LOADED_PARTNERS == 0 ? OWN_BLOCK_DRAW : 0);
        if (is_in_focus(self, port) && other / rails != port / rails &&
            ++*np_pair_map_at(&in_round, MIN(port, other), MAX(port, other)) == 1)
            np_draft_add_ping(self->draft, (np_port_pair){port, other}, LOADED_PINGS);
    }
}

/* A ring should keep a block inside its guessed group where that is in doubt, and nowhere else. */
static int ring_merit(const matcher *self, const uint32_t *ring, guint count)
{
    const np_partition *upper = self->division->upper.blocks;
    int merit = 0;
    for (guint i = 0; self->division->upper.proven && i < count; i++) {
        uint32_t from = self->members[self->first[ring[i]]];
        uint32_t to = self->members[self->first[ring[(i + 1) % count]]];
        if (upper->block[from] == upper->block[to])
            merit += MIN(upper->margin[from], upper->margin[to]) < NP_DECISIVE ? 1 : -1;
    }
    return merit;
}

static void draw_ring(const matcher *self, uint32_t *ring, guint count)
{
    g_autofree uint32_t *drawn = g_memdup2(ring, count * sizeof *ring);
    int best = INT_MIN;
    for (int draw = 0; draw < RINGS; draw++) {
        np_random_shuffle(&self->draft->planner->random, drawn, count);
        if (ring_merit(self, drawn, count) > best) {
            best = ring_merit(self, drawn, count);
            memcpy(ring, drawn, count * sizeof *ring);
        }
    }
}

/* Random traffic loads a level above the blocks only as far as it leaves that level's groups. So
 * here each block sends all that it can to one other, which either is in its group or loads the
 * link. */
static void add_matched_flows(matcher *self)
{
    const np_partition *guess = self->guess;
    np_random *random = &self->draft->planner->random;
    g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t block = 0; block < guess->block_count; block++) {
        g_array_append_vals(blocks, &block, guess->size[block] > 1);
        np_random_shuffle(random, self->members + self->first[block], guess->size[block]);
    }
    uint32_t *ring = (uint32_t *)blocks->data;
    draw_ring(self, ring, blocks->len);
    double share = expected_share(self->draft->planner, self->draft->depth);
    for (guint i = 0; blocks->len > 1 && i < blocks->len; i++) {
        uint32_t from = ring[i];
        uint32_t to = ring[(i + 1) % blocks->len];
        for (uint32_t k = 0; k < MIN(guess->size[from], guess->size[to]); k++) {
            np_port_pair pair = {self->division->ports[self->members[self->first[from] + k]],
                                 self->division->ports[self->members[self->first[to] + k]]};
            double gbit = share * np_draft_port_gbit(self->draft, pair);
            if (np_draft_port_gbit(self->draft, pair) >
                    NP_SLOW_SHARE * self->draft->planner->fit->usual.gbit &&
                np_draft_ports_are_free(self->draft, pair) && np_draft_affords(self->draft, gbit))
                np_draft_add_flow(self->draft, pair, 0, gbit);
        }
    }
}

static uint32_t rounds_at(const np_planner *planner, uint32_t node, np_round_kind kind)
{
    return np_planner_rounds(planner, kind, planner->fit->tree->nodes[node].depth);
}

/* The guess that more flows should test, or NULL. */
static const np_guess *guess_in_doubt(const np_planner *planner, uint32_t node)
{
    const np_division *division = division_of(planner, node);
    const np_guess *lower = &division->lower;
    const np_guess *upper = &division->upper;
    uint32_t count = division->port_count;
    if (count < FEWEST_DIVISIBLE || !np_guess_is_contended(lower))
        return NULL;
    if (!lower->proven)
        return lower->flows < MAX(patience(count) / 2, FEWEST_TURNS) * count ? lower : NULL;
    uint32_t rounds = rounds_at(planner, node, NP_ROUND_FOCUSED);
    if (rounds < (lower->by_latency ? 0 : AUDIT_ROUNDS) ||
        (lower->doubts > 0 && rounds_at(planner, node, NP_ROUND_PERMUTATION) < patience(count)))
        return lower;
    if (lower->blocks->block_count < FEWEST_DIVISIBLE || upper->by_latency ||
        (lower->by_latency && !upper->proven))
        return NULL;
    rounds = rounds_at(planner, node, NP_ROUND_MATCHED);
    bool suspected = upper->proven ? upper->doubts > 0 : np_guess_is_suspect(upper);

    /* About one ring in three has all blocks of a small group send out of it. */
    uint32_t fewest = MIN(2 * lower->blocks->block_count, AUDIT_ROUNDS);
    return rounds < (suspected ? 2 * AUDIT_ROUNDS : fewest) ? upper : NULL;
}

static bool wants_more_flows(const np_planner *planner, uint32_t node)
{
    return guess_in_doubt(planner, node) != NULL;
}

/* Rates place ports slowly, and what is learnt of a group that then changes is wasted. */
static bool awaits_its_ancestors(const np_planner *planner, uint32_t node)
{
    const np_tree *tree = planner->fit->tree;
    while ((node = np_tree_above(tree, node)) != NP_NONE)
        if (!division_of(planner, node)->lower.by_latency && wants_more_flows(planner, node) &&
            rounds_at(planner, node, NP_ROUND_PERMUTATION) < patience(tree->attached))
            return true;
    return false;
}

typedef bool doubt_test(const np_planner *planner, uint32_t node);

static int least_loaded_first(const void *first, const void *second, void *planner)
{
    const np_division *a = division_of(planner, *(const uint32_t *)first);
    const np_division *b = division_of(planner, *(const uint32_t *)second);
    int64_t lead =
        (int64_t)a->lower.flows * b->port_count - (int64_t)b->lower.flows * a->port_count;
    return (lead > 0) - (lead < 0);
}

/* Most fabrics have none that a ping would see, and idle round trips leave them nothing to add. */
static bool may_have_queues(const np_division *division)
{
    uint32_t count = division->port_count;
    return count >= FEWEST_DIVISIBLE && !division->lower.by_latency &&
           division->lower.slowed_flows > 0 &&
           (division->lower.slowed_flows < 3 * count || 8 * division->queued_pings > count);
}

static np_draft *plan_depth(np_planner *planner, np_round_kind kind, uint32_t depth,
                            doubt_test *test)
{
    const np_tree *tree = planner->fit->tree;
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t node = 0; node < tree->fabric->switch_count; node++)
        if (tree->nodes[node].depth == depth && test(planner, node) &&
            !awaits_its_ancestors(planner, node))
            g_array_append_val(nodes, node);
    if (nodes->len == 0)
        return NULL;
    g_array_sort_with_data(nodes, least_loaded_first, planner);
    np_draft *draft = np_draft_new(planner, kind, depth);
    g_autofree uint32_t *place = g_new0(uint32_t, tree->port_count);
    for (guint i = 0; i < nodes->len; i++) {
        uint32_t node = g_array_index(nodes, uint32_t, i);
        const np_guess *doubted = test == wants_more_flows ? guess_in_doubt(planner, node) : NULL;
        const np_division *division = division_of(planner, node);

        /* A wrong guess at a few ports can keep asking for traffic that loads nothing. */
        bool at_random = kind != NP_ROUND_IDLE && !division->lower.proven &&
                         (doubted == NULL || (division->port_count <= FEW_PORTS &&
                                              planner->recording->rounds->len % 2 == 0));
        g_auto(matcher) self =
            matcher_new(draft, node, at_random ? NULL : division->lower.blocks, place);
        if (doubted == &division->upper) {
            add_matched_flows(&self);
            draft->kind = draft->kind == NP_ROUND_FOCUSED ? draft->kind : NP_ROUND_MATCHED;
            continue;
        }
        if (doubted != NULL && doubted->proven) {
            focus(&self, rounds_at(planner, node, NP_ROUND_FOCUSED));
            draft->kind = NP_ROUND_FOCUSED;
        }
        (kind == NP_ROUND_IDLE ? add_pings : add_flows)(&self);
        if (kind == NP_ROUND_PERMUTATION && may_have_queues(division))
            add_loaded_pings(&self);
    }
    return np_draft_unless_empty(draft);
}

static np_draft *plan(np_planner *planner, np_round_kind kind, doubt_test *test, bool upwards)
{
    for (uint32_t i = 0; planner->fit->divisions != NULL && i < NP_MAX_LEVELS + 1; i++) {
        uint32_t depth = upwards ? NP_MAX_LEVELS - i : i;
        uint32_t most = patience(planner->fit->tree->attached) / (kind == NP_ROUND_IDLE ? 4 : 1);
        most += kind == NP_ROUND_IDLE ? 0 : 2 * AUDIT_ROUNDS;
        np_draft *draft = np_planner_rounds(planner, kind, depth) < most
                              ? plan_depth(planner, kind, depth, test)
                              : NULL;
        if (draft != NULL)
            return draft;
    }
    return NULL;
}

static bool wants_pings(const np_planner *planner, uint32_t node)
{
    const np_division *division = division_of(planner, node);
    uint32_t rounds = rounds_at(planner, node, NP_ROUND_IDLE);
    if (division->lower.proven && division->lower.by_latency)
        return division->lower.doubts > 0;

    /* Other tenants' bursts can delay most pings of a round, so a small fabric gets several. */
    bool whole = planner->fit->tree->nodes[node].depth == 0 && !division->lower.proven &&
                 division->port_count >= FEWEST_DIVISIBLE &&
                 division->port_count <= 4 * FIRST_PARTNERS;
    return rounds < FRUITLESS_ROUNDS &&
           (whole || lacks_first_pings(division) || division->lower.by_latency);
}

np_draft *np_plan_pings(np_planner *planner)
{
    return plan(planner, NP_ROUND_IDLE, wants_pings, false);
}

/* To call a whole fabric flat, many different halves of it must have had their turn. */
static bool wants_first_flows(const np_planner *planner, uint32_t node)
{
    const np_division *division = division_of(planner, node);
    const np_node *shape = &planner->fit->tree->nodes[node];
    double turns = shape->depth == 0 && shape->groups == 0 ? 6
                   : shape->count < FEWEST_DIVISIBLE       ? 1
                                                           : 2;
    turns *= planner->refuted && !division->lower.proven ? 3 : 1;
    return division->lower.flows + 0.25 * shape->count < turns * shape->count &&
           rounds_at(planner, node, NP_ROUND_PERMUTATION) < 8 * turns;
}

/* The leaves go first, since their flows give the rate that all others are held against. */
np_draft *np_plan_first_permutations(np_planner *planner)
{
    return plan(planner, NP_ROUND_PERMUTATION, wants_first_flows, true);
}

np_draft *np_plan_more_permutations(np_planner *planner)
{
    return plan(planner, NP_ROUND_PERMUTATION, wants_more_flows, false);
}
