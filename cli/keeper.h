/* Has the hosts of a job that `run` runs: renews their hold, and finds stand-ins. */
#pragma once

#include "cli/api.h"
#include "ops/run/restart.h"

typedef struct {
    const np_call *call;
    np_options *repair; /* what a repair is asked with; its exclusions add up */
    double id;          /* of the placement's record; 0 where it has none */
    bool held, owned;   /* an owned hold is released at the end */
    double renew_at;
} np_job_keeper;

/* `placement` is an answer's JSON, or NULL for a given order. */
np_job_keeper np_job_keeper_of(const np_call *call, const cJSON *placement);
void np_job_keeper_clear(np_job_keeper *keeper);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_job_keeper, np_job_keeper_clear)

np_host_keeper np_job_keeper_hooks(np_job_keeper *keeper);

/* The hosts of a record's JSON, from the call's server or database. */
NP_CHECKED np_status np_call_record_ranks(const np_call *call, const cJSON *record, np_ranks *out,
                                          np_error *err);
