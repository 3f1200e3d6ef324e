/* The way from a stored lease back to its options and its cloud.
 *
 * A lease names commands, files and endpoints. Those in the user's own SQLite file are used again.
 * Anyone could have written those in a shared database, so there they must be given again.
 * A command that may hold a secret is encrypted, and is used again by whoever has the key. */
#pragma once

#include "cloud/cloud.h"
#include "ops/context.h"
#include "sql/leases.h"

/* With a new ID and the cloud's options; not yet saved. */
NP_CHECKED np_status np_lease_begin(const np_cloud *cloud, np_lease **out, np_error *err);

NP_CHECKED np_status np_lease_id_check(const char *id, np_error *err);

/* The fact that names a rented host's lease. */
#define NP_FACT_LEASE "lease"

/* The file in which ssh keeps the keys of a lease's hosts. It may not exist. Free with g_free. */
char *np_lease_host_keys(const char *id);

/* Sets the lease's options, as far as they are declared in `options` and not given. */
NP_CHECKED np_status np_lease_fill_options(const np_context *context, const np_lease *lease,
                                           np_options *options, np_error *err);

/* Refuses, since a wrong place would look like a lease with nothing left in it, unless what comes
 * of `given` and the environment is where the lease was made. Another provider command shows that
 * by listing the lease's instances. */
NP_CHECKED np_status np_lease_open_cloud(const np_context *context, const np_lease *lease,
                                         const np_options *given, np_cloud **out, np_error *err);

/* A lease is marked released before its instances are, and emptied once that has succeeded. */
void np_lease_mark_emptied(np_lease *lease);

/* An instance's hourly price, or NaN. */
double np_lease_price(const np_lease *lease);
