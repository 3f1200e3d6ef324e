/* Takes hosts through the steps of one round. A step starts only when every host has ended the one
 * before, so each flow is measured while all others run, and no two clocks need agree. */
#pragma once

#include "prober/launch/cluster.h"

typedef struct {
    np_cluster *cluster;
    np_assignment terms;
    GArray **tasks;             /* np_task, by host; NULL for a host with none */
    GArray *hosts;              /* those with tasks */
    GHashTable *tickets;        /* what tasks have offered, by their id and rank */
    np_message_type quiet_from; /* the first step that waits for the last round's queues to drain */
    double measuring_limit;     /* seconds, past which hosts still at it are lost; 0: none */
} np_steps;

typedef void np_result_taker(void *self, np_message_type step, uint32_t host,
                             const np_result *result);

/* Numbers the round. */
np_steps np_steps_new(np_cluster *cluster, np_assignment terms);
void np_steps_clear(np_steps *steps);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_steps, np_steps_clear)

/* Fills in the peer's address. Add flows before pings. */
void np_steps_add(np_steps *steps, uint32_t host, np_task task);

/* The ticket of a new group of the engine's ranks, for tasks with this id. Borrowed. */
const char *np_steps_ticket(np_steps *steps, uint32_t id, const uint32_t *ranks, size_t count);

/* What that rank of a task has offered, or NULL. Borrowed. */
const char *np_steps_offered(const np_steps *steps, uint32_t id, uint32_t rank);

NP_CHECKED np_status np_steps_run(np_steps *steps, np_result_taker *take, void *self,
                                  np_error *err);
