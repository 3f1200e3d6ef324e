/* What a user asks of a placement. Hosts are the snapshot's numbers. */
#pragma once

#include "base/progress.h"
#include "placer/job.h"

typedef enum { NP_OBJECTIVE_TIME, NP_OBJECTIVE_SUM } np_objective;
typedef enum {
    NP_EFFORT_LEVEL_FAST,
    NP_EFFORT_LEVEL_DEFAULT,
    NP_EFFORT_LEVEL_THOROUGH
} np_effort_level;

/* Zeroed asks for nothing. Lists end with NULL, and may be NULL. A level is a number (1: the
 * switches just above hosts), "rack" (1), "pod" (2), or the key of a host label. */
typedef struct {
    const char *const *required; /* host lists */
    const char *const *excluded;
    const char *const *pins;      /* "RANK=HOST" */
    const char *const *selectors; /* "KEY=VALUE", "KEY!=VALUE", "KEY", "!KEY" */
    const char *pool;             /* the value of the label "pool" */
    const char *gpu_model;        /* part of the name, in any case */
    double gpu_memory_bytes;
    const char *within;        /* a level: the job stays inside one of its groups */
    const char *prefer_within; /* the same, if it fits */
    const char *spread;        /* a level: no group holds more than its share of the replicas */
    const char *near;          /* a host */
    uint32_t spares;
} np_constraints;

/* Read only on a torus. Zeroed takes the shape from the job's degrees, and never scatters. */
typedef struct {
    uint32_t shape[3];
    bool scatter;              /* if no fold fits, whatever that costs */
    double wait_s, duration_s; /* or only if it delays a job this long by less than the wait */
    double compute_share;
} np_torus_request;

/* Zeroed, with a job, is a fast search of all usable hosts. Everything is borrowed. */
typedef struct {
    const np_job *job;
    np_objective objective;
    np_effort_level effort; /* a fast search stays on the calling thread */
    uint64_t seed;
    np_constraints constraints;
    np_torus_request torus;

    /* The hosts to choose from, in the user's order; NULL for all, in the snapshot's. */
    const uint32_t *offered;
    uint32_t offered_count;
    const bool *unavailable; /* by host: held by another job; may be NULL */
    const bool *own_spares;  /* by host: the job's spares so far, which stay so; may be NULL */

    /* By directed link, what other jobs send on average, as np_placement_directed_link_gbit gives
     * it; may be NULL. With it, the search also counts the time that this job would take from them.
     */
    const double *others_gbit;
    int64_t now;           /* to judge the snapshot's age by; 0 does not */
    double stale_after_s;  /* 0: never */
    bool brief;            /* leaves out the comparisons, the bound and the hosts left out */
    np_progress *progress; /* may be NULL; cancelling gives the best placement so far */
} np_place_request;
