/* The hosts that a job already has, as an earlier `place` printed them. */
#pragma once

#include "ops/place/place.h"

/* --order and --order-list. */
extern const np_option_group np_current_options;

typedef struct {
    char **names; /* in rank order; ends with NULL */
    uint32_t count;

    /* The caller's, with the --nodes and --gpus-per-node that the file implies. */
    np_options *options;

    /* From np_current_load only. */
    np_job_request *request; /* to place the job afresh, on `network` */
    np_network *network;     /* the request's */
    np_placed_job *priced;
} np_current;

/* Needs no store. Clear `out` after a failure too, here and below. */
NP_CHECKED np_status np_current_read_order(const np_options *options, np_current *out,
                                           np_error *err);

/* Also settles the context on the cluster that has these hosts, if there is one. Clear `out` after
 * a failure too. */
NP_CHECKED np_status np_current_read(np_context *context, const np_options *options,
                                     np_current *out, np_error *err);

/* The request of a job that runs on these hosts, if there are any. */
NP_CHECKED np_status np_current_request(const np_context *context, const np_current *current,
                                        np_job_request **out, np_error *err);

/* For work where the order is optional. Loads the network, and with an order also reads and prices
 * it. */
NP_CHECKED np_status np_current_load(np_context *context, const np_options *options,
                                     np_current *out, np_error *err);

bool np_current_given(const np_options *options);
void np_current_clear(np_current *current);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_current, np_current_clear)
