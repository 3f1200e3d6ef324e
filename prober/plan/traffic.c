#include "prober/plan/traffic.h"

#include <math.h>

#define PINGS 4
#define DRAWS 16
#define WITNESSES 4
#define LIVENESS_DEPTH 15 /* deeper than any switch, so that these pings compare nothing */
#define LIVENESS_ROUNDS 12
#define RETEST_ROUNDS 6
#define HELD_OUT_FLOWS 20
#define HELD_OUT_ROUNDS 3
#define MISFITS_A_PORT 16 /* pairs that do not fit, after which a round counts as full */

/* A port of a known fabric that has no place in it may have come back, and tries any tree. */
static uint32_t root_of(np_draft *draft, uint32_t port)
{
    const np_tree *tree = draft->tree;
    if (tree->position[port] == NP_NONE)
        port = tree->order[np_random_below(&draft->planner->random, tree->attached)];
    uint32_t node = tree->fabric->ports[port].parent;
    while (np_tree_above(tree, node) != NP_NONE)
        node = np_tree_above(tree, node);
    return node;
}

static void ping_witnesses(np_draft *draft, uint32_t port, uint32_t count)
{
    uint32_t rails = draft->tree->fabric->rail_count;
    uint32_t chosen[WITNESSES];
    uint32_t found = 0;
    for (uint32_t draw = 0; draw < DRAWS * count && found < count && draft->tree->attached > 0;
         draw++) {
        uint32_t other = np_draft_draw_port(draft, root_of(draft, port), port);
        bool fits = other / rails != port / rails && other % rails == port % rails;
        for (uint32_t i = 0; i < found; i++)
            fits &= chosen[i] != other;
        if (fits)
            np_draft_add_ping(draft, (np_port_pair){port, chosen[found++] = other}, PINGS);
    }
}

/* Twice for each two rails, since one of the ports may be dead. */
static void ping_across_rails(np_draft *draft)
{
    const np_tree *tree = draft->tree;
    uint32_t rails = tree->fabric->rail_count;
    g_autofree uint32_t *ports = np_tree_shuffled(tree, 0, tree->attached, &draft->planner->random);
    for (uint32_t pair = 0; pair < rails * rails && tree->attached > 0; pair++) {
        uint32_t from = ports[pair % tree->attached] / rails;
        uint32_t to = from;
        for (uint32_t i = 1; to == from && i < tree->attached; i++)
            to = ports[(pair + i) % tree->attached] / rails;
        if (from != to && pair / rails != pair % rails)
            np_draft_add_ping(
                draft, (np_port_pair){from * rails + pair / rails, to * rails + pair % rails},
                PINGS);
    }
}

np_draft *np_plan_liveness(np_planner *planner)
{
    np_draft *draft = np_draft_new(planner, NP_ROUND_IDLE, LIVENESS_DEPTH);
    for (uint32_t port = 0; port < draft->tree->port_count; port++)
        if (np_port_is_usable(&planner->fit->liveness, port))
            ping_witnesses(draft, port, 1);
    if (planner->fit->known == NULL && planner->recording->rounds->len == 0)
        ping_across_rails(draft);
    return np_draft_unless_empty(draft);
}

np_draft *np_plan_quiet_ports(np_planner *planner)
{
    if (np_planner_rounds(planner, NP_ROUND_IDLE, LIVENESS_DEPTH) >= LIVENESS_ROUNDS)
        return NULL;
    np_draft *draft = np_draft_new(planner, NP_ROUND_IDLE, LIVENESS_DEPTH);
    for (uint32_t port = 0; port < draft->tree->port_count; port++)
        if (planner->fit->liveness.ports[port] == NP_PORT_QUIET)
            ping_witnesses(draft, port, WITNESSES);
    return np_draft_unless_empty(draft);
}

