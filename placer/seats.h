/* The wiring inside a host, and what it gives each rank there. */
#pragma once

#include "base/error.h"
#include <stdint.h>

#define NP_MAX_WIRING_BYTES (1 << 20)

typedef struct {
    uint32_t gpu; /* as the driver counts: nvidia-smi, in PCI bus order */
    char *nic;    /* the nearest: a device name, or else a PCI address; NULL where there is none */
    int numa;     /* -1 where unknown */
    char *cores; /* its share of the CPUs near the GPU, as taskset takes them; NULL where unknown */

    /* The same share in hwloc's numbering of hardware threads, which Open MPI uses. */
    uint32_t first_thread, thread_count;
} np_seat;

typedef struct {
    np_seat *seats; /* by local rank */
    uint32_t count;
    char *rdma_devices; /* those nearest to the seats, with commas; NULL where none is named */
} np_seating;

/* `text` is what `nvidia-smi topo -m` or `rocm-smi --showtopo` prints, or NCCL's topology XML. */
NP_CHECKED np_status np_seating_new(const char *text, uint32_t ranks, np_seating **out,
                                    np_error *err);
void np_seating_free(np_seating *seating);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_seating, np_seating_free)
