/* How much the host's busy TCP connections deliver, and how long they wait for the network. */
#pragma once

#include "engines/control.h"

typedef struct np_connection np_connection;

/* Zeroed is empty. */
typedef struct {
    np_connection *all;
    size_t count;
    unsigned looks;
} np_sockets;

void np_sockets_look(np_sockets *sockets);

/* After looks over `seconds`, adds facts of the device "OWN-ADDRESS PEER-ADDRESS", and frees. */
void np_sockets_finish(np_sockets *sockets, double seconds, np_facts *facts);
