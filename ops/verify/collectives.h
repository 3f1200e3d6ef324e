/* Collectives over a range of sizes, as nccl-tests runs them. */
#pragma once

#include "base/options.h"
#include "base/progress.h"
#include "prober/launch/collective.h"

/* --collectives, --min-bytes, --max-bytes, --warm-ups and --iterations. */
extern const np_option_group np_collectives_options;

/* np_collective_trial elements with no hosts or results yet; none without --collectives. */
NP_CHECKED np_status np_collectives_plan(const np_options *options, GArray **out, np_error *err);

/* Runs them on these hosts of the engine. Sizes that could take longer than `limit_s`
 * are dropped. */
NP_CHECKED np_status np_collectives_run(GArray *trials, np_engine *engine, const uint32_t *hosts,
                                        uint32_t host_count, double limit_s, np_progress *progress,
                                        np_error *err);

/* An error if any value arrived wrong in what np_collectives_to_json gave. */
NP_CHECKED np_status np_collectives_check_values(const cJSON *rows, np_error *err);

cJSON *np_collectives_to_json(const GArray *trials);
