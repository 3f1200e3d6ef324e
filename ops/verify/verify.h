/* Sends a job's real traffic in the chosen order and in the order as given, and times both. */
#pragma once

#include "ops/place/current.h"
#include "ops/verify/collectives.h"
#include "prober/launch/agents.h"

/* --repeats and --step-limit. */
extern const np_option_group np_verify_options;

/* Every group that the call below reads, for a command's list of groups. */
#define NP_VERIFY_GROUPS                                                                           \
    &np_verify_options, &np_collectives_options, &np_current_options, NP_PLACE_GROUPS,             \
        &np_launch_options

/* With --order, that order stands for the hosts as given. It loads no host outside `reachable`,
 * unless that is NULL. Wrong values in the collectives are a result, for
 * np_collectives_check_values. */
NP_CHECKED np_status np_op_verify(np_context *context, const np_options *options,
                                  const np_snapshot *reachable, cJSON **out, np_error *err);
