/* A round compares ports inside all doubtful switches of one depth. Pings go first, since they cost
 * no load. Flows follow until the groups are sure, or until more would not help. */
#include "prober/plan/compare.h"

#include "prober/plan/matcher.h"

#define FRUITLESS_ROUNDS 6 /* of pings */
#define FEWEST_TURNS 24    /* of each port, before slowed flows are left unexplained */

/* Sorting into groups takes more rounds the more groups there are, which the ports only bound. */
static uint32_t patience(uint32_t ports)
{
    uint32_t bits = g_bit_storage(ports);
    return 12 + bits * bits;
}

static uint32_t rounds_at(const np_planner *planner, uint32_t node, np_round_kind kind)
{
    return np_planner_rounds(planner, kind, planner->fit->tree->nodes[node].depth);
}

/* The guess that more flows should test, or NULL. */
static const np_guess *guess_in_doubt(const np_planner *planner, uint32_t node)
{
    const np_division *division = np_planner_division(planner, node);
    const np_guess *lower = &division->lower;
    const np_guess *upper = &division->upper;
    uint32_t count = division->port_count;
    if (count < NP_FEWEST_ITEMS || !np_guess_is_contended(lower))
        return NULL;
    if (!lower->proven)
        return lower->flows < MAX(patience(count) / 2, FEWEST_TURNS) * count ? lower : NULL;
    uint32_t rounds = rounds_at(planner, node, NP_ROUND_FOCUSED);
    if (rounds < (lower->by_latency ? 0 : NP_AUDIT_ROUNDS) ||
        (lower->doubts > 0 && rounds_at(planner, node, NP_ROUND_PERMUTATION) < patience(count)))
        return lower;
    if (lower->blocks->block_count < NP_FEWEST_ITEMS || upper->by_latency ||
        (lower->by_latency && !upper->proven))
        return NULL;
    rounds = rounds_at(planner, node, NP_ROUND_MATCHED);
    bool suspected = upper->proven ? upper->doubts > 0 : np_guess_is_suspect(upper);

    /* About one ring in three has all blocks of a small group send out of it. */
    uint32_t fewest = MIN(2 * lower->blocks->block_count, NP_AUDIT_ROUNDS);
    return rounds < (suspected ? 2 * NP_AUDIT_ROUNDS : fewest) ? upper : NULL;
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
        if (!np_planner_division(planner, node)->lower.by_latency &&
            wants_more_flows(planner, node) &&
            rounds_at(planner, node, NP_ROUND_PERMUTATION) < patience(tree->attached))
            return true;
    return false;
}

typedef bool doubt_test(const np_planner *planner, uint32_t node);

static int least_loaded_first(const void *first, const void *second, void *planner)
{
    const np_division *a = np_planner_division(planner, *(const uint32_t *)first);
    const np_division *b = np_planner_division(planner, *(const uint32_t *)second);
    int64_t lead =
        (int64_t)a->lower.flows * b->port_count - (int64_t)b->lower.flows * a->port_count;
    return (lead > 0) - (lead < 0);
}

/* Most fabrics have none that a ping would see, and idle round trips leave them nothing to add. */
static bool may_have_queues(const np_division *division)
{
    uint32_t count = division->port_count;
    return count >= NP_FEWEST_ITEMS && !division->lower.by_latency &&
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
        const np_division *division = np_planner_division(planner, node);

        /* A wrong guess at a few ports can keep asking for traffic that loads nothing. */
        bool at_random = kind != NP_ROUND_IDLE && !division->lower.proven &&
                         (doubted == NULL || (division->port_count <= NP_FEW_PORTS &&
                                              planner->recording->rounds->len % 2 == 0));
        g_autoptr(np_matcher) self =
            np_matcher_new(draft, node, at_random ? NULL : division->lower.blocks, place);
        if (doubted == &division->upper) {
            np_matcher_add_matched_flows(self);
            draft->kind = draft->kind == NP_ROUND_FOCUSED ? draft->kind : NP_ROUND_MATCHED;
            continue;
        }
        if (doubted != NULL && doubted->proven) {
            np_matcher_focus(self, rounds_at(planner, node, NP_ROUND_FOCUSED));
            draft->kind = NP_ROUND_FOCUSED;
        }
        (kind == NP_ROUND_IDLE ? np_matcher_add_pings : np_matcher_add_flows)(self);
        if (kind == NP_ROUND_PERMUTATION && may_have_queues(division))
            np_matcher_add_loaded_pings(self);
    }
    return np_draft_unless_empty(draft);
}

static np_draft *plan(np_planner *planner, np_round_kind kind, doubt_test *test, bool upwards)
{
    for (uint32_t i = 0; planner->fit->divisions != NULL && i < NP_MAX_LEVELS + 1; i++) {
        uint32_t depth = upwards ? NP_MAX_LEVELS - i : i;
        uint32_t most = patience(planner->fit->tree->attached) / (kind == NP_ROUND_IDLE ? 4 : 1);
        most += kind == NP_ROUND_IDLE ? 0 : 2 * NP_AUDIT_ROUNDS;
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
    const np_division *division = np_planner_division(planner, node);
    uint32_t rounds = rounds_at(planner, node, NP_ROUND_IDLE);
    if (division->lower.proven && division->lower.by_latency)
        return division->lower.doubts > 0;

    /* Other tenants' bursts can delay most pings of a round, so a small fabric gets several. */
    bool whole = planner->fit->tree->nodes[node].depth == 0 && !division->lower.proven &&
                 division->port_count >= NP_FEWEST_ITEMS &&
                 division->port_count <= 4 * NP_FIRST_PARTNERS;
    return rounds < FRUITLESS_ROUNDS &&
           (whole || np_lacks_first_pings(division) || division->lower.by_latency);
}

np_draft *np_plan_pings(np_planner *planner)
{
    return plan(planner, NP_ROUND_IDLE, wants_pings, false);
}

/* To call a whole fabric flat, many different halves of it must have had their turn. */
static bool wants_first_flows(const np_planner *planner, uint32_t node)
{
    const np_division *division = np_planner_division(planner, node);
    const np_node *shape = &planner->fit->tree->nodes[node];
    double turns = shape->depth == 0 && shape->groups == 0 ? 6
                   : shape->count < NP_FEWEST_ITEMS        ? 1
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
