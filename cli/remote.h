/* A server's snapshots, for the commands that work on one in this process. */
#pragma once

#include "cli/api.h"
#include "ops/place/records.h"

/* The chosen snapshot, and its cluster's name, which is freed with g_free. */
NP_CHECKED np_status np_remote_snapshot(const np_call *call, np_snapshot **out, char **cluster,
                                        np_error *err);

/* The hosts of a placement's record, in the snapshot that it was made on. */
NP_CHECKED np_status np_remote_ranks(const np_call *call, const cJSON *record, np_ranks *out,
                                     np_error *err);
