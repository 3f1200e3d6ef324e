/* What main.c needs of each engine's program, besides the rounds of round.h. */
#pragma once

#include "engines/control.h"

/* Why the last call that returned false or NULL failed. */
const char *np_library_failure(void);

/* Returns the line to the agent, which `argv` tells how to find. */
bool np_library_find_agent(int argc, char **argv, int *in, int *out);
bool np_library_start(const np_engine_start *start, np_facts *facts);

/* What it has learned so far, such as the transport that it chose. */
void np_library_describe(np_facts *facts);

/* np_library_find_agent, for a program that the agent itself starts. */
bool np_agent_is_parent(int argc, char **argv, int *in, int *out);
