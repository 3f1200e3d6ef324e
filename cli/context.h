#pragma once

#include "cli/command.h"
#include "ops/context.h"

/* The server to ask, or NULL for a database. Flags count first, then the environment, then the
 * config file, and in each a server comes before a database. */
const char *np_call_server(const np_call *call);

/* Opens what --db, --cluster and --snapshot name. */
NP_CHECKED np_status np_call_context(const np_call *call, np_context **out, np_error *err);
