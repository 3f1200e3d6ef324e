/* Chooses a job's hosts and their order together. Hosts are the snapshot's numbers. The same
 * inputs give the same placement on any number of threads, and any number of calls may run at once.
 */
#pragma once

#include "base/progress.h"
#include "placer/job.h"
#include "placer/network.h"
#include "placer/torus/layout.h"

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

    /* By lane, what other jobs send on average, as np_placement_lane_gbit gives it; may be NULL.
     * With it, the search also counts the time that this job would take from them. */
    const double *others_gbit;
    int64_t now;           /* to judge the snapshot's age by; 0 does not */
    double stale_after_s;  /* 0: never */
    bool brief;            /* leaves out the comparisons, the bound and the hosts left out */
    np_progress *progress; /* may be NULL; cancelling gives the best placement so far */
} np_place_request;

typedef struct {
    const char *name; /* static */
    double seconds;
    uint32_t lane;     /* the fullest; NP_NONE where one pair sets the pace */
    uint32_t from, to; /* that pair's hosts; else NP_NONE */
    double gbit;       /* of the lane or the pair; NaN where unknown */
} np_phase_price;

/* What one order costs. */
typedef struct {
    double seconds; /* a step's communication; INFINITY over an unreachable pair */
    double cost;    /* under the request's objective */
    np_phase_price *phases;
    uint32_t phase_count;
    uint32_t longest_phase; /* NP_NONE if there is none */

    /* At L - 1: the share of the bytes between hosts that leave their group of level L. */
    double crossing[NP_MAX_DEPTH];
    uint32_t level_count;
    uint32_t unknown_pairs, unreachable_pairs; /* that it sends over */
    double *lane_bytes;                        /* in a step, by lane; NULL without a tree */
} np_price;

void np_price_clear(np_price *price);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_price, np_price_clear)

typedef struct {
    uint32_t host;
    const char *reason; /* lives as long as the placement */
} np_left_out;

typedef struct {
    np_network *network; /* a reference of its own */
    np_objective objective;
    uint32_t *hosts; /* by position, so in rank order */
    uint32_t host_count, gpus_per_host;
    uint32_t *spares; /* nearest first */
    uint32_t spare_count;
    np_price price;
    np_torus_layout *torus; /* NULL on other fabrics; a torus has no price */

    /* The rest is not filled in for a brief request. */
    uint32_t *given_hosts;
    np_price given;   /* the first usable hosts, as offered */
    np_price sorted;  /* the largest groups first, as topology-aware schedulers order them */
    double bound;     /* no placement has a lower `cost` */
    bool optimal;     /* proved */
    bool flat;        /* order does not matter here */
    bool relative;    /* sizes or rates are assumed, so only ratios of times mean anything */
    GArray *left_out; /* np_left_out: offered hosts that were ruled out; others were not needed */
    uint32_t unneeded_count;
    GPtrArray *notes; /* sentences for the user */
} np_placement;

/* NP_ENOFIT names the constraint that blocks the job. */
NP_CHECKED np_status np_place(np_network *network, const np_place_request *request,
                              np_placement **out, np_error *err);

/* Prices `hosts`, one for each position of the job. Constraints and availability play no part. */
NP_CHECKED np_status np_place_price(const np_network *network, const np_place_request *request,
                                    const uint32_t *hosts, np_price *out, np_error *err);

/* A placement of these hosts (copied) with no price yet, for other searches to fill in. */
np_placement *np_placement_new(np_network *network, const np_job *job, const uint32_t *hosts);
void np_placement_free(np_placement *placement);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_placement, np_placement_free)

/* What the job sends on a lane, averaged over its communication. */
double np_placement_lane_gbit(const np_placement *placement, uint32_t lane);

/* `hosts` holds the names in rank order. */
cJSON *np_placement_to_json(const np_placement *placement);

/* The decision in a few lines of text. Free with g_free. */
char *np_placement_explain(const np_placement *placement);
