/* Loads the GPUs of an engine's hosts with matrix products. */
#pragma once

#include "prober/launch/agents.h"

typedef struct {
    uint32_t host, gpu;
    double teraflops; /* NaN if it failed */
    double wrong_values;
    char *failure; /* may be NULL */
    bool loaded;   /* so a failure came under the load, and not from a missing library */
    bool lost;     /* its host went down during the test */
} np_compute_result;

/* Loads every GPU for `seconds`, and appends to `under_load` what np_agents_inspect then reads.
 * `out` gets a np_compute_result for each GPU of each host that is not lost, in their order. The
 * test takes the place of the engine's processes, so the RDMA engine can run no round after it. */
NP_CHECKED np_status np_agents_compute(np_engine *engine, double seconds, np_run *under_load,
                                       GArray **out, np_error *err);
