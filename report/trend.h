#pragma once

#include "report/diagnosis.h"
#include "report/faults.h"

/* Appends plots of the links' rates in each snapshot, and of the lone pairs' bandwidth and latency
 * in each run; and the same for a phone to `narrow`. A plot needs two points. */
void np_trend_draw(GString *out, GString *narrow, const np_case *facts, const np_fault_log *log);
