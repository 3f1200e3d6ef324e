/* The files of --trace. */
#pragma once

#include "base/error.h"
#include <stdint.h>

/* Reads a rank's trace, or a folder of them, and gives the text that --trace-json takes. Free it
 * with g_free. `steps` is 0 to go by the traces' own marks. */
NP_CHECKED np_status np_trace_files_read(const char *path, uint32_t steps, char **out,
                                         np_error *err);
