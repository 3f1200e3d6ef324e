/* What renting costs and gains, in words and as JSON. Amounts are in the currency of --price.
 * Free the words with g_free. */
#pragma once

#include "ops/cloud/acquisition.h"

/* Before launching. */
char *np_cost_report_plan(const np_acquisition *acquisition);
cJSON *np_cost_report_plan_to_json(const np_acquisition *acquisition);

/* After a failure that leaves `count` instances running. */
char *np_cost_report_held(const np_acquisition *acquisition, uint32_t count);

/* Once the lease is kept. */
char *np_cost_report_outcome(const np_acquisition *acquisition);
cJSON *np_cost_report_outcome_to_json(const np_acquisition *acquisition);
