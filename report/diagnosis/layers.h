#pragma once

#include "report/diagnosis.h"

/* A diagnosis under way. */
typedef struct {
    const np_case *facts;
    const np_snapshot *snapshot;
    const bool *involved; /* np_case_involved */
    np_findings *findings;
} np_inquiry;

static inline const char *np_inquiry_name(const np_inquiry *inquiry, uint32_t host)
{
    return np_snapshot_host(inquiry->snapshot, host)->name;
}

void np_diagnose_compute(const np_inquiry *inquiry);
void np_diagnose_collectives(const np_inquiry *inquiry);
void np_diagnose_links(const np_inquiry *inquiry);
void np_diagnose_transport(const np_inquiry *inquiry);
void np_diagnose_latency(const np_inquiry *inquiry);
void np_diagnose_placement(const np_inquiry *inquiry);
void np_diagnose_application(const np_inquiry *inquiry);

/* How many of the job's hosts the newest run, if it is a check, neither measured nor watched. */
uint32_t np_inquiry_unseen_hosts(const np_inquiry *inquiry);

/* Names the hosts whose value of a fact differs from the commonest one. */
void np_diagnose_mixed_fact(const np_inquiry *inquiry, const char *fact,
                            const np_finding_kind *kind);
