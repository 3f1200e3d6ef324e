/* A round as the exec engine's program reads it, and its answer. */
#pragma once

#include "base/error.h"
#include "prober/engine.h"

/* Appends one line. A flow that asks for 0 streams is given `streams`, which may be 0 too. */
void np_exec_write_round(const np_round *round, uint32_t streams, GString *line);

/* The longest line that can be a sound answer to the round. */
size_t np_exec_answer_limit(const np_round *round);

/* Fills in the round's results from a line that ends in a NUL at `length`. */
NP_CHECKED np_status np_exec_read_answer(const char *line, size_t length, np_round *round,
                                         np_error *err);
