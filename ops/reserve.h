/* Making placements that are recorded, and may hold their hosts; see records.h. */
#pragma once

#include "ops/occupancy.h"
#include "ops/place.h"
#include "ops/records.h"

extern const np_option_group np_booking_options; /* --reserve, --idempotency-key, --tag */

#define NP_BOOKING_GROUPS NP_PLACE_GROUPS, &np_booking_options, &np_hold_options

/* Whether any option asks for a record. */
bool np_booking_asked(const np_options *options);

/* Whether the search is brief enough to make others wait for it: fast effort, and no huge job. */
bool np_booking_is_quick(const np_options *options);

typedef struct {
    np_network *network;
    const np_options *options; /* NP_BOOKING_GROUPS */
    const char *tenant;
    const char *const *offered; /* the only hosts to choose from; ends with NULL; NULL for all */
    int64_t replaces; /* a placement whose hosts count as free, and whose hold passes to this one */

    /* What finds the hosts, perhaps several times; NULL for np_op_place_on. It may add to
     * `details`, an object whose members join the record. */
    np_status (*place)(void *self, const np_place_setting *setting, np_placed_job **out,
                       cJSON *details, np_error *err);
    void *self;
} np_booking;

/* Places around other jobs' hosts and traffic, and records the result. With --reserve it holds all
 * of the hosts or none. A repeated --idempotency-key gives the first record, in its present state.
 * NP_ENOFIT if nothing fits, and NP_ECONFLICT past the tenant's quota. */
NP_CHECKED np_status np_op_book(np_context *context, const np_booking *booking, cJSON **out,
                                np_error *err);

/* Completes a repair's `options` (NP_BOOKING_GROUPS and np_repair_options) from the record. */
NP_CHECKED np_status np_repair_inherit(const cJSON *record, np_options *options, np_error *err);

/* With those options, to which it adds the hosts that were excluded before, mends a recorded
 * placement, and records the result as a new one. */
NP_CHECKED np_status np_op_book_repair(np_context *context, np_network *network,
                                       const cJSON *record, np_options *options, cJSON **out,
                                       np_error *err);
