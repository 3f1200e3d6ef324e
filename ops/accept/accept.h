/* Whether a cluster is what was paid for. docs/accept.md has the method and the answer. */
#pragma once

#include "ops/accept/request.h"

/* Probes and tests `hosts`, a snapshot with no runs, and stores both the probe and the answer. It
 * succeeds whatever the verdict. */
NP_CHECKED np_status np_op_accept(np_context *context, const np_accept_request *request,
                                  np_snapshot *hosts, cJSON **out, np_error *err);

/* The stored ones of the context's cluster: one whole, or the verdicts of at most `limit` with ids
 * below `before`, newest first. */
NP_CHECKED np_status np_op_acceptance(np_context *context, int64_t id, cJSON **out, np_error *err);
NP_CHECKED np_status np_op_acceptances(np_context *context, int64_t before, uint32_t limit,
                                       cJSON **out, np_error *err);
