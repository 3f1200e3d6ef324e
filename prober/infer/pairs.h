/* Single pairs that are slower than their links, and the flows that may stand for their pairs. */
#pragma once

#include "prober/infer/model.h"

/* Sets the fit's `doubted_pairs` and `slow_pairs`. */
void np_pairs_infer(np_fit *fit);

/* For each flow of each round in turn, whether it is a cell of the matrix: it had its links to
 * itself, and any surprise in it was confirmed. Free with g_free. */
bool *np_pairs_alone(const np_fit *fit);
