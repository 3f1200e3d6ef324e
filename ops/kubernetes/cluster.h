/* What netplace tells a Kubernetes cluster, and asks of it. */
#pragma once

#include "cloud/kubernetes/client.h"
#include "matrix/formats/tiers.h"
#include "ops/context.h"

extern const np_option_group np_kube_apply_options; /* --volcano, --kueue, --dry-run */
extern const np_option_group np_kube_agent_options; /* --namespace, --selector */

/* Labels the nodes of the context's snapshot, and never makes one. The result has the arrays
 * `labelled`, `unchanged`, `missing` (hosts with no node), `applied` and `deleted`. */
NP_CHECKED np_status np_op_kube_apply(np_context *context, const np_options *options, cJSON **out,
                                      np_error *err);

/* An array with the `name` of each node that has an agent's pod, and the agent's `address` once the
 * pod has one. */
NP_CHECKED np_status np_op_kube_agents(const np_options *options, np_progress *progress,
                                       cJSON **out, np_error *err);
