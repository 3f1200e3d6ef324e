/* A recording is snapshot JSON that holds what a probe measured and none of what it concluded, so
 * that replaying it runs the inference afresh. */
#pragma once

#include "matrix/formats/format.h"

#define NP_SEED_FACT "seed"

/* --hide-names. */
extern const np_option_group np_recording_options;

/* The snapshot's newest probe, and its hosts in that run's order. `run` is borrowed from the
 * snapshot, and `hosts` has no runs and no fabric. */
NP_CHECKED np_status np_recording_of(const np_snapshot *snapshot, np_snapshot **hosts, np_run **run,
                                     np_error *err);

np_export_writer np_recording_write;
