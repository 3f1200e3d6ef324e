/* A shared link is measured by offering it clearly more than it is known to carry, over lanes that
 * are known to have the room. Meanwhile pings show who is behind it. */
#include "prober/plan/watch.h"

#include <math.h>

#define MAX_TRIES 7
#define MAX_UNSEEN_TRIES 5
#define MAX_BLIND_TRIES 4 /* of both directions together, for a member that cannot be heard */
#define FIRST_OFFER 1.45  /* times what the lane is known to carry */
#define LATER_OFFER 4
#define NEARLY_ALL                                                                                 \
    0.95 /* in a trial, one idle member may be all that keeps a link from filling                  \
          */
#define LEAST_FLOW_SHARE 0.2
#define PARTNER_DRAWS 48
#define MAX_MISSES 3 /* in a row, of gauges or of draws for a partner */

typedef struct {
    uint32_t node;
    np_direction way;
    uint32_t first_flow, end_flow;
    bool with_strays; /* as partners; they are better left idle, to ping */
} target;

/* Whether a sibling below this height has yet to say if it belongs to a node. */
static bool has_unasked_sibling(const np_survey *survey, uint32_t node, uint32_t height)
{
    const np_tree *tree = survey->found.tree;
    uint32_t parent = np_tree_above(tree, node);
    for (uint32_t i = 0; survey->found.priors == NULL && i < np_tree_width(tree, parent); i++) {
        uint32_t unit = np_tree_children(tree, parent)[i];
        if (np_tree_unit(tree, unit).height < height &&
            np_survey_unit(survey, unit)->since >= np_survey_group(survey, node)->asked_at)
            return true;
    }
    return false;
}

static bool members_are_open(const np_survey *survey, uint32_t node)
{
    const np_tree *tree = survey->found.tree;
    const np_dossier *dossier = np_survey_group(survey, node);
    if (survey->found.priors != NULL || !survey->saw_queues)
        return false;
    if (dossier->seen && dossier->misses >= MAX_MISSES)
        return false;
    if (!dossier->seen || has_unasked_sibling(survey, node, tree->nodes[node].height))
        return true;
    for (uint32_t i = 0; i < np_tree_width(tree, node); i++) {
        uint32_t unit = np_tree_children(tree, node)[i];
        if (!np_survey_is_vouched(survey, unit) &&
            (np_survey_unit(survey, unit)->since > dossier->asked_at ||
             dossier->tries[NP_UP] + dossier->tries[NP_DOWN] < MAX_BLIND_TRIES))
            return true;
    }
    return false;
}

static bool may_try(const np_survey *survey, uint32_t node, np_direction way)
{
    const np_findings *found = &survey->found;
    const np_lane *lane = np_survey_lane(survey, node, way);
    bool trusted =
        found->priors != NULL && !found->priors[np_tree_lane(found->tree, node, way)].doubted;
    const np_dossier *dossier = np_survey_group(survey, node);
    bool took_all =
        (dossier->maxed[way] && lane->proofs == 0) ||
        (dossier->maxed[!way] && lane->proofs + np_survey_lane(survey, node, !way)->proofs == 0);
    bool hopeless = found->priors == NULL && survey->saw_queues && !dossier->seen &&
                    dossier->tries[NP_UP] + dossier->tries[NP_DOWN] >= MAX_UNSEEN_TRIES;
    return !trusted && (dossier->seen || !took_all) && !hopeless &&
           (np_lane_can_fill(lane) || lane->gbit == 0) && dossier->tries[way] < MAX_TRIES;
}

/* A lane also fills when other tenants take part of it while it serves another's gauge, so in noise
 * only its own gauges count. */
static bool capacity_is_open(const np_survey *survey, uint32_t node, np_direction way)
{
    const np_lane *lane = np_survey_lane(survey, node, way);
    if (survey->found.known.noise < NP_QUIET_NOISE)
        return !lane->usual && lane->proofs < 2;
    return !lane->usual && MIN(lane->proofs, np_survey_group(survey, node)->tries[way]) < 3;
}

