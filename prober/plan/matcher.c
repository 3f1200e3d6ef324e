/* Each port takes, of a few random partners, the one whose answer is most in doubt: one in its own
 * block while it is weakly attached, or one in a block that its own has not been told apart from.
 * Sorting n ports into k groups that way takes about k comparisons a port, whatever n is. */
#include "prober/plan/matcher.h"

#include <math.h>
#include <string.h>

#define CANDIDATES 24
#define PINGS 8        /* of a pair: the first two may be cold, and the least counts */
#define PARTNERS 8     /* that a port pings in a round, and as many ping it */
#define USUAL_VOTE 4.0 /* what an answer is expected to settle */
#define MOST_WEIGHT 4  /* streams on other flows, for one on a slow port's */
#define OWN_BLOCK_DRAW 7
#define LOADED_PARTNERS 4
#define LOADED_PINGS 3
#define RINGS 3 /* to choose from; the best of many would only bear a wrong guess out */
#define FOCUS_CYCLE 3

struct np_matcher {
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
    uint32_t *inside;          /* by block, flows that stay in it, or whose other port is in none */
};

np_matcher *np_matcher_new(np_draft *draft, uint32_t node, const np_partition *guess,
                           uint32_t *place)
{
    const np_division *division = np_planner_division(draft->planner, node);
    uint32_t count = division->port_count;
    np_matcher self = {draft,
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
    return g_memdup2(&self, sizeof self);
}

void np_matcher_free(np_matcher *self)
{
    g_free(self->members);
    g_free(self->first);
    g_free(self->asked_of);
    g_free(self->asked_against);
    g_free(self->inside);
    g_free(self->in_focus);
    np_pair_map_clear(&self->asked);
    g_free(self);
}

static bool share_a_block(const np_matcher *self, uint32_t a, uint32_t b)
{
    return self->guess != NULL &&
           self->guess->block[self->place[a]] == self->guess->block[self->place[b]];
}

/* The votes that a port still lacks to be surely in its block. */
static double looseness(const np_matcher *self, uint32_t place)
{
    return NP_DECISIVE - self->guess->margin[place] - self->asked_of[place];
}

/* The votes that it would take to settle what these two ports can tell; not positive if none. */
static double doubt(const np_matcher *self, uint32_t a, uint32_t b)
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

static void note_asked(np_matcher *self, uint32_t a, uint32_t b)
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
static uint32_t draw_candidate(np_matcher *self, uint32_t port, uint32_t draw)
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
    const np_matcher *self = data;
    uint32_t ranks[2];
    for (int i = 0; i < 2; i++) {
        uint32_t place = self->place[*(const uint32_t *)(i == 0 ? first : second)];
        ranks[i] =
            looseness(self, place) > 0 ? self->guess->size[self->guess->block[place]] : NP_NONE;
    }
    return (ranks[0] > ranks[1]) - (ranks[0] < ranks[1]);
}

static uint32_t *in_turn(np_matcher *self)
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

bool np_lacks_first_pings(const np_division *division)
{
    return division->port_count >= NP_FEWEST_ITEMS &&
           division->lower.pinged_pairs <
               MIN(pairs_among(division->port_count) * 3 / 4,
                   (uint64_t)division->port_count * NP_FIRST_PARTNERS / 2);
}

/* A new pair is a new vote. An old one's least round trip can only get a little truer. */
static uint32_t choose_ping_partner(np_matcher *self, uint32_t port, const np_pair_map *in_round)
{
    uint32_t rails = self->draft->tree->fabric->rail_count;
    bool exploring = np_lacks_first_pings(self->division) || !self->division->lower.proven;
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

void np_matcher_add_pings(np_matcher *self)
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
static uint32_t weighted_streams(const np_matcher *self)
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
 * others only give them partners. A third may load nothing, so every other turn is for all. */
void np_matcher_focus(np_matcher *self, uint32_t turn)
{
    self->auditing = turn < NP_AUDIT_ROUNDS;
    if (turn % 2 == 0)
        return;
    self->in_focus = g_new0(bool, self->guess->block_count);
    uint32_t blocks = 0;
    for (uint32_t block = 0; block < self->guess->block_count; block++)
        blocks += self->guess->size[block] > 1;
    g_assert(blocks > 0);
    uint32_t cycle = MIN(blocks, FOCUS_CYCLE);
    for (uint32_t block = 0, nth = 0; block < self->guess->block_count; block++)
        self->in_focus[block] = self->guess->size[block] > 1 && nth++ % cycle == turn / 2 % cycle;
}

static bool is_in_focus(const np_matcher *self, uint32_t port)
{
    return self->in_focus == NULL || self->in_focus[self->guess->block[self->place[port]]];
}

/* With no streams to weight, a slow port's flow tells nothing, and would spoil its own pings. */
static bool is_too_slow(const np_matcher *self, np_port_pair pair)
{
    const np_fit *fit = self->draft->planner->fit;
    return self->guess != NULL && fit->recording->streams == 0 &&
           np_draft_port_gbit(self->draft, pair) < NP_SLOW_SHARE * fit->usual.gbit;
}

/* Flows must mostly leave their blocks, or no uplink fills and staying inside tells nothing. */
static double flow_merit(const np_matcher *self, np_port_pair pair)
{
    uint32_t rails = self->draft->tree->fabric->rail_count;
    uint32_t focused = is_in_focus(self, pair.from) + is_in_focus(self, pair.to);
    if (focused == 0 || !np_draft_ports_are_free(self->draft, pair) || is_too_slow(self, pair))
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

static uint32_t choose_flow_partner(np_matcher *self, uint32_t port, np_direction way, GArray *free)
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

void np_matcher_add_flows(np_matcher *self)
{
    np_draft *draft = self->draft;
    uint32_t count = self->division->port_count;
    g_autofree uint32_t *ports = in_turn(self);
    GArray *free[2]; /* partners for each direction, and some that were taken since */
    for (int way = NP_UP; way <= NP_DOWN; way++)
        free[way] = g_array_append_vals(g_array_new(false, false, sizeof *ports), ports, count);
    uint32_t streams = weighted_streams(self);

    /* Among few ports, the doubtful pairs may all be near ones, and load nothing. */
    self->questions = count > NP_FEW_PORTS ? count : (count + 2) / 3;
    self->auditing |= count <= NP_FEW_PORTS && self->in_focus == NULL;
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

/* Pings across the flows, which tell of every queue that they meet. A port that is busy itself
 * gives none that count, so they are drawn at random. */
void np_matcher_add_loaded_pings(np_matcher *self)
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
static int ring_merit(const np_matcher *self, const uint32_t *ring, guint count)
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

static void draw_ring(const np_matcher *self, uint32_t *ring, guint count)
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
void np_matcher_add_matched_flows(np_matcher *self)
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
