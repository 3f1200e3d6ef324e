/* The user's standing options: NETPLACE_CONFIG, or netplace/config in their configuration folder.
 */
#pragma once

#include "cli/command.h"

/* Sets the options of [all], then those of the command's own section, so that flags, job files and
 * the environment still replace them. */
NP_CHECKED np_status np_config_apply(const np_command *command, np_options *options, np_error *err);
