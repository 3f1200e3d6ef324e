/* Renting more instances than a job needs, and keeping the best. docs/cloud.md has the steps. */
#pragma once

#include "ops/cloud/acquisition.h"

extern const np_option_group np_acquire_options; /* --spare, --rounds, --hold, --price, ... */

/* Every group that the calls below read, for a command's list of groups. */
#define NP_ACQUIRE_GROUPS                                                                          \
    &np_acquire_options, &np_cloud_options, &np_instance_options, NP_PLACE_GROUPS, NP_PROBE_GROUPS

/* Checks all that can be checked, and neither launches nor stores anything. `lease` names what
 * --resume continues, and may be NULL. */
NP_CHECKED np_status np_acquisition_prepare(np_context *context, const np_options *options,
                                            const char *lease, np_acquisition **out, np_error *err);
void np_acquisition_free(np_acquisition *acquisition);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_acquisition, np_acquisition_free)

/* Has the cloud check the launch, as far as it can. */
NP_CHECKED np_status np_acquisition_rehearse(np_acquisition *acquisition, np_error *err);

/* Launches, probes, places, keeps and releases. Cancelling releases everything; after any other
 * failure, the message says what is still held. The lease is NP_LEASE_KEPT if the job has its
 * hosts, which it can be although releasing a spare failed. */
NP_CHECKED np_status np_acquisition_run(np_acquisition *acquisition, np_error *err);

/* Once kept: the snapshot, and its hosts (uint32_t) in rank order. */
NP_CHECKED np_status np_acquisition_hosts(np_acquisition *acquisition, np_snapshot **snapshot,
                                          GArray **order, np_error *err);
