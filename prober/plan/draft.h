/* One round while it is being planned. */
#pragma once

#include "prober/plan/state.h"

typedef struct {
    np_survey *survey;
    const np_tree *tree;
    np_round_kind kind;
    GArray *flows;   /* np_probe_flow */
    GArray *offered; /* for each flow, the Gbit/s that the known lanes leave it */
    GArray *pings;   /* np_probe_ping */
    GArray *watches; /* np_watch */
    double *taken;   /* for each lane, the Gbit/s promised to flows; infinite if it is closed */
    double gbit;     /* what the flows are expected to move together */
    double seconds;  /* 0: until steady */
    bool retests;    /* a short round has left some of its rates in doubt */
    bool keeps_fit;  /* one of so many rounds that the capacities are estimated after them all */
} np_draft;

np_draft *np_draft_new(np_survey *survey, np_round_kind kind);
void np_draft_free(np_draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_draft, np_draft_free)

/* The slowest lane between two ports. */
double np_draft_lone_gbit(const np_draft *draft, uint32_t from, uint32_t to);

/* What the lanes between two ports have left, but for lane `except`; 0 on one host. */
double np_draft_room(const np_draft *draft, uint32_t from, uint32_t to, uint32_t except);

/* What the lanes from a port up to a unit's own link have left, that link included. */
double np_draft_room_below(const np_draft *draft, uint32_t port, uint32_t unit, np_direction way);

static inline bool np_draft_is_idle(const np_draft *draft, uint32_t link)
{
    return draft->taken[2 * link + NP_UP] == 0 && draft->taken[2 * link + NP_DOWN] == 0;
}

/* Whether a flow would have its links to itself. */
bool np_draft_is_clear(const np_draft *draft, uint32_t from, uint32_t to);

/* Whether the hosts' processors can move this much more. An empty round can afford anything. */
bool np_draft_affords(const np_draft *draft, double gbit);

void np_draft_add(np_draft *draft, uint32_t from, uint32_t to, double offered_gbit);

/* Takes back the flows from this one on. */
void np_draft_undo(np_draft *draft, uint32_t first_flow);

/* Runs it, logs it, and refits the tree, which the draft must not be used with afterwards. */
NP_CHECKED np_status np_draft_run(np_draft *draft, np_error *err);

/* The planners. Each adds what it still needs to an empty draft, and sets its kind. */

/* shuffle.c: random traffic among the children of each node that may hide a link. */
void np_plan_shuffles(np_draft *draft);

/* shuffle.c: the same, with more draws for the nodes that no gauge will look into. */
void np_plan_last_shuffles(np_draft *draft);

/* replay.c: the flows of an earlier round that no known link accounts for, now with pings. */
void np_plan_replay(np_draft *draft);

/* ports.c: lone flows for the ports whose rates are open. */
void np_plan_ports(np_draft *draft);
void np_plan_many_ports(np_draft *draft); /* only if they are worth a round */

/* ports.c: such flows between the idle ports of a leaf, beside a round's gauges. */
void np_add_retests(np_draft *draft);

/* gauge.c: fills the shared links whose capacities or members are open. */
void np_plan_gauges(np_draft *draft);
