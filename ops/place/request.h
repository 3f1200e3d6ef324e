/* What a caller asks of np_op_place, and how flags, a request's body or a pod's annotation become
 * that. */
#pragma once

#include "matrix/choice.h"
#include "ops/place/job.h"
#include "ops/place/records.h"
#include "ops/place/shape.h"
#include "ops/place/wait.h"
#include "ops/probe/probe.h"

extern const np_option_group np_place_options_group; /* --hosts, --objective, --effort, ... */
extern const np_option_group np_constraint_options;
extern const np_option_group np_probe_first_options; /* --probe */
extern const np_option_group np_booking_options;     /* --reserve, --idempotency-key, --tag */
extern const np_option_group np_repair_options;      /* --migrations, --migrate */

/* For a command's list of groups. np_job_request_read needs the first, and reads the others and
 * np_repair_options where they are declared. */
#define NP_PLACE_GROUPS                                                                            \
    &np_job_options, &np_place_options_group, &np_constraint_options, &np_shape_options,           \
        &np_wait_options, &np_choice_options
#define NP_BOOKING_GROUPS NP_PLACE_GROUPS, &np_booking_options, &np_hold_options
#define NP_PROBE_FIRST_GROUPS &np_probe_first_options, NP_PROBE_GROUPS /* after the others */

typedef enum {
    NP_PLACE_AFRESH,
    NP_PLACE_REPAIR, /* replace those of `running` that are faulty or excluded */
    NP_PLACE_AROUND, /* replace those of `running` that the job can no longer have */
} np_place_mode;

/* Owns its members. Lists of names end with NULL. */
typedef struct {
    np_options *options; /* as they were asked: what texts borrow from, and a record keeps */
    np_described_job job;
    np_place_request search; /* its objective, effort, seed, constraints and torus */
    np_wait_request wait;
    char *tenant;    /* NULL for the caller's, or that of the running job's reservation */
    char **hosts;    /* to choose from, in their given order; NULL for the whole cluster */
    uint32_t *slots; /* for each of those, as their file states them; may be NULL */

    /* Where the figures come from. With neither, they are the cluster's stored ones. */
    np_network *network;
    np_snapshot *probe; /* hosts to measure first */
    bool just_rented;   /* so that no reservation or pool can have them */

    /* A job that has hosts already. */
    np_place_mode mode;
    char **running;    /* in rank order */
    char **spares;     /* the stand-ins that it was given; may be NULL */
    bool owns_running; /* they are free for it, whatever holds them */
    int64_t replaces;  /* its record, whose hold passes to the new one */
    uint32_t migrations;
    bool migrate;

    bool recorded; /* the rest is read only then */
    bool reserve;
    int64_t ttl_s;
    char *key; /* asking again with it gives the first record; may be NULL */
    np_pairs tags;
} np_job_request;

/* Without --hosts, the hosts are those of the context's allocation. */
NP_CHECKED np_status np_job_request_read(const np_context *context, const np_options *options,
                                         np_job_request **out, np_error *err);
void np_job_request_free(np_job_request *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_job_request, np_job_request_free)

/* Sets the hosts to choose from; NULL is the whole cluster. */
void np_job_request_offer(np_job_request *request, const char *const *hosts);

/* Makes the record's hosts the running job's. */
void np_job_request_follow(np_job_request *request, np_place_mode mode, const np_record *record);

/* Whom it places for, unless a running job's reservation says otherwise. */
const char *np_job_request_tenant(const np_context *context, const np_job_request *request);

/* What a record keeps of it: a request's body that needs none of the caller's files. */
NP_CHECKED np_status np_job_request_to_json(const np_job_request *request, cJSON **out,
                                            np_error *err);
