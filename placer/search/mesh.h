/* What an all-to-all costs on a tree, without a look at each pair. */
#pragma once

#include "placer/search/problem.h"

/* The bytes that a mesh puts on a link, in each direction. */
typedef struct {
    uint32_t link;
    double bytes;
} np_link_share;

/* Scratch for np_mesh_shares. */
typedef struct {
    uint32_t *below; /* by link; all zero between calls */
    np_link_share *shares;
    bool split; /* the last mesh had members with no way between them */
} np_mesh_counter;

np_mesh_counter np_mesh_counter_new(const np_network *network);
void np_mesh_counter_clear(np_mesh_counter *counter);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_mesh_counter, np_mesh_counter_clear)

/* Fills counter->shares, and returns how many there are. */
uint32_t np_mesh_shares(const np_network *network, const np_mesh *mesh, const uint32_t *order,
                        np_mesh_counter *counter);

/* Calls `visit` for each pair of its hosts that the links do not explain. Returns the work. */
typedef void np_pair_visitor(void *data, const np_mesh *mesh, uint32_t from, uint32_t to);
size_t np_mesh_visit_odd_pairs(const np_network *network, const np_mesh *mesh,
                               const uint32_t *order, np_mesh_counter *counter,
                               np_pair_visitor *visit, void *data);

double np_mesh_longest_delay(const np_network *network, const np_mesh *mesh, const uint32_t *order);

/* The total over its pairs of bytes times the inverse rate of the slowest directed link between
 * them. */
double np_mesh_sum(const np_network *network, const np_mesh *mesh, const uint32_t *order);
