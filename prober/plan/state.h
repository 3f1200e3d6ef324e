/* What the planners of one survey share. Private to prober/plan. */
#pragma once

#include "prober/infer/findings.h"
#include "prober/plan/budget.h"
#include "prober/plan/sketch.h"
#include "prober/plan/survey.h"

/* After so many slow shuffles that show no group, the fabric is taken to have no queues. */
#define NP_SLOW_SHUFFLES 3

typedef struct {
    uint8_t stalls[2]; /* partners in a row with which a flow failed, by direction */
    uint32_t stalled_with[2];
} np_port_state;

#define NP_PAIRS_NAMED 4

typedef struct {
    uint32_t from, to; /* ports */
} np_port_pair;

struct np_survey {
    np_engine *engine;
    np_progress *progress;
    np_survey_settings settings;
    np_random random;

    np_findings found;
    np_sketch sketch; /* the edits that the next refit makes to the tree */
    bool *absent;     /* for each port, that it takes no part */
    np_port_state *ports;
    np_budget budget;
    double idle_us; /* few idle round trips take longer */

    bool follows_declaration;
    uint32_t misplaced; /* ports that were not where the tree had them */
    bool saw_queues;    /* so pings can tell who is behind a link */
    bool ignores_pings;
    uint32_t slow_shuffles; /* in which nothing known held most flows back */
    bool fanned_out;
    uint32_t flat_leaves;       /* shuffled while the budget was short, and found to hide nothing */
    uint32_t flat_leaf_size;    /* leaves up to this size are then taken as flat */
    GHashTable *replayed;       /* the rounds that need no second look, counted from 1 */
    uint32_t fruitless_replays; /* in a row */
    uint32_t unexplained;       /* lone pairs that the tree does not account for */
    np_port_pair first_unexplained[NP_PAIRS_NAMED];
    bool every_pair; /* asked for, or called for by a fabric that no tree explains */
    bool cut_short;
};

static inline bool np_same_host(const np_survey *survey, uint32_t a, uint32_t b)
{
    return a / survey->engine->rail_count == b / survey->engine->rail_count;
}

static inline np_route np_route_between(const np_survey *survey, uint32_t from, uint32_t to)
{
    uint32_t rails = survey->engine->rail_count;
    return (np_route){from / rails, to / rails, from % rails, to % rails};
}

static inline np_port_pair np_ports_of(const np_survey *survey, np_route route)
{
    uint32_t rails = survey->engine->rail_count;
    return (np_port_pair){route.from * rails + route.from_rail, route.to * rails + route.to_rail};
}

static inline np_dossier *np_survey_unit(const np_survey *survey, uint32_t unit)
{
    return np_sketch_unit(&survey->sketch, unit);
}

static inline np_dossier *np_survey_group(const np_survey *survey, uint32_t node)
{
    return np_sketch_group(&survey->sketch, node);
}

static inline bool np_survey_is_vouched(const np_survey *survey, uint32_t unit)
{
    const np_dossier *self = np_survey_unit(survey, unit);
    return self->vouched_by == np_survey_group(survey, self->parent)->serial;
}

static inline const np_lane *np_survey_lane(const np_survey *survey, uint32_t node,
                                            np_direction way)
{
    return &survey->found.known.lanes[np_tree_lane(survey->found.tree, node, way)];
}

/* survey.c */

/* A lane's capacity as far as it is known. Until it is measured, a port is taken to be fast, and
 * a shared link to be the same both ways. */
double np_survey_capacity(const np_survey *survey, uint32_t lane);

/* What a node's children can bring to its link. */
double np_survey_inflow(const np_survey *survey, uint32_t node, np_direction way);

/* True once it is cancelled or out of time. */
bool np_survey_must_stop(np_survey *survey);

/* Brings the tree and the capacities up to date with the sketch and the log. */
void np_survey_refit(np_survey *survey);

/* Runs the planners until none has anything left to ask. */
NP_CHECKED np_status np_survey_settle(np_survey *survey, np_error *err);

/* draws.c: whether a node is to be shuffled; `last` once no gauge is left. */
#define NP_MAX_SHUFFLES 40
bool np_shuffle_is_due(const np_survey *survey, uint32_t node, bool last);

/* prune.c: each edits the sketch, if it finds cause. */

/* Searches afresh after a wrong declaration, which takes longer to patch. Likewise, and by rates
 * alone, once pings have proposed more groups than there are ports. */
void np_prune_everything(np_survey *survey);

/* The links of a root's only two children are in series, and no test can tell them apart. */
void np_prune_series(np_survey *survey);

/* Drops candidates that have carried all that their members can send, or used up their gauges. */
void np_prune_hopeless(np_survey *survey);

/* Once no gauge is left, drops the groups that showed no link. */
void np_prune_unproven(np_survey *survey);

/* trials.c: proposes as a group the children of a node that no taller group has claimed. */
void np_propose_trials(np_survey *survey);

/* trials.c: makes a trial of some of a node's children, and returns it; NP_NONE if they have had
 * one. */
uint32_t np_trial_propose(np_survey *survey, uint32_t node, const uint32_t *units, uint32_t count);

/* trials.c: a port or two beside groups were more likely missed by one than wired like that. */
void np_ask_strays_again(np_survey *survey);

/* hints.c: proposes trials from idle round trips. */
NP_CHECKED np_status np_follow_hints(np_survey *survey, np_error *err);

/* gauge.c: whether a gauge has yet to settle who is behind a node's link. */
bool np_gauge_has_questions(const np_survey *survey, uint32_t node);

/* recheck.c */

/* From here on only capacities change, and only those of doubted lanes are planned for. */
void np_survey_fix_tree(np_survey *survey);

/* roll_call.c */

/* Pings from each port, and gives up those that nothing answers. */
NP_CHECKED np_status np_roll_call_open(np_survey *survey, np_error *err);

/* Likewise, and keeps round trips at each level of the tree as the latency samples. */
NP_CHECKED np_status np_roll_call_close(np_survey *survey, np_error *err);

/* Finds out whether the failed flows of a round have a host to blame. */
NP_CHECKED np_status np_roll_call_failures(np_survey *survey, const np_logged_round *round,
                                           np_error *err);

/* lone_pairs.c */

/* A few lone flows, for a first idea of the rates and of whether rails reach each other. */
NP_CHECKED np_status np_pairs_open(np_survey *survey, np_error *err);

/* Holds lone pairs against the tree, and measures more where it does not explain them. */
NP_CHECKED np_status np_pairs_check(np_survey *survey, np_error *err);

/* Measures each pair alone, in at most `max_rounds`. Leaves those that it did not get to. */
NP_CHECKED np_status np_pairs_measure(np_survey *survey, GArray *pairs, np_round_kind kind,
                                      uint32_t max_rounds, np_error *err);

/* Measures again the lone pairs that the tree does not explain, and counts those that stay so. */
NP_CHECKED np_status np_pairs_retest(np_survey *survey, np_error *err);

/* fan_out.c */

NP_CHECKED np_status np_fan_out(np_survey *survey, np_error *err);

/* sustain.c */

NP_CHECKED np_status np_sustain(np_survey *survey, np_error *err);
