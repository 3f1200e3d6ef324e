/* What a caller says of how agents are to start. */
#pragma once

#include "base/options.h"
#include "base/progress.h"
#include "matrix/snapshot.h"
#include "prober/engine.h"

/* --rsh, --engine, --interface, --subnet, --port, --launcher, --engine-wrap, ... */
extern const np_option_group np_launch_options;

/* The words of --rsh or its default. Free with g_strfreev. */
NP_CHECKED np_status np_rsh_words(const np_options *options, char ***out, np_error *err);

/* Called before MPI or NCCL starts, with an engine that may only be inspected. It gives, for each
 * host, why that must not start there, or NULL; the caller keeps the array. */
typedef np_status np_sparer(void *self, np_engine *engine, char *const **reasons, np_error *err);
