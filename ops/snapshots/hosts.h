/* A cluster's hosts, as an operator sees and labels them. */
#pragma once

#include "ops/context.h"

/* An array of `count` hosts from `first` on, each with its switch, its rate and who holds it. A
 * caller that is confined to a tenant learns of another's hold only that there is one. */
NP_CHECKED np_status np_op_hosts(np_context *context, const np_snapshot *snapshot, uint32_t first,
                                 uint32_t count, cJSON **out, np_error *err);

/* Sets a host's labels from an object of texts, in which a null takes one off. They hold in a new
 * snapshot, which is given back, and in all later ones. */
NP_CHECKED np_status np_op_label(np_context *context, const char *host, const cJSON *labels,
                                 np_snapshot **out, np_error *err);
