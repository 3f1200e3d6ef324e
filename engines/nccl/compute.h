/* The compute test of one GPU, which the NCCL engine's program runs when NP_USE_COMPUTE is set. */
#pragma once

#include "engines/control.h"

/* Starts the load and returns, with the fact "loaded" if it could. */
void np_compute_start(uint32_t gpu, np_facts *facts);

/* Ends it. The facts are that one, and "teraflops" and "wrong-values" or else "compute-failure". */
void np_compute_finish(np_facts *facts);
