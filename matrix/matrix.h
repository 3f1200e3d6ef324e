/* Directed latency and lone-pair bandwidth, derived from a snapshot. Inferred cells are worked out
 * when asked for, so memory follows the samples and not the square of the hosts. */
#pragma once

#include "matrix/cell.h"
#include "matrix/snapshot.h"

typedef struct np_matrix np_matrix;

/* Keeps a reference to the snapshot. `choice` may be NULL. In one run repeats take their median,
 * and a newer run replaces an older one's cell. Concurrent readers are safe. */
np_matrix *np_matrix_new(np_snapshot *snapshot, const np_matrix_choice *choice);
void np_matrix_free(np_matrix *matrix);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_matrix, np_matrix_free)

np_snapshot *np_matrix_snapshot(const np_matrix *matrix);

/* Here and below, `metric` is NP_BANDWIDTH or NP_LATENCY. The diagonal is unknown. */
np_cell np_matrix_cell(const np_matrix *matrix, np_metric metric, uint32_t from, uint32_t to);

/* What the fabric alone says of a pair. */
np_cell np_matrix_fabric_cell(const np_matrix *matrix, np_metric metric, uint32_t from,
                              uint32_t to);

/* Whether any cell is known, from samples or from the fabric. */
bool np_matrix_has(const np_matrix *matrix, np_metric metric);

/* The receivers for which a sender has samples, ascending. Borrowed. */
size_t np_matrix_sampled(const np_matrix *matrix, np_metric metric, uint32_t from,
                         const uint32_t **receivers);

/* The choice as it was settled for a metric; its transport is NULL if there are no samples. */
np_matrix_choice np_matrix_chosen(const np_matrix *matrix, np_metric metric);
