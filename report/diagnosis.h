/* Answers "why is my job slow?" from what is stored and what the user adds. */
#pragma once

#include "placer/place.h"
#include "report/findings.h"
#include "report/inspector.h"

/* Everything is borrowed. */
typedef struct {
    const np_matrix *matrix;
    const GPtrArray *runs; /* np_run: the snapshot's and those of earlier ones, each once */

    const np_placement *landed; /* where the job runs; NULL if that is not known */
    const np_placement *best;   /* where it could run; NULL with no job, or if it fits nowhere */
    bool sizes_known;           /* so the predicted step can be held against a timed one */
    uint32_t data_host;         /* or NP_NONE */

    const GArray *phases;              /* np_timed_phase; may be NULL */
    double queued_s, preempted_s;      /* NaN where unknown; phases of these kinds count instead */
    const np_inspector_log *inspector; /* may be NULL */
} np_case;

/* By host: whether it is in the job; all are if that is not known. Free with g_free. */
bool *np_case_involved(const np_case *facts);

np_findings *np_diagnose(const np_case *facts);
