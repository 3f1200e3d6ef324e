#include "prober/plan/links.h"

#include <math.h>

#define DRAWS 32
#define MOST_TRIES 7 /* of a link whose tests disagree */
#define PORT_TRIES 5
#define EARLY_PORT_ROUNDS 16
#define TRIES_TO_FILL 3U /* each of which doubles what an uplink is offered */
#define BURST_TRIES 10
#define OVERLOAD 2.0
#define FEWEST_FLOWS 4 /* so that they can spread over several other links */
#define LEAST_OVERLOAD 1.3
#define WAY_SHARE                                                                                  \
    0.75 /* of other uplinks that the flows may take, so that those show as not full */
#define CONTROL_STREAMS 6
#define ONE_STREAM_ROUNDS 8
#define ONE_STREAM_FLOWS 64 /* more would not tell what these could not */

static const np_capacity *capacity_of(const np_planner *planner, uint32_t link)
{
    return &planner->fit->capacities[link];
}

bool np_link_is_settled(const np_planner *planner, uint32_t link)
{
    const np_capacity *capacity = capacity_of(planner, link);
    uint32_t last =
        np_tree_is_port(planner->fit->tree, link) ? capacity->carried_in : capacity->full_in;
    return last >= MAX(planner->doubts[link].since, 1) && capacity->dissent == 0;
}

static bool some_uplink_wavered(const np_fit *fit)
{
    for (uint32_t link = 2 * fit->tree->port_count;
         link < 2 * np_fabric_link_count(fit->tree->fabric); link++)
        if (fit->capacities[link].wavered)
            return true;
    return false;
}

/* Other tenants can spoil any one test of an uplink, and go on spoiling them for ever. So in a
 * first survey one test does if the other uplinks of its level agree. An odd one gets more, and
 * enough to outlast a burst where others' traffic has shown. */
static bool uplink_is_open(const np_planner *planner, uint32_t link)
{
    const np_fit *fit = planner->fit;
    const np_capacity *capacity = capacity_of(planner, link);
    double level = fit->level_gbit[fit->tree->nodes[link / 2 - fit->tree->port_count].height];
    bool odd = fabs(capacity->gbit / level - 1) > fit->usual.tolerance;
    uint32_t tries = planner->doubts[link].tries;
    if (capacity->full_in == 0)
        return tries < TRIES_TO_FILL + (odd && capacity->dissent > 0);
    return odd && (tries < TRIES_TO_FILL + (capacity->dissent > 0) ||
                   (capacity->gbit < level && tries < BURST_TRIES && some_uplink_wavered(fit)));
}

static bool is_open(const np_planner *planner, uint32_t link, uint32_t tries)
{
    const np_fit *fit = planner->fit;
    const np_link_doubt *doubt = &planner->doubts[link];
    bool dissents = capacity_of(planner, link)->dissent > 0;
    if (np_fabric_link(fit->tree->fabric, link / 2)->parent == NP_NONE)
        return false;
    if (!np_tree_is_port(fit->tree, link) && doubt->since == 1 && fit->known == NULL)
        return uplink_is_open(planner, link);
    return (doubt->since > 0 || dissents) && !np_link_is_settled(planner, link) &&
           doubt->tries < (dissents ? MOST_TRIES : tries);
}

/* From `near`, on the link's own side, to `far`, or the other way for a link down. */
static np_port_pair across(uint32_t link, uint32_t near, uint32_t far)
{
    return link % 2 == NP_UP ? (np_port_pair){near, far} : (np_port_pair){far, near};
}

static uint32_t parent_of(const np_tree *tree, uint32_t link)
{
    return np_fabric_link(tree->fabric, link / 2)->parent;
}

/* A new port is best paired with another, as one flow then proves both. Any other needs a partner
 * that is known to be fast, or two slow ports would bear each other out. */
