/* A job as a trace showed it: a mesh of ranks, and what goes along its axes in a step. */
#pragma once

#include "base/json.h"
#include "placer/job/axes.h"

#define NP_MAX_EXCHANGES 32

typedef enum {
    NP_EXCHANGE_TO_NEXT,
    NP_EXCHANGE_TO_PREVIOUS,
    NP_EXCHANGE_ALL_TO_ALL,
    NP_EXCHANGE_SHARDS, /* gathers and reduce-scatters, each as half of a ring all-reduce */
    NP_EXCHANGE_ALL_REDUCE,
    NP_EXCHANGE_KINDS,
} np_exchange_kind;

typedef struct {
    np_exchange_kind kind;
    unsigned axes; /* a bit for each of the mesh's, the fastest-varying first */
    double bytes, wrap_bytes, calls;
} np_traced_exchange;

/* What the trace left open. */
typedef struct {
    double other_bytes; /* in groups that do not follow the mesh */
    bool steps_unknown, sends_unknown, groups_guessed;
} np_trace_doubts;

typedef struct {
    np_grid mesh; /* its axes are named after what they carry, which need not be the job's words */
    uint32_t exchange_count;
    np_traced_exchange exchanges[NP_MAX_EXCHANGES];
    np_trace_doubts doubts;
} np_traced_job;

NP_CHECKED np_status np_traced_job_parse(const char *text, np_traced_job *out, np_error *err);
cJSON *np_traced_exchange_to_json(const np_traced_exchange *exchange);
