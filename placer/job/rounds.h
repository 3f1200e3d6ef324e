/* Gathers what ranks send as flows between positions. A collective takes one round or several,
 * and each round becomes a phase of the traffic. */
#pragma once

#include "placer/traffic.h"

typedef struct {
    const np_job *job;
    uint32_t rail_count;
    GArray *flows;               /* np_job_flow, in any order and with repeats */
    GArray *meshes;              /* np_mesh */
    double bytes, squared_bytes; /* summed over the connections between hosts */
    uint32_t steps;              /* of one call */
    bool overflowed;
} np_round;

/* Ascending ranks of one group. */
typedef struct {
    const uint32_t *ranks;
    uint32_t count;
} np_ranks;

void np_round_init(np_round *round, const np_job *job, uint32_t rail_count);
void np_round_clear(np_round *round);

void np_round_send(np_round *round, uint32_t from_rank, uint32_t to_rank, double bytes);

/* Each of the group sends `bytes` to each other. */
void np_round_send_all(np_round *round, np_ranks group, double bytes);

/* Moves what was gathered into the flows and meshes of `phase`. False if there is too much. */
bool np_round_finish(np_round *round, uint32_t mesh_from, np_traffic_phase *phase);

/* Cuts a group where its ranks pass into the next `span` ranks: the next host or NVLink domain.
 * The result holds np_ranks. */
GArray *np_ranks_split(np_ranks group, uint32_t span);