static double partner_merit(const np_draft *draft, uint32_t link, uint32_t partner)
{
    const np_planner *planner = draft->planner;
    np_port_pair pair = across(link, link / 2, partner);
    if (!np_draft_is_clear(draft, pair))
        return 0;
    const np_capacity *own = capacity_of(planner, link);
    if (own->dissent > 0 && own->suspect == partner + 1)
        return 0.005;
    uint32_t back = 2 * partner + !(link % 2);
    const np_capacity *theirs = capacity_of(planner, back);
    double wanted = fmax(own->gbit, planner->fit->usual.gbit);
    double offered = fmin(theirs->gbit, np_draft_room(draft, pair, 1, NP_NONE));
    bool proven = theirs->dissent == 0 && (theirs->carried_in > 0 || theirs->given);
    if (offered < (1 - planner->fit->usual.tolerance) * wanted)
        return fmax(offered / wanted, 0.01);
    bool new = planner->doubts[link].tries == 0 && own->dissent == 0;
    if (theirs->dissent > 0 || (!new && !proven))
        return 0.9;
    if (is_open(planner, back, MOST_TRIES))
        return new && planner->doubts[back].tries == 0 ? 4 : 2;
    return new ? 3 : 4;
}

static void add_port_test(np_draft *draft, uint32_t link)
{
    uint32_t best = NP_NONE;
    double best_merit = 0;
    for (uint32_t node = parent_of(draft->tree, link); node != NP_NONE && best_merit < 1;
         node = np_tree_above(draft->tree, node)) {
        for (uint32_t draw = 0; draw < DRAWS && best_merit < 4; draw++) {
            uint32_t partner = np_draft_draw_port(draft, node, link / 2);
            double merit = partner_merit(draft, link, partner);
            best = merit > best_merit ? partner : best;
            best_merit = fmax(best_merit, merit);
        }
    }
    if (best == NP_NONE) {
        draft->planner->doubts[link].tries += draft->flows->len == 0;
        return;
    }
    np_port_pair pair = across(link, link / 2, best);
    if (!np_draft_affords(draft, np_draft_port_gbit(draft, pair)))
        return;
    np_draft_add_flow(draft, pair, 0, np_draft_port_gbit(draft, pair));
    draft->planner->doubts[link].tries++;
}

static GArray *open_links(np_planner *planner, uint32_t first, uint32_t end, uint32_t tries)
{
    GArray *links = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t link = 2 * first; link < 2 * end; link++)
        if (is_open(planner, link, tries))
            g_array_append_val(links, link);
    np_random_shuffle(&planner->random, (uint32_t *)links->data, links->len);
    return links;
}

static np_draft *plan_ports(np_planner *planner, const GArray *links)
{
    if (links->len == 0)
        return NULL;
    np_draft *draft = np_draft_new(planner, NP_ROUND_PORTS, 0);
    for (guint i = 0; i < links->len; i++) {
        uint32_t link = g_array_index(links, uint32_t, i);
        if (draft->load[link] == 0 && draft->load[link ^ 1] == 0)
            add_port_test(draft, link);
    }
    return np_draft_unless_empty(draft);
}

np_draft *np_plan_ports(np_planner *planner)
{
    g_autoptr(GArray) links = open_links(planner, 0, planner->fit->tree->port_count, PORT_TRIES);
    return plan_ports(planner, links);
}

/* Those that the rates have not placed go first, since being slow would explain that. */
static GArray *only_unplaced(const np_fit *fit, const GArray *links)
{
    g_autofree bool *unplaced = g_new0(bool, fit->tree->port_count + 1);
    for (guint node = 0; node < fit->divisions->len; node++) {
        const np_division *division = &g_array_index(fit->divisions, np_division, node);
        for (uint32_t i = 0; division->lower.proven && i < division->port_count; i++)
            unplaced[division->ports[i]] |= division->lower.blocks->margin[i] < NP_DECISIVE;
    }
    GArray *kept = g_array_new(false, false, sizeof(uint32_t));
    for (guint i = 0; i < links->len; i++)
        g_array_append_vals(kept, &g_array_index(links, uint32_t, i),
                            unplaced[g_array_index(links, uint32_t, i) / 2]);
    return kept;
}