np_draft *np_plan_listed_pairs(np_planner *planner, np_round_kind kind, GArray *waiting)
{
    np_draft *draft = np_draft_new(planner, kind, 0);
    np_draft empty = *draft;
    g_autofree double *no_load =
        g_new0(double, 2 * (size_t)np_fabric_link_count(draft->tree->fabric) + 1);
    empty.load = no_load;
    uint64_t misfits = 0;
    for (guint i = waiting->len;
         i-- > 0 && misfits < (uint64_t)MISFITS_A_PORT * draft->tree->attached;) {
        np_port_pair pair = g_array_index(waiting, np_port_pair, i);
        double gbit =
            fmin(np_draft_port_gbit(draft, pair), np_draft_room(&empty, pair, 1, NP_NONE));
        bool fits = kind == NP_ROUND_PAIRS ? np_draft_is_clear(draft, pair)
                                           : np_draft_ports_are_free(draft, pair) &&
                                                 np_draft_room(draft, pair, 1.05, NP_NONE) >= gbit;
        if (gbit > 0 && !(fits && np_draft_affords(draft, gbit))) {
            misfits++;
            continue;
        }
        if (gbit > 0)
            np_draft_add_flow(draft, pair, 0, gbit);
        g_array_remove_index_fast(waiting, i);
    }
    return np_draft_unless_empty(draft);
}

np_draft *np_plan_doubted_pairs(np_planner *planner)
{
    if (np_planner_rounds(planner, NP_ROUND_PAIRS, NP_NONE) >= RETEST_ROUNDS)
        return NULL;
    g_autoptr(GArray) pairs = g_array_copy(planner->fit->doubted_pairs);
    return np_plan_listed_pairs(planner, NP_ROUND_PAIRS, pairs);
}

/* Most flows go anywhere, which is what loads the top of the fabric. */
static uint32_t draw_ancestor(np_draft *draft, uint32_t port)
{
    uint32_t node = draft->tree->fabric->ports[port].parent;
    while (np_tree_above(draft->tree, node) != NP_NONE &&
           np_random_below(&draft->planner->random, 4) > 0)
        node = np_tree_above(draft->tree, node);
    return node;
}

np_draft *np_plan_held_out(np_planner *planner)
{
    uint32_t flows = 0;
    for (uint32_t r = 0; r < planner->recording->rounds->len; r++)
        if (np_recording_round(planner->recording, r)->kind == NP_ROUND_HELD_OUT)
            flows += np_recording_round(planner->recording, r)->flow_count;
    if (flows >= HELD_OUT_FLOWS ||
        np_planner_rounds(planner, NP_ROUND_HELD_OUT, NP_NONE) >= HELD_OUT_ROUNDS)
        return NULL;
    np_draft *draft = np_draft_new(planner, NP_ROUND_HELD_OUT, 0);
    const np_tree *tree = draft->tree;
    g_autofree uint32_t *ports = np_tree_shuffled(tree, 0, tree->attached, &planner->random);
    for (uint32_t i = 0; i < tree->attached; i++) {
        uint32_t node = draw_ancestor(draft, ports[i]);
        for (uint32_t draw = 0; draw < DRAWS; draw++) {
            np_port_pair pair = {ports[i], np_draft_draw_port(draft, node, ports[i])};
            double most = np_draft_port_gbit(draft, pair);
            double gbit = CLAMP(np_draft_room(draft, pair, 1, NP_NONE), most / 100, most);
            if (np_draft_ports_are_free(draft, pair) && np_draft_affords(draft, gbit))
                np_draft_add_flow(draft, pair, 0, gbit);
        }
    }
    return np_draft_unless_empty(draft);
}

GArray *np_neighbour_pairs(const np_tree *tree)
{
    GArray *pairs = g_array_new(false, false, sizeof(np_port_pair));
    uint32_t rails = tree->fabric->rail_count;
    for (uint32_t rail = 0; rail < rails; rail++) {
        np_port_pair around = {NP_NONE, NP_NONE}; /* from the last port to the first */
        for (uint32_t i = 0; i < tree->attached; i++) {
            uint32_t port = tree->order[i];
            if (port % rails != rail)
                continue;
            g_array_append_vals(pairs, &(np_port_pair){around.from, port}, around.from != NP_NONE);
            around = (np_port_pair){port, around.to != NP_NONE ? around.to : port};
        }
        g_array_append_vals(pairs, &around, around.from != around.to);
    }
    return pairs;
}
