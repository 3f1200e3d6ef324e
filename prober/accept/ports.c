/* Every port sends and receives alone, with a partner as near to it as there is one. A port that
 * falls short is tried with others, and those that have proved their rate go first. */
#include "prober/accept/load_test.h"

#include <math.h>

#define TESTS_TO_BLAME 3
#define MOST_TRIES 6
#define MOST_CANDIDATES 256 /* below one switch */
#define FEWEST_FLOWS 2U

typedef struct {
    uint32_t partner; /* its directed link */
    double gbit;
    bool cpu_bound;
    bool fair; /* neither a processor nor an uplink may have been the limit */
} attempt;

typedef struct {
    attempt attempts[MOST_TRIES];
    uint32_t count;
} history;

typedef struct {
    np_load_test *test;
    history *tried; /* for each directed link of a port */
    bool *taken;    /* for each link, by the round in the making */
    uint32_t most_flows;
} port_test;

static bool is_proven(const port_test *self, uint32_t link)
{
    const np_promise *promise = &self->test->promise;
    return self->test->carried[link] >= (1 - promise->tolerance) * promise->nic_gbit;
}

/* A partner clears itself by having been faster with another, unless no port is. */
static uint32_t telling_tests(const port_test *self, uint32_t link, bool any_proven)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < self->tried[link].count; i++) {
        const attempt *one = &self->tried[link].attempts[i];
        count += one->fair && (!any_proven || is_proven(self, one->partner));
    }
    return count;
}

static bool is_open(const port_test *self, uint32_t link)
{
    return np_load_test_has_port(self->test, link / 2) && !is_proven(self, link) &&
           self->tried[link].count < MOST_TRIES && telling_tests(self, link, true) < TESTS_TO_BLAME;
}

static uint32_t path_to(const port_test *self, uint32_t link, uint32_t other, uint32_t *path)
{
    bool sends = link % 2 == NP_UP;
    return np_fabric_path(self->test->tree->fabric, sends ? link / 2 : other,
                          sends ? other : link / 2, path);
}

enum { UNFIT, POOR, FAIR, GOOD, BEST };

static int merit_of(const port_test *self, uint32_t link, uint32_t other)
{
    uint32_t rails = self->test->engine.rail_count, path[NP_MAX_PATH];
    if (other == link / 2 || other % rails != link / 2 % rails || self->taken[other] ||
        !np_load_test_has_port(self->test, other))
        return UNFIT;
    for (uint32_t k = path_to(self, link, other, path); k-- > 0;)
        if (self->taken[path[k] / 2])
            return UNFIT;
    uint32_t partner = 2 * other + !(link % 2);
    const history *own = &self->tried[link];
    if (own->count == 0)
        return self->tried[partner].count == 0 ? BEST : GOOD;
    bool met = false;
    for (uint32_t i = 0; i < own->count; i++)
        met |= own->attempts[i].partner == partner;
    return is_proven(self, partner) ? (met ? GOOD : BEST) : met ? POOR : FAIR;
}

static uint32_t find_partner(port_test *self, uint32_t link)
{
    const np_tree *tree = self->test->tree;
    uint32_t best = NP_NONE;
    int best_merit = UNFIT;
    for (uint32_t node = tree->fabric->ports[link / 2].parent; node != NP_NONE && best_merit < GOOD;
         node = np_tree_above(tree, node)) {
        const np_node *group = &tree->nodes[node];
        for (uint32_t i = 0, start = np_random_below(&self->test->random, group->count);
             i < MIN(group->count, MOST_CANDIDATES) && best_merit < BEST; i++) {
            uint32_t other = tree->order[group->first + (start + i) % group->count];
            int merit = merit_of(self, link, other);

            /* Only a proven partner is worth the risk of a narrow uplink. */
            if (merit > best_merit && (best == NP_NONE || merit >= GOOD ||
                                       tree->fabric->ports[link / 2].parent == node)) {
                best = other;
                best_merit = merit;
            }
        }
    }
    return best;
}

static GArray *plan(port_test *self)
{
    const np_tree *tree = self->test->tree;
    uint32_t rails = tree->fabric->rail_count, path[NP_MAX_PATH];
    g_autofree bool *taken = self->taken = g_new0(bool, np_fabric_link_count(tree->fabric));
    g_autofree uint32_t *ports = np_tree_shuffled(tree, 0, tree->attached, &self->test->random);
    GArray *flows = g_array_new(false, false, sizeof(np_probe_flow));
    for (uint32_t i = 0; i < 2 * tree->attached && flows->len < self->most_flows; i++) {
        uint32_t link = 2 * ports[i / 2] + i % 2;
        uint32_t other =
            !taken[link / 2] && is_open(self, link) ? find_partner(self, link) : NP_NONE;
        if (other == NP_NONE)
            continue;
        for (uint32_t k = path_to(self, link, other, path); k-- > 0;)
            taken[path[k] / 2] = true;
        uint32_t from = link % 2 == NP_UP ? link / 2 : other, to = link / 2 + other - from;
        np_probe_flow flow = {{from / rails, to / rails, from % rails, to % rails}};
        g_array_append_val(flows, flow);
    }
    self->taken = NULL;
    return flows;
}

