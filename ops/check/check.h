/* The periodic check: measure a known cluster again, store that, and say what got slow. */
#pragma once

#include "ops/snapshots/history.h"
#include "prober/launch/agents.h"

extern const np_option_group np_check_options;
extern const np_option_group np_alarm_options;

/* Every group that np_check_request_read reads, for a command's list of groups. */
#define NP_CHECK_GROUPS                                                                            \
    &np_check_options, &np_tolerance_options, &np_keep_options, &np_launch_options

/* np_listed_host for each of --busy, or else NULL. A script that asks the scheduler gives none when
 * no job runs. It may be a pipe, so read it once. */
NP_CHECKED np_status np_read_busy_hosts(const np_options *options, GArray **out, np_error *err);

/* Zeroed is empty. */
typedef struct {
    np_snapshot *hosts; /* none stands for those of the cluster's snapshot */
    GArray *busy;       /* np_listed_host; may be NULL */
    double max_time_s, forget_after_s, tolerance;
    double max_bytes; /* NaN for no limit */
    np_thinning thinning;
    np_launch_settings launch;
} np_check_request;

/* Clear `out` after a failure too. */
NP_CHECKED np_status np_check_request_read(const np_options *options, np_check_request *out,
                                           np_error *err);
void np_check_request_clear(np_check_request *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_check_request, np_check_request_clear)

/* Gives a report wherever the check ran, whatever it found. Hosts that no snapshot has yet are
 * probed instead, if none of them is busy. */
NP_CHECKED np_status np_op_check(np_context *context, const np_check_request *request,
                                 cJSON **report, np_error *err);

/* alarm.c */

NP_CHECKED np_status np_alarm_options_check(const np_options *options, np_error *err);

/* Writes the Prometheus file and calls the webhook. Then NP_EDEGRADED if anything is degraded, and
 * NP_EFAILED if too little was checked or an alarm could not be raised. */
NP_CHECKED np_status np_check_raise_alarms(const cJSON *report, const np_options *options,
                                           np_progress *progress, np_error *err);

/* Tells the webhook that a check could not run, and why. Returns the status of `failure`. */
np_status np_check_raise_failure(const np_options *options, np_progress *progress,
                                 const np_error *failure);
