/* The periodic check: measure a known cluster again, store that, and say what got slow. */
#pragma once

#include "ops/snapshots/history.h"
#include "prober/launch/agents.h"

extern const np_option_group np_check_options;
extern const np_option_group np_alarm_options;

/* Every group that the calls below read, for a command's list of groups. */
#define NP_CHECK_GROUPS                                                                            \
    &np_check_options, &np_tolerance_options, &np_alarm_options, &np_keep_options,                 \
        &np_launch_options

/* Gives a report wherever the check ran, whatever it found. Hosts that no snapshot has yet are
 * probed instead, if none of them is busy. */
NP_CHECKED np_status np_op_check(np_context *context, const np_options *options, cJSON **report,
                                 np_error *err);

/* alarm.c */

NP_CHECKED np_status np_alarm_options_check(const np_options *options, np_error *err);

/* Writes the Prometheus file and calls the webhook. Then NP_EDEGRADED if anything is degraded, and
 * NP_EFAILED if nothing was checked or an alarm could not be raised. */
NP_CHECKED np_status np_check_raise_alarms(const cJSON *report, const np_options *options,
                                           np_progress *progress, np_error *err);
