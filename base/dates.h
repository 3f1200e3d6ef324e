/* Dates as people and spreadsheets write them, read into seconds since 1970: ISO 8601, or a day
 * such as 2027/01/31, 31.01.2027, 1/31/2027, 31 Jan 2027 or Jan 31, 2027, with a time such as 14:00
 * or 2:00:00 PM. A day alone is its midnight. */
#pragma once

#include "base/error.h"
#include <stdint.h>

/* How 01/02/2027 is meant. */
typedef enum { NP_ORDER_UNKNOWN, NP_DAY_FIRST, NP_MONTH_FIRST } np_date_order;

/* The order that `text` gives away, as 31/01/2027 does. */
np_date_order np_date_order_of(const char *text);

/* Whether `text` is two different days in the two orders. */
bool np_date_is_ambiguous(const char *text);

/* A time with no zone of its own is in `zone`, or in UTC if that is NULL. */
NP_CHECKED np_status np_instant_parse(const char *text, np_date_order order, GTimeZone *zone,
                                      double *out, np_error *err);

/* In whole seconds, with no order known, in UTC. */
NP_CHECKED np_status np_date_parse(const char *text, int64_t *out, np_error *err);
