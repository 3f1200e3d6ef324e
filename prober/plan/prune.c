/* A group stays only if it has a link of its own, and that link was filled. */
#include "prober/plan/state.h"

#define MAX_TURNS 2
#define FEW_MISPLACED 3
#define SPARE_CANDIDATES 64
#define FAR_MORE 1.4

void np_prune_everything(np_survey *survey)
{
    bool misled = survey->follows_declaration && survey->misplaced > FEW_MISPLACED;
    bool adrift = !survey->ignores_pings && survey->sketch.serials - survey->sketch.planted >
                                                SPARE_CANDIDATES + survey->found.tree->port_count;
    if (!misled && !adrift)
        return;
    np_sketch_forget(&survey->sketch);
    survey->follows_declaration = false;
    survey->flat_leaves = survey->flat_leaf_size = 0;
    survey->ignores_pings |= adrift;
    survey->saw_queues &= !adrift;
}

/* A link is the same from either side, so the side that makes the lower tree is the group. */
static void turn_over(np_survey *survey, uint32_t root, uint32_t tallest)
{
    const np_tree *tree = survey->found.tree;
    uint32_t others = np_sketch_add(&survey->sketch, root);
    for (uint32_t i = 0; i < np_tree_width(tree, root); i++)
        if (np_tree_children(tree, root)[i] != tallest)
            np_sketch_move(&survey->sketch, np_tree_children(tree, root)[i], others);
    np_survey_unit(survey, tallest)->gone = true;
    np_survey_group(survey, root)->turns++;
}

static void straighten_root(np_survey *survey, uint32_t root)
{
    const np_tree *tree = survey->found.tree;
    const uint32_t *units = np_tree_children(tree, root);
    uint32_t width = np_tree_width(tree, root);
    uint32_t tallest = units[width - 1];
    uint32_t tall_ones = 0;
    for (uint32_t i = 0; i < width; i++) {
        np_node unit = np_tree_unit(tree, units[i]);
        np_node rival = np_tree_unit(tree, tallest);
        tall_ones += unit.height + 2 >= tree->nodes[root].height;
        if (unit.height != rival.height ? unit.height > rival.height : unit.count > rival.count)
            tallest = units[i];
    }
    if (width <= 2)
        np_survey_unit(survey, tallest)->gone = survey->sketch.edited = true;
    else if (tall_ones == 1 && np_survey_unit(survey, tallest)->seen &&
             np_survey_group(survey, root)->turns < MAX_TURNS)
        turn_over(survey, root, tallest);
}

void np_prune_series(np_survey *survey)
{
    const np_tree *tree = survey->found.tree;
    for (uint32_t node = 0; node < tree->fabric->switch_count; node++)
        if (np_tree_above(tree, node) == NP_NONE && tree->nodes[node].groups > 0)
            straighten_root(survey, node);
}

/* For each node, whether a child of it is still a candidate. Free with g_free. */
static bool *find_unsettled(const np_survey *survey)
{
    const np_tree *tree = survey->found.tree;
    bool *unsettled = g_new0(bool, tree->fabric->switch_count + 1);
    for (uint32_t node = 0; node < tree->fabric->switch_count; node++)
        unsettled[MIN(np_tree_above(tree, node), tree->fabric->switch_count)] |=
            !np_survey_group(survey, node)->seen;
    return unsettled;
}

static void refute(np_survey *survey, uint32_t node)
{
    np_sketch_refute(&survey->sketch, node, survey->found.tree->nodes[node].key,
                     np_survey_group(survey, node)->on_trial ? NP_SETTLED : 1);
}

/* One group and a few ports, with that group's capacity, are that group and some of its strays. */
static bool is_shell(const np_survey *survey, uint32_t node)
{
    const np_tree *tree = survey->found.tree;
    const np_node *self = &tree->nodes[node];
    if (self->groups != 1 || 3 * self->loose > self->count || !np_survey_group(survey, node)->seen)
        return false;
    uint32_t kernel = np_tree_children(tree, node)[self->loose];
    double ratio = np_survey_capacity(survey, 2 * kernel + NP_UP) /
                   np_survey_capacity(survey, np_tree_lane(tree, node, NP_UP));
    return ratio > NP_SHORT && ratio < 1 / NP_SHORT / NP_SHORT;
}

/* A candidate that has carried far more than its siblings is what their full links left over. If it
 * does have a link, a trial finds that. */
static bool is_remainder(const np_survey *survey, uint32_t node)
{
    const np_tree *tree = survey->found.tree;
    const np_dossier *dossier = np_survey_group(survey, node);
    if (tree->nodes[node].groups == 0 || dossier->seen || dossier->on_trial ||
        dossier->tries[NP_UP] + dossier->tries[NP_DOWN] > 0)
        return false;
    uint32_t parent = np_tree_above(tree, node);
    double own = np_survey_capacity(survey, np_tree_lane(tree, node, NP_UP));
    uint32_t smaller = 0;
    uint32_t others = 0;
    for (uint32_t i = 0; i < np_tree_width(tree, parent); i++) {
        uint32_t unit = np_tree_children(tree, parent)[i];
        if (np_tree_unit(tree, unit).groups == 0 || unit == tree->port_count + node)
            continue;
        others++;
        smaller += FAR_MORE * np_survey_capacity(survey, 2 * unit + NP_UP) < own;
    }
    return smaller >= 2 && 2 * smaller > others;
}

void np_prune_hopeless(np_survey *survey)
{
    const np_tree *tree = survey->found.tree;
    g_autofree bool *unsettled = find_unsettled(survey);
    for (uint32_t node = 0; node < tree->fabric->switch_count; node++) {
        const np_dossier *dossier = np_survey_group(survey, node);
        if (np_tree_above(tree, node) == NP_NONE)
            continue;
        if (unsettled[node] && !survey->follows_declaration && is_remainder(survey, node))
            np_sketch_refute(&survey->sketch, node, tree->nodes[node].key, 0);
        if (unsettled[node])
            continue;
        bool roomy = false;
        for (int way = NP_UP; way <= NP_DOWN; way++)
            roomy |= np_survey_lane(survey, node, way)->gbit >=
                     NP_SHORT * np_survey_inflow(survey, node, way);
        bool given_up = survey->saw_queues && dossier->tries[NP_UP] + dossier->tries[NP_DOWN] > 0 &&
                        !np_gauge_has_questions(survey, node);
        if (dossier->seen ? is_shell(survey, node) : roomy || given_up)
            refute(survey, node);
    }
}

static bool has_own_link(const np_survey *survey, uint32_t node)
{
    if (survey->saw_queues && !np_survey_group(survey, node)->seen)
        return false;
    for (int way = NP_UP; way <= NP_DOWN; way++)
        if (np_survey_lane(survey, node, way)->proofs > 0 &&
            np_lane_can_fill(np_survey_lane(survey, node, way)))
            return true;
    return false;
}

/* A false group may be all that keeps a true link from being filled, so the lowest go first. */
void np_prune_unproven(np_survey *survey)
{
    const np_tree *tree = survey->found.tree;
    g_autofree bool *loses = g_new0(bool, tree->fabric->switch_count);
    for (uint32_t node = tree->fabric->switch_count; node-- > 0;) {
        uint32_t parent = np_tree_above(tree, node);
        if (parent == NP_NONE)
            continue;
        if (!loses[node] && !has_own_link(survey, node)) {
            refute(survey, node);
            loses[node] = true;
        }
        loses[parent] |= loses[node];
    }
}
