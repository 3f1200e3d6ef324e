/* The tree in the making. Units keep their numbers while it is edited, and new groups get the next
 * ones, so a whole round is read against one tree. A commit numbers them afresh. */
#pragma once

#include "prober/infer/tree.h"

/* What has been tried on a unit. Rounds are counted from 1. */
typedef struct {
    uint32_t parent;     /* a node; NP_NONE for a root, or a port that takes no part */
    uint32_t serial;     /* never changes, and is never 0 */
    uint32_t home;       /* its parent's serial, trials aside */
    uint32_t since;      /* the round after which it came there */
    uint32_t vouched_by; /* the serial of the group behind whose full link it was seen */
    uint8_t tries[2];    /* lone flows of a port, or gauges of a group, by direction */
    bool exhausted;   /* it and its like have sent all that they can out of their parent at once */
    bool asked_twice; /* a port that no group claimed the first time */
    bool sits_out;    /* a port whose own queue spoilt a shuffle */

    /* Groups only. One is a candidate until it is `seen`. */
    bool gone;
    bool on_trial;     /* nothing suggested it but that its members were left over */
    bool leftovers;    /* a trial of all the shorter children of its parent */
    bool seen;         /* behind a full link, with no other group of its height */
    uint32_t asked_at; /* the last round in which it was, while its shorter siblings pinged it */
    uint8_t misses;    /* gauges in a row in which it was not */
    bool maxed[2];     /* it has been offered all that there is, by direction */
    uint8_t trials;    /* proposed among its children */
    uint8_t turns;     /* times that a root has been moved across a link */
    uint8_t shuffles;  /* among its children, in all */
    uint8_t blanks;    /* those that showed nothing, since its children last changed */
    double drawn_gbit; /* its inflow when the first of those ran */
    bool replays;      /* its last shuffle is to be run again, without the fast flows */
    bool showed_parts; /* its last shuffle did */
} np_dossier;

typedef struct {
    uint32_t host_count, rail_count;
    GArray *dossiers;          /* by unit */
    GHashTable *refuted;       /* by the key of a set, how often it showed no link */
    uint32_t serials, planted; /* groups that there have been, and those that a fabric brought */
    bool edited;
} np_sketch;

/* Each rail starts as one root with every port. */
void np_sketch_init(np_sketch *sketch, uint32_t host_count, uint32_t rail_count);
void np_sketch_clear(np_sketch *sketch);

/* Both hold until a group is added. */
static inline np_dossier *np_sketch_unit(const np_sketch *sketch, uint32_t unit)
{
    return &g_array_index(sketch->dossiers, np_dossier, unit);
}

static inline np_dossier *np_sketch_group(const np_sketch *sketch, uint32_t node)
{
    return np_sketch_unit(sketch, sketch->host_count * sketch->rail_count + node);
}

/* Returns the new node. */
uint32_t np_sketch_add(np_sketch *sketch, uint32_t parent);

/* Does nothing if that is below the unit, as two watches of one round may disagree. */
void np_sketch_move(np_sketch *sketch, uint32_t unit, uint32_t parent);

/* Its children go to its parent. Refutations of one set add up, and at this it is not proposed
 * again. */
#define NP_SETTLED 2
void np_sketch_refute(np_sketch *sketch, uint32_t node, uint64_t key, uint32_t weight);
uint32_t np_sketch_refuted(const np_sketch *sketch, uint64_t key);

/* Back to bare roots. */
void np_sketch_forget(np_sketch *sketch);
void np_sketch_join_rails(np_sketch *sketch);

/* Makes a candidate of each switch of a fabric over the same hosts. A fabric of one rail stands for
 * every rail. */
void np_sketch_plant(np_sketch *sketch, const np_fabric *fabric);

/* Drops the absent ports and the groups of one. Capacities are unknown, and switches unnamed. */
np_tree *np_sketch_commit(np_sketch *sketch, const bool *absent, uint32_t round);
