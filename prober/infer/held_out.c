/* Flows that share a link divide it unevenly, and by no rule. So a flow that leaves its leaf is
 * judged by the sum of all that leave with it, and only one that stays is judged by itself. */
#include "prober/infer/held_out.h"

#include "base/statistics.h"
#include "prober/infer/sharing.h"
#include <math.h>

#define DRAWS 8
#define SIGMAS 3

typedef struct {
    double measured, drawn, mean, squares;
    bool disturbed;
} sum;

static uint32_t judged_at(const np_fabric *fabric, const np_recorded_flow *flow)
{
    uint32_t leaf = fabric->ports[flow->from].parent;
    return leaf == fabric->ports[flow->to].parent || leaf == NP_NONE
               ? flow->from
               : np_fabric_uplink(fabric, leaf);
}

static void predict_sums(const np_fit *fit, const np_recorded_round *round, sum *sums)
{
    const np_fabric *fabric = fit->tree->fabric;
    g_autofree double *gbit = g_new(double, round->flow_count + 1);
    for (uint32_t draw = 0; draw < DRAWS; draw++) {
        np_random random = np_random_seeded(fit->recording->seed, draw);
        np_predict_rates(fabric, fit->stream_gbit, round, &random, gbit);
        EACH_FLOW (flow, round)
            sums[judged_at(fabric, flow)].drawn += gbit[flow - round->flows];
        for (sum *one = sums; one < sums + np_fabric_link_count(fabric); one++) {
            one->mean += one->drawn / DRAWS;
            one->squares += one->drawn * one->drawn / DRAWS;
            one->drawn = 0;
        }
    }
}

static void test_round(const np_fit *fit, const np_recorded_round *round, GArray *errors,
                       uint32_t *misses)
{
    const np_fabric *fabric = fit->tree->fabric;
    g_autofree sum *sums = g_new0(sum, np_fabric_link_count(fabric));
    predict_sums(fit, round, sums);
    EACH_FLOW (flow, round) {
        sums[judged_at(fabric, flow)].measured += fmax(flow->gbit, 0);
        sums[judged_at(fabric, flow)].disturbed |= (flow->flags & NP_SAMPLE_CPU_BOUND) != 0;
    }
    EACH_FLOW (flow, round) {
        const sum *one = &sums[judged_at(fabric, flow)];
        double sigma = sqrt(fmax(one->squares - one->mean * one->mean, 0));
        double off = fabs(one->measured - one->mean);
        bool missed = off > 2 * fit->usual.tolerance * one->mean + SIGMAS * sigma;
        if (!(np_lone_gbit(fabric, flow->from, flow->to) > 0) || !(one->mean > 0) ||
            (one->disturbed && missed))
            continue;
        *misses += missed;
        g_array_append_vals(errors, &(double){off / one->mean}, 1);
    }
}

np_held_out np_held_out_test(const np_fit *fit)
{
    np_held_out test = {0};
    g_autoptr(GArray) errors = g_array_new(false, false, sizeof(double));
    for (uint32_t r = 0; r < fit->recording->rounds->len; r++)
        if (np_recording_round(fit->recording, r)->kind == NP_ROUND_HELD_OUT)
            test_round(fit, np_recording_round(fit->recording, r), errors, &test.misses);
    test.flows = errors->len;
    test.error = np_median((double *)errors->data, errors->len);
    return test;
}
