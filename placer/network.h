/* A snapshot's network in the form that the placer reads. Build it once: it never changes, and
 * concurrent readers are safe. */
#pragma once

#include "matrix/matrix.h"

#define NP_MAX_MATRIX_HOSTS 8192 /* where pairs are all that is known */

typedef struct np_network np_network;

/* Keeps a reference to the snapshot. `choice` may be NULL. */
NP_CHECKED np_status np_network_new(np_snapshot *snapshot, const np_matrix_choice *choice,
                                    np_network **out, np_error *err);
/* The same for a changed copy of the model's snapshot, with the model's choice. */
NP_CHECKED np_status np_network_like(const np_network *model, np_snapshot *snapshot,
                                     np_network **out, np_error *err);
np_network *np_network_ref(np_network *network);
void np_network_unref(np_network *network);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_network, np_network_unref)

np_snapshot *np_network_snapshot(const np_network *network);
const np_matrix *np_network_matrix(const np_network *network);

/* Twice the links of the snapshot's tree, numbered as in matrix/fabric.h; 0 without a tree. */
uint32_t np_network_directed_link_count(const np_network *network);
