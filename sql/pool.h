/* A server's connections to its store. A request gets a store of its own that has no connection: it
 * borrows one for each statement, batch or transaction. So a search holds none, and more requests
 * than there are connections can share one commit. Safe across threads. */
#pragma once

#include "sql/store.h"

typedef struct np_pool np_pool;

/* Opens the store as np_store_open does. Up to `size` connections are opened as they are needed. */
NP_CHECKED np_status np_pool_open(const char *location, unsigned size, np_pool **out,
                                  np_error *err);

/* After all of its stores are closed. */
void np_pool_close(np_pool *pool);

/* For one thread at a time. Its calls fail with NP_ESTORE if no connection comes free. */
np_store *np_pool_store(np_pool *pool);
void np_pool_close_store(np_store *store);
