/* Operations as commands use them: asked of the call's server, or else run in this process on the
 * call's database, with an administrator's rights. */
#pragma once

#include "api/operation.h"
#include "cli/context.h"

/* Free with g_free. */
NP_CHECKED np_status np_call_text(const np_call *call, np_ask ask, char **out, np_error *err);
NP_CHECKED np_status np_call_json(const np_call *call, np_ask ask, cJSON **out, np_error *err);

/* What a command asks that has an operation: that one, with the call's options, and with its one
 * operand if it takes one. */
NP_CHECKED np_status np_call_own(const np_call *call, cJSON **out, np_error *err);

/* Prints JSON, or else the command's `columns` of an object or of an array of them. */
void np_print_table(const np_call *call, const cJSON *json);

/* The two together are the `run` of a command that only asks and prints. */
NP_CHECKED np_status np_run_table(const np_call *call, np_error *err);

/* Undoes what a command made and then could not hand to its user, and notes how that went, as in
 * "`noun` 7 is `participle` again". */
void np_take_back(const np_call *call, const char *operation, double id, const char *noun,
                  const char *participle);
