#pragma once

#include "report/diagnosis.h"

/* Appends a whole <svg> element: the timed phases, the GPUs' use and throttling, and the times of
 * network measurements, on one axis. The case has phases. */
void np_timeline_draw(GString *out, const np_case *facts, int width);
