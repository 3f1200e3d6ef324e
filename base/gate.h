/* Lets a fixed number of threads through at a time, in the order that they came. An unfair one
 * would starve a few requests whenever the server is full. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    GMutex mutex;
    GQueue waiting;
    unsigned free_places;
} np_gate;

void np_gate_init(np_gate *gate, unsigned places);
void np_gate_clear(np_gate *gate);

/* False if no place came free in time. */
bool np_gate_enter(np_gate *gate, double wait_s);
void np_gate_leave(np_gate *gate);
