/* How often each node is shuffled. One blank draw settles a candidate, since its gauge will look
 * into it anyway. The rest get more once all is gauged, the more the likelier a miss. */
#include "prober/plan/state.h"

#include <math.h>

#define LEAST_WIDTH 4 /* fewer children cannot hide a shared link */
#define FEW 16        /* so few that one draw may well miss a link */
#define MANY_DRAWS 8  /* where there is cause to expect one */
#define ROUNDS_A_DOUBLING 4.5
#define PATIENT_PORTS 1024
#define GROWTH 1.15      /* of a node's inflow, that makes its blank draws stale */
#define LEAF_GROWTH 1.35 /* a leaf grows by a stray or two without becoming another */

static bool is_root(const np_tree *tree, uint32_t node)
{
    return np_tree_above(tree, node) == NP_NONE;
}

/* Fabrics are mostly built alike throughout, so children that lack a level may hide one. Ports
 * beside a root's only leaf are just the other side of its link. */
static bool has_short_children(const np_survey *survey, uint32_t node)
{
    const np_tree *tree = survey->found.tree;
    const np_node *self = &tree->nodes[node];
    uint32_t shorter = 0;
    for (uint32_t i = 0; i < np_tree_width(tree, node); i++) {
        uint32_t unit = np_tree_children(tree, node)[i];
        shorter += np_tree_unit(tree, unit).height + 1 < self->height &&
                   !np_survey_unit(survey, unit)->exhausted;
    }
    return shorter >= 2 && !(self->groups == 1 && self->height == 2 && is_root(tree, node));
}

/* Likewise, a group whose link is like those of the level above may be of that level. */
static bool has_odd_link(const np_survey *survey, uint32_t node)
{
    const np_tree *tree = survey->found.tree;
    const double *usual = &survey->found.known.level_gbit[tree->nodes[node].height];
    double own = np_survey_capacity(survey, np_tree_lane(tree, node, NP_UP));
    if (np_tree_is_short(tree, node))
        return fabs(own - usual[1]) <= fabs(own - usual[0]);
    return tree->nodes[node].height == 1 && !is_root(tree, node) && own < NP_SLOW_SHARE * usual[0];
}

/* A link between two halves of a fabric fills only in the draws that happen to pair them off. The
 * more children there are, the rarer those; past a few dozen, any draw fills what can be filled. */
static uint32_t draws_to_halve(const np_tree *tree, uint32_t node)
{
    uint32_t peers = 0;
    for (uint32_t i = 0; i < np_tree_width(tree, node); i++)
        peers += np_tree_unit(tree, np_tree_children(tree, node)[i]).height + 1 ==
                 tree->nodes[node].height;
    return peers <= FEW ? MAX(peers, 5) - 3 : MAX(2, 8 * FEW / peers);
}

/* Further draws find only links that are hardly oversubscribed, so a long probe goes without. */
static bool is_late(const np_survey *survey)
{
    double doublings = log2(MAX(survey->found.tree->attached, PATIENT_PORTS));
    return survey->found.log->len >= ROUNDS_A_DOUBLING * doublings;
}

/* Where the processors let only some of the ports send, it takes several draws to try them all. */
static uint32_t draws_to_cover(const np_survey *survey, uint32_t node)
{
    double turns = np_survey_inflow(survey, node, NP_UP) / survey->budget.gbit;
    return NP_SHORT * turns > 1 ? MIN((uint32_t)ceil(2 * turns), MANY_DRAWS) : 1;
}

static uint32_t last_draws(const np_survey *survey, uint32_t node)
{
    const np_tree *tree = survey->found.tree;
    bool few = np_tree_width(tree, node) <= FEW;
    if (isfinite(survey->budget.gbit))
        return MAX(draws_to_cover(survey, node), few && is_root(tree, node) ? 2U : 1U);
    if (is_root(tree, node) && tree->nodes[node].groups > 1)
        return draws_to_halve(tree, node);
    return (tree->fabric->switch_count <= FEW ? 2 : 1) * (few ? 2 : 1);
}

static uint32_t draws_wanted(const np_survey *survey, uint32_t node, bool last)
{
    const np_tree *tree = survey->found.tree;
    const np_node *self = &tree->nodes[node];
    if (is_root(tree, node) && self->groups == 0)
        return self->count <= FEW ? MANY_DRAWS : MAX(draws_to_cover(survey, node), 2);
    if (last && !isfinite(survey->budget.gbit) && is_late(survey))
        return 1;
    if (last && (has_short_children(survey, node) || has_odd_link(survey, node)))
        return MANY_DRAWS;

    /* The link of a root's only leaf may be the other side's, with several racks behind it. */
    if (last && self->groups == 0 && self->count <= FEW &&
        tree->nodes[np_tree_above(tree, node)].groups == 1)
        return MANY_DRAWS / 2;
    if (self->groups == 0 && self->count <= survey->flat_leaf_size)
        return 0;
    if (last)
        return last_draws(survey, node);
    return self->groups > 0 ? 1 : draws_to_cover(survey, node);
}

bool np_shuffle_is_due(const np_survey *survey, uint32_t node, bool last)
{
    const np_tree *tree = survey->found.tree;
    np_dossier *dossier = np_survey_group(survey, node);
    if (np_tree_width(tree, node) < LEAST_WIDTH || dossier->shuffles >= NP_MAX_SHUFFLES ||
        (dossier->seen && !last))
        return false;
    double growth = tree->nodes[node].groups > 0 ? GROWTH : LEAF_GROWTH;
    if (last && np_survey_inflow(survey, node, NP_UP) > growth * dossier->drawn_gbit)
        dossier->blanks = 0;
    return dossier->blanks < draws_wanted(survey, node, last);
}
