/* One entry of the matrix, and which samples it is taken from. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    NP_CELL_UNKNOWN,
    NP_CELL_UNREACHABLE,
    NP_CELL_INFERRED, /* from the fabric, or from the other direction */
    NP_CELL_IMPORTED,
    NP_CELL_MEASURED,
} np_cell_origin;

/* Indexed by np_cell_origin; ends with NULL. */
extern const char *const np_cell_origin_names[];

typedef struct {
    double value;  /* NaN if unknown or unreachable */
    double spread; /* as a share of the value */
    int64_t at;    /* when its run started; 0 if it comes from the fabric */
    np_cell_origin origin;
} np_cell;

/* Which samples to use, since unlike ones are never mixed. Zeroed takes, for each metric, the
 * newest run's transport, then the most GPUs, then the most streams; and the slowest rail. */
typedef struct {
    const char *transport;
    uint32_t gpus;
    uint32_t streams;
    bool one_rail;
    uint32_t rail;
} np_matrix_choice;
