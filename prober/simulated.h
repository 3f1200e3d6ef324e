/* A fabric on paper behind the engine's interface, to try the prober at sizes that cannot be
 * rented. Flows get max-min fair shares, and a full lane delays the pings that cross it. */
#pragma once

#include "matrix/fabric.h"
#include "prober/engine.h"

typedef struct {
    uint64_t seed;
    double noise;        /* the standard deviation of each sample, as a share of it */
    double tenant_links; /* the share of the uplinks that other tenants use in any one round */
    double tenant_share; /* the most of such a link that they take */
    double stray_pings;  /* the share that slip through a queue, or else wait where there is none */
    uint32_t ecmp_ways;  /* parts of each uplink, one of which a stream is hashed to; 0: one */
    bool level_latency;  /* idle round trips are the same however long the path */
    bool no_queues;      /* full lanes drop packets and delay nothing, as policers do */
    double shared_gbit;  /* what a processor that all hosts share can move; 0: there is none */
    double stream_gbit;  /* the most that one stream gets; 0: no limit */
    double burst_seconds; /* of sending at full rate, after which a port gets a quarter; 0: never */
} np_simulation;

typedef struct np_simulated np_simulated;

/* The first member of np_simulated, which may be changed between rounds. */
struct np_simulated {
    np_engine engine;
    np_fabric *fabric;
    np_simulation settings;
    uint32_t loaded_rounds;
    uint64_t pings;

    /* Called before each round; may be NULL. */
    void (*before_round)(np_simulated *self, void *data);
    void *data;

    bool *cut;              /* for each port, that its packets vanish */
    bool *stalls;           /* for each port, that only small packets pass */
    GHashTable *pair_limit; /* see np_simulated_limit_pair */
    double *sent_seconds;   /* by each port */
};

/* Copies the fabric. Close its `engine`. */
np_simulated *np_simulated_new(const np_fabric *fabric, const np_simulation *settings);

/* Holds flows from one host to another down to this rate; 0 makes them fail. */
void np_simulated_limit_pair(np_simulated *self, uint32_t from, uint32_t to, double gbit);
