/* The RDMA port of this process, set up as NCCL would. */
#pragma once

#include "engines/control.h"
#include <infiniband/verbs.h>

/* How to reach a port. Hosts of one cluster share a byte order, so it travels as it is. */
typedef struct {
    union ibv_gid gid;
    uint16_t lid, mtu;
} np_port_address;

typedef struct {
    char name[IBV_SYSFS_NAME_MAX + 8];
    struct ibv_context *context;
    struct ibv_pd *domain;
    uint8_t number, gid_index, service_level, traffic_class;
    uint16_t pkey_index;
    bool roce, routed;
    double tick_seconds; /* of the NIC's clock; 0 if completions carry no time */
    uint64_t tick_mask;
    np_port_address address;
} np_rdma_port;

extern np_rdma_port np_port;

/* `name` is like "mlx5_0" or "mlx4_0:2". It also moves the process to the NIC's processors, so that
 * memory which is touched later lies on the NIC's NUMA node. */
bool np_port_open(const char *name);
void np_port_describe(np_facts *facts);

/* With a new flow label, and so on RoCE a new path. */
struct ibv_ah_attr np_port_path_to(const np_port_address *peer);

/* Zeroed memory that the NIC may use, for as long as the process lives. */
struct ibv_mr *np_port_memory(size_t bytes, unsigned access);

/* Keeps the reason for np_library_failure, for this thread. Returns false. */
bool np_port_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same for a call that has set errno, with the remedy if there is one. */
bool np_port_refuses(const char *what);
