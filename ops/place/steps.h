/* The steps of np_op_place, for the files that hold them. */
#pragma once

#include "ops/place/occupancy.h"
#include "ops/place/request.h"
#include "ops/place/result.h"

typedef struct {
    np_context *context;
    const np_job_request *request;
    np_placed_job *placed;
    cJSON *asked; /* np_job_request_to_json, if it is recorded */

    /* The request, on one network. */
    np_network *network;
    np_place_request search;
    char **running; /* the request's, as the network spells them; may be NULL */
    uint32_t *offered;
    uint32_t unknown_count;    /* of the listed hosts that the network lacks */
    const char *first_unknown; /* the request's */
    np_occupancy occupancy;
} np_placing;

/* search.c */

/* Sets the offered hosts up for this network, and describes the job as it would run on them. */
NP_CHECKED np_status np_placing_describe(np_placing *work, np_network *network, np_job_spec *out,
                                         np_error *err);

/* The same, and makes the job. */
NP_CHECKED np_status np_placing_prepare(np_placing *work, np_network *network, np_error *err);

/* Reads what reservations and pools leave. */
NP_CHECKED np_status np_placing_look_around(np_placing *work, np_error *err);

/* Looks around, and replaces the placement with a new one. It takes no lock. */
NP_CHECKED np_status np_placing_search(np_placing *work, np_error *err);
void np_placing_drop_placement(np_placed_job *placed);

/* confirm.c */

/* Probes, searches, confirms the placement's links, and stores the snapshot. */
NP_CHECKED np_status np_placing_probe(np_placing *work, np_error *err);

/* hold.c */

/* Makes the record the whole result, if the request's key has been used. */
NP_CHECKED np_status np_placing_replay(np_placing *work, np_error *err);

/* After looking around: refuses a hold past the quota, or in place of one that has ended. */
NP_CHECKED np_status np_placing_admit(np_placing *work, int64_t *replaced_until, np_error *err);

/* Records the placement. A reservation whose hosts were taken meanwhile is searched for again. */
NP_CHECKED np_status np_placing_record(np_placing *work, np_error *err);
