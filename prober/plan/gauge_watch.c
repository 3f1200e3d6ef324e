/* While a gauge fills one link, pings show exactly who is behind it: members that are not, and
 * outsiders that are. */
#include "prober/plan/watch.h"

#define SLIGHT_SHORTFALL 0.94
#define SURELY_CLEAR 0.65 /* other tenants seldom leave a link less than this */
#define PATIENT_TRIES 5   /* after these, a stray that could not be heard is no reason for more */

typedef enum { UNHEARD, NEAR, FAR } answer;

/* A busy port whose rate is not known may be a slow one, and full. */
static bool may_have_queue(const np_sighting *seen, uint32_t row, double share)
{
    uint32_t port = seen->pingers[row].port;
    const np_lane *lanes = &seen->survey->found.known.lanes[2 * (size_t)port];
    return seen->fullness[row] >= share ||
           (seen->pingers[row].unit == port && !np_draft_is_idle(seen->draft, port) &&
            (lanes[NP_UP].proofs == 0 || lanes[NP_DOWN].proofs == 0));
}

static answer answer_of(const np_sighting *seen, uint32_t row)
{
    uint32_t asked = 0;
    uint32_t near = 0;
    for (uint32_t j = 0; j < MIN(seen->watch->landmarks, NP_OUTER_LANDMARKS); j++) {
        if (seen->part[j] == NP_NONE ||
            np_same_host(seen->survey, seen->pingers[row].port, seen->pingers[j].port))
            continue;
        asked++;
        near += seen->near[(size_t)row * seen->watch->landmarks + j];
    }
    if (2 * near > asked)
        return NEAR;
    return asked > 0 && near == 0 && !may_have_queue(seen, row, NP_BLINDING) ? FAR : UNHEARD;
}

static bool fell_short(const np_sighting *seen)
{
    double got = 0;
    double offered = 0;
    for (uint32_t i = seen->watch->first_flow; i < seen->watch->end_flow; i++) {
        if (!(seen->round->flows[i].gbit > 0))
            continue;
        got += seen->round->flows[i].gbit;
        offered += g_array_index(seen->draft->offered, double, i);
    }
    return got < SLIGHT_SHORTFALL * offered;
}

/* The outsiders' answers. A peer is at least as tall as the gauged group, and a stray is shorter.
 */
typedef struct {
    uint32_t far, near_ports, near_peers, unheard_strays;
    uint32_t peer; /* a near one */
} poll;

static poll take_poll(const np_sighting *seen)
{
    const np_tree *tree = seen->draft->tree;
    uint32_t node = seen->watch->node;
    poll result = {0};
    for (uint32_t row = seen->watch->members; row < seen->watch->pingers->len; row++) {
        uint32_t unit = seen->pingers[row].unit;
        bool peer = np_tree_unit(tree, unit).height >= tree->nodes[node].height;
        bool sibling = np_fabric_link(tree->fabric, unit)->parent == np_tree_above(tree, node);
        answer said = answer_of(seen, row);
        result.far += said == FAR;
        result.unheard_strays += said == UNHEARD && sibling && !peer;
        if (said != NEAR)
            continue;
        result.near_ports += np_tree_unit(tree, unit).count;
        result.near_peers += peer;
        result.peer = peer ? unit : result.peer;
    }
    return result;
}

/* Otherwise the queues were at the partners, and the group stood in the middle of the fabric. */
static bool is_behind_the_queue(const np_sighting *seen, poll answers)
{
    const np_tree *tree = seen->draft->tree;
    uint32_t inside = tree->nodes[seen->watch->node].count + answers.near_ports;
    uint32_t all = tree->nodes[np_tree_root(tree, seen->watch->node)].count;
    return seen->part_count == 1 && fell_short(seen) && answers.far > 0 &&
           (answers.near_peers == 0 ||
            (2 * inside <= all && answers.near_peers <= 2 * answers.far));
}

static void take_in(const np_sighting *seen, uint32_t node, bool vouch)
{
    np_sketch *sketch = &seen->survey->sketch;
    for (uint32_t row = seen->watch->members; row < seen->watch->pingers->len; row++) {
        if (answer_of(seen, row) != NEAR)
            continue;
        np_dossier *stray = np_sketch_unit(sketch, seen->pingers[row].unit);
        np_sketch_move(sketch, seen->pingers[row].unit, node);
        if (vouch)
            stray->vouched_by = np_sketch_group(sketch, node)->serial;
    }
}

