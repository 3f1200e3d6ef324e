/* The tree that schedulers are told about. */
#pragma once

#include "matrix/matrix.h"

/* One rail and one root, switch 0, over every host that is not unreachable; those stay unattached.
 * A switch holds either hosts or switches, and at least one. Names are unique, and are at most 63
 * letters, digits and inner "-", "_" or ".". Where no wiring is known, the groups are those that
 * the cells show. */
np_fabric *np_scheduler_tree(const np_matrix *matrix);

/* The same for Slurm, which schedules only the nodes that it finds below a switch, and keeps a job
 * inside one tree. So every host is attached, and separate fabrics get no common root. `nodes`
 * holds the matrix's hosts, under any names, and then any others. */
np_fabric *np_slurm_trees(const np_matrix *matrix, const np_snapshot *nodes);

/* A copy of those in which each NVLink domain is a switch, directly above its hosts. Only switches
 * with hosts have names that mean anything. */
np_fabric *np_block_trees(const np_fabric *trees, const np_snapshot *nodes);

/* A copy in which no two switches share a name, and none has the name of a host. */
np_fabric *np_fabric_with_unique_names(const np_fabric *fabric, const np_snapshot *snapshot);

/* For each switch, the names of the hosts and switches directly below it on rail 0, as a
 * GPtrArray of borrowed text in natural order. Free with g_ptr_array_unref. */
GPtrArray *np_tree_members(const np_fabric *tree, const np_snapshot *snapshot);
