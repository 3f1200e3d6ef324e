/* Running a job to its end, over hosts that may fail. */
#pragma once

#include "ops/run/run.h"

/* Starts `words` on the ranks, and again after each failure while --restarts allows. Hosts that
 * no longer answer are first replaced in `ranks`, as by a repair in `context`, which is needed
 * only then. `options` holds np_run_options, np_current_options and those of a placement. */
NP_CHECKED np_status np_op_run_job(np_context *context, const np_options *options,
                                   const char *const *words, np_ranks *ranks, np_progress *progress,
                                   int *exit_code, np_error *err);
