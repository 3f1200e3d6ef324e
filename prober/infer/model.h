/* The model that is fitted to a recording, as the steps of inference share it. */
#pragma once

#include "prober/infer/groups.h"

typedef struct {
    uint32_t from, to;
} np_port_pair;

typedef struct {
    const np_recording *recording;
    const np_fabric *known; /* taken as the wiring, and as the rates until refuted; may be NULL */

    np_liveness liveness;
    np_usual_rate usual;
    np_tree *tree;           /* whose fabric has the rates and members that predictions use */
    GArray *divisions;       /* np_division for each switch; NULL with `known` */
    np_capacity *capacities; /* for each directed link */
    double level_gbit[NP_MAX_DEPTH + 1]; /* the usual rate of the links, by height */
    double stream_gbit; /* the most that one stream gets; infinite if it can fill a port */

    GArray *doubted_pairs; /* np_port_pair: short of their links, and not yet retested enough */
    GArray *slow_pairs;    /* and those that stayed so */
} np_fit;
