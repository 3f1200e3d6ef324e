/* What the web page shows of a cluster, beyond what the API's operations give. */
#pragma once

#include "base/options.h"
#include "ops/context.h"

/* Every view also reads np_choice_options. */
extern const np_option_group np_health_view_options, np_heat_view_options;

typedef np_status np_view(np_context *context, const np_options *options, cJSON **out,
                          np_error *err);

/* The snapshot's summary and its np_fault_log_to_json. With --host, that host's rails too. */
NP_CHECKED np_view np_op_view_health;
NP_CHECKED np_view np_op_view_fabric;
NP_CHECKED np_view np_op_view_heat_map;

/* The names of the hosts that anyone holds, which every tenant may know. */
NP_CHECKED np_view np_op_view_held;
