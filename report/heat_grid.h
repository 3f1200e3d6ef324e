/* A matrix in hierarchy order, shrunk to a size that can be drawn. */
#pragma once

#include "matrix/matrix.h"

/* A block of pairs shows its worst, so that one slow pair among millions stays visible. */
typedef struct {
    np_cell worst;
    uint32_t from, to; /* the hosts of that pair; NP_NONE for a block with no pair */
    bool sampled;      /* some pair of the block was measured or imported */
} np_heat_block;

/* A square part of the matrix, by places in the order. Zeroed is all of it. */
typedef struct {
    uint32_t row, column, span;
} np_heat_window;

typedef struct {
    uint32_t *order; /* all hosts, as rows and as columns */
    np_heat_window window;
    uint32_t hosts_per_block, side;
    np_heat_block *blocks; /* a row a sender */
    double highest;        /* of the known values; 0 if there is none */
} np_heat_grid;

np_heat_grid *np_heat_grid_new(const np_matrix *matrix, np_metric metric, uint32_t most_side);

/* A window that reaches past the matrix is moved back into it. */
np_heat_grid *np_heat_grid_within(const np_matrix *matrix, np_metric metric, uint32_t most_side,
                                  np_heat_window window);
void np_heat_grid_free(np_heat_grid *grid);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_heat_grid, np_heat_grid_free)

typedef struct {
    const char *name;     /* borrowed from the fabric */
    uint32_t first, size; /* places in the order */
} np_heat_group;

/* The groups of the first rail that have some hosts but not all, each before those within it.
 * `fabric` is the snapshot's, and may be NULL. */
GArray *np_heat_grid_groups(const np_heat_grid *grid, const np_fabric *fabric);
