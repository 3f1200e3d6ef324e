/* The options of a job on a torus. */
#pragma once

#include "placer/place.h"

extern const np_option_group np_shape_options;

/* Reads np_wait_options too. */
NP_CHECKED np_status np_torus_request_read(const np_options *options, np_torus_request *torus,
                                           np_error *err);

/* np_job_new for any fabric. On a torus a shape stands in for --nodes, and parallel degrees need no
 * sizes. */
NP_CHECKED np_status np_job_for_fabric(const np_fabric *fabric, const np_options *options,
                                       uint32_t known_gpus, const np_torus_request *torus,
                                       np_job **out, np_error *err);
