/* The one remote client. It asks the call's server for any operation of the table, and answers as
 * np_operation_run would: a list whole, and work that was queued once it is done. */
#pragma once

#include "api/operation.h"
#include "cli/context.h"

/* `cluster` stands in for --cluster, and may be NULL. A problem comes back as the failure that it
 * stands for, and Ctrl-C cancels queued work. Free the answer with g_free. */
NP_CHECKED np_status np_client_ask(const np_call *call, const char *cluster, const np_ask *ask,
                                   char **out, np_error *err);

NP_CHECKED np_status np_client_parse(const char *answer, cJSON **out, np_error *err);
