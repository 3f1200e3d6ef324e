/* What NCCL's Inspector plugin logged of a job's collectives. A collective ends for all ranks at
 * once, so the rank that spent the least time in it came last, and that time is the transfer's. */
#pragma once

#include "base/error.h"
#include <stdint.h>

/* One process of the job. */
typedef struct {
    char *host;
    double pid;
    uint32_t collectives, late; /* that others logged too; those in which they waited for it */
    double seconds, waited_s;   /* that the others spent in those, and waited for it */
} np_inspected_rank;

/* One communicator's large collectives of one kind, between hosts. */
typedef struct {
    char *name;
    uint32_t ranks, nodes;
    GPtrArray *hosts; /* borrowed names, each once; no NULL ends them */
    GArray *bus_gbit; /* double, of each collective */
} np_inspected_group;

typedef struct {
    GPtrArray *ranks, *groups; /* np_inspector_finish counts the first, and fills the second */
    GHashTable *by_name, *collectives;
} np_inspector_log;

np_inspector_log *np_inspector_new(void);
void np_inspector_free(np_inspector_log *log);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_inspector_log, np_inspector_free)

/* Adds a file, which has an object on each line. A job that still runs may have torn the last. */
NP_CHECKED np_status np_inspector_add(np_inspector_log *log, const char *text, np_error *err);

/* Fails if there is no collective. */
NP_CHECKED np_status np_inspector_finish(np_inspector_log *log, np_error *err);
