/* What keeps a flow from filling its link: streams, the processor, loss, the MTU, GPUDirect. */
#include "base/statistics.h"
#include "matrix/readings.h"
#include "report/diagnosis/layers.h"
#include "report/record.h"
#include <math.h>

#define ONE_STREAM_SHARE 0.6
#define LOSSY_SHARE 0.01

static const np_finding_kind few_streams = {
    NP_LAYER_NETWORK, NP_NOTICE, "too-few-streams",
    "Use several connections a pair: for NCCL over sockets, NCCL_SOCKET_NTHREADS and "
    "NCCL_NSOCKS_PERTHREAD."};
static const np_finding_kind processor = {
    NP_LAYER_NETWORK, NP_NOTICE, "processor-bound",
    "The network may be faster than measured: probe idle hosts, or use RDMA."};
static const np_finding_kind loss = {
    NP_LAYER_NETWORK, NP_NOTICE, "retransmits",
    "A full link drops some packets; if only a few hosts do, look at their NICs' drop counters."};
static const np_finding_kind black_hole = {
    NP_LAYER_NETWORK, NP_PROBLEM, "mtu-black-hole",
    "Find the size that passes with ping -M do -s, and set that MTU on every host."};
static const np_finding_kind failed_test = {
    NP_LAYER_NETWORK, NP_NOTICE, "failed-test",
    "Measure the pair again; until then netplace place keeps the two from being neighbours."};
static const np_finding_kind mixed_mtu = {NP_LAYER_NETWORK, NP_NOTICE, "mixed-mtu",
                                          "Give all hosts the same MTU."};
static const np_finding_kind no_gpudirect = {
    NP_LAYER_NETWORK, NP_PROBLEM, "gpudirect-off",
    "Load nvidia-peermem or use a driver with DMA-BUF, and look for GDRDMA under NCCL_DEBUG=INFO."};

static bool within_job(const np_inquiry *inquiry, const np_recorded_sample *sample)
{
    return inquiry->involved[sample->from] && inquiry->involved[sample->to];
}

/* Holds each single stream's rate against the cell of the same pair. */
static void judge_streams(const np_inquiry *inquiry, const GArray *samples)
{
    const np_matrix *matrix = inquiry->facts->matrix;
    g_autofree double *shares = g_new0(double, samples->len);
    size_t count = 0;
    size_t bound = 0;
    for (guint i = 0; i < samples->len; i++) {
        const np_recorded_sample *sample = &g_array_index(samples, np_recorded_sample, i);
        bound += within_job(inquiry, sample) && (sample->flags & NP_SAMPLE_CPU_BOUND);
        if (sample->streams != 1)
            continue;
        shares[count] =
            sample->value / np_matrix_cell(matrix, NP_BANDWIDTH, sample->from, sample->to).value;
        count += !isnan(shares[count]);
    }
    double share = np_median(shares, count);
    if (share < ONE_STREAM_SHARE)
        np_findings_add(inquiry->findings, &few_streams, NULL,
                        "One stream gets %.0f%% of what %u get together, over %zu pairs.",
                        100 * share, np_matrix_chosen(matrix, NP_BANDWIDTH).streams, count);
    if (bound > 0)
        np_findings_add(inquiry->findings, &processor, NULL, "%zu of %u samples were CPU-bound.",
                        bound, samples->len);
}

/* Only a pair whose cell is still unknown: a later sample may have got through. */
static void judge_failures(const np_inquiry *inquiry, const GArray *samples)
{
    const np_matrix *matrix = inquiry->facts->matrix;
    for (guint i = 0; i < samples->len; i++) {
        const np_recorded_sample *sample = &g_array_index(samples, np_recorded_sample, i);
        bool repeated = i > 0 && sample[-1].from == sample->from && sample[-1].to == sample->to &&
                        sample[-1].flags == sample->flags;
        if (!(sample->flags & NP_SAMPLE_FAILED) || repeated || !within_job(inquiry, sample) ||
            !isnan(np_matrix_cell(matrix, NP_BANDWIDTH, sample->from, sample->to).value))
            continue;
        const char *from = np_inquiry_name(inquiry, sample->from);
        const char *to = np_inquiry_name(inquiry, sample->to);
        if (sample->flags & NP_SAMPLE_STALLED)
            np_findings_add(inquiry->findings, &black_hole, NP_HOSTS(from, to),
                            "From %s to %s small messages pass, and large ones stall.", from, to);
        else
            np_findings_add(inquiry->findings, &failed_test, NP_HOSTS(from, to),
                            "The test from %s to %s failed, so its rate is unknown.", from, to);
    }
}

static void judge_loss(const np_inquiry *inquiry, np_matrix_choice chosen)
{
    g_autoptr(GArray) samples = np_record_by_pair(
        np_record_samples(inquiry->snapshot, inquiry->snapshot->runs, NP_RETRANSMITS, chosen));
    const np_recorded_sample *all = (const np_recorded_sample *)samples->data;
    g_autofree double *shares = g_new0(double, samples->len);
    for (guint first = 0, end = 0; first < samples->len; first = end) {
        size_t count = 0;
        for (; end < samples->len && all[end].from == all[first].from; end++)
            if (!isnan(all[end].value))
                shares[count++] = all[end].value;
        const char *host = np_inquiry_name(inquiry, all[first].from);
        double share = np_median(shares, count);
        if (inquiry->involved[all[first].from] && share > LOSSY_SHARE)
            np_findings_add(
                inquiry->findings, &loss, NP_HOSTS(host),
                "%s sent %.1f%% of its segments again, in the median of %zu lone flows.", host,
                100 * share, count);
    }
}

void np_diagnose_transport(const np_inquiry *inquiry)
{
    np_matrix_choice chosen = np_matrix_chosen(inquiry->facts->matrix, NP_BANDWIDTH);
    g_autoptr(GArray) samples = np_record_by_pair(
        np_record_samples(inquiry->snapshot, inquiry->snapshot->runs, NP_BANDWIDTH, chosen));
    judge_streams(inquiry, samples);
    judge_failures(inquiry, samples);
    judge_loss(inquiry, chosen);
    np_diagnose_mixed_fact(inquiry, NP_FACT_MTU, &mixed_mtu);
    for (uint32_t i = 0; i < inquiry->snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(inquiry->snapshot, i);
        if (inquiry->involved[i] &&
            g_strcmp0(np_pairs_get(&host->facts, NP_FACT_GPUDIRECT), "off") == 0)
            np_findings_add(inquiry->findings, &no_gpudirect, NP_HOSTS(host->name),
                            "%s has GPUDirect RDMA off, so its traffic passes through host memory.",
                            host->name);
    }
}
