/* Choosing a job's hosts and their order. Every command, route and library call that places a job
 * does it through np_op_place. */
#pragma once

#include "ops/place/request.h"
#include "ops/place/result.h"

void np_placed_job_free(np_placed_job *placed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_placed_job, np_placed_job_free)

/* Places around other jobs' hosts and traffic, within the tenant's pools. A reservation holds all
 * of its hosts or none. A probe's snapshot is stored even if nothing fits.
 *
 * NP_ENOFIT names the constraint that blocks the job, and NP_ECONFLICT a quota or an ended hold. A
 * context with no store places on the request's network, and is then safe across threads. */
NP_CHECKED np_status np_op_place(np_context *context, const np_job_request *request,
                                 np_placed_job **out, np_error *err);

/* The ten fastest layouts of the request's model, each placed around other jobs. It holds nothing.
 */
NP_CHECKED np_status np_op_plan(np_context *context, const np_job_request *request, cJSON **out,
                                np_error *err);

/* Prices the request's running job where it is, on the request's network. */
NP_CHECKED np_status np_op_price(const np_job_request *request, np_placed_job **out, np_error *err);

/* The network of the context's snapshot, and of the samples that the options choose. */
NP_CHECKED np_status np_place_load(np_context *context, const np_options *options, np_network **out,
                                   np_error *err);

/* `usual`, a network of default samples, unless the options choose others. */
NP_CHECKED np_status np_place_choose_samples(np_network *usual, const np_options *options,
                                             np_network **out, np_error *err);

/* The record, or else the placement with its job. The result borrows from `placed`. */
cJSON *np_placed_job_to_json(const np_placed_job *placed);

/* Free with g_free. */
char *np_placed_job_explain(const np_placed_job *placed);

/* Of a job that has a placement. */
np_ranks np_placed_job_ranks(const np_placed_job *placed);
