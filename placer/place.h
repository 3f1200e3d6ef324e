/* Chooses a job's hosts and their order together. Hosts are the snapshot's numbers. The same
 * inputs give the same placement on any number of threads, and any number of calls may run at once.
 */
#pragma once

#include "placer/placement.h"

/* NP_ENOFIT names the constraint that blocks the job. */
NP_CHECKED np_status np_place(np_network *network, const np_place_request *request,
                              np_placement **out, np_error *err);

/* Prices `hosts`, one for each position of the job. Constraints and availability play no part. */
NP_CHECKED np_status np_place_price(const np_network *network, const np_place_request *request,
                                    const uint32_t *hosts, np_price *out, np_error *err);

/* How long the job alone keeps a directed link busy in a step. Its price has bytes by link. */
double np_placement_busy_seconds(const np_placement *placement, uint32_t directed_link);

/* Sets the job's compute so that a training step on `hosts` takes the time that was measured there.
 * `job` is the request's. */
NP_CHECKED np_status np_place_calibrate(const np_network *network, const np_place_request *request,
                                        const uint32_t *hosts, double step_seconds, np_job *job,
                                        np_error *err);

/* `hosts` holds the names in rank order. */
cJSON *np_placement_to_json(const np_placement *placement);

/* The decision in a few lines of text. Free with g_free. */
char *np_placement_explain(const np_placement *placement);
