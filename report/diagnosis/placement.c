#include "base/statistics.h"
#include "base/units.h"
#include "report/diagnosis/layers.h"
#include "report/phases.h"
#include <math.h>

#define WORTH_MOVING 1.2
#define LONG_WAIT_SHARE 0.25 /* of the time spent running */
#define FAR_SHARE 0.6

static const np_finding_kind no_order = {NP_LAYER_PLACEMENT, NP_NO_DATA, "no-order",
                                         "Give the job's hostfile as --order, and its sizes."};
static const np_finding_kind poor = {
    NP_LAYER_PLACEMENT, NP_PROBLEM, "poor-placement",
    "Launch with the hostfile of netplace place, or move a few ranks with netplace repair."};
static const np_finding_kind broken = {NP_LAYER_PLACEMENT, NP_PROBLEM, "unusable-host",
                                       "Replace it with netplace repair."};
static const np_finding_kind unproven = {
    NP_LAYER_PLACEMENT, NP_NO_DATA, "unchecked-placement",
    "Run netplace check while the job runs, or netplace probe once it has ended."};
static const np_finding_kind good = {NP_LAYER_PLACEMENT, NP_FINE, "good-placement"};
static const np_finding_kind no_rival = {NP_LAYER_PLACEMENT, NP_NOTICE, "no-alternative",
                                         "Add hosts, or lift a constraint."};
static const np_finding_kind long_queue = {
    NP_LAYER_PLACEMENT, NP_NOTICE, "long-queue",
    "A looser placement may start sooner: netplace place weighs that against an expected wait."};
static const np_finding_kind short_queue = {NP_LAYER_PLACEMENT, NP_FINE, "short-queue"};
static const np_finding_kind no_queue = {
    NP_LAYER_PLACEMENT, NP_NO_DATA, "no-queue-time",
    "Give --queued and --preempted, or such rows in --phases."};
static const np_finding_kind preempted = {
    NP_LAYER_PLACEMENT, NP_PROBLEM, "preempted",
    "Checkpoint more often, or use capacity that cannot be taken back."};
static const np_finding_kind far_data = {NP_LAYER_PLACEMENT, NP_PROBLEM, "far-from-data",
                                         "Place the job with --near, or copy the data closer."};
static const np_finding_kind near_data = {NP_LAYER_PLACEMENT, NP_FINE, "near-data"};
static const np_finding_kind no_data_host = {
    NP_LAYER_PLACEMENT, NP_NO_DATA, "no-data-distance",
    "Probe the data's host with the others, and name it as --near."};

/* Returns whether there is any. */
static bool blame_unusable_hosts(const np_inquiry *inquiry)
{
    bool any = false;
    for (uint32_t i = 0; i < inquiry->facts->landed->host_count; i++) {
        const np_host *host = np_snapshot_host(inquiry->snapshot, inquiry->facts->landed->hosts[i]);
        any |= host->health > NP_SLOW;
        if (host->health > NP_SLOW)
            np_findings_add(inquiry->findings, &broken, NP_HOSTS(host->name),
                            "Node rank %u is on %s, which is %s.", i, host->name,
                            np_health_names[host->health]);
    }
    return any;
}

static void judge_order(const np_inquiry *inquiry)
{
    const np_case *facts = inquiry->facts;
    if (facts->landed == NULL) {
        np_findings_add(inquiry->findings, &no_order, NULL, "Where the job runs is not known.");
        return;
    }
    if (blame_unusable_hosts(inquiry))
        return;
    uint32_t unseen = np_inquiry_unseen_hosts(inquiry);
    double seconds = facts->landed->price.seconds;
    double ratio = facts->best != NULL ? seconds / facts->best->price.seconds : NAN;
    if (isinf(seconds))
        np_findings_add(inquiry->findings, &poor, NULL,
                        "It sends over %u pairs that cannot reach each other.",
                        facts->landed->price.unreachable_pairs);
    else if (facts->best == NULL)
        np_findings_add(inquiry->findings, &no_rival, NULL,
                        "No placement fits now, to compare it with.");
    else if (ratio >= WORTH_MOVING)
        np_findings_add(inquiry->findings, &poor, NULL,
                        "A step's communication takes %.1f times as long as on the best hosts and "
                        "order: %s against %s%s.",
                        ratio, np_quantity(seconds, NP_DURATION).text,
                        np_quantity(facts->best->price.seconds, NP_DURATION).text,
                        facts->sizes_known ? "" : ", at an assumed size");
    else if (unseen > 0)
        np_findings_add(inquiry->findings, &unproven, NULL,
                        "On earlier figures it is as good as any, but the last check could not see "
                        "the links of %u of its hosts.",
                        unseen);
    else if (ratio < 1.005)
        np_findings_add(inquiry->findings, &good, NULL, "No faster placement was found.");
    else
        np_findings_add(inquiry->findings, &good, NULL,
                        "The best placement found is at most %.0f%% faster.",
                        100 * (fmax(ratio, 1) - 1));
}

