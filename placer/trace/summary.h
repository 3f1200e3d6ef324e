/* What a job exchanges in a step, from the traces of some of its ranks. */
#pragma once

#include "placer/trace/calls.h"

/* `traces` holds at least one np_rank_trace. `steps` overrides theirs, unless it is 0. The result
 * is what np_traced_job_parse reads. */
NP_CHECKED np_status np_traces_summarise(GPtrArray *traces, uint32_t steps, cJSON **out,
                                         np_error *err);
