/* Round trips by unreliable datagrams, which need no connection. */
#pragma once

#include "engines/control.h"

/* Starts answering other ports' pings. */
bool np_pings_start(void);

/* The ticket of a ping to this port. */
void np_pings_describe(np_facts *facts);

/* Runs the round's pings, and fills in their results. */
void np_pings_run(const np_assignment *round, np_result *results);

/* Why this port can no longer ping or answer, or NULL. */
const char *np_pings_fault(void);
