/* Everything that a probe has measured and inferred, and how that becomes a snapshot. */
#pragma once

#include "matrix/snapshot.h"
#include "prober/engine.h"
#include "prober/infer/capacity.h"

/* A host, or one NIC, is slow below this share of the median. */
#define NP_SLOW_SHARE 0.75

/* A link this much faster than a flow can carry another the other way without disturbing it. */
#define NP_ROOM_FOR_ACKS 1.5

typedef struct {
    np_health health;
    char *reason;
} np_fault;

typedef struct {
    int64_t started;
    GArray *log;  /* np_logged_round */
    GArray *idle; /* np_logged_ping */
    np_tree *tree;
    np_capacities known;
    np_lane_prior *priors; /* for each lane, once the tree is fixed; else NULL */
    np_fault *faults;      /* for each host */
    np_fabric *declared;   /* NULL if nobody declared one */
    double top_gbit;       /* the usual rate of the fastest flows */
    GPtrArray *notes;
} np_findings;

void np_findings_note(np_findings *findings, const char *format, ...) G_GNUC_PRINTF(2, 3);

void np_findings_raise_top(np_findings *findings, const np_logged_round *round);

/* For each flow of a round, whether it had its links to itself. Free with g_free. */
bool *np_findings_alone(const np_findings *findings, const np_logged_round *round);

/* Whether a lone flow is further from the tree's figure than noise would put it. */
bool np_findings_surprise(const np_findings *findings, const np_logged_flow *flow);

/* Whether a flow of this round is from before one of its links changed, and would hide that. */
bool np_findings_outdated(const np_findings *findings, const np_logged_flow *flow, uint32_t round);

/* The tree as users get it: named, with capacities, latencies and what was declared. Appends
 * sentences on where the declared topology is wrong to the snapshot's notes. */
np_fabric *np_findings_fabric(const np_findings *findings, np_snapshot *snapshot);

/* The samples, as one run over the snapshot's hosts. */
np_run *np_findings_run(const np_findings *findings, const np_engine *engine,
                        const np_snapshot *snapshot);

/* The inverse: takes over the loaded rounds of a run that np_findings_run made. */
void np_findings_replay(np_findings *findings, const np_run *run, const np_snapshot *snapshot);

/* Sets the health of the snapshot's hosts, unless it is worse already. */
void np_findings_health(const np_findings *findings, np_snapshot *snapshot);
