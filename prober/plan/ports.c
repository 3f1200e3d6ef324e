/* Each port's rate, from lone flows to a neighbour. A flow that is as fast as most clears both of
 * its ends at once; any other is followed by flows to ports that are known to be good. */
#include "prober/plan/draft.h"

#include <math.h>

#define MAX_TRIES 5
#define WORTH_A_ROUND 10 /* fewer open lanes than one in this many ports wait for the last pass */
#define LOOK_AHEAD 64

static bool is_open(const np_survey *survey, uint32_t port, np_direction way)
{
    const np_findings *found = &survey->found;
    const np_lane *lane = &found->known.lanes[2 * port + way];
    bool trusted = found->priors != NULL && !found->priors[2 * port + way].doubted;
    uint32_t enough = found->known.noise < NP_QUIET_NOISE ? 2 : 3;
    return !trusted && !lane->usual && lane->proofs < enough &&
           np_survey_unit(survey, port)->tries[way] < MAX_TRIES;
}

static bool is_new(const np_survey *survey, uint32_t port, np_direction way)
{
    return np_survey_unit(survey, port)->tries[way] == 0 &&
           survey->found.known.lanes[2 * port + way].proofs == 0 && is_open(survey, port, way);
}

/* Zero for a partner that will not do. */
static double merit(const np_draft *draft, uint32_t port, np_direction way, uint32_t partner)
{
    const np_survey *survey = draft->survey;
    uint32_t from = way == NP_UP ? port : partner;
    uint32_t to = way == NP_UP ? partner : port;
    if (!np_draft_is_clear(draft, from, to))
        return 0;
    np_direction back = way == NP_UP ? NP_DOWN : NP_UP;
    bool both_new = is_new(survey, port, way) && is_new(survey, partner, back);

    /* Two ports that were found slow together would only bear each other out. */
    const np_lane_prior *priors = survey->found.priors;
    double own = priors != NULL ? priors[2 * port + way].gbit : 0;
    if (own > 0 && own < NP_SLOW_SHARE * survey->found.top_gbit) {
        if (own < NP_SLOW_SHARE * np_draft_room(draft, from, to, 2 * port + way))
            return 3;
        if (both_new)
            return 2;
    }
    double usual = survey->found.known.port_gbit;
    double room = fmin(np_draft_room(draft, from, to, 2 * port + way),
                       survey->found.known.lanes[2 * partner + back].gbit);
    if (!both_new && room < NP_SHORT * usual)
        return fmax(room / usual, 0.01);
    bool wanted_itself = is_open(survey, partner, NP_UP) || is_open(survey, partner, NP_DOWN);
    return both_new ? 3 : wanted_itself ? 1 : 2;
}

typedef struct {
    uint32_t port;
    double merit;
} candidate;

/* Among ports next to each other in a shuffled list, or else drawn from ever wider groups. */
static candidate find_partner(const np_draft *draft, const uint32_t *ports, uint32_t count,
                              uint32_t index, np_direction way)
{
    const np_tree *tree = draft->tree;
    candidate best = {NP_NONE, 0};
    for (uint32_t k = 1; k < MIN(count, LOOK_AHEAD) && best.merit < 3; k++) {
        candidate next = {ports[(index + k) % count], 0};
        next.merit = merit(draft, ports[index], way, next.port);
        best = next.merit > best.merit ? next : best;
    }
    if (best.merit < 1 && (draft->kind == NP_ROUND_GAUGE || (count > 3 && draft->flows->len > 0)))
        return (candidate){NP_NONE, 0}; /* its good neighbours are merely busy */
    for (uint32_t node = tree->fabric->ports[ports[index]].parent;
         node != NP_NONE && best.merit < 1; node = np_tree_above(tree, node)) {
        const np_node *group = &tree->nodes[node];
        uint32_t start = np_random_below(&draft->survey->random, group->count);
        for (uint32_t k = 0; k < MIN(group->count, LOOK_AHEAD) && best.merit < 1; k++) {
            candidate next = {tree->order[group->first + (start + k) % group->count], 0};
            next.merit = merit(draft, ports[index], way, next.port);
            best = next.merit > best.merit ? next : best;
        }
    }
    return best;
}

static void pair_up(np_draft *draft, const uint32_t *ports, uint32_t count, uint32_t index)
{
    np_survey *survey = draft->survey;
    uint32_t port = ports[index];
    const uint8_t *tries = np_survey_unit(survey, port)->tries;

    /* Suspects take opposite directions, in case they are slow only for sharing an unknown link. */
    np_direction way = tries[NP_UP] != tries[NP_DOWN] ? tries[NP_UP] > tries[NP_DOWN]
                       : tries[NP_UP] > 0             ? draft->flows->len % 2
                                                      : NP_UP;
    if (!is_open(survey, port, way))
        way = !way;
    if (!is_open(survey, port, way) || !np_draft_is_idle(draft, port))
        return;
    uint32_t partner = find_partner(draft, ports, count, index, way).port;
    if (partner == NP_NONE)
        return;
    uint32_t from = way == NP_UP ? port : partner;
    uint32_t to = way == NP_UP ? partner : port;
    double gbit = np_draft_room(draft, from, to, NP_NONE);
    if (!np_draft_affords(draft, gbit))
        return;
    np_draft_add(draft, from, to, gbit);
    draft->retests |= tries[way] > 1;
    np_survey_unit(survey, from)->tries[NP_UP] += is_open(survey, from, NP_UP);
    np_survey_unit(survey, to)->tries[NP_DOWN] += is_open(survey, to, NP_DOWN);
}

void np_plan_ports(np_draft *draft)
{
    const np_tree *tree = draft->tree;
    draft->kind = NP_ROUND_PAIRS;
    for (uint32_t node = 0; node < tree->fabric->switch_count; node++) {
        const np_node *self = &tree->nodes[node];
        g_autofree uint32_t *ports =
            np_tree_shuffled(tree, self->first, self->loose, &draft->survey->random);
        for (uint32_t i = 0; i < self->loose; i++)
            pair_up(draft, ports, self->loose, i);
    }
}

/* A port that has yet to be vouched for stays idle, so that its pings tell. */
void np_add_retests(np_draft *draft)
{
    const np_tree *tree = draft->tree;
    for (uint32_t node = 0; node < tree->fabric->switch_count; node++) {
        const np_node *self = &tree->nodes[node];
        g_autofree uint32_t *ports =
            np_tree_shuffled(tree, self->first, self->loose, &draft->survey->random);
        uint32_t count = 0;
        for (uint32_t i = 0; draft->survey->found.priors == NULL && i < self->loose; i++)
            if (np_survey_is_vouched(draft->survey, ports[i]) && np_draft_is_idle(draft, ports[i]))
                ports[count++] = ports[i];
        for (uint32_t i = 0; count > 2 && i < count; i++)
            pair_up(draft, ports, count, i);
    }
}

void np_plan_many_ports(np_draft *draft)
{
    const np_tree *tree = draft->tree;
    uint32_t open = 0;
    for (uint32_t i = 0; i < 2 * tree->attached; i++) {
        const np_node *parent = &tree->nodes[tree->fabric->ports[tree->order[i / 2]].parent];
        bool stray = 2 * parent->loose < parent->count;
        open += !stray && is_open(draft->survey, tree->order[i / 2], i % 2);
    }
    if (open > tree->attached / WORTH_A_ROUND)
        np_plan_ports(draft);
}
