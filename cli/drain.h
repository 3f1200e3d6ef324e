#pragma once

#include "cli/command.h"

/* A whole command: drains the operand's host for this reason, or with NULL ends that. */
NP_CHECKED np_status np_set_drained(const np_call *call, const char *reason, np_error *err);
