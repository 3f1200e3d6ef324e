/* The hierarchy that cells alone suggest. It orders pictures and schedulers' trees. It is never
 * stored as wiring, since lone pairs cannot tell which links are shared. */
#pragma once

#include "matrix/matrix.h"

/* A tree with one root, switch 0. A group is a set of hosts that are all clearly closer to one
 * another than to any other, in bandwidth or else in latency; with none, the tree is flat. */
np_fabric *np_matrix_groups(const np_matrix *matrix);

/* Gives each of its links the best cell across it, as the least that it carries. */
void np_groups_add_rates(np_fabric *tree, const np_matrix *matrix);
