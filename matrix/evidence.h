/* How a snapshot was got, so that an answer claims no more than its measurements support. */
#pragma once

#include "base/json.h"
#include <stdint.h>

/* Zeroed, it says that nothing was loaded: an import, or a probe that recorded no evidence. */
typedef struct {
    bool loaded;        /* flows competed for the links, so a shared one could have shown */
    bool cut_short;     /* the probe stopped with doubts that more rounds would have settled */
    bool unexplained;   /* the fabric fails to explain some of what was measured */
    bool cpu_bound;     /* the hosts' processors set the pace, so the network may be faster */
    bool one_machine;   /* all hosts are one machine, so no network was measured */
    bool burst_credits; /* the instances run on credits, which flatter a short probe */

    /* Flows that were predicted before the fit had seen them, and the median relative error. */
    uint32_t held_out_flows;
    double held_out_error;
} np_evidence;

/* Whether what the fabric lacks is known to be absent. "Flat" and "optimal" need this. */
static inline bool np_evidence_is_conclusive(const np_evidence *evidence)
{
    return evidence->loaded && evidence->held_out_flows > 0 && !evidence->cut_short &&
           !evidence->unexplained && !evidence->cpu_bound && !evidence->one_machine;
}

bool np_evidence_is_empty(const np_evidence *evidence);

/* Members are named as the fields are. A NULL `json` reads as empty evidence. */
cJSON *np_evidence_to_json(const np_evidence *evidence);
NP_CHECKED np_status np_evidence_from_json(const cJSON *json, np_evidence *out, np_error *err);

/* How well it predicted, and then each doubt, with no capital and no full stop. Free with g_free.
 */
char *np_evidence_describe(const np_evidence *evidence);
