/* What the two files of the PostgreSQL back end share. */
#pragma once

#include "sql/backend.h"

/* Advisory locks are named by numbers; 60 bits of a digest make one. */
uint64_t np_postgres_lock_number(const char *kind, const char *name);

NP_CHECKED np_status np_postgres_try_lock(np_store *store, const char *cluster, const char *holder,
                                          np_lock *lock, np_error *err);
