/* Measures a known cluster again, around its running jobs, and says what got slow. */
#pragma once

#include "base/progress.h"
#include "matrix/history/change.h"
#include "matrix/matrix.h"
#include "prober/check/watch.h"

typedef enum {
    NP_LINK_WAITING,     /* the budget ran out first, or nothing idle could fill it */
    NP_LINK_UNCONFIRMED, /* it seemed changed, and could not be measured a second time */
    NP_LINK_WATCHED,     /* a job uses it, and was watched doing so */
    NP_LINK_CHECKED,
} np_link_check;

typedef struct {
    np_guard *guard;
    np_snapshot *snapshot;      /* the guard's: it extends the last one, and gets the results */
    const double *baseline;     /* for each directed link, from np_baseline_rates */
    const np_matrix *reference; /* what pairs, and hosts' health and NICs, are held against */
    double tolerance;
    uint64_t seed;
    np_progress *progress;
    const np_run *readings; /* taken before the engine started, or NULL for the guard's last */
    np_run *windows[NP_WATCH_WINDOWS]; /* from np_agents_watch; the last is NULL if no job sent */
    const np_snapshot *last;           /* the one that is extended; may be NULL */
    const np_matrix *oldest;           /* held against too, from before `reference`; may be NULL */

    /* Results, freed by np_check_clear. */
    np_link_check *links;
    bool *changed;   /* for each link */
    GArray *changes; /* np_change */
    np_run *run;     /* the snapshot's last */
} np_check;

/* The snapshot has a tree, and the health that starting the agents found. Running out of the
 * budget is no error. */
NP_CHECKED np_status np_check_run(np_check *check, np_error *err);
void np_check_clear(np_check *check);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_check, np_check_clear)

/* The steps of np_check_run. links.c: */
NP_CHECKED np_status np_check_links(np_check *check, np_error *err);

bool np_check_is_degraded(const np_check *check, uint32_t link, const double gbit[2]);

/* watched.c: what the windows say of the links that jobs use. It comes first. */
void np_check_watched(np_check *check);

/* latency.c: judges the run's pings. */
void np_check_latency(np_check *check);

/* pairs.c: retests lone pairs that their links do not explain, and keeps samples in the run. */
NP_CHECKED np_status np_check_pairs(np_check *check, np_error *err);

/* hosts.c: health, and what the counters of busy hosts say. */
void np_check_hosts(np_check *check);
