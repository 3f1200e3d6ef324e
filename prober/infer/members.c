/* A link that is offered no more than its capacity slows nobody, unless a hash puts two streams on
 * one member. So the rounds of single streams are replayed on the model with each number of
 * members, and the number whose rates are distributed most like the measured ones wins. Uplinks of
 * one depth are taken to be built alike. */
#include "prober/infer/members.h"

#include "base/statistics.h"
#include "prober/infer/sharing.h"
#include <math.h>

#define SIMULATED_FLOWS 600 /* for each number of members, so that their mean is good to 1% */
#define MOST_MEMBERS 4096
#define SIGMAS 2
#define FEWEST_HASHED 24 /* flows; the losses of fewer may be one stranger's burst */
#define LOSSLESS_NATS 3  /* odds of twenty to one, as two sigmas give */

static bool is_in_leaf(const np_fabric *fabric, const np_recorded_flow *flow)
{
    return fabric->ports[flow->from].parent == fabric->ports[flow->to].parent;
}

/* Clouds cap each connection below the NIC's rate. */
static double infer_stream_gbit(const np_fit *fit)
{
    g_autoptr(GArray) rates = g_array_new(false, false, sizeof(double));
    for (uint32_t r = 0; r < fit->recording->rounds->len; r++)
        EACH_FLOW (flow, np_recording_round(fit->recording, r))
            if (np_recording_round(fit->recording, r)->kind == NP_ROUND_ONE_STREAM &&
                flow->gbit > 0 && is_in_leaf(fit->tree->fabric, flow))
                g_array_append_vals(rates, &(double){flow->gbit}, 1);
    double gbit = np_quantile((double *)rates->data, rates->len, 0.75);
    bool capped =
        fit->recording->streams > 1 && gbit < (1 - fit->usual.tolerance) * fit->usual.gbit;
    return capped ? fmax(gbit, fit->usual.gbit / fit->recording->streams) : INFINITY;
}

/* A link that was never filled may have a whole port's rate on each member. So may one that fell
 * just short of that, since a hash always leaves some member a little room. */
static void set_members(const np_fit *fit, np_fabric *fabric, uint32_t depth, uint32_t members)
{
    for (uint32_t node = 0; node < fabric->switch_count; node++) {
        np_link *link = &fabric->switches[node].uplink;
        if (fit->tree->nodes[node].depth != depth + 1)
            continue;
        link->members = members;
        double whole = members * fit->usual.gbit;
        for (int way = NP_UP; members > 1 && way <= NP_DOWN; way++)
            if (link->origin != NP_LINK_MEASURED ||
                link->gbit[way] > (1 - fit->usual.tolerance) * whole)
                link->gbit[way] = fmax(link->gbit[way], whole);
    }
}

/* A rate as a share of what the flow's one stream would get alone; 1 if noise could explain it. */
static double share_of(const np_fit *fit, const np_recorded_flow *flow, double gbit)
{
    double share =
        gbit / fmin(np_lone_gbit(fit->tree->fabric, flow->from, flow->to), fit->stream_gbit);
    return share > 1 - fit->usual.tolerance ? 1 : share;
}

/* Strangers' traffic takes from a flow much as a collision does, but it also slows the same pair in
 * a control round just before or after. */
static bool met_strangers(const np_fit *fit, uint32_t r, uint32_t index)
{
    const np_recorded_flow *flow = &np_recording_round(fit->recording, r)->flows[index];
    for (uint32_t near = MAX(r, 1) - 1; near <= r + 1 && near < fit->recording->rounds->len;
         near++) {
        const np_recorded_round *control = np_recording_round(fit->recording, near);
        if (control->kind == NP_ROUND_CONTROL && index < control->flow_count &&
            control->flows[index].from == flow->from && control->flows[index].to == flow->to &&
            share_of(fit, flow, control->flows[index].gbit) < 1 - 1.5 * fit->usual.tolerance)
            return true;
    }
    return false;
}

/* Appends each crossing flow's rate, as a share of what it would get alone. With `model` the rates
 * are predicted. */
static void list_shares(const np_fit *fit, uint32_t depth, const np_fabric *model,
                        np_random *random, GArray *shares)
{
    const np_fabric *fabric = fit->tree->fabric;
    for (uint32_t r = 0; r < fit->recording->rounds->len; r++) {
        const np_recorded_round *round = np_recording_round(fit->recording, r);
        if (round->kind != NP_ROUND_ONE_STREAM || round->depth != depth)
            continue;
        g_autofree double *predicted = g_new0(double, round->flow_count + 1);
        if (model != NULL)
            np_predict_rates(model, fit->stream_gbit, round, random, predicted);
        EACH_FLOW (flow, round) {
            double share =
                share_of(fit, flow, model != NULL ? predicted[flow - round->flows] : flow->gbit);
            if (np_flow_tells(flow) && !is_in_leaf(fabric, flow) && share > 0 &&
                !met_strangers(fit, r, (uint32_t)(flow - round->flows)))
                g_array_append_val(shares, share);
        }
    }
}

typedef struct {
    uint32_t members;
    double distance; /* Wasserstein's, from the measured shares */
    double loss;     /* the mean share that collisions take */
    double variance; /* of a flow's share */
    double spared;   /* the part of the flows that lose nothing */
} candidate;

