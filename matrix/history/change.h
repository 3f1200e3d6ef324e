/* One thing that is not as it was, as `diff` and `check` report it. */
#pragma once

#include "matrix/snapshot.h"

typedef enum { NP_CHANGE_HOST, NP_CHANGE_PAIR, NP_CHANGE_UPLINK } np_change_kind;

/* Indexed by np_change_kind; ends with NULL. */
extern const char *const np_change_kind_names[];

typedef struct {
    np_change_kind kind;
    bool worse;
    np_metric metric;
    double before, after; /* NaN where there is no figure */
    GPtrArray *hosts;     /* names */
    char *text;           /* one line for people */
    double confidence;    /* of one that is not confirmed by a measurement; else 0 */
    int64_t since;        /* 0 where it is not known */
} np_change;

/* An empty array of np_change that frees what its elements hold. */
GArray *np_changes_new(void);

/* `before` and `after` are by np_direction. The direction that moved most is the one reported.
 * `below` is from np_hosts_below; with NULL, it is worked out for this one link. */
void np_changes_add_link(GArray *changes, const np_snapshot *snapshot, const GPtrArray *below,
                         uint32_t link, const double before[2], const double after[2]);
void np_changes_add_pair(GArray *changes, const char *from, const char *to, np_metric metric,
                         double before, double after);

/* `what` completes a sentence that starts with the host's name. */
void np_changes_add_host(GArray *changes, const char *name, bool worse, const char *what);

static inline np_change *np_changes_last(GArray *changes)
{
    return &g_array_index(changes, np_change, changes->len - 1);
}

/* Those that are worse, or else those that are better. */
cJSON *np_changes_to_json(const GArray *changes, bool worse);
