/* Waiting until a lease's instances run and answer. */
#pragma once

#include "ops/cloud/acquisition.h"

/* The lease's instances as listed, without any that is ending or has been dropped. */
NP_CHECKED np_status np_acquisition_list(np_acquisition *acquisition, bool hints, GPtrArray **out,
                                         np_error *err);

/* Gives such a listing, with hints, in which only those that answer are NP_RUNNING. Once enough
 * answer, it waits only a little for the rest. If too few do, it says why in `shortfall`. */
NP_CHECKED np_status np_acquisition_wait_until_ready(np_acquisition *acquisition, GPtrArray **out,
                                                     np_error *shortfall, np_error *err);

/* Whether the instances are reached with --rsh. */
bool np_acquisition_logs_in(const np_acquisition *acquisition);
