/* The engine that measures through a user's own program, with no agents and no ssh. The program is
 * started once and answers a line of JSON with a line of JSON; docs/engines.md has the protocol. */
#pragma once

#include "base/progress.h"
#include "matrix/snapshot.h"
#include "prober/engine.h"
#include "prober/launch/launch.h"

/* Gives the snapshot's hosts the rails that the program states. Borrows `progress`. */
NP_CHECKED np_status np_exec_start(np_snapshot *snapshot, const np_launch_settings *settings,
                                   np_progress *progress, np_engine **out, np_error *err);

bool np_engine_is_exec(const np_engine *engine);
