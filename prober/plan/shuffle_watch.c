/* After a shuffle, a node is replayed, split, or counted as having shown nothing. */
#include "prober/plan/watch.h"

#include <math.h>

#define BLIND_SHARE 32 /* with more than one in this many children blind, a replay pays */
#define FLAT_LEAVES 2

typedef struct {
    uint32_t flows; /* slowed by nothing known */
    uint32_t blind; /* members in no part, with a queue of their own */
    uint32_t lost;  /* members in no part, of whom such a flow says that they should be */
} gaps;

static gaps find_gaps(const np_sighting *seen)
{
    const np_tree *tree = seen->draft->tree;
    const np_watch *watch = seen->watch;
    const np_node *node = &tree->nodes[watch->node];
    g_autofree bool *slowed = g_new0(bool, node->count);
    gaps found = {0};
    for (uint32_t i = watch->first_flow; i < watch->end_flow; i++) {
        const np_logged_flow *flow = &seen->round->flows[i];
        if (!seen->unexplained[i])
            continue;
        found.flows++;
        slowed[tree->position[flow->from] - node->first] = true;
        slowed[tree->position[flow->to] - node->first] = true;
    }
    for (uint32_t i = 0; i < watch->members; i++) {
        if (seen->part[i] != NP_NONE || seen->fullness[i] < NP_SHORT)
            continue;
        np_node unit = np_tree_unit(tree, seen->pingers[i].unit);
        bool any = false;
        for (uint32_t k = 0; k < unit.count; k++)
            any |= slowed[unit.first - node->first + k];
        found.blind++;
        found.lost += any;
    }
    return found;
}

static bool needs_replay(const np_sighting *seen, gaps found)
{
    if (found.flows < 2 || seen->round->crowded)
        return false;
    /* A group has idle ports to ping for it, so only ports hide a link altogether. */
    const np_node *node = &seen->draft->tree->nodes[seen->watch->node];
    if (!np_shows_parts(seen))
        return found.lost >= 2 && 4 * node->loose > node->count;
    return found.blind > seen->watch->members / BLIND_SHARE;
}

/* A port that is alone in a replay has a slow NIC, and would call for one after every shuffle. */
static void bench_loners(const np_sighting *seen)
{
    for (uint32_t i = 0; seen->part_count > 0 && i < seen->watch->members; i++)
        if (seen->part[i] == NP_NONE && seen->pingers[i].unit == seen->pingers[i].port &&
            seen->fullness[i] > 0 && seen->fullness[i] < NP_BLINDING)
            np_survey_unit(seen->survey, seen->pingers[i].unit)->sits_out = true;
}

/* Where each round takes only a few leaves, two that hide nothing speak for others of their size.
 */
static void note_flat_leaf(const np_sighting *seen)
{
    np_survey *survey = seen->survey;
    const np_tree *tree = seen->draft->tree;
    const np_node *node = &tree->nodes[seen->watch->node];
    if (isfinite(survey->budget.gbit) && seen->watch->kind == NP_WATCH_SHUFFLE &&
        node->groups == 0 && np_tree_above(tree, seen->watch->node) != NP_NONE &&
        ++survey->flat_leaves >= FLAT_LEAVES)
        survey->flat_leaf_size = MAX(survey->flat_leaf_size, node->count + node->count / 4);
}

void np_shuffle_seen(const np_sighting *seen)
{
    np_survey *survey = seen->survey;
    const np_watch *watch = seen->watch;
    gaps found = watch->kind == NP_WATCH_REPLAY ? (gaps){0} : find_gaps(seen);
    bool slow = 2 * found.flows > watch->end_flow - watch->first_flow;
    np_survey_group(survey, watch->node)->replays = needs_replay(seen, found);
    np_survey_group(survey, watch->node)->showed_parts = np_shows_parts(seen);
    survey->slow_shuffles += slow && (survey->saw_queues || !np_shows_parts(seen));
    if (np_survey_group(survey, watch->node)->replays || np_split(seen) || seen->round->crowded)
        return;
    if (watch->kind == NP_WATCH_REPLAY)
        bench_loners(seen);
    if (slow && survey->slow_shuffles <= NP_SLOW_SHUFFLES)
        return;
    np_survey_group(survey, watch->node)->blanks++;
    note_flat_leaf(seen);
}
