/* Keeps pings from overflowing a host's ARP table, which would drop its packets and other programs'
 * too. Linux holds 1,024 neighbours by default, and can drop one that has been idle for 5 s. */
#pragma once

#include "prober/engine.h"

typedef struct np_neighbours np_neighbours;

/* `limits` is each host's gc_thresh3, and is copied. */
np_neighbours *np_neighbours_new(const uint32_t *limits, uint32_t host_count);
void np_neighbours_free(np_neighbours *neighbours);

/* Whether the two ends have met lately. */
bool np_neighbours_know(np_neighbours *neighbours, np_route route, double now);

/* Whether both ends have room for each other at `now`; if so, it is taken. */
bool np_neighbours_admit(np_neighbours *neighbours, np_route route, double now);