/* Settles the direction in which a node's link is next to be filled, if any. */
static bool choose_way(const np_survey *survey, target *goal)
{
    const uint8_t *tries = np_survey_group(survey, goal->node)->tries;
    np_direction first = tries[NP_UP] != tries[NP_DOWN] ? tries[NP_UP] > tries[NP_DOWN] : goal->way;
    for (int turn = 0; turn < 4; turn++) {
        goal->way = (first + turn) % 2;
        if (may_try(survey, goal->node, goal->way) &&
            (turn < 2 ? capacity_is_open(survey, goal->node, goal->way)
                      : members_are_open(survey, goal->node)))
            return true;
    }
    return false;
}

bool np_gauge_has_questions(const np_survey *survey, uint32_t node)
{
    return (may_try(survey, node, NP_UP) || may_try(survey, node, NP_DOWN)) &&
           members_are_open(survey, node);
}

/* Closed both ways, since acknowledgements would wait in the queue as well. */
static void set_closed(np_draft *draft, uint32_t node, bool closed)
{
    for (int way = NP_UP; way <= NP_DOWN; way++)
        draft->taken[np_tree_lane(draft->tree, node, way)] = closed ? INFINITY : 0;
}

static double room_inside(const np_draft *draft, const target *goal, uint32_t port)
{
    const np_tree *tree = draft->tree;
    double room =
        np_draft_is_idle(draft, port) ? np_survey_capacity(draft->survey, 2 * port + goal->way) : 0;
    for (uint32_t at = tree->fabric->ports[port].parent; at != goal->node;
         at = np_tree_above(tree, at)) {
        uint32_t lane = np_tree_lane(tree, at, goal->way);
        room = fmin(room, np_survey_capacity(draft->survey, lane) - draft->taken[lane]);
    }
    return room;
}

static np_port_pair oriented(const target *goal, uint32_t inside, uint32_t outside)
{
    return goal->way == NP_UP ? (np_port_pair){inside, outside} : (np_port_pair){outside, inside};
}

/* The nearest port outside that leaves the flow most of `enough`, or else the best one drawn. */
static double find_partner(const np_draft *draft, const target *goal, uint32_t port, double enough,
                           uint32_t *partner)
{
    const np_tree *tree = draft->tree;
    uint32_t lane = np_tree_lane(tree, goal->node, goal->way);
    double best = 0;
    for (uint32_t below = goal->node, node = np_tree_above(tree, below); node != NP_NONE;
         below = node, node = np_tree_above(tree, node)) {
        uint32_t others = tree->nodes[node].count - tree->nodes[below].count;
        uint32_t start = np_random_below(&draft->survey->random, others);
        uint32_t draws = MIN(others, PARTNER_DRAWS);
        for (uint32_t k = 0; k < draws && best < NP_SHORT * enough; k++) {
            uint32_t at = tree->nodes[node].first + (start + k * others / draws) % others;
            at += at >= tree->nodes[below].first ? tree->nodes[below].count : 0;
            np_port_pair pair = oriented(goal, port, tree->order[at]);
            bool free = np_draft_is_idle(draft, tree->order[at]) &&
                        (goal->with_strays ||
                         tree->nodes[tree->fabric->ports[tree->order[at]].parent].groups == 0);
            double room = free ? np_draft_room(draft, pair.from, pair.to, lane) : 0;
            if (room > best) {
                best = room;
                *partner = tree->order[at];
            }
        }
    }
    return best;
}

/* Ports that may not belong stay idle if they can, so that their pings tell. Slow ones add little.
 */
static int best_senders_first(const void *a, const void *b, void *self)
{
    const np_survey *survey = self;
    int rank[2];
    for (int i = 0; i < 2; i++) {
        uint32_t port = *(const uint32_t *)(i == 0 ? a : b);
        const np_capacities *known = &survey->found.known;
        rank[i] = 2 * !np_survey_is_vouched(survey, port) +
                  (known->lanes[2 * (size_t)port].gbit < NP_SLOW_SHARE * known->port_gbit);
    }
    return rank[0] - rank[1];
}

