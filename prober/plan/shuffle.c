/* Rounds that look for links that the tree does not have yet. Each child of a node sends all that
 * its own link takes to another, so that a link above some of them fills. That traffic stays below
 * the node, so all nodes of a level are searched at once, the lowest first. */
#include "prober/plan/watch.h"

#include <math.h>

#define CRUSHED 0.58   /* of its rate; a flow that gets less is far from filling a NIC */
#define PART_FLOW 0.34 /* of its rate, that a flow must find room for */

/* A few ports beside known groups stay idle, so that no queue of their own blinds them. */
static uint32_t idle_children(const np_node *node)
{
    return 4 * node->loose <= node->count ? node->loose : 0;
}

/* One child, with its ports in random order. */
typedef struct {
    uint32_t unit;
    uint32_t *ports, count;
    uint32_t next[2]; /* the first that may have room, by direction */
    double gbit;
} party;

static void party_clear(void *element)
{
    g_free(((party *)element)->ports);
}

static GArray *list_parties(const np_draft *draft, uint32_t node)
{
    np_survey *survey = draft->survey;
    const np_tree *tree = draft->tree;
    uint32_t idle = idle_children(&tree->nodes[node]);
    uint32_t count = np_tree_width(tree, node) - idle;
    g_autofree uint32_t *units =
        g_memdup2(np_tree_children(tree, node) + idle, count * sizeof *units);
    np_random_shuffle(&survey->random, units, count);
    GArray *parties = g_array_new(false, false, sizeof(party));
    g_array_set_clear_func(parties, party_clear);
    for (uint32_t i = 0; i < count; i++) {
        np_node unit = np_tree_unit(tree, units[i]);
        if (np_survey_unit(survey, units[i])->sits_out)
            continue;
        party next = {units[i], np_tree_shuffled(tree, unit.first, unit.count, &survey->random),
                      unit.count, .gbit = np_survey_capacity(survey, 2 * units[i] + NP_UP)};
        g_array_append_val(parties, next);
    }
    return parties;
}

/* NP_NONE once the party is full that way. */
static uint32_t next_port(const np_draft *draft, party *self, np_direction way)
{
    double least = PART_FLOW * fmin(self->gbit, draft->survey->found.top_gbit);
    for (; self->next[way] < self->count; self->next[way]++) {
        uint32_t port = self->ports[self->next[way]];
        if (draft->taken[2 * port + way] == 0 &&
            np_draft_room_below(draft, port, self->unit, way) >= least)
            return port;
    }
    return NP_NONE;
}

/* Senders take the receivers in turn, starting halfway round the circle. That pairs the children
 * off, which now and then sends nearly all traffic across any one link. */
static uint32_t first_receiver(const party *parties, uint32_t count)
{
    double total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += parties[i].gbit;
    uint32_t first = 0;
    for (double passed = 0; first < count && 2 * passed + parties[first].gbit < total; first++)
        passed += parties[first].gbit;
    return first;
}

static void send_round_the_circle(np_draft *draft, party *parties, uint32_t count, bool rationed)
{
    uint32_t first_flow = draft->flows->len;
    uint32_t first = first_receiver(parties, count);
    for (uint32_t s = 0, r = first; s < count && r < first + 2 * count;) {
        uint32_t from = next_port(draft, &parties[s], NP_UP);
        uint32_t to = next_port(draft, &parties[r % count], NP_DOWN);
        double room = from == NP_NONE || to == NP_NONE || r % count == s
                          ? 0
                          : np_draft_room(draft, from, to, NP_NONE);
        if (rationed && draft->flows->len >= first_flow + 2 && !np_draft_affords(draft, room / 2))
            return;
        if (room > 0)
            np_draft_add(draft, from, to, room);
        else if (from == NP_NONE)
            s++;
        else
            r++;
    }
}

/* False if it has to wait for a later round. */
static bool shuffle(np_draft *draft, np_watch *watch)
{
    np_survey *survey = draft->survey;
    g_autoptr(GArray) parties = list_parties(draft, watch->node);
    double total = 0;
    double largest = 0;
    for (guint i = 0; i < parties->len; i++) {
        total += g_array_index(parties, party, i).gbit;
        largest = fmax(largest, g_array_index(parties, party, i).gbit);
    }
    total = NP_SHORT * fmin(total, 2 * (total - largest));
    if (!np_draft_affords(draft, total))
        return false;
    watch->kind = total > survey->budget.gbit ? NP_WATCH_RATIONED : NP_WATCH_SHUFFLE;
    send_round_the_circle(draft, (party *)parties->data, parties->len,
                          watch->kind == NP_WATCH_RATIONED);
    np_dossier *dossier = np_survey_group(survey, watch->node);
    if (dossier->blanks == 0)
        dossier->drawn_gbit = np_survey_inflow(survey, watch->node, NP_UP);
    dossier->shuffles++;
    return true;
}

