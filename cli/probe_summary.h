#pragma once

#include "cli/command.h"

/* Prints what np_probe_to_json gave, with a "cluster", in the call's format. `verb` opens the text.
 */
NP_CHECKED np_status np_print_probe(const np_call *call, const cJSON *json, const char *verb,
                                    double seconds, np_error *err);
