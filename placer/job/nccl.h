/* What NCCL adds to the network's own time, and when it takes a tree. */
#pragma once

#include "placer/job.h"

/* Whether it would all-reduce this phase's buckets over its trees, and not round a ring. */
bool np_nccl_takes_tree(const np_job *job, const np_job_phase *phase);

/* Sets the phase's `latency_seconds` and `inside_seconds`. The job's GPU must be known. */
void np_nccl_time(const np_job *job, np_job_phase *phase);