np_draft *np_plan_few_ports(np_planner *planner)
{
    double few = 4.0 * planner->recording->rail_count + sqrt(planner->fit->tree->attached) / 2;
    g_autoptr(GArray) links = open_links(planner, 0, planner->fit->tree->port_count, PORT_TRIES);
    if (links->len <= few)
        return plan_ports(planner, links);
    g_autoptr(GArray) unplaced = only_unplaced(planner->fit, links);
    return unplaced->len <= few && np_planner_rounds(planner, NP_ROUND_PORTS, 0) < EARLY_PORT_ROUNDS
               ? plan_ports(planner, unplaced)
               : NULL;
}

/* A free port outside a switch, as near to it as there is room for. */
static uint32_t find_far_port(np_draft *draft, uint32_t link, uint32_t near, double gbit,
                              double share)
{
    const np_tree *tree = draft->tree;
    uint32_t own = link / 2 - tree->port_count;
    uint32_t rails = tree->fabric->rail_count;
    uint32_t other_rail = NP_NONE;
    for (uint32_t node = parent_of(tree, link); node != NP_NONE; node = np_tree_above(tree, node)) {
        for (uint32_t draw = 0; draw < DRAWS; draw++) {
            uint32_t far = np_draft_draw_port(draft, node, near);
            np_port_pair pair = across(link, near, far);
            if (np_tree_holds(tree, own, far) || !np_draft_ports_are_free(draft, pair) ||
                np_draft_room(draft, pair, share, link) < gbit)
                continue;
            if (far % rails == near % rails)
                return far;
            other_rail = far;
        }
    }
    return other_rail;
}

/* What all ports on the lesser side of an uplink could move. */
static double most_offered(const np_planner *planner, uint32_t link)
{
    const np_tree *tree = planner->fit->tree;
    uint32_t node = link / 2 - tree->port_count;
    uint32_t root = node;
    while (np_tree_above(tree, root) != NP_NONE)
        root = np_tree_above(tree, root);
    double gbit = 0;
    for (uint32_t i = 0; i < tree->nodes[node].count; i++)
        gbit += capacity_of(planner, 2 * tree->order[tree->nodes[node].first + i] + link % 2)->gbit;
    return fmin(gbit,
                (tree->nodes[root].count - tree->nodes[node].count) * planner->fit->usual.gbit);
}

/* So that a hash uses all members. On a slow link each stream adds to the queue, so few must do:
 * four for each port's worth of what a flow is expected to get. */
static uint32_t spread_streams(const np_fit *fit, double gbit)
{
    uint32_t usual = fit->recording->streams;
    double few = fmin(fmax(ceil(4 * gbit / fit->usual.gbit), 2), 4);
    return usual == 0 ? 0 : MAX(usual, fit->usual.gbit > 10 ? 16 : (uint32_t)few);
}

/* Returns what the added flows offer. Each is expected to get `gbit`. */
static double add_overload(np_draft *draft, uint32_t link, double wanted, double gbit, double share)
{
    const np_node *node = &draft->tree->nodes[link / 2 - draft->tree->port_count];
    g_autofree uint32_t *ports =
        np_tree_shuffled(draft->tree, node->first, node->count, &draft->planner->random);
    double offered = 0;
    for (uint32_t i = 0; i < node->count && offered < wanted; i++) {
        uint32_t far = draft->load[2 * ports[i] + link % 2] == 0
                           ? find_far_port(draft, link, ports[i], gbit, share)
                           : NP_NONE;
        if (far == NP_NONE)
            continue;
        np_port_pair pair = across(link, ports[i], far);
        np_draft_add_flow(draft, pair, spread_streams(draft->planner->fit, gbit), gbit);
        offered += np_draft_port_gbit(draft, pair);
    }
    return offered;
}

