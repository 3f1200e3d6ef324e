/* Mends a running job's placement, and moves as few of its ranks as it can. */
#pragma once

#include "placer/place.h"

typedef struct {
    uint32_t position;
    char *from;
    uint32_t to;
    char *reason; /* NULL in a migration */
} np_move;

/* Moves that pay only when they are made together. */
typedef struct {
    GArray *moves; /* np_move */
    double gain;   /* the share of the cost that they save, after the migrations before them */
} np_migration;

typedef struct {
    np_placement *placement; /* after the replacements, and the migrations too if asked */
    GArray *replacements;    /* np_move */
    GArray *migrations;      /* np_migration, best made in this order */
    bool sought, migrated;   /* migrations */

    /* A step's communication on the job's old hosts: as they are, and with those that are replaced
     * and slow uplinks as fast as most. NaN where that is not known, and INFINITY over a dead one.
     */
    double faulty_seconds, sound_seconds;
} np_repair;

typedef struct {
    const char *const *hosts; /* the job's, one name for each position */
    uint32_t migrations;      /* the most to propose */
    bool migrate;             /* and make them */
} np_repair_request;

/* A mended job this much slower than it was before the fault gets migrations proposed unasked. */
#define NP_REPAIR_SETBACK 1.2

/* Replaces the hosts that are gone, unhealthy, slow, excluded or cut off from a peer. Every other
 * rank stays where it is. The job's own hosts may be marked busy, but not `unavailable`. */
NP_CHECKED np_status np_repair_job(np_network *network, const np_place_request *request,
                                   const np_repair_request *repair, np_repair **out, np_error *err);
void np_repair_free(np_repair *repair);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_repair, np_repair_free)

/* np_placement_to_json, with the moves. */
cJSON *np_repair_to_json(const np_repair *repair);

/* Free with g_free. */
char *np_repair_explain(const np_repair *repair);
