/* The diagnosis of a cluster or of a job on it, as findings or as a page. */
#pragma once

#include "ops/place/current.h"
#include "report/diagnosis.h"

/* --phases, --inspector, --queued, --preempted and --history. */
extern const np_option_group np_diagnose_options;

/* Every group that the call below reads, for a command's list of groups. */
#define NP_DIAGNOSE_GROUPS &np_diagnose_options, &np_current_options, NP_PLACE_GROUPS

typedef struct {
    const char *phases, *inspector; /* paths, or NULL */
    double queued_s, preempted_s;
    uint32_t history;
} np_diagnose_settings;

typedef struct {
    np_diagnose_settings settings;
    np_case facts;
    np_findings *findings;

    /* What the case borrows. */
    np_current current;
    np_placed_job *best;
    GPtrArray *runs;
    GArray *phases;
    np_inspector_log *inspector;
} np_diagnosis;

void np_diagnosis_free(np_diagnosis *diagnosis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_diagnosis, np_diagnosis_free)

/* The best placement is one that the job could get: around other jobs' reservations, and in the
 * pools of its tenant. */
NP_CHECKED np_status np_op_diagnose(np_context *context, const np_options *options,
                                    np_diagnosis **out, np_error *err);

/* Appends the page of netplace report. */
NP_CHECKED np_status np_op_report(np_context *context, const np_options *options, GString *out,
                                  np_error *err);
