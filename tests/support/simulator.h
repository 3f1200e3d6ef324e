/* A cluster on paper behind the engine's interface, to try the prober on fabrics that cannot be
 * emulated. It knows nothing of how the prober reasons. */
#pragma once

#include "base/random.h"
#include "prober/engine.h"
#include "tests/support/clos.h"

/* Zeroed, a flawless network that tells nothing but rates. */
typedef struct {
    uint32_t streams;   /* the usual number in a flow; 0: four */
    double stream_gbit; /* the most that one stream gets, as on EC2; 0: no limit */
    double unfairness;  /* the standard deviation of the logarithm of a stream's weight */
    double noise;       /* about the standard deviation of a rate, as a share; most of it is loss */
    double tenant_links;  /* the share of the uplinks' members that others use in any one round */
    double tenant_share;  /* the most of such a member that they take */
    double shared_gbit;   /* what a processor that all hosts share can move; 0: there is none */
    double burst_seconds; /* of sending, after which a port gets a quarter of its rate; 0: never */

    double leaf_us;   /* the least round trip within a leaf; 0: ten */
    double offset_us; /* each port adds up to this much of its own to every round trip */
    double jitter_us; /* the mean of what each ping adds */
    double spikes;    /* the share of pings that add thirty times that */
    double cold_us;   /* what the first pings of a batch add */
    double queue_us;  /* the usual wait at a full link; 0: a policer, or another traffic class */
} test_conditions;

/* All may be changed between rounds. */
typedef struct test_network test_network;
struct test_network {
    np_engine engine;
    test_clos *clos;
    test_conditions conditions;

    /* Called before each round; may be NULL. */
    void (*before_round)(test_network *self, const np_round *round, void *data);
    void *data;

    uint32_t loaded_rounds;
    uint64_t flows, pings;
    double seconds; /* that the rounds would have taken */

    np_random random;
    GHashTable *pair_gbit;
    double *offset_us, *sent_seconds; /* by port */
};

/* Closing its engine frees it too. */
test_network *test_network_new(const test_shape *shape, const test_conditions *conditions,
                               uint64_t seed);
void test_network_free(test_network *network);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(test_network, test_network_free)

/* Holds each flow from one host to another down to this rate; 0 makes them fail. */
void test_limit_pair(test_network *network, uint32_t from, uint32_t to, double gbit);
