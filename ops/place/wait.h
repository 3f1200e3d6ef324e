/* Whether to start on the hosts that are free now, or to wait for better ones. */
#pragma once

#include "base/options.h"
#include "placer/place.h"

/* --expected-wait, --job-length, --compute-share and --wait-factor, for an np_wait_request. */
extern const np_option_group np_wait_options;

typedef struct {
    double wait_s; /* NaN asks for no advice */
    double job_s, compute_share, factor;
} np_wait_request;

typedef struct {
    bool asked;
    bool start_now;
    bool hypothetical; /* no host is taken, so the better ones are these with no shared link full */
    double slowdown;   /* of communication, against the better hosts */
    double share;      /* that this adds to a training step */
    double cost_s;     /* what that adds to the whole job */
    double wait_s;
} np_wait_advice;

/* Adds its advice to the placement's notes. It does nothing unless a wait is given. */
NP_CHECKED np_status np_advise_wait(const np_place_request *request, const np_wait_request *wait,
                                    np_placement *placement, np_wait_advice *out, np_error *err);

cJSON *np_wait_advice_to_json(const np_wait_advice *advice);
