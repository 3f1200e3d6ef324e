/* The results of acceptance tests, as JSON that docs/accept.md describes. */
#pragma once

#include "sql/store.h"

/* Adds the "id" to `result`. `returned` has the identity of each host to hand back, by its name. */
NP_CHECKED np_status np_store_save_acceptance(np_store *store, const np_snapshot *snapshot,
                                              const cJSON *returned, cJSON *result, np_error *err);

NP_CHECKED np_status np_store_acceptance(np_store *store, const char *cluster, int64_t id,
                                         cJSON **out, np_error *err);

/* The verdicts of at most `limit` with ids below `before`, newest first. A NULL cluster is all. */
NP_CHECKED np_status np_store_acceptances(np_store *store, const char *cluster, int64_t before,
                                          uint32_t limit, cJSON **out, np_error *err);