/* Without the flows that went well, no NIC has a queue, and the same hidden links fill. Where most
 * flows were far slower than their ports, those that were only a little slower go too, since they
 * might then speed up. */
static void replay(np_draft *draft, np_watch *watch, const bool *slowed, const bool *crushed)
{
    const GArray *log = draft->survey->found.log;
    const np_logged_round *round = &g_array_index(log, np_logged_round, log->len - 1);
    int32_t majority = 0;
    for (uint32_t i = 0; i < round->count; i++)
        if (slowed[i] && np_tree_holds(draft->tree, watch->node, round->flows[i].from))
            majority += crushed[i] ? 1 : -3;
    for (uint32_t i = 0; i < round->count; i++) {
        const np_logged_flow *flow = &round->flows[i];
        if ((majority > 0 ? crushed : slowed)[i] &&
            np_tree_holds(draft->tree, watch->node, flow->from))
            np_draft_add(draft, flow->from, flow->to, flow->gbit);
    }
    watch->kind = NP_WATCH_REPLAY;
    np_survey_group(draft->survey, watch->node)->replays = false;
}

static int replays_then_larger(const void *first, const void *second, void *self)
{
    const np_survey *survey = self;
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    int replays = np_survey_group(survey, b)->replays - np_survey_group(survey, a)->replays;
    const np_node *nodes = survey->found.tree->nodes;
    return replays != 0 ? replays : (int)nodes[b].count - (int)nodes[a].count;
}

/* The nodes that are due, and have none such below them. */
static GArray *list_due(const np_draft *draft, bool last)
{
    const np_tree *tree = draft->tree;
    GArray *due = g_array_new(false, false, sizeof(uint32_t));
    g_autofree bool *waits = g_new0(bool, tree->fabric->switch_count + 1);
    for (uint32_t node = tree->fabric->switch_count; node-- > 0;) {
        np_dossier *dossier = np_survey_group(draft->survey, node);
        dossier->replays &= !waits[node];
        if (!waits[node] && (dossier->replays || np_shuffle_is_due(draft->survey, node, last))) {
            g_array_append_val(due, node);
            waits[node] = true;
        }
        waits[MIN(np_tree_above(tree, node), tree->fabric->switch_count)] |= waits[node];
    }
    g_array_sort_with_data(due, replays_then_larger, draft->survey);
    return due;
}

static void plan_nodes(np_draft *draft, const GArray *due)
{
    const GArray *log = draft->survey->found.log;
    const np_logged_round *round = &g_array_index(log, np_logged_round, log->len - 1);
    g_autofree bool *slowed = np_round_unexplained(draft->survey, round, NP_SHORT);
    g_autofree bool *crushed = np_round_unexplained(draft->survey, round, CRUSHED);
    for (guint i = 0; i < due->len; i++) {
        np_watch watch = {.node = g_array_index(due, uint32_t, i), .first_flow = draft->flows->len};
        if (np_survey_group(draft->survey, watch.node)->replays)
            replay(draft, &watch, slowed, crushed);
        if (draft->flows->len == watch.first_flow && !shuffle(draft, &watch))
            continue;
        watch.end_flow = draft->flows->len;
        if (watch.end_flow > watch.first_flow)
            np_watch_add(draft, watch);
        else
            np_survey_group(draft->survey, watch.node)->shuffles = NP_MAX_SHUFFLES;
    }
}

/* A node in which no flow can run is given up, and then those above it are due. */
static void plan(np_draft *draft, bool last)
{
    draft->kind = NP_ROUND_SHUFFLE;
    while (draft->flows->len == 0 && draft->survey->found.log->len > 0) {
        g_autoptr(GArray) due = list_due(draft, last);
        if (due->len == 0)
            return;
        plan_nodes(draft, due);
    }
}

void np_plan_shuffles(np_draft *draft)
{
    plan(draft, false);
}

void np_plan_last_shuffles(np_draft *draft)
{
    plan(draft, true);
}
