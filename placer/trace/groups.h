/* Which ranks took part in each call, where a trace leaves that out, as gloo's do. */
#pragma once

#include "placer/trace/calls.h"

/* Gives every call of the traces (np_rank_trace) a group with ranks, and every trace the job's
 * count of ranks. `guessed` is set if more than one group could have made some call. */
NP_CHECKED np_status np_traces_settle_groups(GPtrArray *traces, bool *guessed, np_error *err);
