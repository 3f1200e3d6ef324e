/* An engine around an engine, through which a check sends everything. Before each loaded round it
 * looks for busy hosts, and it runs none that would touch their links or break the budget. */
#pragma once

#include "prober/check/activity.h"

typedef enum {
    NP_GUARD_OPEN,
    NP_GUARD_NEWLY_BUSY,
    NP_GUARD_OUT_OF_TIME,
    NP_GUARD_OUT_OF_BYTES
} np_guard_state;

/* A flow that had every link of its path to itself. */
typedef struct {
    np_probe_flow flow;
    uint32_t round;
} np_lone_flow;

typedef struct np_guard np_guard;

struct np_guard {
    np_engine engine; /* over all of the snapshot's hosts; those that must be left alone are lost */
    np_engine *inner;
    const np_snapshot *snapshot;
    const uint32_t *inner_host; /* for each host, its number in `inner`, or NP_NONE */
    np_activity *activity;

    /* Marks the hosts that are known to be busy without asking them, at each look. May be NULL. */
    np_status (*consult)(void *source, np_guard *guard, np_error *err);
    void *source;

    char **busy;  /* for each host, why it is left alone, or NULL; freed with the guard */
    bool *closed; /* for each link, that a busy host may be using it */
    bool *loaded; /* for each host, that it was in the last round */
    bool just_looked;
    bool shared_machine; /* so flows take processor time from jobs, whatever links they cross */
    double rest_until;

    double deadline; /* on np_clock */
    double max_bytes, bytes;
    uint32_t rounds;
    double *most_carried; /* by each directed link, in any one round */
    GArray *lone_flows;   /* np_lone_flow */
    np_guard_state state; /* why it last refused a round, which it does with NP_ECONFLICT */
};

/* Borrows its arguments. It starts with no limit on time or bytes. */
np_guard *np_guard_new(np_engine *inner, np_inspector *inspect, const np_snapshot *snapshot,
                       const uint32_t *inner_host);
void np_guard_free(np_guard *guard);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_guard, np_guard_free)

/* Brings `busy` and `closed` up to date. */
NP_CHECKED np_status np_guard_look(np_guard *guard, np_error *err);

/* A route's directed links, and the rate of the slowest. None and NaN where the wiring is unknown.
 */
uint32_t np_guard_path(const np_guard *guard, np_route route, uint32_t *directed_links);
double np_guard_wired_gbit(const np_guard *guard, np_route route);

/* Whether a route joins two hosts that answer, over no closed link. */
bool np_guard_allows(const np_guard *guard, np_route route);

/* The snapshot's fabric, with the closed links cut. */
np_fabric *np_guard_open_fabric(const np_guard *guard);
