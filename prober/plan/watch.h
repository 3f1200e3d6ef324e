/* The pings that look for queues while a round's flows run, and what they saw. */
#pragma once

#include "prober/plan/draft.h"

/* Units outside the watched node ping only this many landmarks, the first ones. */
#define NP_OUTER_LANDMARKS 3

/* A unit this full may have a queue of its own, so that a slow ping says nothing of where it is. */
#define NP_BLINDING 0.8

typedef struct {
    uint32_t unit;
    uint32_t port; /* which pings for it */
} np_pinger;

typedef enum {
    NP_WATCH_SHUFFLE,
    NP_WATCH_RATIONED, /* a shuffle in which the processors let only some send */
    NP_WATCH_REPLAY,
    NP_WATCH_GAUGE,
} np_watch_kind;

typedef struct {
    np_watch_kind kind;
    uint32_t node;
    uint32_t first_flow, end_flow;

    /* The node's children, landmarks first; then, for a gauge, its ancestors' other children. */
    GArray *pingers;
    uint32_t landmarks, members, first_ping;
} np_watch;

/* Once the round's flows are all planned: chooses the pingers, and adds their pings. */
void np_watch_add(np_draft *draft, np_watch watch);

typedef struct {
    np_survey *survey;
    const np_draft *draft;
    const np_logged_round *round;
    const bool *unexplained; /* by flow */
    const np_watch *watch;
    const np_pinger *pingers;

    /* By pinger. */
    bool *near;       /* a row each, with a column for each landmark */
    double *fullness; /* of the fullest lane from its port up to its unit's link */
    uint32_t *part;   /* of the members only */
    uint32_t part_count;
} np_sighting;

/* Edits the sketch by what each watch of a round saw. */
void np_watch_read(const np_draft *draft, const np_logged_round *round);

/* replay.c: the load on each lane. Free with g_free. */
double *np_round_loads(const np_tree *tree, const np_logged_round *round);

/* replay.c: for each flow, whether every lane of its path had less than this share of its capacity
 * in use, so that nothing known held it back. Free with g_free. */
bool *np_round_unexplained(const np_survey *survey, const np_logged_round *round, double share);

/* split.c: whether the members were seen on both sides of a full link. */
bool np_shows_parts(const np_sighting *seen);

/* split.c: makes a candidate of each part, if there are several. Returns whether the search starts
 * afresh among them. */
bool np_split(const np_sighting *seen);

/* shuffle_watch.c and gauge_watch.c: the readers of each kind of watch. */
void np_shuffle_seen(const np_sighting *seen);
void np_gauge_seen(const np_sighting *seen);
