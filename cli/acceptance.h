/* Shows the answer of an acceptance test. */
#pragma once

#include "cli/command.h"

/* --output, beside --format. */
extern const np_option_group np_acceptance_output_options;

/* Refuses a file of no known kind, before any test has run. */
NP_CHECKED np_status np_acceptance_output_check(const np_call *call, np_error *err);
NP_CHECKED np_status np_print_acceptance(const np_call *call, const cJSON *answer, np_error *err);
