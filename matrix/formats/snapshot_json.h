/* netplace's own JSON. snapshot_write.c and snapshot_read.c mirror each other. */
#pragma once

#include "matrix/snapshot.h"

#define NP_SNAPSHOT_JSON_VERSION 1

/* Leaves out what is unknown or empty. */
cJSON *np_host_to_json(const np_host *host);

/* A copy of own JSON in which each long list of samples stands in quotes, not brackets, since a
 * node for each number would cost ten times the file. NULL for other text. Free with g_free. */
char *np_snapshot_json_pack(const char *text);
