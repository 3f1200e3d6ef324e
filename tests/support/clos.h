/* The true wiring of a simulated cluster. It has types and routing of its own, so that a fault in
 * the product's model cannot hide itself. */
#pragma once

#include "matrix/snapshot.h"

#define TEST_TIERS 3
#define TEST_TOP UINT32_MAX /* above a root */

/* A level of switches: leaves, then pods, then regions. The first with no `gbit` is the root. */
typedef struct {
    uint32_t fewest, most; /* the hosts or switches below each, since clusters are rented in part */
    double gbit;           /* of each one's uplink, for each rail below it */
    uint32_t members;      /* the parallel links that streams are hashed over; 0: sprayed */
    double us;             /* what each uplink on its way adds to a round trip */
} test_tier;

typedef enum {
    TEST_RAILS_MEET,      /* a leaf for each rail, and common switches above */
    TEST_RAILS_APART,     /* a whole network for each rail */
    TEST_RAILS_SHARE_ALL, /* all of a host's NICs are on one leaf */
} test_rail_layout;

typedef struct {
    double nic_gbit;
    test_tier tiers[TEST_TIERS];
    uint32_t hosts;
    const uint32_t *racks; /* in place of `hosts`: those of each leaf, and then 0 */
    uint32_t rails;        /* 0: one */
    test_rail_layout layout;
} test_shape;

enum { TEST_UP, TEST_DOWN };

/* A port or a switch, and its link to the node above. */
typedef struct {
    uint32_t above;
    uint32_t tier; /* 0 for a port, 1 for a leaf */
    double gbit[2];
    uint32_t members; /* at least 1 */
    double us;
    bool dead;   /* a port that passes nothing */
    bool stalls; /* a port that passes only small packets */
} test_node;

/* Ports come first, at host * rails + rail. A switch stands before the one above it. */
typedef struct {
    uint32_t hosts, rails, ports, count;
    test_node *nodes;
} test_clos;

/* The seed draws the groups' sizes, and deals the hosts to them. */
test_clos *test_clos_new(const test_shape *shape, uint64_t seed);
void test_clos_free(test_clos *clos);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(test_clos, test_clos_free)

static inline test_node *test_port(const test_clos *clos, uint32_t host, uint32_t rail)
{
    return &clos->nodes[host * clos->rails + rail];
}

static inline test_node *test_leaf(const test_clos *clos, uint32_t host, uint32_t rail)
{
    return &clos->nodes[test_port(clos, host, rail)->above];
}

static inline void test_set_gbit(test_node *node, double gbit)
{
    node->gbit[TEST_UP] = node->gbit[TEST_DOWN] = gbit;
}

/* Hosts h0, h1, ... and nothing else. */
np_snapshot *test_bare_hosts(uint32_t count);

/* The wiring as its owner would declare it, with switches named switch0, switch1, ... */
np_fabric *test_clos_declared(const test_clos *clos);
