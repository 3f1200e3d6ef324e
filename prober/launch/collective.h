/* Times real collectives on the engine of np_agents_start, and checks their values. */
#pragma once

#include "prober/engine.h"
#include "prober/wire/collective.h"

typedef struct {
    np_collective_kind kind;
    const uint32_t *hosts; /* in rank order; with NCCL each has a rank on every rail */
    uint32_t host_count;
    uint64_t bytes; /* of the whole buffer, as nccl-tests counts; rounded to whole floats a rank */
    uint32_t warm_ups, iterations;
    double max_seconds; /* for all of them, after which it fails; 0: no limit */

    /* Results. Times are of one iteration, on the slowest rank. */
    uint32_t ranks;
    double mean_us, p50_us, p95_us, p99_us;
    double algorithm_gbit, bus_gbit;
    uint64_t wrong_values;
} np_collective_trial;

/* "all-reduce", ...; indexed by np_collective_kind, and ends with NULL. */
extern const char *const np_collective_kind_names[];

/* A lost host or a broken pair is an error that names it. */
NP_CHECKED np_status np_agents_collective(np_engine *engine, np_collective_trial *trial,
                                          np_error *err);
