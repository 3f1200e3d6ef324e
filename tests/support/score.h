/* How far a probe's snapshot is from the true wiring. It reads the snapshot's fields, and calls no
 * code of the product. */
#pragma once

#include "tests/support/clos.h"

/* A group is the two sides that its uplink parts, each of two ports or more, since no measurement
 * can tell where a tree's root is; uplinks in series are one. Networks that do not meet are groups
 * too. Every true group counts, whether or not traffic can fill its uplink, and so does every
 * found one. Only the ports of hosts with a dead or stalling port are left out. */
typedef struct {
    uint32_t groups, missed, invented;
    uint32_t unplaced; /* ports */

    /* Of the groups that match. */
    uint32_t measured;      /* those whose uplink has a measured capacity */
    uint32_t wrong_members; /* hashed for sprayed or the reverse, or more than twice off */
    uint32_t no_members;    /* those that do not say */

    /* The worst, as a share of the true capacity. A floor is wrong only if it is too high. */
    double uplink_error, port_error;

    /* A host is faulty if a port is dead, stalls or has at most 60% of the fastest one's rate. */
    uint32_t blamed, overlooked;
} test_score;

test_score test_score_probe(const test_clos *truth, const np_snapshot *found);
