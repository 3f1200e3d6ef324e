/* A job's hosts in rank order, with their price and what it rests on. */
#pragma once

#include "placer/network.h"
#include "placer/request.h"
#include "placer/torus/layout.h"

typedef struct {
    const char *name; /* static */
    double seconds;
    uint32_t directed_link; /* the fullest; NP_NONE where one pair sets the pace */
    uint32_t from, to;      /* that pair's hosts; else NP_NONE */
    double gbit;            /* of the directed link or the pair; NaN where unknown */
} np_phase_price;

/* What one order costs. */
typedef struct {
    double seconds;           /* a step's communication; INFINITY over an unreachable pair */
    double cost;              /* under the request's objective */
    double training_seconds;  /* the whole step, with compute; 0 or NaN where that is unknown */
    double collision_seconds; /* of the step: what streams lose by meeting on hashed uplinks */
    np_phase_price *phases;
    uint32_t phase_count;
    uint32_t longest_phase; /* NP_NONE if there is none */

    /* At L - 1: the share of the bytes between hosts that leave their group of level L. */
    double crossing[NP_MAX_DEPTH];
    uint32_t level_count;
    uint32_t unknown_pairs, unreachable_pairs; /* that it sends over */
    uint32_t slow_hosts;
    double *directed_link_bytes; /* in a step, by directed link; NULL without a tree */
} np_price;

void np_price_clear(np_price *price);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_price, np_price_clear)

typedef struct {
    uint32_t host;
    const char *reason; /* lives as long as the placement */
} np_left_out;

/* What the figures behind an answer can show. */
typedef enum {
    NP_BASIS_INCOMPLETE, /* something that decides the order may be missing from them */
    NP_BASIS_DECLARED,   /* every link and its rate, as someone stated them */
    NP_BASIS_MEASURED,   /* a probe under load that explained all that it saw */
} np_basis;

typedef struct {
    np_network *network; /* a reference of its own */
    np_objective objective;
    uint32_t *hosts; /* by position, so in rank order */
    uint32_t host_count, gpus_per_host;
    bool compute_measured;
    uint32_t *spares; /* nearest first */
    uint32_t spare_count;
    np_price price;
    np_torus_layout *torus; /* NULL on other fabrics; a torus has no price */

    /* The rest is not filled in for a brief request. */
    uint32_t *given_hosts;
    np_price given;   /* the first usable hosts, as offered */
    np_price sorted;  /* the largest groups first, as topology-aware schedulers order them */
    double bound;     /* no placement has a lower `cost` */
    bool meets_bound; /* on these figures, whatever they are worth */
    np_basis basis;
    bool optimal;     /* it meets the bound, and the basis is not incomplete */
    bool flat;        /* order does not matter here, on such a basis too */
    bool relative;    /* sizes or rates are assumed, so only ratios of times mean anything */
    GArray *left_out; /* np_left_out: offered hosts that were ruled out; others were not needed */
    uint32_t unneeded_count;
    GPtrArray *notes; /* sentences for the user */
} np_placement;

/* A placement of these hosts (copied) with no price yet, for other searches to fill in. */
np_placement *np_placement_new(np_network *network, const np_job *job, const uint32_t *hosts);
void np_placement_free(np_placement *placement);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_placement, np_placement_free)

/* What the job sends on a directed link, averaged over its communication. */
double np_placement_directed_link_gbit(const np_placement *placement, uint32_t directed_link);
