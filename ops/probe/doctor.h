/* Checks what netplace needs of this machine and of the hosts, and says how to mend what is not so.
 */
#pragma once

#include "cloud/cloud.h"
#include "ops/probe/probe.h"

/* --hosts */
extern const np_option_group np_doctor_options;

/* Every group that the call below reads, for a command's list of groups. */
#define NP_DOCTOR_GROUPS &np_doctor_options, &np_launch_options, &np_cloud_options

/* Gives {"checks": [{"check", "verdict", "detail", "mend"}], "faults": N}, where a verdict is "ok",
 * "warning", "fault" or "skipped". It fails only on bad input or when cancelled. `server` is NULL,
 * or else how a request fared with a server that stands in for the database. */
NP_CHECKED np_status np_op_doctor(const char *db, const np_error *server, const np_options *options,
                                  np_progress *progress, cJSON **out, np_error *err);
