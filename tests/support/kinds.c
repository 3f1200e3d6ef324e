#include "tests/support/kinds.h"

#include <string.h>

#define RDMA .unfairness = 0.1, .noise = 0.02, .offset_us = 1, .jitter_us = 0.3, .spikes = 0.01
#define TCP .unfairness = 0.4, .noise = 0.04, .offset_us = 15, .jitter_us = 5, .spikes = 0.02

static const struct {
    const char *name;
    test_shape shape;
    test_conditions conditions;
    bool thin_uplink; /* one leaf has lost three quarters of its cables */
} kinds[] = {
    /* Full bisection in a pod and 7:1 above it. A ping is in another traffic class than RoCE. */
    {"roce",
     {400, {{10, 32, 12800, 32, 2}, {4, 8, 14400, 36, 5.4}}, .rails = 8},
     {RDMA, .leaf_us = 7.2}},
    /* The same with queues that a ping does wait in, and one queue pair a flow, as NCCL opens. */
    {"rail-only",
     {400, {{8, 16, 6400, 16, 2}}, .rails = 8, .layout = TEST_RAILS_APART},
     {RDMA, .streams = 1, .leaf_us = 7.2, .queue_us = 11}},
    /* Adaptive routing, and no oversubscription but for a fault. */
    {"infiniband",
     {400, {{10, 32, 12800, 0, 0.9}}, .rails = 4},
     {RDMA, .leaf_us = 5.6, .queue_us = 4},
     .thin_uplink = true},
    /* Both NICs of a host on one switch, 2:1 above it. */
    {"top-of-rack",
     {200, {{6, 16, 1600, 4, 2}}, .rails = 2, .layout = TEST_RAILS_SHARE_ALL},
     {RDMA, .leaf_us = 7.2, .queue_us = 11}},
    /* Policers, a cap on each connection, other tenants, and a slow first few pings. */
    {"cloud",
     {100, {{6, 24, 800, 8, 13}, {3, 8, 3200, 8, 36}}},
     {TCP, .streams = 16, .stream_gbit = 10, .tenant_links = 0.2, .tenant_share = 0.4,
      .leaf_us = 38, .cold_us = 140}},
    /* Pings tell nothing, idle or loaded. Two leaves overload a pod's link, or nothing could show
     * a pod of two. */
    {"rates-only", {100, {{8, 20, 400}, {3, 6, 600}}}, {TCP}},
    /* Commodity Ethernet with deep buffers. */
    {"deep-queues",
     {25, {{6, 32, 100, 0, 4}, {4, 12, 400, 0, 8}}},
     {TCP, .tenant_links = 0.1, .tenant_share = 0.3, .leaf_us = 30, .queue_us = 1000}},
    /* Racks inside regions that are 30 ms apart. */
    {"regions",
     {25, {{6, 12, 100, 0, 13}, {3, 5, 40, 0, 15000}}},
     {TCP, .streams = 8, .leaf_us = 38, .queue_us = 200}},
    {"flat", {400}, {RDMA, .leaf_us = 7.2, .queue_us = 11}},
};

const char *test_kind_name(size_t index)
{
    return index < G_N_ELEMENTS(kinds) ? kinds[index].name : NULL;
}

static void add_faults(test_network *network, bool thin_uplink)
{
    test_clos *clos = network->clos;
    double nic_gbit = clos->nodes[0].gbit[TEST_UP];
    for (uint32_t i = 0; i <= clos->ports / 500; i++)
        test_set_gbit(&clos->nodes[np_random_below(&network->random, clos->ports)], nic_gbit / 2);
    clos->nodes[np_random_below(&network->random, clos->ports)].dead = clos->ports >= 100;
    test_node *leaf = test_leaf(clos, 0, 0);
    if (thin_uplink)
        test_set_gbit(leaf, leaf->gbit[TEST_UP] / 4);
}

test_network *test_network_of_kind(const char *name, uint32_t hosts, uint64_t seed)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (strcmp(name, kinds[i].name) != 0)
            continue;
        test_shape shape = kinds[i].shape;
        shape.hosts = hosts;
        test_network *network = test_network_new(&shape, &kinds[i].conditions, seed);
        add_faults(network, kinds[i].thin_uplink);
        return network;
    }
    return NULL;
}
