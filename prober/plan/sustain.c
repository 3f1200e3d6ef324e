/* A long load, which outlasts the burst credits of cloud instances. */
#include "prober/plan/draft.h"

#include "base/units.h"
#include <math.h>

#define STEP_SECONDS 5.0 /* between chances to stop */

/* The next port of its rail among a node's, round the circle; itself if there is none. */
static uint32_t next_on_rail(const np_tree *tree, uint32_t first, uint32_t count, uint32_t port)
{
    uint32_t rails = tree->fabric->rail_count;
    uint32_t at = tree->position[port] - first;
    do
        at = (at + 1) % count;
    while (tree->order[first + at] % rails != port % rails);
    return tree->order[first + at];
}

/* Each port sends to a neighbour. One that has none in its leaf trades with the next outside. */
static GArray *neighbours(const np_tree *tree)
{
    GArray *pairs = g_array_new(false, false, sizeof(np_port_pair));
    for (uint32_t i = 0; i < tree->attached; i++) {
        uint32_t port = tree->order[i];
        const np_node *leaf = &tree->nodes[tree->fabric->ports[port].parent];
        uint32_t next = next_on_rail(tree, leaf->first, leaf->loose, port);
        if (next == port) {
            next = next_on_rail(tree, 0, tree->attached, port);
            g_array_append_vals(pairs, &(np_port_pair){next, port}, next != port);
        }
        g_array_append_vals(pairs, &(np_port_pair){port, next}, next != port);
    }
    return pairs;
}

/* Takes out of `waiting` as many pairs as can run at once. */
static GArray *take_turn(np_survey *survey, GArray *waiting)
{
    g_autoptr(np_draft) draft = np_draft_new(survey, NP_ROUND_SUSTAINED);
    GArray *turn = g_array_new(false, false, sizeof(np_port_pair));
    guint kept = 0;
    for (guint i = 0; i < waiting->len; i++) {
        np_port_pair pair = g_array_index(waiting, np_port_pair, i);
        double gbit = np_draft_room(draft, pair.from, pair.to, NP_NONE);
        if (np_draft_is_clear(draft, pair.from, pair.to) && np_draft_affords(draft, gbit)) {
            np_draft_add(draft, pair.from, pair.to, gbit);
            g_array_append_val(turn, pair);
        } else {
            g_array_index(waiting, np_port_pair, kept++) = pair;
        }
    }
    g_array_set_size(waiting, turn->len > 0 ? kept : 0);
    return turn;
}

static np_status load_once(np_survey *survey, const GArray *pairs, double seconds, np_error *err)
{
    g_autoptr(np_draft) draft = np_draft_new(survey, NP_ROUND_SUSTAINED);
    for (guint i = 0; i < pairs->len; i++) {
        np_port_pair pair = g_array_index(pairs, np_port_pair, i);
        if (!survey->absent[pair.from] && !survey->absent[pair.to])
            np_draft_add(draft, pair.from, pair.to, 1);
    }
    draft->seconds = seconds;
    draft->keeps_fit = true;
    return np_draft_run(draft, err);
}

/* Where the last two steps both fell short, only they count from now on. Returns at how many. */
static uint32_t take_last_steps(np_survey *survey)
{
    const np_findings *found = &survey->found;
    const np_logged_round *last = &g_array_index(found->log, np_logged_round, found->log->len - 1);
    const np_logged_round *before = last - 1;
    uint32_t slowed = 0;
    for (uint32_t i = 0; !last->crowded && last->count == before->count && i < last->count; i++) {
        const np_logged_flow *flow = &last->flows[i];
        if (!np_findings_surprise(found, flow) || !np_findings_surprise(found, &before->flows[i]))
            continue;
        slowed++;
        found->priors[2 * flow->from + NP_UP].since = found->log->len - 2;
        found->priors[2 * flow->to + NP_DOWN].since = found->log->len - 2;
    }
    return slowed;
}

np_status np_sustain(np_survey *survey, np_error *err)
{
    double seconds = survey->settings.sustain_seconds;
    uint32_t steps = (uint32_t)fmax(3, ceil(seconds / STEP_SECONDS));
    uint32_t slowed = 0;
    double burst_gbit = survey->found.known.port_gbit;
    np_survey_fix_tree(survey);
    g_autoptr(GArray) waiting = neighbours(survey->found.tree);
    for (double total = waiting->len; waiting->len > 0 && !np_survey_must_stop(survey);) {
        double done = total - waiting->len;
        g_autoptr(GArray) pairs = take_turn(survey, waiting);
        guint rounds = survey->found.log->len;
        for (uint32_t step = 0; step < steps && !np_survey_must_stop(survey); step++) {
            np_progress_step(survey->progress, "sustaining the load",
                             (done + (double)pairs->len * step / steps) / total);
            NP_TRY(load_once(survey, pairs, seconds / steps, err));
        }
        if (survey->found.log->len >= rounds + 2)
            slowed += take_last_steps(survey);
    }
    np_survey_refit(survey);
    if (slowed > 0)
        np_findings_note(&survey->found,
                         "%u pairs slowed down within %s of load, as burst credits do. Their "
                         "ports have the sustained rates; a short test gets %s.",
                         slowed, np_quantity(seconds, NP_DURATION).text,
                         np_quantity(burst_gbit, NP_RATE).text);
    return NP_OK;
}
