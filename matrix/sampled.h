/* The cells of one metric that have samples, a sorted row a sender. Private to matrix.c. */
#pragma once

#include "matrix/cell.h"
#include "matrix/snapshot.h"
#include <math.h>

typedef struct {
    float value, spread;
    uint32_t run;  /* among the snapshot's */
    uint16_t rail; /* the slowest of those sampled */
    uint8_t rails; /* how many were */
    uint8_t origin;
} np_sampled_cell;

typedef struct {
    np_matrix_choice choice;
    size_t *row_start; /* one more than there are hosts */
    uint32_t *receivers;
    np_sampled_cell *cells;
    size_t host_count;
} np_sampled;

void np_sampled_init(np_sampled *sampled, const np_snapshot *snapshot, np_metric metric,
                     np_matrix_choice wanted);
void np_sampled_clear(np_sampled *sampled);

/* NULL if the pair, of two different hosts, has no sample. */
const np_sampled_cell *np_sampled_find(const np_sampled *sampled, uint32_t from, uint32_t to);

/* An unknown value is worse than any other. */
static inline bool np_value_is_worse(np_metric metric, double value, double than)
{
    return !isnan(than) && !(metric == NP_BANDWIDTH ? value >= than : value <= than);
}
