/* A flow that was slow while every lane of its path had room has met a link that the tree lacks, or
 * other people's traffic. Run again without the flows that went well, such flows fill that link and
 * no other, which gives the pings a clear view of it. */
#include "prober/plan/watch.h"

#define QUIET_SHARE 0.8
#define NOISY_SHARE 0.62 /* other tenants seldom push a flow below this */
#define MAX_FRUITLESS 2
#define MAX_REPLAYED 24

double *np_round_loads(const np_tree *tree, const np_logged_round *round)
{
    double *load = g_new0(double, np_tree_lane_count(tree));
    uint32_t lanes[NP_MAX_PATH];
    for (const np_logged_flow *flow = round->flows; flow < round->flows + round->count; flow++)
        for (uint32_t k = np_fabric_path(tree->fabric, flow->from, flow->to, lanes); k-- > 0;)
            load[lanes[k]] += MAX(flow->gbit, 0);
    return load;
}

bool *np_round_unexplained(const np_survey *survey, const np_logged_round *round, double share)
{
    const np_tree *tree = survey->found.tree;
    g_autofree double *load = np_round_loads(tree, round);
    bool *unexplained = g_new0(bool, round->count + 1);
    for (uint32_t i = 0; i < round->count; i++) {
        const np_logged_flow *flow = &round->flows[i];
        uint32_t lanes[NP_MAX_PATH];
        uint32_t count = np_fabric_path(tree->fabric, flow->from, flow->to, lanes);
        unexplained[i] = count > 0 && flow->gbit > 0 && !round->crowded;
        for (uint32_t k = 0; k < count; k++)
            unexplained[i] &= load[lanes[k]] < share * np_survey_capacity(survey, lanes[k]);
    }
    return unexplained;
}

static uint32_t count_unexplained(const np_survey *survey, const np_logged_round *round)
{
    double share = survey->found.known.noise < NP_QUIET_NOISE ? QUIET_SHARE : NOISY_SHARE;
    g_autofree bool *unexplained = np_round_unexplained(survey, round, share);
    uint32_t count = 0;
    for (uint32_t i = 0; round->kind != NP_ROUND_SINGLE && i < round->count; i++)
        count += unexplained[i] && np_flow_is_steady(&round->flows[i]);
    return count;
}

/* Counted from 1; 0 if there is none. */
static uint32_t least_explained_round(np_survey *survey)
{
    const GArray *log = survey->found.log;
    uint32_t worst = 0;
    uint32_t most = 1;
    for (uint32_t r = 1; r <= log->len; r++) {
        if (g_hash_table_contains(survey->replayed, GUINT_TO_POINTER(r)))
            continue;
        uint32_t count = count_unexplained(survey, &g_array_index(log, np_logged_round, r - 1));
        if (count > most) {
            most = count;
            worst = r;
        }
    }
    return worst;
}

void np_plan_replay(np_draft *draft)
{
    np_survey *survey = draft->survey;
    const np_tree *tree = draft->tree;
    if (survey->fruitless_replays >= MAX_FRUITLESS ||
        g_hash_table_size(survey->replayed) >= MAX_REPLAYED)
        return;
    uint32_t worst = least_explained_round(survey);
    if (worst == 0)
        return;
    survey->fruitless_replays++;
    g_hash_table_add(survey->replayed, GUINT_TO_POINTER(worst));
    g_hash_table_add(survey->replayed, GUINT_TO_POINTER(survey->found.log->len + 1));
    const np_logged_round *round = &g_array_index(survey->found.log, np_logged_round, worst - 1);
    g_autofree bool *unexplained = np_round_unexplained(survey, round, NP_SHORT);
    g_autofree uint32_t *ends = g_new0(uint32_t, tree->fabric->switch_count);
    for (uint32_t i = 0; i < round->count; i++) {
        const uint32_t ports[] = {round->flows[i].from, round->flows[i].to};
        if (!unexplained[i])
            continue;
        np_draft_add(draft, ports[0], ports[1], round->flows[i].gbit);
        for (int end = 0; end < 2; end++)
            for (uint32_t at = tree->fabric->ports[ports[end]].parent; at != NP_NONE;
                 at = np_tree_above(tree, at))
                ends[at]++;
    }
    draft->kind = NP_ROUND_SHUFFLE;
    for (uint32_t node = 0; node < tree->fabric->switch_count; node++)
        if (ends[node] >= 2 && np_tree_width(tree, node) > 2)
            np_watch_add(draft, (np_watch){NP_WATCH_REPLAY, node});
}
