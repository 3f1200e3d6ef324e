/* When each of a cluster's faults began and ended. */
#pragma once

#include "ops/context.h"
#include "report/faults.h"

/* Follows the settled cluster up to the matrix's snapshot, through at most `limit` earlier ones.
 * Where that is too much to read, it takes the latest, and ever fewer of the older. `host` is as
 * for np_fault_log_new. */
NP_CHECKED np_status np_op_faults(np_context *context, const np_matrix *matrix, uint32_t limit,
                                  const char *host, np_fault_log **out, np_error *err);
