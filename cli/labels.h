#pragma once

#include "cli/command.h"

/* Sets the host's labels, or removes those that are null, and prints the host. */
NP_CHECKED np_status np_label_host(const np_call *call, const char *host, const cJSON *labels,
                                   np_error *err);

/* A whole command: drains the operand's host for this reason, or with NULL ends that. */
NP_CHECKED np_status np_set_drained(const np_call *call, const char *reason, np_error *err);
