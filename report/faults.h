/* What is wrong with a cluster's hosts and links, followed from one snapshot to the next. */
#pragma once

#include "matrix/history/change.h"
#include "matrix/matrix.h"
#include "matrix/outliers.h"

typedef struct {
    int64_t snapshot; /* 0: there is no such moment */
    int64_t created;
} np_moment;

typedef struct {
    np_change_kind kind;
    char *text;              /* as it was last seen, like all down to the rates */
    char *group;             /* the switch whose uplink it is, or NULL */
    GPtrArray *hosts;        /* names */
    np_health health;        /* NP_SLOW or worse */
    double gbit, usual_gbit; /* NaN where there is no figure */

    /* Of the snapshots that were read: the last without it, the first and the last with it, and the
     * first without it again. */
    np_moment absent, began, seen, ended;
} np_fault;

/* One line of a chart. */
typedef struct {
    char *chart, *name;
    np_metric metric;
    bool of_pairs;  /* rather than of links */
    GArray *values; /* double, for each moment; NaN where there is none */
} np_trend_line;

typedef struct {
    GArray *moments;   /* np_moment, oldest first */
    GPtrArray *faults; /* np_fault, in the order in which they began */
    GPtrArray *lines;  /* np_trend_line; those of a chart follow one another */
    GHashTable *open;  /* those that have not ended, by what they are of */
    size_t more_pairs; /* the slow pairs of the last snapshot that are not followed */
    size_t skipped;    /* snapshots between the moments that were not read */
    char *host;
} np_fault_log;

/* With a `host`, which may be NULL, the log has only the faults that touch it, and its own rates.
 */
np_fault_log *np_fault_log_new(const char *host);
void np_fault_log_free(np_fault_log *log);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_fault_log, np_fault_log_free)

/* Adds the next snapshot. `history` is what np_baseline_rates takes, and may be empty. */
void np_fault_log_add(np_fault_log *log, const np_matrix *matrix, const GPtrArray *history);

/* Those that last come first, and then the latest to begin. Borrows from the log. */
GPtrArray *np_fault_log_sorted(const np_fault_log *log);

/* Such as "2 hosts and 1 uplink at fault", of the last snapshot. Free with g_free. */
char *np_fault_log_summary(const np_fault_log *log);
cJSON *np_fault_log_to_json(const np_fault_log *log);

/* Of one of np_slow_hosts: the host, or its rail where one alone is slow. Free with g_free. */
char *np_slow_part_name(const np_snapshot *snapshot, const np_outlier *found);

/* Uplinks well below their level's median, as np_outlier elements whose `from` is the switch. */
GArray *np_weak_uplinks(const np_fabric *fabric);

/* The slower direction; NaN for a rate that is only assumed, or a link that leads nowhere. */
double np_link_known_gbit(const np_link *link);

/* A host's rails together, or without wiring its best sampled pair; NaN if neither is known. */
double np_host_known_gbit(const np_matrix *matrix, uint32_t host);
