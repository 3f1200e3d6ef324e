/* The axes that a job's ranks are laid out on. */
#pragma once

#include <stdint.h>

#define NP_MAX_RANKS (1U << 21)
#define NP_MAX_JOB_BYTES 0x1p60

typedef enum {
    NP_AXIS_TENSOR,
    NP_AXIS_CONTEXT,
    NP_AXIS_EXPERT,
    NP_AXIS_DATA,
    NP_AXIS_PIPELINE,
    NP_AXIS_SHARD, /* HSDP's, just inside the data axis, which then counts the replicas */
    NP_AXIS_COUNT,
} np_axis;

/* Fastest-varying first: index = c[0] + size[0] * (c[1] + size[1] * ...). */
typedef struct {
    uint32_t count;
    np_axis axis[NP_AXIS_COUNT];
    uint32_t size[NP_AXIS_COUNT];
} np_grid;
