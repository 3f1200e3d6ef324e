/* What round trips and rates say of whether two parts of a group are under one switch.
 *
 * Both kinds of evidence have a small model whose parameters come from the run itself. Each can
 * start from no partition at all, and be fitted again to one. */
#pragma once

#include "prober/infer/capacity.h"
#include "prober/infer/clustering.h"

/* The least of a pair's idle round trips. */
typedef struct {
    uint32_t a, b;
    float us;
    uint32_t depth; /* the least of the rounds that drew it */
} np_trip;

/* A flow of a permutation round. A ping of such a round counts as a flow that was slowed as much as
 * its round trip grew. */
typedef struct {
    uint32_t a, b;
    uint32_t round, depth;
    float gbit, lone_gbit; /* what it got, and what its two ports allow */
    uint32_t streams;
    bool proven;  /* both ports have been seen at their rates */
    bool matched; /* its round tested the level above the groups */
} np_share;

/* The evidence among the ports of one group, which are numbered from 0. Ports that are known to
 * belong together are one item, and each other port is an item of its own. */
typedef struct {
    uint32_t port_count, item_count;
    uint32_t *item; /* of each port */
    GArray *trips;  /* np_trip, between different items */
    GArray *shares; /* np_share, between different items, in the order of their rounds */
    const np_usual_rate *usual;

    /* Each port's share of a round trip to ports outside the group; NULL for a root. */
    const float *outward_us;
} np_comparisons;

/* A round trip is each port's own offset, less a gap if the two are in one block. */
typedef struct {
    const np_comparisons *on;
    float *offset;
    float *flat_offset; /* the best fit without any block */
    double flat_likelihood;
    double gap, sigma;
    bool silent; /* it has nothing to say, so it is not fitted and does not vote */
} np_latency_model;

/* `start` is a guess at the offsets. */
np_latency_model np_latency_model_new(const np_comparisons *on, const float *start);
void np_latency_model_clear(np_latency_model *model);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_latency_model, np_latency_model_clear)

/* Ways to tell the round trips inside blocks from the others, before any block is known. */
typedef enum {
    /* Against the way out of the group. Only this tells a block from the rest of the group, whose
     * uplink makes the same cut. */
    NP_GUESS_ROOTED,
    NP_GUESS_FEW,  /* against a flat fit: as few as stand apart from the rest */
    NP_GUESS_EVEN, /* likewise: the lower of two classes of any size */
    NP_GUESSES
} np_latency_guess_kind;

/* False if no round trips stand apart. */
bool np_latency_guess(np_latency_model *model, np_latency_guess_kind kind);

/* Returns the log-likelihood that the blocks gain over a flat group. */
double np_latency_fit(np_latency_model *model, const np_partition *partition);
void np_latency_vote(const np_latency_model *model, GArray *votes);

/* A flow is slowed if it got less than its known links allow. One inside a block seldom is, and one
 * that leaves it is as often as the others of its round. */
typedef struct {
    const np_comparisons *on;
    double threshold;
    bool *slowed;
    uint32_t slowed_count;
    double inside; /* the chance of being slowed */
    float *across; /* the same, for each flow, if it leaves its block */
} np_rate_model;

/* Flows count as slowed below `threshold` of what their ports allow. */
np_rate_model np_rate_model_new(const np_comparisons *on, double threshold);

/* The threshold that parts the flows into two classes. Where the links of two levels slow them, it
 * sets those apart that cross the upper. */
double np_rate_threshold(const np_comparisons *on);
void np_rate_model_clear(np_rate_model *model);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_rate_model, np_rate_model_clear)

/* With no partition, every flow is taken to leave its block. Returns as np_latency_fit does. */
double np_rate_fit(np_rate_model *model, const np_partition *partition);
void np_rate_vote(const np_rate_model *model, GArray *votes);
