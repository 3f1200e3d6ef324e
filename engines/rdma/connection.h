/* One end of a flow: a reliable queue pair for each stream. */
#pragma once

#include "engines/rdma/port.h"

#define NP_LARGEST_WRITE (1 << 20) /* 10 us at 800 Gbit/s, in which a core can post a hundred */

typedef struct np_connection np_connection;

/* Registers the memory that all connections write from and to. */
bool np_connections_start(void);

/* Each stream holds `depth` writes, whose ends go to `cq`. */
np_connection *np_connection_new(uint32_t streams, uint32_t depth, struct ibv_cq *cq);
void np_connection_free(np_connection *connection);

/* What the other end needs. Free it. */
char *np_connection_ticket(const np_connection *connection);
bool np_connection_join(np_connection *connection, const char *other_ticket);

bool np_connection_write(np_connection *connection, uint32_t stream, uint32_t bytes, uint64_t id);