/* The first uplink of a round is tried even where other links lack the room. */
static void add_saturation_test(np_draft *draft, uint32_t link)
{
    np_planner *planner = draft->planner;
    double port_gbit = planner->fit->usual.gbit > 0 ? planner->fit->usual.gbit : 1;
    double most = fmax(most_offered(planner, link), port_gbit);
    double known = capacity_of(planner, link)->gbit > 0 ? capacity_of(planner, link)->gbit : most;
    double wanted = fmin(fmax(OVERLOAD * known, FEWEST_FLOWS * port_gbit), most);
    double gbit = port_gbit * fmin(known / wanted, 1);
    guint before = draft->flows->len;
    if (draft->load[link] > 0 || !np_draft_affords(draft, fmin(known, most)))
        return;
    const double shares[] = {WAY_SHARE, 1, INFINITY};
    for (size_t i = 0; i < (before == 0 ? G_N_ELEMENTS(shares) : 1); i++) {
        double offered = add_overload(draft, link, 0.99 * wanted, gbit, shares[i]);
        if (offered >= fmin(LEAST_OVERLOAD * known, 0.95 * most) ||
            (isinf(shares[i]) && offered > 0)) {
            /* Nothing else may cross it, or its links below would be short of room. */
            draft->load[link] = INFINITY;
            planner->doubts[link].tries++;
            return;
        }
        while (draft->flows->len > before)
            np_draft_drop_flow(draft, gbit);
    }
    planner->doubts[link].tries += before == 0;
}

/* An uplink that has carried all that its ports can send is as well known as it can be. */
static bool is_ample(const np_planner *planner, uint32_t link)
{
    const np_capacity *capacity = capacity_of(planner, link);
    return capacity->dissent == 0 && capacity->carried_in >= planner->doubts[link].since &&
           capacity->gbit >= (1 - planner->fit->usual.tolerance) * most_offered(planner, link);
}

np_draft *np_plan_saturation(np_planner *planner)
{
    const np_tree *tree = planner->fit->tree;
    g_autoptr(GArray) links =
        open_links(planner, tree->port_count, np_fabric_link_count(tree->fabric), TRIES_TO_FILL);
    np_draft *draft = np_draft_new(planner, NP_ROUND_SATURATION, 0);

    /* The highest first: they need the most room on other links. */
    for (uint32_t depth = 1; depth < NP_MAX_DEPTH; depth++) {
        for (guint i = 0; i < links->len; i++) {
            uint32_t link = g_array_index(links, uint32_t, i);
            if (tree->nodes[link / 2 - tree->port_count].depth == depth && !is_ample(planner, link))
                add_saturation_test(draft, link);
        }
    }
    return np_draft_unless_empty(draft);
}

/* Streams leave each child of the switches at the draft's depth, until its uplink is due to be
 * full. The last may be a little over what is left; more would slow some as a collision does. */
static void add_crossing_streams(np_draft *draft, const uint32_t *ports)
{
    const np_tree *tree = draft->tree;
    const np_fit *fit = draft->planner->fit;
    double gbit = fmin(fit->usual.gbit, fit->stream_gbit);
    for (uint32_t i = 0; i < tree->attached && np_draft_affords(draft, gbit); i++) {
        uint32_t node = tree->fabric->ports[ports[i]].parent;
        while (tree->nodes[node].depth > draft->depth + 1)
            node = np_tree_above(tree, node);
        if (tree->nodes[node].depth <= draft->depth || draft->load[2 * ports[i] + NP_UP] > 0)
            continue;
        uint32_t link = 2 * np_fabric_uplink(tree->fabric, node) + NP_UP;
        double needed = fmin(gbit, fit->capacities[link].gbit);
        double share = 1 + fmin(fit->usual.tolerance, gbit / 2 / fit->capacities[link].gbit);
        if (share * fit->capacities[link].gbit - draft->load[link] < needed || !(needed > 0))
            continue;
        uint32_t far = find_far_port(draft, link, ports[i], needed, share);
        if (far != NP_NONE &&
            np_draft_port_gbit(draft, (np_port_pair){ports[i], far}) > NP_SLOW_SHARE * gbit &&
            np_draft_room(draft, (np_port_pair){ports[i], far}, share, NP_NONE) >= needed)
            np_draft_add_flow(draft, (np_port_pair){ports[i], far}, 1, needed);
    }
}

