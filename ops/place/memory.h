/* Launchers read a hostfile too, so it cannot carry its job. The job is kept in the user's state
 * folder instead, under the digest of the order. */
#pragma once

#include "ops/place/job.h"

/* Keeps the job of `options` for the hosts of a placement's JSON. A failure loses only that. */
void np_job_remember(const np_options *options, const cJSON *placement);

/* Fills in the job that was last placed in this order, unless `options` describe one. */
NP_CHECKED np_status np_job_recall(np_options *options, char **names, np_error *err);