static void judge_waiting(const np_inquiry *inquiry)
{
    const np_case *facts = inquiry->facts;
    double queued = facts->queued_s;
    double lost = facts->preempted_s;
    double running = NAN;
    if (facts->phases != NULL) {
        double queue_rows = np_phases_covered(facts->phases, NP_SPENT_QUEUE);
        double preempted_rows = np_phases_covered(facts->phases, NP_SPENT_PREEMPTED);
        running = np_phases_covered(facts->phases, NP_SPENT_KINDS) - queue_rows - preempted_rows;
        queued = queue_rows > 0 ? queue_rows : queued;
        lost = preempted_rows > 0 ? preempted_rows : lost;
    }
    if (lost > 0)
        np_findings_add(inquiry->findings, &preempted, NULL, "It lost %s to preemption.",
                        np_quantity(lost, NP_DURATION).text);
    if (isnan(queued))
        np_findings_add(inquiry->findings, &no_queue, NULL, "Its time in the queue is not known.");
    else
        np_findings_add(inquiry->findings,
                        queued <= LONG_WAIT_SHARE * fmax(running, 0) ? &short_queue : &long_queue,
                        NULL, "It waited %s in the queue; its running time is %s.",
                        np_quantity(queued, NP_DURATION).text,
                        np_quantity(running, NP_DURATION).text);
}

/* The median of what a host's cells to the job are, and the best that any host has. */
static void measure_reach(const np_inquiry *inquiry, np_metric metric, double *job, double *best)
{
    g_autofree double *values = g_new0(double, inquiry->snapshot->hosts->len);
    size_t count = 0;
    *best = NAN;
    for (uint32_t host = 0; host < inquiry->snapshot->hosts->len; host++) {
        values[count] =
            np_matrix_cell(inquiry->facts->matrix, metric, inquiry->facts->data_host, host).value;
        *best = metric == NP_BANDWIDTH ? fmax(*best, values[count]) : fmin(*best, values[count]);
        count += inquiry->involved[host] && !isnan(values[count]);
    }
    *job = np_median(values, count);
}

static void judge_data(const np_inquiry *inquiry)
{
    double gbit = NAN, best_gbit = NAN, us = NAN, best_us = NAN;
    if (inquiry->facts->data_host != NP_NONE) {
        measure_reach(inquiry, NP_BANDWIDTH, &gbit, &best_gbit);
        measure_reach(inquiry, NP_LATENCY, &us, &best_us);
    }
    if (isnan(gbit) && isnan(us)) {
        np_findings_add(inquiry->findings, &no_data_host, NULL,
                        "Its distance from its data is not known.");
        return;
    }
    bool far = isnan(gbit) ? best_us < FAR_SHARE * us : gbit < FAR_SHARE * best_gbit;
    const char *name = np_inquiry_name(inquiry, inquiry->facts->data_host);
    np_findings_add(inquiry->findings, far ? &far_data : &near_data, NP_HOSTS(name),
                    "From %s its hosts get %s, with a round trip of %s; the nearest get %s and %s.",
                    name, np_quantity(gbit, NP_RATE).text, np_metric_phrase(NP_LATENCY, us).text,
                    np_quantity(best_gbit, NP_RATE).text,
                    np_metric_phrase(NP_LATENCY, best_us).text);
}

void np_diagnose_placement(const np_inquiry *inquiry)
{
    judge_order(inquiry);
    judge_waiting(inquiry);
    judge_data(inquiry);
}
