/* The adaptive probe: it chooses each round from what the earlier ones showed. docs/probing.md has
 * the method. */
#pragma once

#include "base/progress.h"
#include "matrix/snapshot.h"
#include "prober/engine.h"

typedef struct {
    bool exhaustive;        /* then measure every pair */
    double deadline;        /* by np_clock; 0: none */
    double sustain_seconds; /* then load every NIC this long each way; 0: do not */
    bool shared_machine;    /* some hosts run on one kernel, so the load is raised with care */
    uint64_t seed;

    /* Called after each round; may be NULL. A failure ends the survey. */
    np_status (*after_round)(void *self, np_error *err);
    void *self;
} np_survey_settings;

typedef struct np_survey np_survey;

/* Borrows the engine and `progress`, which may be NULL.  */
np_survey *np_survey_new(np_engine *engine, const np_survey_settings *settings,
                         np_progress *progress);
void np_survey_free(np_survey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_survey, np_survey_free)

/* Before np_survey_run: a topology over the engine's hosts, to check and to take names from. */
void np_survey_declare(np_survey *survey, const np_fabric *declared);

/* The rounds so far. `hosts` names the engine's hosts. */
np_run *np_survey_unfinished(const np_survey *survey, const np_snapshot *hosts);

/* Before np_survey_run: goes on from such a run. Hosts may have come and gone since. */
void np_survey_resume(np_survey *survey, const np_run *run, const np_snapshot *hosts);

/* Finds the hosts that answer, the shared links and every capacity. Running out of time, or being
 * cancelled, is no error. */
NP_CHECKED np_status np_survey_run(np_survey *survey, np_error *err);

/* Whether it stopped before it was done. */
bool np_survey_cut_short(const np_survey *survey);

/* Replaces the snapshot's runs, fabric and evidence with what is known now, sets hosts' health, and
 * appends notes. */
void np_survey_report(const np_survey *survey, np_snapshot *snapshot);

/* The same from a probe's run alone, for a snapshot that has the run's hosts. */
NP_CHECKED np_status np_survey_replay(const np_run *run, np_snapshot *snapshot, np_error *err);

/* After np_survey_run: loads these routes and the shared links that they cross, and retests what
 * falls short. `changed` says whether a placement made before may now be wrong. */
NP_CHECKED np_status np_survey_confirm(np_survey *survey, const np_route *routes, size_t count,
                                       bool *changed, np_error *err);

/* In place of np_survey_run, for watching a known cluster: takes a tree over the engine's hosts and
 * rails as true, and finds the hosts that answer. Links are then numbered as in that fabric. */
NP_CHECKED np_status np_survey_adopt(np_survey *survey, const np_fabric *fabric, np_error *err);

/* Measures ports and uplinks again, both ways, and as many at once as do not disturb each other. A
 * directed link that is not as it was is retested with other partners. */
NP_CHECKED np_status np_survey_remeasure(np_survey *survey, const uint32_t *links, size_t count,
                                         np_error *err);

/* After np_survey_remeasure: the directed link's capacity, which is exactly the old one unless it
 * has clearly changed. NaN if no traffic could fill it. */
double np_survey_directed_link_gbit(const np_survey *survey, uint32_t directed_link);

/* Why a host was given up, or NULL. Borrowed. */
const char *np_survey_fault(const np_survey *survey, uint32_t host);
