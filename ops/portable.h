/* Options as a request carries them. They name no file, since a server opens none. */
#pragma once

#include "base/options.h"

/* Sets options from a request's members, and takes the lists of hosts out of those. Options that
 * are marked local are refused. */
NP_CHECKED np_status np_options_from_request(np_options *options, cJSON *members, np_error *err);

/* The given options that `groups` declare, with what the files of --hosts, --busy, --order, --job
 * and --model say in their place. `allocation` stands in for --hosts, and may be NULL. Any other
 * option that is marked local is refused. */
NP_CHECKED np_status np_options_to_request(const np_options *options,
                                           const np_option_group *const *groups,
                                           const char *allocation, cJSON **out, np_error *err);
