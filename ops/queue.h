/* Probes, checks and verifications that are asked of a server. Each is a row in the store, which
 * any server with the cluster in its inventory may carry out. Only whoever starts a server says
 * which hosts those are and how they are reached; no request can. */
#pragma once

#include "base/options.h"
#include "ops/context.h"

typedef enum {
    NP_QUEUED_PROBE,
    NP_QUEUED_CHECK,
    NP_QUEUED_VERIFY,
    NP_QUEUED_ACCEPT
} np_queued_kind;

typedef struct np_queue np_queue;

/* Starts a thread for each CLUSTER=FILE of `inventory`, which ends with NULL. `launch` has
 * np_launch_options. All arguments must outlive the queue. */
NP_CHECKED np_status np_queue_start(const char *location, const char *const *inventory,
                                    const np_options *launch, np_progress *log, np_queue **out,
                                    np_error *err);

/* Hands the work that is running back. */
void np_queue_stop(np_queue *queue);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_queue, np_queue_stop)

/* These work on the context's cluster, and give records as docs/api.md has them. A cluster has one
 * entry at a time that is not over. */
NP_CHECKED np_status np_op_enqueue(np_context *context, const np_queue *queue, np_queued_kind kind,
                                   const np_options *options, cJSON **out, np_error *err);
NP_CHECKED np_status np_op_queued(np_context *context, int64_t id, cJSON **out, np_error *err);
NP_CHECKED np_status np_op_cancel_queued(np_context *context, int64_t id, cJSON **out,
                                         np_error *err);

/* At most `limit` with ids below `before`, newest first. */
NP_CHECKED np_status np_op_list_queued(np_context *context, int64_t before, uint32_t limit,
                                       cJSON **out, np_error *err);
