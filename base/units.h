/* Quantities as people type them. Inside netplace, rates are Gbit/s, latencies are microseconds,
 * sizes are bytes, durations are seconds and dates are seconds since 1970 in UTC. */
#pragma once

#include "base/error.h"
#include <stdint.h>

typedef enum { NP_BYTES, NP_RATE, NP_DURATION } np_dimension;

#define NP_BYTES_PER_GBIT 1.25e8

/* A finite decimal number and nothing else, in any locale. */
NP_CHECKED np_status np_number_parse(const char *text, double *out, np_error *err);

/* How many bytes, Gbit/s or seconds one `unit` ("MiB", "GB/s", "us") is. */
NP_CHECKED np_status np_unit_parse(const char *unit, np_dimension dimension, double *out,
                                   np_error *err);

/* "2GiB", "100 Gbit/s", "30m". Only a size, or a zero, may go without its unit. */
NP_CHECKED np_status np_quantity_parse(const char *text, np_dimension dimension, double *out,
                                       np_error *err);

/* Returned by value, so that np_quantity(...).text can stand in a printf call. */
typedef struct {
    char text[40];
} np_phrase;

/* Three significant digits in the most readable unit; "unknown" for NaN. */
np_phrase np_quantity(double value, np_dimension dimension);

/* "1 host", "2 hosts", "3 switches". The noun has at most 24 letters. */
np_phrase np_counted(double count, const char *noun);

/* ISO 8601, in UTC. base/dates.h reads them. */
np_phrase np_date(int64_t date);
int64_t np_date_now(void);
double np_instant_now(void);

/* Seconds on the monotonic clock. */
double np_clock(void);
