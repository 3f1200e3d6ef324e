/* Correlation clustering: the partition that agrees best with votes on pairs. */
#pragma once

#include "base/pair_map.h"

/* The log-likelihood ratio of "a and b are in one block" to "they are not". */
typedef struct {
    uint32_t a, b;
    float weight;
} np_vote;

typedef struct {
    uint32_t count, block_count;
    uint32_t *block;     /* of each item, numbered in order of first appearance */
    uint32_t *size;      /* of each block */
    float *margin;       /* by which each item prefers its block to any other, and to none */
    float *against;      /* each item's votes against all other blocks together */
    np_pair_map between; /* the votes on each two blocks, the lower first, summed */
} np_partition;

/* `votes` holds np_vote, on items below `count`. */
np_partition *np_cluster_votes(uint32_t count, const GArray *votes);
void np_partition_free(np_partition *partition);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_partition, np_partition_free)

/* The same blocks over the `count` parts that its items are made of; `item` has each part's. */
np_partition *np_partition_expand(const np_partition *partition, const uint32_t *item,
                                  uint32_t count);

/* The nats that it takes to name this partition among all that have its sizes. A search among that
 * many finds as much likelihood in pure noise. */
double np_partition_cost(const np_partition *partition);
