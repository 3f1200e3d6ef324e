/* Regroups a node's children by the parts that pings saw. A full link never runs through a leaf, so
 * each part is one or more whole groups of the level above those children. */
#include "prober/plan/watch.h"

#define LEAST_UNMARKED 3 /* fewer ports that are near no landmark may just be slow hosts */

/* Far from every landmark with no queue of its own: in a part that has none. */
static bool is_unmarked(const np_sighting *seen, uint32_t i)
{
    return seen->part[i] == NP_NONE && i >= seen->watch->landmarks &&
           seen->fullness[i] < NP_BLINDING;
}

static uint32_t count_unmarked(const np_sighting *seen)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < seen->watch->members; i++)
        count += is_unmarked(seen, i);
    return count;
}

bool np_shows_parts(const np_sighting *seen)
{
    return seen->part_count > 1 ||
           (seen->part_count == 1 && seen->draft->tree->nodes[seen->watch->node].groups == 0 &&
            count_unmarked(seen) >= LEAST_UNMARKED);
}

typedef struct {
    uint32_t units, ports;
    uint64_t key;
    uint32_t height, tallest, peers; /* the tallest unit, and how many are as tall */
    uint32_t node;                   /* where the part's members go */
} part;

/* The unmarked make the last part. */
static uint32_t part_of(const np_sighting *seen, uint32_t i)
{
    return is_unmarked(seen, i) ? seen->part_count : seen->part[i];
}

static part *sum_parts(const np_sighting *seen)
{
    part *parts = g_new0(part, seen->part_count + 1);
    for (uint32_t i = 0; i < seen->watch->members; i++) {
        if (part_of(seen, i) == NP_NONE)
            continue;
        part *self = &parts[part_of(seen, i)];
        np_node unit = np_tree_unit(seen->draft->tree, seen->pingers[i].unit);
        self->units++;
        self->ports += unit.count;
        self->key += unit.key;
        if (unit.height > self->height)
            self->peers = 0;
        if (unit.height >= self->height) {
            self->height = unit.height;
            self->tallest = seen->pingers[i].unit;
            self->peers++;
        }
    }
    return parts;
}

/* One candidate and some shorter units are most likely one group, with members that it lacked. */
static bool completes_a_group(const np_sighting *seen, const part *self)
{
    return self->peers == 1 && self->height > 0 && seen->watch->kind != NP_WATCH_GAUGE &&
           !np_survey_unit(seen->survey, self->tallest)->seen &&
           2 * np_tree_unit(seen->draft->tree, self->tallest).count >= self->ports;
}

/* Known groups with most of the ports are just what the full links leave over. */
static bool is_remainder(const np_sighting *seen, const part *self)
{
    return np_survey_unit(seen->survey, self->tallest)->seen &&
           2 * self->ports > seen->draft->tree->nodes[seen->watch->node].count;
}

static uint32_t add_candidate(const np_sighting *seen, uint32_t parent, bool late)
{
    np_sketch *sketch = &seen->survey->sketch;
    bool on_trial = np_sketch_group(sketch, seen->watch->node)->on_trial;
    uint32_t node = np_sketch_add(sketch, parent);
    np_sketch_group(sketch, node)->on_trial = on_trial;
    np_sketch_group(sketch, node)->blanks = late;
    return node;
}

/* Of several parts, all but one are behind full links, and that one is mostly the largest. So a
 * group that is only completed says nothing of the others, unless it is that one. */
static bool finds_new_groups(const np_sighting *seen, const part *parts, const part *largest)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < seen->part_count; i++)
        count += !completes_a_group(seen, &parts[i]);
    return count > 1 || seen->part_count == 1 || (count == 1 && completes_a_group(seen, largest));
}

/* A candidate that splits was no group, or is found again a level up, so its parts replace it. So
 * do those of a group that its own gauge splits. */
static bool is_replaced(const np_sighting *seen)
{
    return np_tree_above(seen->draft->tree, seen->watch->node) != NP_NONE &&
           (seen->watch->kind == NP_WATCH_GAUGE ||
            !np_survey_group(seen->survey, seen->watch->node)->seen);
}

static void move_members(const np_sighting *seen, const part *parts, uint32_t parent)
{
    for (uint32_t i = 0; i < seen->watch->members; i++) {
        uint32_t unit = seen->pingers[i].unit;
        uint32_t home = part_of(seen, i) == NP_NONE ? parent : parts[part_of(seen, i)].node;
        bool is_home = unit == seen->draft->tree->port_count + home;
        np_sketch_move(&seen->survey->sketch, unit, is_home ? parent : home);
    }
}

bool np_split(const np_sighting *seen)
{
    if (!np_shows_parts(seen))
        return false;
    np_survey *survey = seen->survey;
    const np_tree *tree = seen->draft->tree;
    g_autofree part *parts = sum_parts(seen);
    const part *largest = parts;
    for (const part *self = parts; self < parts + seen->part_count; self++)
        largest = self->ports > largest->ports ? self : largest;
    bool splits = finds_new_groups(seen, parts, largest);
    bool replaced = splits && is_replaced(seen);
    uint32_t parent = replaced ? np_tree_above(tree, seen->watch->node) : seen->watch->node;

    /* Once gauges are under way, they look into the parts, and a shuffle would hold them up. */
    bool late =
        seen->watch->kind == NP_WATCH_GAUGE || np_survey_unit(survey, largest->tallest)->seen;
    bool news = replaced;
    for (part *self = parts; self <= parts + seen->part_count; self++) {
        bool marked = self < parts + seen->part_count;
        self->node = parent;
        if (marked && completes_a_group(seen, self)) {
            self->node = self->tallest - tree->port_count;
        } else if (splits && self->units >= (marked ? 2 : LEAST_UNMARKED) &&
                   (replaced || !is_remainder(seen, self)) &&
                   np_sketch_refuted(&survey->sketch, self->key) < NP_SETTLED) {
            self->node = add_candidate(seen, parent, late);
            news = true;
        }
    }
    move_members(seen, parts, parent);
    survey->saw_queues = true;
    survey->misplaced += replaced ? tree->nodes[seen->watch->node].count : 0;
    if (news)
        survey->fruitless_replays = 0;
    if (news && !late)
        np_survey_group(survey, parent)->blanks = 0;
    return news && !late;
}
