/* What the planners of a probe share: the rounds so far, their fit, and a round in the making. */
#pragma once

#include "prober/engine.h"
#include "prober/infer/fit.h"

/* What has been asked of one directed link since it came into doubt. */
typedef struct {
    uint32_t since; /* only rounds from this one on, counted from 1, settle it; 0: it is trusted */
    uint32_t tries;
} np_link_doubt;

typedef struct {
    const np_recording *recording;
    np_fit *fit;
    np_link_doubt *doubts; /* for each directed link of the fit */
    np_random random;
    np_pair_map pinged; /* how often each pair of ports was, the lower first */
    bool refuted; /* held-out traffic did not go as predicted, so the search for links goes on */
    uint32_t first_round; /* that counts against the limits on rounds */
    double most_gbit;     /* of all flows together, where the hosts share their processors */
} np_planner;

static inline const np_division *np_planner_division(const np_planner *planner, uint32_t node)
{
    return &g_array_index(planner->fit->divisions, np_division, node);
}

/* How many rounds of a kind have run at a depth, or with NP_NONE at any. Permutations of all kinds
 * count as NP_ROUND_PERMUTATION. */
uint32_t np_planner_rounds(const np_planner *planner, np_round_kind kind, uint32_t depth);

typedef struct {
    np_planner *planner;
    const np_tree *tree;
    np_round_kind kind;
    uint32_t depth;
    GArray *flows;  /* np_probe_flow */
    GArray *pings;  /* np_probe_ping */
    double *load;   /* that each directed link is expected to carry */
    double gbit;    /* of all flows */
    double seconds; /* 0: until the rates are steady */
} np_draft;

np_draft *np_draft_new(np_planner *planner, np_round_kind kind, uint32_t depth);
void np_draft_free(np_draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_draft, np_draft_free)

/* Frees a draft that has nothing to run, and gives NULL for it. */
np_draft *np_draft_unless_empty(np_draft *draft);

/* `streams` may be 0, for the engine's usual number. `gbit` is the rate to expect. */
void np_draft_add_flow(np_draft *draft, np_port_pair pair, uint32_t streams, double gbit);

/* Takes the last flow back. */
void np_draft_drop_flow(np_draft *draft, double gbit);
void np_draft_add_ping(np_draft *draft, np_port_pair pair, uint32_t count);

/* Whether the hosts' processors can move this much more. */
bool np_draft_affords(const np_draft *draft, double gbit);

/* Whether two ports are on different hosts, and one is not sending and the other not receiving. */
bool np_draft_ports_are_free(const np_draft *draft, np_port_pair pair);

/* Whether there is a path on which no flow runs, either way. */
bool np_draft_is_clear(const np_draft *draft, np_port_pair pair);

/* What the path's uplinks, but for `except`, have left of `share` of their rates. Infinite if none
 * has a known rate, and negative if there is no path. */
double np_draft_room(const np_draft *draft, np_port_pair pair, double share, uint32_t except);

/* What a pair's own two ports allow; 1 until any rate is known. */
double np_draft_port_gbit(const np_draft *draft, np_port_pair pair);

/* A random port below a switch, on the rail of `like` if the host has that rail there. */
uint32_t np_draft_draw_port(np_draft *draft, uint32_t node, uint32_t like);
