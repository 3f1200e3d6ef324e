/* A summary of a snapshot. */
#pragma once

#include "matrix/matrix.h"

#define NP_MAX_SHOWN_PAIRS 1000

/* Hosts, groups, what is usual and what is slow, runs and notes. `cluster` may be NULL. */
cJSON *np_op_show(const np_matrix *matrix, const char *cluster);
