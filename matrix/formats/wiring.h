/* Builds a fabric from switches and ports that name their parents, in any order. */
#pragma once

#include "matrix/snapshot.h"

#define NP_MAX_SWITCHES (1 << 20)
#define NP_MAX_MEMBERS (1 << 20)
#define NP_TOP "" /* as a parent: the one root above all else */

typedef struct np_wiring np_wiring;

np_wiring *np_wiring_new(void);
void np_wiring_free(np_wiring *wiring);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_wiring, np_wiring_free)

/* A link whose capacity the source does not state. */
np_link np_link_unstated(void);

/* `uplink.parent` is ignored. Every parent that is never added is the same one root; a NULL
 * parent makes a root of its own. Adding a switch again is an error if the parent differs. */
NP_CHECKED np_status np_wiring_add_switch(np_wiring *wiring, const char *name, const char *parent,
                                          np_link uplink, np_error *err);

/* A NULL parent leaves the port unattached. Of two ports for one host and rail, the last counts. */
NP_CHECKED np_status np_wiring_add_port(np_wiring *wiring, uint32_t host, uint32_t rail,
                                        const char *parent, np_link link, np_error *err);

/* Hangs a host below the switches of `path`, the widest first, whose parent is `top`: NP_TOP or
 * NULL. A name that also stands below another parent is a different switch there, as "rack 1" of
 * two rooms is. */
NP_CHECKED np_status np_wiring_add_path(np_wiring *wiring, uint32_t host, const char *top,
                                        const char *const *path, size_t length, np_error *err);

/* Sets the snapshot's fabric, unless there are no ports. Switches with no host below are dropped.
 */
NP_CHECKED np_status np_wiring_build(np_wiring *wiring, np_snapshot *snapshot, np_error *err);
