/* Probes, checks and verifications that were asked of a server, which any server may then carry
 * out. Records are JSON as docs/api.md gives it. */
#pragma once

#include "sql/store.h"

#define NP_PROBE_SILENCE_S 10 /* after which a probe's server counts as dead */
#define NP_PROBE_ATTEMPTS 3

/* NP_ECONFLICT if the cluster has one that is not over. */
NP_CHECKED np_status np_store_queue_probe(np_store *store, const char *cluster,
                                          const char *operation, const cJSON *options, int64_t now,
                                          cJSON **out, np_error *err);
NP_CHECKED np_status np_store_probe(np_store *store, const char *cluster, int64_t id, cJSON **out,
                                    np_error *err);

/* At most `limit` with ids below `before`, newest first. */
NP_CHECKED np_status np_store_probes(np_store *store, const char *cluster, int64_t before,
                                     uint32_t limit, cJSON **out, np_error *err);

/* Leaves alone one that is over. */
NP_CHECKED np_status np_store_cancel_probe(np_store *store, const char *cluster, int64_t id,
                                           np_error *err);

/* Takes the cluster's probe if it is queued or its server has fallen silent; else gives NULL. */
NP_CHECKED np_status np_store_claim_probe(np_store *store, const char *cluster, int64_t now,
                                          cJSON **out, np_error *err);

typedef struct {
    const char *state; /* "running" while it goes on; "queued" hands it back */
    const char *stage;
    double fraction;
    const np_error *error; /* may be NULL */
    const cJSON *result;
} np_probe_update;

/* NP_ECONFLICT if the claimed probe has been cancelled or taken over since. */
NP_CHECKED np_status np_store_update_probe(np_store *store, const cJSON *claim,
                                           const np_probe_update *update, int64_t now,
                                           np_error *err);