/* Adds flows from those of `ports` that are idle, until they are offered `wanted`. */
static double add_flows(np_draft *draft, const target *goal, const uint32_t *ports, double wanted,
                        double least)
{
    uint32_t count = draft->tree->nodes[goal->node].count;
    double offered = 0;
    for (uint32_t i = 0, misses = 0; i < count && offered < wanted && misses < MAX_MISSES; i++) {
        double room = room_inside(draft, goal, ports[i]);
        if (room < least)
            continue;
        uint32_t partner = NP_NONE;
        room = find_partner(draft, goal, ports[i], room, &partner);
        misses += room < least;
        if (room < least)
            continue;
        np_port_pair pair = oriented(goal, ports[i], partner);
        np_draft_add(draft, pair.from, pair.to, room);
        offered += room;
    }
    return offered;
}

static bool offer(np_draft *draft, target *goal)
{
    np_survey *survey = draft->survey;
    const np_node *self = &draft->tree->nodes[goal->node];
    const np_lane *lane = np_survey_lane(survey, goal->node, goal->way);
    const np_lane *back = np_survey_lane(survey, goal->node, !goal->way);
    np_dossier *dossier = np_survey_group(survey, goal->node);
    double known = np_survey_capacity(survey, np_tree_lane(draft->tree, goal->node, goal->way));
    if (!lane->usual && survey->found.priors == NULL)
        known = fmax(known, back->gbit);
    bool elusive = lane->proofs == 0 && (dossier->on_trial || dossier->tries[goal->way] > 0 ||
                                         (dossier->tries[!goal->way] > 0 && back->proofs == 0));
    double later = dossier->seen ? FIRST_OFFER * FIRST_OFFER : LATER_OFFER;
    double wanted = dossier->on_trial ? INFINITY : known * (elusive ? later : FIRST_OFFER);
    double moved = elusive ? fmin(wanted, lane->ceiling) : known;
    if (!np_draft_affords(draft, moved))
        return false;
    g_autofree uint32_t *ports =
        np_tree_shuffled(draft->tree, self->first, self->count, &survey->random);
    g_qsort_with_data(ports, (int)self->count, sizeof *ports, best_senders_first, survey);
    double least = LEAST_FLOW_SHARE * fmin(known, survey->found.top_gbit);
    double spent = draft->gbit;
    double enough = (dossier->on_trial ? NEARLY_ALL : NP_SHORT) * fmin(wanted, lane->ceiling);
    goal->first_flow = draft->flows->len;
    double offered = add_flows(draft, goal, ports, wanted, least);

    /* Every other try leaves the strays idle, to ping. Traffic with its own strays makes a link
     * seem larger than it is, so less than that may fill it. */
    bool asks = offered > 0 && (dossier->tries[NP_UP] + dossier->tries[NP_DOWN]) % 2 == 0 &&
                draft->tree->nodes[np_tree_above(draft->tree, goal->node)].loose < self->count &&
                has_unasked_sibling(survey, goal->node, 1);
    goal->with_strays =
        !asks && offered < (elusive ? enough : fmin(enough, known / NP_SHORT / NP_SHORT));
    if (goal->with_strays)
        offered += add_flows(draft, goal, ports, wanted - offered, least / 3);
    if ((goal->first_flow > 0 && offered < enough) || (!asks && NP_SHORT * offered <= lane->gbit)) {
        np_draft_undo(draft, goal->first_flow);
        return false;
    }
    goal->end_flow = draft->flows->len;
    draft->gbit = spent + moved;
    draft->retests |= dossier->seen && dossier->tries[goal->way] > 0 && !lane->usual;
    dossier->tries[goal->way]++;
    dossier->maxed[goal->way] |= elusive && offered >= NP_SHORT * lane->ceiling;
    return true;
}

