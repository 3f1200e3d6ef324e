/* For fabrics whose full links show no queue: policers, fair queues, and engines whose pings take
 * another network. Each port sends to several others at once. Its flows over the full uplink split
 * a share of that, so that one to a port of its own leaf stands out by its speed. This takes more
 * rounds than pings do, and finds the level that fills first. */
#include "base/sets.h"
#include "base/statistics.h"
#include "prober/plan/draft.h"
#include <math.h>

#define FAN 8
#define STANDS_OUT 2.5  /* times the median flow of its sender */
#define LEAST_SHARE 0.2 /* of the port's rate */
#define QUIET_ROUNDS 2  /* in a row that join nothing */
#define ROUNDS_A_DOUBLING 2

typedef struct {
    np_survey *survey;
    uint32_t *ports, count;
    uint32_t *leader; /* by port */
} search;

static uint32_t join_fast_flows(const search *self, const np_logged_round *round)
{
    uint32_t joined = 0;
    for (uint32_t first = 0, end = 0; first < round->count; first = end) {
        double rates[FAN];
        for (; end < round->count && round->flows[end].from == round->flows[first].from; end++)
            rates[end - first] = fmax(round->flows[end].gbit, 0);
        double least = fmax(STANDS_OUT * np_quantile(rates, end - first, 0.25),
                            LEAST_SHARE * self->survey->found.top_gbit);
        for (const np_logged_flow *flow = round->flows + first; flow < round->flows + end; flow++) {
            uint32_t from = np_sets_find(self->leader, flow->from);
            uint32_t to = np_sets_find(self->leader, flow->to);
            if (flow->gbit >= least && from != to) {
                self->leader[from] = to;
                joined++;
            }
        }
    }
    return joined;
}

static np_status fan_out_once(const search *self, uint32_t *joined, np_error *err)
{
    np_survey *survey = self->survey;
    g_autoptr(np_draft) draft = np_draft_new(survey, NP_ROUND_SHUFFLE);
    np_random_shuffle(&survey->random, self->ports, self->count);
    for (uint32_t i = 0; i < self->count; i++) {
        for (uint32_t k = 1; k <= MIN(FAN, self->count / 2); k++) {
            uint32_t to = self->ports[(i + k) % self->count];
            if (!np_same_host(survey, self->ports[i], to))
                np_draft_add(draft, self->ports[i], to, survey->found.top_gbit / FAN);
        }
    }
    const GArray *log = survey->found.log;
    guint before = log->len;
    NP_TRY(np_draft_run(draft, err));
    *joined =
        log->len > before ? join_fast_flows(self, &g_array_index(log, np_logged_round, before)) : 0;
    return NP_OK;
}

/* A port that joined no other makes a group of one, which the next refit drops. */
static void propose_joined(const search *self)
{
    np_sketch *sketch = &self->survey->sketch;
    g_autofree uint32_t *group = g_new0(uint32_t, self->survey->found.tree->port_count);
    for (uint32_t i = 0; i < self->count; i++) {
        uint32_t port = self->ports[i];
        uint32_t leader = np_sets_find(self->leader, port);
        if (self->survey->absent[port])
            continue;
        if (group[leader] == 0)
            group[leader] = np_sketch_add(sketch, np_sketch_unit(sketch, port)->parent);
        np_sketch_move(sketch, port, group[leader]);
    }
}

/* The rounds refit the tree, so the ports are copied first. */
static np_status search_ports(np_survey *survey, np_node node, np_error *err)
{
    const np_tree *tree = survey->found.tree;
    g_autofree uint32_t *ports = np_tree_shuffled(tree, node.first, node.loose, &survey->random);
    g_autofree uint32_t *leader = np_sets_new(tree->port_count);
    search self = {survey, ports, node.loose, leader};
    uint32_t most = (uint32_t)(ROUNDS_A_DOUBLING * log2(node.loose));
    for (uint32_t round = 0, quiet = 0; round < most && quiet < QUIET_ROUNDS; round++) {
        uint32_t joined = 0;
        NP_TRY(fan_out_once(&self, &joined, err));
        quiet = joined > 0 ? 0 : quiet + 1;
    }
    propose_joined(&self);
    return NP_OK;
}

np_status np_fan_out(np_survey *survey, np_error *err)
{
    for (uint32_t root = 0; root < survey->found.tree->fabric->switch_count; root++) {
        np_node node = survey->found.tree->nodes[root];
        if (np_tree_above(survey->found.tree, root) == NP_NONE && node.loose >= 4)
            NP_TRY(search_ports(survey, node, err));
    }
    np_survey_refit(survey);
    np_findings_note(
        &survey->found,
        "Flows slowed each other while pings showed no steady queue, so groups were found by "
        "rates alone. Higher levels may be missing; declare them with labels.");
    return NP_OK;
}
