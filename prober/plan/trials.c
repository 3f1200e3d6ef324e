/* A link that is only just too small for its hosts fills only if all of their traffic leaves, which
 * no shuffle brings about. Such hosts are left over beside the groups that were found. Gauged as
 * one group, they all send outwards, and every link among them that can be filled is. */
#include "prober/plan/state.h"

#define MAX_TRIALS 6
#define FEW_STRAYS 3

uint32_t np_trial_propose(np_survey *survey, uint32_t node, const uint32_t *units, uint32_t count)
{
    const np_tree *tree = survey->found.tree;
    uint64_t key = 0;
    bool fresh = false;
    for (uint32_t i = 0; i < count; i++) {
        key += np_tree_unit(tree, units[i]).key;
        fresh |= !np_survey_unit(survey, units[i])->exhausted;
    }
    bool in_series = np_tree_above(tree, node) == NP_NONE && count + 1 == np_tree_width(tree, node);
    if (count < 2 || !fresh || in_series || np_sketch_refuted(&survey->sketch, key) >= NP_SETTLED ||
        np_survey_group(survey, node)->trials >= MAX_TRIALS)
        return NP_NONE;
    uint32_t trial = np_sketch_add(&survey->sketch, node);
    np_survey_group(survey, trial)->on_trial = true;
    np_survey_group(survey, trial)->blanks = 1;
    np_survey_group(survey, node)->trials++;
    for (uint32_t i = 0; i < count; i++)
        np_sketch_move(&survey->sketch, units[i], trial);
    return trial;
}

static bool propose_shorter(np_survey *survey, uint32_t node, uint32_t height)
{
    const np_tree *tree = survey->found.tree;
    g_autofree uint32_t *shorter = g_new0(uint32_t, np_tree_width(tree, node));
    uint32_t count = 0;
    for (uint32_t i = 0; i < np_tree_width(tree, node); i++)
        if (np_tree_unit(tree, np_tree_children(tree, node)[i]).height < height)
            shorter[count++] = np_tree_children(tree, node)[i];
    uint32_t trial = np_trial_propose(survey, node, shorter, count);
    if (trial != NP_NONE)
        np_survey_group(survey, trial)->leftovers = true;
    return trial != NP_NONE;
}

void np_propose_trials(np_survey *survey)
{
    const np_tree *tree = survey->found.tree;
    g_autofree bool *waits = g_new0(bool, tree->fabric->switch_count + 1);
    for (uint32_t node = tree->fabric->switch_count; survey->saw_queues && node-- > 0;) {
        for (uint32_t height = 1; height < tree->nodes[node].height && !waits[node]; height++)
            waits[node] = propose_shorter(survey, node, height);
        uint32_t parent = np_tree_above(tree, node);
        if (parent != NP_NONE)
            waits[parent] |= waits[node] || !np_survey_group(survey, node)->seen ||
                             np_gauge_has_questions(survey, node);
    }
}

void np_ask_strays_again(np_survey *survey)
{
    const np_tree *tree = survey->found.tree;
    for (uint32_t i = 0; i < tree->attached; i++) {
        np_dossier *port = np_survey_unit(survey, tree->order[i]);
        const np_node *parent = &tree->nodes[port->parent];
        if (port->asked_twice || parent->groups == 0 || parent->loose > FEW_STRAYS)
            continue;
        port->asked_twice = survey->sketch.edited = true;
        port->since = survey->found.log->len;
    }
}