static void try_target(np_draft *draft, target goal, GArray *targets)
{
    set_closed(draft, goal.node, true);
    if (offer(draft, &goal))
        g_array_append_val(targets, goal);
    else
        set_closed(draft, goal.node, false);
}

/* Half of a switch's children are set aside first; otherwise the first gauge would take all of the
 * others as partners. Directions alternate, so that partners serve both ways. */
static void plan_level(np_draft *draft, const uint32_t *nodes, uint32_t count, GArray *targets)
{
    const np_tree *tree = draft->tree;
    g_autofree uint32_t *set_aside = g_new0(uint32_t, tree->fabric->switch_count);
    g_autoptr(GArray) chosen = g_array_new(false, false, sizeof(target));
    for (uint32_t i = 0; i < count; i++) {
        uint32_t parent = np_tree_above(tree, nodes[i]);
        target goal = {nodes[i], set_aside[parent] % 2};
        if (2 * (set_aside[parent] + 1) > tree->nodes[parent].groups ||
            !np_draft_is_idle(draft, tree->port_count + goal.node) ||
            !choose_way(draft->survey, &goal))
            continue;
        set_aside[parent]++;
        set_closed(draft, goal.node, true);
        g_array_append_val(chosen, goal);
    }
    for (guint i = 0; i < chosen->len; i++)
        try_target(draft, g_array_index(chosen, target, i), targets);
    for (uint32_t i = 0; i < count; i++) {
        target goal = {nodes[i], i % 2};
        while (np_draft_is_idle(draft, tree->port_count + goal.node) &&
               choose_way(draft->survey, &goal)) {
            try_target(draft, goal, targets);
            if (draft->flows->len > 0)
                break;
            /* It failed with the whole fabric to itself. */
            np_survey_group(draft->survey, goal.node)->tries[goal.way]++;
        }
    }
}

/* The least tried first, with a head start for candidates, which the levels above wait for. */
static int most_urgent_first(const void *a, const void *b, void *survey)
{
    const np_dossier *first = np_survey_group(survey, *(const uint32_t *)a);
    const np_dossier *second = np_survey_group(survey, *(const uint32_t *)b);
    return 2 * (first->tries[NP_UP] + first->tries[NP_DOWN]) + 3 * first->seen -
           2 * (second->tries[NP_UP] + second->tries[NP_DOWN]) - 3 * second->seen;
}

void np_plan_gauges(np_draft *draft)
{
    np_survey *survey = draft->survey;
    const np_tree *tree = draft->tree;
    uint32_t switches = tree->fabric->switch_count;
    g_autofree uint32_t *nodes = g_new(uint32_t, switches + 1);
    g_autofree bool *waits = g_new0(bool, switches + 1);
    g_autoptr(GArray) targets = g_array_new(false, false, sizeof(target));
    draft->kind = NP_ROUND_GAUGE;
    for (uint32_t height = 1; height < NP_MAX_DEPTH; height++) {
        uint32_t count = 0;
        for (uint32_t node = 0; node < switches; node++)
            if (tree->nodes[node].height == height && np_tree_above(tree, node) != NP_NONE &&
                !waits[node])
                nodes[count++] = node;
        np_random_shuffle(&survey->random, nodes, count);
        g_qsort_with_data(nodes, (int)count, sizeof *nodes, most_urgent_first, survey);
        plan_level(draft, nodes, count, targets);
        for (uint32_t node = 0; node < switches; node++)
            if (tree->nodes[node].height == height && np_tree_above(tree, node) != NP_NONE)
                waits[np_tree_above(tree, node)] |=
                    waits[node] || isinf(draft->taken[np_tree_lane(tree, node, NP_UP)]) ||
                    np_gauge_has_questions(survey, node);
    }
    if (targets->len > 0)
        np_add_retests(draft);
    for (guint i = 0; survey->found.priors == NULL && i < targets->len; i++) {
        const target *goal = &g_array_index(targets, target, i);
        np_watch_add(draft,
                     (np_watch){NP_WATCH_GAUGE, goal->node, goal->first_flow, goal->end_flow});
    }
}
