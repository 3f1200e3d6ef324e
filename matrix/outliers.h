/* Hosts and pairs that stand out as slow, whatever the matrix came from. */
#pragma once

#include "matrix/matrix.h"

typedef struct {
    uint32_t from, to; /* `to` is NP_NONE for a host */
    double value, usual;
} np_outlier;

/* Hosts whose best cell, in one of the directions, is well short of an ordinary pair's; with too
 * few samples, those whose port is well short of the usual one. np_outlier elements, the worst
 * first.
 */
GArray *np_slow_hosts(const np_matrix *matrix, np_metric metric);

/* Sampled pairs that are well short of what both of their hosts usually get, and of what the
 * fabric gives them. A pair stands once, by its slower direction; the worst 10,000 or so come
 * first, in order. */
GArray *np_slow_pairs(const np_matrix *matrix, np_metric metric);

/* The median of the senders' medians; NaN if nothing was sampled. */
double np_usual_cell(const np_matrix *matrix, np_metric metric);
