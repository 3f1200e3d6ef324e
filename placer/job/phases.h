/* Turns what a job's ranks exchange into its phases. */
#pragma once

#include "placer/job.h"

/* From a trace; or from the stated bytes, and from the model for the rest. That also sets the
 * compute and the memory. */
NP_CHECKED np_status np_job_add_phases(np_job *job, const np_job_spec *spec, np_error *err);
