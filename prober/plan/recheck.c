/* Measuring again what is already known: for a placement, or to watch a cluster. */
#include "prober/plan/draft.h"

#include <math.h>

#define CONFIRM_ROUNDS 8

void np_survey_fix_tree(np_survey *survey)
{
    np_findings *found = &survey->found;
    if (found->priors != NULL)
        return;
    found->priors = g_new0(np_lane_prior, np_tree_lane_count(found->tree));
    for (uint32_t lane = 0; lane < np_tree_lane_count(found->tree); lane++)
        found->priors[lane].gbit =
            found->known.lanes[lane].proofs > 0 ? found->known.lanes[lane].gbit : 0;
}

static void doubt(np_survey *survey, uint32_t link)
{
    np_findings *found = &survey->found;
    np_dossier *dossier = np_survey_unit(survey, link);
    for (int way = NP_UP; way <= NP_DOWN; way++) {
        found->priors[2 * link + way] =
            (np_lane_prior){found->known.lanes[2 * link + way].gbit, found->log->len, true};
        dossier->tries[way] = 0;
        dossier->maxed[way] = false;
    }
}

np_status np_survey_remeasure(np_survey *survey, const uint32_t *links, size_t count, np_error *err)
{
    np_survey_fix_tree(survey);
    for (size_t i = 0; i < count; i++)
        doubt(survey, links[i]);
    np_survey_refit(survey);
    return np_survey_settle(survey, err);
}

np_status np_survey_adopt(np_survey *survey, const np_fabric *fabric, np_error *err)
{
    np_findings *found = &survey->found;
    if (fabric->kind != NP_FABRIC_TREE || fabric->host_count != survey->engine->host_count ||
        fabric->rail_count != survey->engine->rail_count)
        return np_error_set(err, NP_EINVAL,
                            "the known fabric is not a tree of %u hosts and %u rails",
                            survey->engine->host_count, survey->engine->rail_count);
    np_tree_free(found->tree);
    found->tree = np_tree_new(np_fabric_copy(fabric));
    g_array_set_size(survey->sketch.dossiers, np_fabric_link_count(fabric));
    found->priors = g_new0(np_lane_prior, np_tree_lane_count(found->tree));
    for (uint32_t lane = 0; lane < np_tree_lane_count(found->tree); lane++) {
        found->priors[lane].gbit = fmax(np_fabric_lane_gbit(fabric, lane), 0);
        if (lane / 2 < found->tree->port_count)
            found->top_gbit = fmax(found->top_gbit, found->priors[lane].gbit);
    }
    return np_roll_call_open(survey, err);
}

double np_survey_lane_gbit(const np_survey *survey, uint32_t lane)
{
    const np_lane *known = &survey->found.known.lanes[lane];
    return known->proofs > 0 ? known->gbit : NAN;
}

const char *np_survey_fault(const np_survey *survey, uint32_t host)
{
    return survey->found.faults[host].reason;
}

/* Runs together the routes that the tree has room for, and keeps those that fell short. */
static np_status load_routes(np_survey *survey, GArray *waiting, GArray *short_of, np_error *err)
{
    g_autoptr(np_draft) draft = np_draft_new(survey, NP_ROUND_SHUFFLE);
    for (guint i = waiting->len; i-- > 0;) {
        np_port_pair pair = g_array_index(waiting, np_port_pair, i);
        double lone = np_lone_gbit(draft->tree, survey->found.known.lanes, pair.from, pair.to);
        if (np_draft_room(draft, pair.from, pair.to, NP_NONE) < NP_SHORT * lone ||
            !np_draft_affords(draft, lone))
            continue;
        if (lone > 0)
            np_draft_add(draft, pair.from, pair.to, lone);
        g_array_remove_index_fast(waiting, i);
    }
    NP_TRY(np_draft_run(draft, err));
    for (guint i = 0; i < draft->flows->len; i++) {
        const np_probe_flow *flow = &g_array_index(draft->flows, np_probe_flow, i);
        np_port_pair pair = np_ports_of(survey, flow->route);
        if (!(flow->gbit >= NP_SLOW_SHARE * g_array_index(draft->offered, double, i)))
            g_array_append_val(short_of, pair);
    }
    return NP_OK;
}

/* Appends the links of a path that are not listed yet; its ports only if asked. */
static void list_links(const np_tree *tree, np_port_pair pair, bool ports, bool *listed,
                       GArray *links)
{
    uint32_t lanes[NP_MAX_PATH];
    for (uint32_t k = np_fabric_path(tree->fabric, pair.from, pair.to, lanes); k-- > 0;) {
        uint32_t link = lanes[k] / 2;
        if (!listed[link] && (ports || link >= tree->port_count))
            g_array_append_val(links, link);
        listed[link] |= ports || link >= tree->port_count;
    }
}

/* Lists the ports of pairs that fall short alone as well, and the shared links of all. */
static np_status find_suspects(np_survey *survey, const np_route *routes, size_t count,
                               GArray *links, np_error *err)
{
    np_findings *found = &survey->found;
    g_autofree bool *listed = g_new0(bool, np_fabric_link_count(found->tree->fabric));
    g_autoptr(GArray) waiting = g_array_new(false, false, sizeof(np_port_pair));
    g_autoptr(GArray) short_of = g_array_new(false, false, sizeof(np_port_pair));
    for (size_t i = 0; i < count; i++) {
        np_port_pair pair = np_ports_of(survey, routes[i]);
        g_array_append_val(waiting, pair);
        list_links(found->tree, pair, false, listed, links);
    }
    for (int round = 0; round < CONFIRM_ROUNDS && waiting->len > 0; round++)
        NP_TRY(load_routes(survey, waiting, short_of, err));
    guint first = found->log->len;
    NP_TRY(np_pairs_measure(survey, short_of, NP_ROUND_PAIRS, CONFIRM_ROUNDS, err));
    for (guint r = first; r < found->log->len; r++) {
        const np_logged_round *round = &g_array_index(found->log, np_logged_round, r);
        for (const np_logged_flow *flow = round->flows; flow < round->flows + round->count; flow++)
            if (np_findings_surprise(found, flow))
                list_links(found->tree, (np_port_pair){flow->from, flow->to}, true, listed, links);
    }
    return NP_OK;
}

np_status np_survey_confirm(np_survey *survey, const np_route *routes, size_t count, bool *changed,
                            np_error *err)
{
    np_findings *found = &survey->found;
    uint32_t attached = found->tree->attached;
    uint32_t unexplained = survey->unexplained;
    g_autoptr(GArray) links = g_array_new(false, false, sizeof(uint32_t));
    np_survey_fix_tree(survey);
    np_progress_step(survey->progress, "confirming the placement", NAN);
    NP_TRY(find_suspects(survey, routes, count, links, err));
    NP_TRY(np_survey_remeasure(survey, (const uint32_t *)links->data, links->len, err));
    NP_TRY(np_pairs_retest(survey, err));
    NP_TRY(np_roll_call_close(survey, err));
    *changed = found->tree->attached != attached || survey->unexplained > unexplained;
    for (guint i = 0; i < 2 * links->len; i++) {
        uint32_t lane = 2 * g_array_index(links, uint32_t, i / 2) + i % 2;
        *changed |= found->known.lanes[lane].gbit < NP_SHORT * found->priors[lane].gbit;
        /* What could not be measured again stands as it was. */
        if (found->known.lanes[lane].proofs == 0)
            found->priors[lane].since = 0;
        found->priors[lane].doubted = false;
    }
    np_survey_refit(survey);
    np_progress_step(survey->progress, "confirming the placement", 1);
    return NP_OK;
}
