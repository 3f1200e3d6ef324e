/* Finds the tests in each form of iperf3's output. iperf3.c makes cells of them. */
#pragma once

#include "matrix/formats/format.h"

bool np_iperf3_is_log(const np_source *source);

/* An array with each test as --json prints it today, without its intervals. One that cannot be read
 * has only an "error". Free with cJSON_Delete. */
cJSON *np_iperf3_log_read(const np_source *source);