/* A member that sends may have a queue of its own. If that hides it twice, it is put out, to be
 * asked again as a stray, which stays idle. */
static bool is_intruder(const np_sighting *seen, uint32_t i)
{
    return !may_have_queue(seen, i, SURELY_CLEAR) ||
           (np_survey_group(seen->survey, seen->watch->node)->seen &&
            !np_survey_is_vouched(seen->survey, seen->pingers[i].unit));
}

static void sort_members(const np_sighting *seen)
{
    np_sketch *sketch = &seen->survey->sketch;
    uint32_t node = seen->watch->node;
    for (uint32_t i = 0; i < seen->watch->members; i++) {
        uint32_t unit = seen->pingers[i].unit;
        if (seen->part[i] != NP_NONE) {
            np_sketch_unit(sketch, unit)->vouched_by = np_sketch_group(sketch, node)->serial;
        } else if (is_intruder(seen, i)) {
            np_sketch_move(sketch, unit, np_tree_above(seen->draft->tree, node));
            seen->survey->misplaced++;
        }
    }
}

/* The full link was above the group and its near peers. Two such leaves are most likely one, and
 * otherwise a shuffle parts them again. */
static void widen(const np_sighting *seen, poll answers)
{
    const np_tree *tree = seen->draft->tree;
    np_sketch *sketch = &seen->survey->sketch;
    uint32_t node = seen->watch->node;
    uint32_t wider = np_sketch_add(sketch, np_tree_above(tree, node));
    np_sketch_move(sketch, tree->port_count + node, wider);
    take_in(seen, wider, false);
    np_node peer = np_tree_unit(tree, answers.peer);
    uint64_t key = peer.key + tree->nodes[node].key;
    if (answers.near_peers == 1 && peer.height == 1 && np_sketch_refuted(sketch, ~key) == 0) {
        np_sketch_refute(sketch, node, ~key, 1);
        np_sketch_unit(sketch, answers.peer)->gone = true;
    } else {
        np_sketch_group(sketch, wider)->blanks = 1;
    }
}

/* If every member of a trial was offered its full rate, those in its largest part hide no link. */
static void note_exhausted(const np_sighting *seen)
{
    g_autofree uint32_t *sizes = g_new0(uint32_t, seen->part_count + 1);
    uint32_t largest = seen->part_count;
    for (uint32_t i = 0; i < seen->watch->members; i++) {
        const double *taken = &seen->draft->taken[2 * (size_t)seen->pingers[i].unit];
        if (MAX(taken[NP_UP], taken[NP_DOWN]) <
            NP_SHORT * np_survey_capacity(seen->survey, 2 * seen->pingers[i].unit))
            return;
        uint32_t part = MIN(seen->part[i], seen->part_count);
        largest = ++sizes[part] > sizes[largest] ? part : largest;
    }
    for (uint32_t i = 0; i < seen->watch->members; i++)
        if (seen->part_count < 2 || MIN(seen->part[i], seen->part_count) == largest)
            np_survey_unit(seen->survey, seen->pingers[i].unit)->exhausted = true;
}

void np_gauge_seen(const np_sighting *seen)
{
    np_survey *survey = seen->survey;
    const np_tree *tree = seen->draft->tree;
    uint32_t node = seen->watch->node;
    if (np_survey_group(survey, node)->leftovers)
        note_exhausted(seen);
    poll answers = take_poll(seen);
    if (!is_behind_the_queue(seen, answers)) {
        np_survey_group(survey, node)->misses++;
        np_split(seen);
        return;
    }
    survey->saw_queues = true;
    if (answers.near_peers > 0) {
        widen(seen, answers);
        return;
    }
    sort_members(seen);
    take_in(seen, node, true);
    np_dossier *dossier = np_survey_group(survey, node);
    survey->sketch.edited |= dossier->on_trial;
    if (!dossier->seen)
        np_survey_group(survey, np_tree_above(tree, node))->drawn_gbit = 0;
    dossier->seen = true;
    dossier->misses = 0;
    dossier->on_trial = dossier->leftovers = false;
    if (answers.unheard_strays == 0 ||
        dossier->tries[NP_UP] + dossier->tries[NP_DOWN] >= PATIENT_TRIES)
        dossier->asked_at = survey->found.log->len;
}
