/* Running a job to its end, over hosts that may fail. */
#pragma once

#include "ops/run/run.h"

/* Whoever has the job's hosts: a database or a server. */
typedef struct {
    /* Puts stand-ins in the place of the named hosts, which end with NULL. */
    np_status (*replace)(void *self, const char *const *faulty, np_ranks *ranks, np_error *err);
    void (*tend)(void *self); /* called many times a second while the job runs */
    void *self;
} np_host_keeper;

/* Checks the hosts and starts `words` on the ranks, and again after each failure while --restarts
 * allows. `options` holds np_run_options and np_roster_options. */
NP_CHECKED np_status np_op_run_job(const np_host_keeper *keeper, const np_options *options,
                                   const char *const *words, np_ranks *ranks, np_progress *progress,
                                   int *exit_code, np_error *err);
