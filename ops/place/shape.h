/* The options of a job on a torus. */
#pragma once

#include "ops/place/wait.h"

extern const np_option_group np_shape_options;

NP_CHECKED np_status np_torus_request_read(const np_options *options, const np_wait_request *wait,
                                           np_torus_request *torus, np_error *err);

/* On a torus a shape stands in for --nodes, and parallel degrees need no sizes. */
NP_CHECKED np_status np_job_fit_fabric(const np_fabric *fabric, const np_torus_request *torus,
                                       np_job_spec *spec, np_error *err);
