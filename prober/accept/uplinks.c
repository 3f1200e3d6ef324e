/* One narrow uplink among hundreds hardly lowers the bisection, so each is held to the promise too.
 * The bisection proves most of them, and the survey's saturation tests try the rest. */
#include "prober/accept/load_test.h"

#include "prober/plan/survey.h"
#include <math.h>

#define PASSES 3
#define TESTS_TO_BLAME 2

/* The ports on each rail below a switch. */
static void count_ports(const np_tree *tree, uint32_t node, uint32_t counts[NP_MAX_RAILS])
{
    for (uint32_t i = 0; i < tree->nodes[node].count; i++)
        counts[tree->order[tree->nodes[node].first + i] % tree->fabric->rail_count]++;
}

double np_load_test_uplink_promise(const np_load_test *test, uint32_t node, uint32_t *rails)
{
    uint32_t root = node, inside[NP_MAX_RAILS] = {0}, all[NP_MAX_RAILS] = {0}, crossing = 0;
    while (np_tree_above(test->tree, root) != NP_NONE)
        root = np_tree_above(test->tree, root);
    count_ports(test->tree, node, inside);
    count_ports(test->tree, root, all);
    *rails = 0;
    for (uint32_t rail = 0; rail < test->engine.rail_count; rail++) {
        uint32_t lesser = MIN(inside[rail], all[rail] - inside[rail]);
        crossing += lesser;
        *rails += lesser > 0;
    }
    return crossing * test->promise.nic_gbit / test->promise.oversubscription;
}

/* An uplink is not to blame for the slow NICs below it. */
static void set_promise(np_load_test *test, uint32_t node, np_direction way)
{
    const np_tree *tree = test->tree;
    uint32_t rails = 0;
    double promised = np_load_test_uplink_promise(test, node, &rails), offered = 0;
    for (uint32_t i = 0; i < tree->nodes[node].count; i++)
        offered += test->carried[2 * tree->order[tree->nodes[node].first + i] + way];
    if (promised > 0)
        test->links[2 * np_fabric_uplink(tree->fabric, node) + way].promised_gbit =
            fmin(promised, offered);
}

static bool falls_short(const np_load_test *test, uint32_t link)
{
    return test->carried[link] <
           (1 - np_shared_tolerance(&test->promise)) * test->links[link].promised_gbit;
}

static np_status retest(np_load_test *test, np_error *err)
{
    const np_fabric *fabric = test->tree->fabric;
    g_autoptr(GArray) doubted = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t link = test->tree->port_count; link < np_fabric_link_count(fabric); link++) {
        bool open = false;
        for (uint32_t way = 2 * link; way < 2 * link + 2; way++)
            open |= falls_short(test, way) && test->links[way].tests < TESTS_TO_BLAME;
        g_array_append_vals(doubted, &link, open);
    }
    if (doubted->len == 0)
        return NP_OK;
    np_survey_settings settings = {.shared_machine = test->shared_machine,
                                   .seed = np_random_next(&test->random)};
    g_autoptr(np_survey) survey = np_survey_new(&test->engine, &settings, test->progress);
    const uint32_t *links = (const uint32_t *)doubted->data;
    NP_TRY(np_survey_adopt(survey, fabric, err));
    NP_TRY(np_survey_remeasure(survey, links, doubted->len, err));
    for (guint i = 0; i < 2 * doubted->len; i++) {
        uint32_t link = 2 * links[i / 2] + i % 2;
        test->links[link].tests += !isnan(np_survey_directed_link_gbit(survey, link));
    }
    return NP_OK;
}

/* Each port below the uplink with one of its rail outside, as near as there are any. */
static GArray *routes_across(np_load_test *test, uint32_t link)
{
    const np_tree *tree = test->tree;
    uint32_t own = link / 2 - tree->port_count, rails = tree->fabric->rail_count;
    GArray *routes = g_array_new(false, false, sizeof(np_route));
    uint32_t next[NP_MAX_RAILS] = {0};
    for (uint32_t inner = own, node; (node = np_tree_above(tree, inner)) != NP_NONE; inner = node) {
        const np_node *group = &tree->nodes[own];
        g_autofree uint32_t *others =
            np_tree_shuffled(tree, tree->nodes[node].first, tree->nodes[node].count, &test->random);
        for (uint32_t i = 0; i < tree->nodes[node].count; i++) {
            uint32_t rail = others[i] % rails, *at = &next[rail];
            while (*at < group->count && tree->order[group->first + *at] % rails != rail)
                ++*at;
            if (*at == group->count || np_tree_holds(tree, inner, others[i]))
                continue;
            uint32_t ends[] = {tree->order[group->first + (*at)++] / rails, others[i] / rails};
            np_route route = {ends[link % 2], ends[!(link % 2)], rail, rail};
            g_array_append_val(routes, route);
        }
    }
    return routes;
}

np_status np_load_test_uplinks(np_load_test *test, np_error *err)
{
    const np_fabric *fabric = test->tree->fabric;
    for (uint32_t i = 0; i < 2 * fabric->switch_count; i++)
        set_promise(test, i / 2, i % 2);
    for (int pass = 0; pass < PASSES; pass++)
        NP_TRY(retest(test, err));
    for (uint32_t link = 2 * test->tree->port_count; link < 2 * np_fabric_link_count(fabric);
         link++) {
        np_rate_result *result = &test->links[link];
        result->gbit = test->carried[link];
        if (!isnan(result->promised_gbit) && !falls_short(test, link)) {
            result->verdict = NP_RATE_MET;
        } else if (falls_short(test, link) && result->tests >= TESTS_TO_BLAME) {
            result->verdict = NP_RATE_SHORT;
            result->routes = routes_across(test, link);
        }
    }
    return NP_OK;
}
