/* A process that outlives `cloud acquire`, and collects its lease at the deadline. A timer in the
 * guest cannot do that everywhere: a machine that is powered off may still be billed. */
#pragma once

#include "ops/cloud/acquisition.h"

extern const np_option_group np_watchdog_options; /* --watch */

typedef struct np_watchdog np_watchdog;

/* Starts this program again as `cloud gc --watch LEASE`, in a session of its own. It does nothing
 * until this process lets go of it, or dies. */
NP_CHECKED np_status np_watchdog_start(const np_acquisition *acquisition, np_watchdog **out,
                                       np_error *err);

/* Ends it, unless it is `needed`. Accepts NULL. */
void np_watchdog_let_go(np_watchdog *watchdog, bool needed);

/* The watchdog's own work. Its orders come on standard input. */
NP_CHECKED np_status np_watchdog_run(const char *lease, np_progress *progress, np_error *err);
