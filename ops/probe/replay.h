/* Infers a fabric from a recorded probe, with no traffic. */
#pragma once

#include "matrix/snapshot.h"
#include "ops/context.h"

/* Reads a recording, or any snapshot JSON that holds a probe, and stores what it shows. */
NP_CHECKED np_status np_op_replay(np_context *context, const char *path, np_snapshot **out,
                                  np_error *err);
