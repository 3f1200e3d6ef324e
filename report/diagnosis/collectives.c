/* Tells a slow GPU from a slow link. Ranks wait for a slow GPU, which itself never waits. A slow
 * link keeps every rank, the last one too. */
#include "base/statistics.h"
#include "base/units.h"
#include "report/diagnosis/layers.h"
#include "report/faults.h"
#include <math.h>

#define FEWEST_COLLECTIVES 10
#define MOSTLY 0.8     /* of ten, which chance gives one of two ranks about once in twenty */
#define SLOW_SHARE 0.5 /* of the NICs' rate; NCCL reaches 0.7 to 0.95 on sound links */

static const np_finding_kind straggler = {NP_LAYER_COMPUTE, NP_PROBLEM, "straggler",
                                          "Its GPU, its data or its share of the work is slow, and "
                                          "not its link. Run dcgmi diag there, or "
                                          "replace the host with netplace repair --exclude."};
static const np_finding_kind in_step = {NP_LAYER_COMPUTE, NP_FINE, "no-straggler"};
static const np_finding_kind too_few = {NP_LAYER_COMPUTE, NP_NO_DATA, "few-collectives",
                                        "Give --inspector the folder with every rank's log."};
static const np_finding_kind slow_collective = {
    NP_LAYER_NETWORK, NP_PROBLEM, "slow-collective",
    "No rank is waited for in that time, so a link is slow or shared. Run netplace check while the "
    "job runs."};

static void find_stragglers(const np_inquiry *inquiry, const GPtrArray *ranks)
{
    guint judged = 0, late = 0;
    for (guint i = 0; i < ranks->len; i++) {
        const np_inspected_rank *rank = ranks->pdata[i];
        judged += rank->collectives >= FEWEST_COLLECTIVES;
        if (rank->collectives < FEWEST_COLLECTIVES || rank->late < MOSTLY * rank->collectives)
            continue;
        late++;
        np_findings_add(inquiry->findings, &straggler, NP_HOSTS(rank->host),
                        "Process %.0f on %s came late to %u of %u collectives. The others spent "
                        "%.0f%% of their time in those waiting for it.",
                        rank->pid, rank->host, rank->late, rank->collectives,
                        100 * rank->waited_s / rank->seconds);
    }
    if (late == 0)
        np_findings_add(inquiry->findings, judged > 0 ? &in_step : &too_few, NULL,
                        "%u of %u ranks logged enough collectives together with others, and none "
                        "of those is waited for.",
                        judged, ranks->len);
}

/* What the usual host of the group could send: a rank uses one NIC. */
static double nic_gbit(const np_inquiry *inquiry, const np_inspected_group *group)
{
    const np_fabric *fabric = inquiry->snapshot->fabric;
    g_autofree double *rates = g_new(double, group->hosts->len);
    size_t count = 0;
    for (guint i = 0; fabric != NULL && i < group->hosts->len; i++) {
        uint32_t host = np_snapshot_find_host(inquiry->snapshot, group->hosts->pdata[i]);
        rates[count] = host != NP_NONE ? np_host_known_gbit(inquiry->facts->matrix, host) : NAN;
        count += !isnan(rates[count]);
    }
    return count > 0 ? np_median(rates, count) *
                           fmin(1, (double)group->ranks / group->nodes / fabric->rail_count)
                     : NAN;
}

void np_diagnose_collectives(const np_inquiry *inquiry)
{
    const np_inspector_log *log = inquiry->facts->inspector;
    if (log == NULL)
        return;
    find_stragglers(inquiry, log->ranks);
    for (guint i = 0; i < log->groups->len; i++) {
        const np_inspected_group *group = log->groups->pdata[i];
        double gbit = np_median((double *)group->bus_gbit->data, group->bus_gbit->len);
        double due = nic_gbit(inquiry, group);
        if (group->bus_gbit->len >= FEWEST_COLLECTIVES && gbit < SLOW_SHARE * due)
            np_findings_add(inquiry->findings, &slow_collective, NULL,
                            "Once all %u ranks have come, the %s moves %s, where their NICs carry "
                            "%s.",
                            group->ranks, group->name, np_quantity(gbit, NP_RATE).text,
                            np_quantity(due, NP_RATE).text);
    }
}
