/* What a cluster is held to. */
#pragma once

#include "ops/probe/probe.h"

extern const np_option_group np_accept_options;

/* Every group that np_accept_request_read reads, for a command's list of groups. */
#define NP_ACCEPT_GROUPS &np_accept_options, &np_probe_seed_options, &np_launch_options

/* Borrows from the options that it was read from. NaN, 0 and NULL promise nothing. */
typedef struct {
    double nic_gbit; /* on the wire */
    double oversubscription;
    uint32_t nics, gpus; /* of each host */
    const char *gpu;     /* a part of the model's name */
    double shortfall_percent, soak_s;
    bool despite_reservations;
    np_probe_request probe;
} np_accept_request;

NP_CHECKED np_status np_accept_request_read(const np_options *options, np_accept_request *out,
                                            np_error *err);
