/* A host's GPUs and NICs, as any kind of file describes them. */
#pragma once

#include "base/error.h"
#include <stdint.h>

#define NP_MAX_DEVICES 256 /* of each kind */
#define NP_MAX_CPUS 8192

typedef struct {
    uint32_t index;                   /* the driver's */
    int numa;                         /* -1 where unknown */
    GArray *cpus;                     /* uint32_t, ascending; empty where unknown */
    uint8_t distance[NP_MAX_DEVICES]; /* to each NIC; less is nearer */
} np_gpu_device;

typedef struct {
    char *name;
    bool rdma; /* NCCL_IB_HCA can name it */
} np_nic_device;

typedef struct {
    np_gpu_device gpus[NP_MAX_DEVICES];
    np_nic_device nics[NP_MAX_DEVICES];
    uint32_t gpu_count, nic_count;
} np_devices;

void np_devices_free(np_devices *devices);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_devices, np_devices_free)

/* These fill a zeroed np_devices, and may leave part of it filled on failure. */
NP_CHECKED np_status np_devices_from_nvidia_smi(const char *text, np_devices *devices,
                                                np_error *err);
NP_CHECKED np_status np_devices_from_rocm_smi(const char *text, np_devices *devices, np_error *err);
NP_CHECKED np_status np_devices_from_nccl_xml(const char *text, np_devices *devices, np_error *err);
