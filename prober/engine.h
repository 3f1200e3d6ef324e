/* All that planning and inference know of a network: "run these at once, and report". Real agents
 * and the simulated fabric both stand behind it. Hosts are numbered as in the probe's snapshot. */
#pragma once

#include "matrix/run.h"

typedef struct {
    uint32_t from, to;
    uint32_t from_rail, to_rail;
} np_route;

typedef struct {
    np_route route;
    uint32_t streams; /* 0: as many as fill the NIC */
    uint64_t bytes;   /* 0: send until the round ends; else exactly this many */

    /* Results. */
    double gbit; /* counted at the receiver while every flow of the round ran; NaN if none */
    double spread;
    double seconds;     /* for `bytes` */
    double retransmits; /* as a share of the segments sent */
    uint32_t flags;     /* NP_SAMPLE_... */
} np_probe_flow;

typedef struct {
    np_route route;
    uint32_t count;

    /* Results: round trips, NaN if none came back. */
    double min_us, p50_us, p95_us, p99_us;
    uint32_t flags;
} np_probe_ping;

/* Pings are sent once the flows are under way, so with flows they give latency under load. */
typedef struct {
    np_probe_flow *flows;
    size_t flow_count;
    np_probe_ping *pings;
    size_t ping_count;

    /* Between these it ends once steady; 0: the engine's own. Flows of an exact size end with their
     * last byte, and a `min_seconds` says that they are long enough to be worth pacing. */
    double min_seconds, max_seconds;
} np_round;

typedef struct np_engine np_engine;

typedef struct {
    /* Takes a bounded time. A lost host or pair shows in the results, and is not an error. */
    np_status (*run)(np_engine *engine, np_round *round, np_error *err);

    /* Why a host no longer takes part, or NULL while it does. Borrowed. */
    const char *(*lost)(const np_engine *engine, uint32_t host);
    void (*close)(np_engine *engine);
} np_engine_ops;

/* The first member of each engine's own struct. */
struct np_engine {
    const np_engine_ops *ops;
    const char *name, *transport;
    uint32_t host_count, rail_count;
    uint32_t streams; /* what a flow that asks for 0 gets; 0 where the engine has no such thing */
    uint32_t gpus;    /* that each host sends from; 0 for none */
};

static inline void np_engine_close(np_engine *engine)
{
    if (engine != NULL)
        engine->ops->close(engine);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_engine, np_engine_close)
