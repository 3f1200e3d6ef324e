/* Requests to mend a running job's placement, for np_op_place. */
#pragma once

#include "ops/place/current.h"

/* For the job of --order. Stand-ins must not be reserved, though its own hosts may well be. */
NP_CHECKED np_status np_repair_request_for_order(np_context *context, const np_options *options,
                                                 np_job_request **out, np_error *err);

/* For a recorded job, with the options that it was placed with wherever `options` say nothing. The
 * result is recorded as a new placement. Moves the context to the record's cluster. */
NP_CHECKED np_status np_repair_request_for_record(np_context *context, const np_options *options,
                                                  int64_t id, np_job_request **out, np_error *err);