/* A few streams that stay in their leaves tell a cap on each stream from a collision. */
static void add_leaf_streams(np_draft *draft, const uint32_t *ports)
{
    const np_tree *tree = draft->tree;
    double gbit = draft->planner->fit->usual.gbit;
    for (uint32_t i = 0; i < tree->attached && draft->flows->len < 2 + tree->attached / 32; i++) {
        uint32_t leaf = tree->fabric->ports[ports[i]].parent;
        np_port_pair pair = {ports[i], np_draft_draw_port(draft, leaf, ports[i])};
        if (tree->fabric->ports[pair.to].parent == leaf && np_draft_is_clear(draft, pair) &&
            np_draft_affords(draft, gbit))
            np_draft_add_flow(draft, pair, 1, gbit);
    }
}

static bool has_members(const np_tree *tree, uint32_t depth, uint32_t members)
{
    for (uint32_t node = 0; node < tree->fabric->switch_count; node++)
        if (tree->nodes[node].depth == depth + 1)
            return tree->fabric->switches[node].uplink.members == members;
    return false;
}

static np_draft *plan_again(np_planner *planner, const np_recorded_round *round, np_round_kind kind,
                            uint32_t streams)
{
    np_draft *draft = np_draft_new(planner, kind, round->depth);
    EACH_FLOW (flow, round)
        np_draft_add_flow(draft, (np_port_pair){flow->from, flow->to}, streams,
                          fmin(planner->fit->usual.gbit, planner->fit->stream_gbit));
    return draft;
}

static np_draft *plan_first_streams(np_planner *planner, uint32_t depth)
{
    const np_tree *tree = planner->fit->tree;
    np_draft *draft = np_draft_new(planner, NP_ROUND_ONE_STREAM, depth);
    g_autofree uint32_t *ports = np_tree_shuffled(tree, 0, tree->attached, &planner->random);
    if (planner->recording->streams > 1 && np_planner_rounds(planner, draft->kind, NP_NONE) == 0)
        add_leaf_streams(draft, ports);
    add_crossing_streams(draft, ports);
    return np_draft_unless_empty(draft);
}

np_draft *np_plan_control(np_planner *planner)
{
    const np_recording *recording = planner->recording;
    const np_tree *tree = planner->fit->tree;
    if (recording->rounds->len == 0 || recording->streams == 0)
        return NULL;
    const np_recorded_round *last = np_recording_round(recording, recording->rounds->len - 1);
    if (last->kind != NP_ROUND_ONE_STREAM || tree->fabric->switch_count == 1 ||
        has_members(tree, last->depth, 1))
        return NULL;
    return plan_again(planner, last, NP_ROUND_CONTROL, MAX(recording->streams, CONTROL_STREAMS));
}

/* The same pairs run again and again, since their paths are drawn anew. */
static np_draft *plan_streams_at(np_planner *planner, uint32_t depth)
{
    const np_recorded_round *first = NULL;
    for (uint32_t r = planner->recording->rounds->len; r-- > 0;) {
        const np_recorded_round *round = np_recording_round(planner->recording, r);
        first = round->kind == NP_ROUND_ONE_STREAM && round->depth == depth ? round : first;
    }
    bool open = has_members(planner->fit->tree, depth, 0);
    if (first == NULL)
        return open || (depth == 0 && planner->recording->streams > 1)
                   ? plan_first_streams(planner, depth)
                   : NULL;
    uint32_t rounds = np_planner_rounds(planner, NP_ROUND_ONE_STREAM, depth);
    return open && rounds < ONE_STREAM_ROUNDS &&
                   (rounds < 2 || rounds * first->flow_count < ONE_STREAM_FLOWS)
               ? plan_again(planner, first, NP_ROUND_ONE_STREAM, 1)
               : NULL;
}

np_draft *np_plan_one_stream(np_planner *planner)
{
    np_draft *draft = NULL;
    for (uint32_t depth = NP_MAX_LEVELS;
         planner->fit->usual.gbit > 0 && draft == NULL && depth-- > 0;)
        draft = plan_streams_at(planner, depth);
    return draft;
}
