/* The placement service, from options. */
#pragma once

#include "base/options.h"
#include "base/progress.h"

extern const np_option_group np_serve_options;

/* Serves until `progress`, which also takes the log, is cancelled, and then drains. `db` and
 * `listening`, which is told once requests can come, may be NULL. */
NP_CHECKED np_status np_serve(const char *db, const np_options *options, np_progress *progress,
                              void (*listening)(const char *url), np_error *err);