static candidate try_members(const np_fit *fit, uint32_t depth, uint32_t members,
                             const GArray *measured)
{
    g_autoptr(np_fabric) model = np_fabric_copy(fit->tree->fabric);
    set_members(fit, model, depth, members);
    g_autoptr(GArray) shares = g_array_new(false, false, sizeof(double));
    np_random random = np_random_seeded(fit->recording->seed, members);
    for (guint drawn = 0; drawn < SIMULATED_FLOWS; drawn += measured->len)
        list_shares(fit, depth, model, &random, shares);
    double *sorted = (double *)shares->data;
    np_sort(sorted, shares->len);
    candidate self = {members};
    for (guint i = 0; i < shares->len; i++) {
        guint rank = (guint)((uint64_t)i * measured->len / shares->len);
        self.distance += fabs(sorted[i] - g_array_index(measured, double, rank)) / shares->len;
        self.spared += (double)(sorted[i] == 1) / shares->len;
        self.loss += (1 - sorted[i]) / shares->len;
        self.variance += (1 - sorted[i]) * (1 - sorted[i]) / shares->len;
    }
    self.variance = fmax(self.variance - self.loss * self.loss, 0);
    return self;
}

/* The most flows at a port's rate that an uplink of this depth is known to carry. */
static double widest(const np_fit *fit, uint32_t depth)
{
    double gbit = 0;
    for (uint32_t node = 0; node < fit->tree->fabric->switch_count; node++)
        if (fit->tree->nodes[node].depth == depth + 1)
            gbit = fmax(gbit, fit->tree->fabric->switches[node].uplink.gbit[NP_UP]);
    return fmin(gbit / fit->usual.gbit, MOST_MEMBERS);
}

/* Strangers cannot undo a collision, so whole rounds without a loss speak against a hash. Returns
 * the nats by which they do, where a hash would spare this part of the flows. */
static double lossless_evidence(const np_fit *fit, uint32_t depth, double spared)
{
    const np_fabric *fabric = fit->tree->fabric;
    double evidence = 0;
    uint32_t rounds = 0;
    uint32_t lossless = 0;
    for (uint32_t r = 0; r < fit->recording->rounds->len; r++) {
        const np_recorded_round *round = np_recording_round(fit->recording, r);
        if (round->kind != NP_ROUND_ONE_STREAM || round->depth != depth)
            continue;
        uint32_t flows = 0;
        bool lost = false;
        EACH_FLOW (flow, round) {
            flows += !is_in_leaf(fabric, flow);
            lost |= !is_in_leaf(fabric, flow) && !(share_of(fit, flow, flow->gbit) == 1);
        }
        rounds++;
        lossless += !lost;
        evidence -= lost ? 0 : log(fmax(spared, 0.1)) * flows / 2;
    }
    return evidence - lossless * log(MAX(rounds, 1));
}

/* A few wide members and very many narrow ones lose alike, so of the numbers that fit about as well
 * as the best, the nearest to the usual one wins. */
static candidate choose_members(const np_fit *fit, uint32_t depth, const GArray *measured,
                                candidate usual, double error)
{
    g_autoptr(GArray) tried = g_array_new(false, false, sizeof(candidate));
    double least = usual.distance;
    for (uint32_t members = 2; members <= 4 * usual.members; members += MAX(1, members / 3)) {
        candidate other = try_members(fit, depth, members, measured);
        g_array_append_val(tried, other);
        least = fmin(least, other.distance);
    }
    candidate best = usual;
    double nearest = usual.distance <= least + error ? 0 : INFINITY;
    for (guint i = 0; i < tried->len; i++) {
        candidate other = g_array_index(tried, candidate, i);
        double away = fabs(log((double)other.members / usual.members));
        if (other.distance <= least + error / 2 && away < nearest) {
            best = other;
            nearest = away;
        }
    }
    return best;
}

static uint32_t infer_members(const np_fit *fit, uint32_t depth)
{
    g_autoptr(GArray) measured = g_array_new(false, false, sizeof(double));
    list_shares(fit, depth, NULL, NULL, measured);
    if (measured->len == 0)
        return 0;
    np_sort((double *)measured->data, measured->len);

    /* Members as fast as ports are the usual build, so both answers are held against that. */
    uint32_t usual = (uint32_t)fmax(round(widest(fit, depth)), 2);
    candidate single = try_members(fit, depth, 1, measured);
    candidate hashed = try_members(fit, depth, usual, measured);

    if (lossless_evidence(fit, depth, hashed.spared) > LOSSLESS_NATS)
        return 1;

    /* Colliding flows come in twos, so half of them count as samples. */
    double error = sqrt(hashed.variance / (measured->len / 2.0));
    if (hashed.loss - single.loss < SIGMAS * error + fit->usual.tolerance / 4)
        return 0;
    if (single.distance < error / 2)
        return 1;
    candidate best = choose_members(fit, depth, measured, hashed, error);
    if (single.distance + error < best.distance && single.distance < fit->usual.tolerance / 2)
        return 1;
    return best.distance + error < single.distance && measured->len >= FEWEST_HASHED ? best.members
                                                                                     : 0;
}

void np_members_infer(np_fit *fit)
{
    fit->stream_gbit = infer_stream_gbit(fit);
    uint32_t deepest = 0;
    for (uint32_t node = 0; node < fit->tree->fabric->switch_count; node++) {
        deepest = MAX(deepest, fit->tree->nodes[node].depth);
        fit->tree->fabric->switches[node].uplink.members = 0;
    }

    /* From the leaves up, since a flow across an uplink also crosses those below it. */
    for (uint32_t depth = deepest; depth-- > 0;)
        set_members(fit, fit->tree->fabric, depth, infer_members(fit, depth));
}
