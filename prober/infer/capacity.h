/* What the logged rounds say of each lane of a tree. */
#pragma once

#include "prober/infer/log.h"
#include "prober/infer/tree.h"

/* A flow, or a lane, fell short if it got less than this share of what it was offered. */
#define NP_SHORT 0.88

/* Above this noise, one sample settles less. */
#define NP_QUIET_NOISE 0.02

typedef struct {
    double gbit;     /* its capacity once it has proofs; until then the most it carried, or 0 */
    double ceiling;  /* the most that the lanes on its two sides are known to bring it */
    uint32_t proofs; /* agreeing rounds in which it set the pace; for a port, lone flows */
    bool usual;      /* it agrees with its peers, or with what was expected of it */
} np_lane;

/* What was known of a lane before, for measuring it again. */
typedef struct {
    double gbit;    /* 0: nothing */
    uint32_t since; /* earlier rounds of the log no longer count */
    bool doubted;   /* it is to be measured again */
} np_lane_prior;

typedef struct {
    np_lane *lanes;
    double port_gbit;                    /* the median port's */
    double level_gbit[NP_MAX_DEPTH + 1]; /* the median measured uplink's, by level; or 0 */
    double noise;                        /* of one lone flow, as a share of its rate */
} np_capacities;

/* `log` holds np_logged_round. `priors` has one for each lane, or is NULL. Free `lanes`. */
np_capacities np_capacities_estimate(const np_tree *tree, const GArray *log,
                                     const np_lane_prior *priors);

/* Whether more traffic could be brought to a shared lane than it is known to carry. */
static inline bool np_lane_can_fill(const np_lane *lane)
{
    return lane->gbit < NP_SHORT * lane->ceiling;
}

/* What one flow should get alone; 0 where a lane is unknown or there is no way. */
double np_lone_gbit(const np_tree *tree, const np_lane *lanes, uint32_t from, uint32_t to);