static void remember(port_test *self, const np_probe_flow *flow)
{
    const np_fabric *fabric = self->test->tree->fabric;
    uint32_t from = np_fabric_port(fabric, flow->route.from, flow->route.from_rail);
    uint32_t to = np_fabric_port(fabric, flow->route.to, flow->route.to_rail), path[NP_MAX_PATH];
    attempt one = {.gbit = fmax(flow->gbit, 0), .cpu_bound = flow->flags & NP_SAMPLE_CPU_BOUND};
    one.fair = !one.cpu_bound;
    for (uint32_t k = np_fabric_path(fabric, from, to, path); k-- > 0;)
        one.fair &= np_tree_is_port(self->test->tree, path[k]) ||
                    np_fabric_link(fabric, path[k] / 2)->origin != NP_LINK_MEASURED ||
                    one.gbit < (1 - self->test->promise.tolerance) *
                                   np_fabric_directed_link_gbit(fabric, path[k]);
    uint32_t ends[] = {2 * from + NP_UP, 2 * to + NP_DOWN};
    for (int end = 0; end < 2; end++) {
        history *own = &self->tried[ends[end]];
        one.partner = ends[!end];
        if (own->count < MOST_TRIES)
            own->attempts[own->count++] = one;
    }
}

static bool was_crowded(const port_test *self, const GArray *flows)
{
    guint waited = 0;
    for (guint i = 0; i < flows->len; i++)
        waited += (g_array_index(flows, np_probe_flow, i).flags & NP_SAMPLE_CPU_BOUND) != 0;
    return self->test->shared_machine && 3 * waited > flows->len && flows->len >= 2 * FEWEST_FLOWS;
}

static void conclude(const port_test *self, uint32_t link, bool any_proven)
{
    np_load_test *test = self->test;
    const history *own = &self->tried[link];
    np_rate_result *result = &test->links[link];
    result->promised_gbit = test->promise.nic_gbit;
    result->gbit = own->count > 0 || test->carried[link] > 0 ? test->carried[link] : NAN;
    result->tests = telling_tests(self, link, any_proven);
    result->verdict = is_proven(self, link)             ? NP_RATE_MET
                      : result->tests >= TESTS_TO_BLAME ? NP_RATE_SHORT
                                                        : NP_RATE_UNKNOWN;
    if (own->count == 0 || result->verdict == NP_RATE_MET)
        return;
    const attempt *best = own->attempts;
    for (const attempt *one = own->attempts; one < own->attempts + own->count; one++) {
        result->cpu_bound |= one->cpu_bound;
        best = test->carried[one->partner] > test->carried[best->partner] ? one : best;
    }
    uint32_t rails = test->engine.rail_count, rail = link / 2 % rails;
    uint32_t ends[] = {link / 2 / rails, best->partner / 2 / rails};
    np_route route = {ends[link % 2], ends[!(link % 2)], rail, rail};
    result->routes = g_array_append_val(g_array_new(false, false, sizeof route), route);
}

np_status np_load_test_ports(np_load_test *test, np_error *err)
{
    uint32_t count = 2 * test->tree->port_count, rails = test->engine.rail_count;
    g_autofree history *tried = g_new0(history, count);
    port_test self = {test, tried, .most_flows = UINT32_MAX};
    np_progress_step(test->progress, "testing each NIC", NAN);
    for (;;) {
        g_autoptr(GArray) flows = plan(&self);
        if (flows->len == 0)
            break;
        NP_TRY(np_load_test_run(test, flows, err));
        if (was_crowded(&self, flows))
            self.most_flows = flows->len / 2;
        else
            for (guint i = 0; i < flows->len; i++)
                remember(&self, &g_array_index(flows, np_probe_flow, i));
    }
    bool any_proven[NP_MAX_RAILS] = {0};
    for (uint32_t link = 0; link < count; link++)
        any_proven[link / 2 % rails] |= is_proven(&self, link);
    for (uint32_t link = 0; link < count; link++)
        conclude(&self, link, any_proven[link / 2 % rails]);
    return NP_OK;
}
