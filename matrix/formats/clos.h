/* Folds the cables of a fat tree into the tree that a fabric is. */
#pragma once

#include "matrix/formats/wiring.h"

typedef struct {
    char *name;        /* unique */
    uint32_t adapters; /* how many hosts' ports it has */
} np_clos_switch;

typedef struct {
    uint32_t ends[2]; /* switches */
    double gbit;      /* NaN where unknown */
} np_clos_cable;

/* Adds the switches to `wiring`. For each of them `out` gives the name there of the switch that it
 * became part of, or NULL if it leads to no host. Free with g_ptr_array_unref. */
NP_CHECKED np_status np_clos_fold(const GArray *switches, const GArray *cables, np_wiring *wiring,
                                  GPtrArray **out, np_error *err);
