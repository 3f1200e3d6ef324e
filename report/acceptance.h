/* The answer of an acceptance test, as something to send to the provider. */
#pragma once

#include "base/json.h"

/* What was promised, as a sentence. Free with g_free. */
char *np_acceptance_promise(const cJSON *answer);

/* Appends one HTML document that loads nothing and runs no script. */
void np_acceptance_to_html(const cJSON *answer, GString *out);

/* Appends a row for each host and rail, after one for each fault that is no single host's. */
void np_acceptance_to_csv(const cJSON *answer, GString *out);
