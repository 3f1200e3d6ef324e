/* Capacities from the sum of the flows over each link, which is steady where single flows are not.
 *
 * The rounds are read in order, with a belief for each directed link. Whatever a link carries, it
 * can carry. It is full if its flows would have been faster by every other link that they cross. A
 * link that is full below its belief several times in a row has become slow, or always was: ports
 * start at the usual rate, so that is also how a slow NIC is found. A second
 * test with the same unproven partner does not count, since either of the two may be the slow one.
 */
#include "prober/infer/capacity.h"

#include "base/statistics.h"
#include <math.h>

#define SIGMAS 4             /* one false shortfall in 30,000 flows */
#define LEAST_TOLERANCE 0.12 /* acknowledgements and framing move a rate by a few percent */
#define MOST_TOLERANCE 0.25  /* beyond this a port is slow, however noisy the run */
#define PEAK_WIDTH 0.15      /* how far below the fastest flows the usual rate is looked for */
#define WAVERING 1.3
#define TESTS_TO_REFUTE 3  /* a rate that a link was seen to carry */
#define TESTS_TO_BELIEVE 2 /* a rate where it had none, or a higher one */

static bool has_usual_streams(const np_recording *recording, const np_recorded_flow *flow)
{
    return flow->streams >= recording->streams;
}

static bool is_fitted(const np_recorded_round *round)
{
    return round->kind != NP_ROUND_HELD_OUT && round->kind != NP_ROUND_CONTROL;
}

/* The highest rate that many flows share. A receiver that was kept waiting counts a backlog, so a
 * few flows read too high. */
static double highest_peak(const double *sorted, size_t count)
{
    size_t many = MIN((size_t)MAX(3, sqrt((double)count) / 2), (count + 1) / 2);
    size_t top = count - 1;
    while (top >= many && sorted[top + 1 - many] < (1 - PEAK_WIDTH) * sorted[top])
        top--;
    return sorted[top + 1 - many];
}

np_usual_rate np_usual_rate_infer(const np_recording *recording)
{
    /* Each port's best rate as a sender, so that thousands of slowed flows hide no peak. */
    uint32_t ports = np_recording_ports(recording);
    g_autofree const np_recorded_flow **best = g_new0(const np_recorded_flow *, ports + 1);
    for (uint32_t r = 0; r < recording->rounds->len; r++)
        EACH_FLOW (flow, np_recording_round(recording, r))
            if (is_fitted(np_recording_round(recording, r)) &&
                flow->gbit > (best[flow->from] != NULL ? best[flow->from]->gbit : 0))
                best[flow->from] = flow;
    g_autoptr(GArray) rates = g_array_new(false, false, sizeof(double));
    for (uint32_t port = 0; port < ports; port++)
        if (best[port] != NULL)
            g_array_append_vals(rates, &(double){best[port]->gbit}, 1);
    if (rates->len == 0)
        return (np_usual_rate){0, LEAST_TOLERANCE};
    np_sort((double *)rates->data, rates->len);
    double peak = highest_peak((double *)rates->data, rates->len);

    /* The best of several samples is too high, so the peak's middle comes from all flows. */
    g_array_set_size(rates, 0);
    size_t bound = 0;
    for (uint32_t r = 0; r < recording->rounds->len; r++)
        EACH_FLOW (flow, np_recording_round(recording, r))
            if (is_fitted(np_recording_round(recording, r)) && has_usual_streams(recording, flow) &&
                fabs(flow->gbit / peak - 1) < PEAK_WIDTH) {
                g_array_append_vals(rates, &(double){flow->gbit}, 1);
                bound += (flow->flags & NP_SAMPLE_CPU_BOUND) != 0;
            }
    double *near = (double *)rates->data;
    if (rates->len == 0)
        return (np_usual_rate){peak, LEAST_TOLERANCE};
    double middle = np_select(near, rates->len, rates->len / 2);

    /* Slowed flows fill the lower side of the peak, so the noise is read off the upper. */
    double sigma = np_select(near, rates->len, (size_t)round(0.84 * (rates->len - 1))) / middle - 1;
    return (np_usual_rate){middle, fmin(fmax(SIGMAS * sigma, LEAST_TOLERANCE), MOST_TOLERANCE),
                           2 * bound > rates->len};
}

/* One directed link in one round. */
typedef struct {
    double load;
    double withheld; /* what its flows could have added, by their other links */
    uint32_t flows;
    uint32_t suspect; /* as in np_capacity */
    bool disturbed;   /* a flow failed or waited for a processor, so the load may be too low */
} usage;

typedef struct {
    const np_tree *tree;
    np_capacity *capacities;
    usage *usages;
    GArray *used; /* the directed links that the round crossed */
    double tolerance;
} filter;

static void add_loads(filter *self, const np_recorded_round *round)
{
    EACH_FLOW (flow, round) {
        uint32_t path[NP_MAX_PATH];
        for (uint32_t k = np_fabric_path(self->tree->fabric, flow->from, flow->to, path);
             k-- > 0;) {
            usage *use = &self->usages[path[k]];
            if (use->flows++ == 0)
                g_array_append_val(self->used, path[k]);
            use->load += fmax(flow->gbit, 0);
            use->disturbed |= !np_flow_tells(flow);
        }
        uint32_t ends[] = {2 * flow->from + NP_UP, 2 * flow->to + NP_DOWN};
        for (int end = 0; end < 2 && round->kind == NP_ROUND_PORTS; end++) {
            const np_capacity *other = &self->capacities[ends[!end]];
            bool proven = (other->given || other->carried_in > 0) && other->dissent == 0;
            self->usages[ends[end]].suspect = proven ? 0 : ends[!end] / 2 + 1;
        }
    }
}

static double utilisation(const filter *self, uint32_t link)
{
    return self->usages[link].load / fmax(self->capacities[link].gbit, self->usages[link].load);
}

/* Credits a flow's headroom to the links that are suspected of withholding it: in a saturation
 * round its fullest uplink, and otherwise its two ports. */
static void add_withheld(filter *self, const np_recorded_flow *flow, bool by_uplinks)
{
    const np_tree *tree = self->tree;
    uint32_t path[NP_MAX_PATH];
    uint32_t length = np_fabric_path(tree->fabric, flow->from, flow->to, path);
    double fullest = 0;
    for (uint32_t k = 0; k < length; k++)
        if (!np_tree_is_port(tree, path[k]))
            fullest = fmax(fullest, utilisation(self, path[k]));
    for (uint32_t k = 0; k < length; k++) {
        if (np_tree_is_port(tree, path[k]) == by_uplinks ||
            (by_uplinks && utilisation(self, path[k]) < (1 - self->tolerance) * fullest))
            continue;
        double headroom = INFINITY;
        for (uint32_t other = 0; other < length; other++) {
            const usage *use = &self->usages[path[other]];
            if (other != k && !np_tree_in_series(tree, path[k], path[other]))
                headroom =
                    fmin(headroom, (self->capacities[path[other]].gbit - use->load) / use->flows);
        }
        self->usages[path[k]].withheld += fmax(headroom, 0);
    }
}

static void agree(np_capacity *capacity, double load, bool full, bool is_port, uint32_t number)
{
    if (!capacity->given && (is_port || full))
        capacity->gbit += (load - capacity->gbit) / ++capacity->samples;
    else if (!capacity->given && capacity->samples == 0)
        capacity->gbit = fmax(capacity->gbit, load);
    capacity->dissent = 0;
    capacity->carried_in = number;
    capacity->full_in = full ? number : capacity->full_in;
}

static void dissent(np_capacity *capacity, double load, bool full, uint32_t needed, uint32_t number)
{
    bool higher = load > capacity->gbit;
    if (capacity->dissent == 0 || (capacity->dissenting_gbit > capacity->gbit) != higher) {
        capacity->dissent = 0;
        capacity->dissenting_gbit = load;
    }
    /* Of the rates that speak for a change, the one nearest to the belief is the surest. */
    capacity->dissenting_gbit = (higher ? fmin : fmax)(capacity->dissenting_gbit, load);
    if (++capacity->dissent >= needed)
        *capacity = (np_capacity){capacity->dissenting_gbit,
                                  number,
                                  full ? number : 0,
                                  number,
                                  capacity->carried_in > 0 ? capacity->gbit : 0,
                                  .samples = full};
}

static void update(filter *self, uint32_t link, uint32_t number)
{
    np_capacity *capacity = &self->capacities[link];
    const usage *use = &self->usages[link];
    bool is_port = np_tree_is_port(self->tree, link);
    bool full = !use->disturbed && use->withheld > self->tolerance * use->load;
    bool wavered = capacity->wavered ||
                   (capacity->full_in > 0 && use->load > WAVERING * capacity->gbit) ||
                   (full && WAVERING * use->load < capacity->gbit);
    bool by_noise = capacity->full_in > 0 && use->load < WAVERING * capacity->gbit;
    bool assumed = !capacity->given && capacity->carried_in == 0;
    if (use->load > (1 + self->tolerance) * capacity->gbit)
        dissent(capacity, use->load, full, is_port || by_noise ? TESTS_TO_BELIEVE : 1, number);
    else if (use->load >= (1 - self->tolerance) * capacity->gbit && use->load > 0)
        agree(capacity, use->load, full, is_port, number);
    else if (full &&
             (capacity->dissent == 0 || use->suspect == 0 || use->suspect != capacity->suspect))
        dissent(capacity, use->load, full,
                assumed && use->suspect == 0 ? TESTS_TO_BELIEVE : TESTS_TO_REFUTE, number);
    capacity->suspect = full ? use->suspect : capacity->suspect;
    capacity->wavered = wavered;
}

static void read_round(filter *self, const np_recorded_round *round, uint32_t number)
{
    add_loads(self, round);

    /* In any other round an unknown link may have slowed the flows. */
    if (round->kind == NP_ROUND_SATURATION || round->kind == NP_ROUND_PORTS ||
        round->kind == NP_ROUND_SUSTAINED)
        EACH_FLOW (flow, round)
            add_withheld(self, flow, round->kind == NP_ROUND_SATURATION);
    for (guint i = 0; i < self->used->len; i++) {
        uint32_t link = g_array_index(self->used, uint32_t, i);
        update(self, link, number);
        self->usages[link] = (usage){0};
    }
    g_array_set_size(self->used, 0);
}

np_capacity *np_capacities_infer(const np_recording *recording, const np_tree *tree,
                                 const np_usual_rate *usual, bool known)
{
    uint32_t count = 2 * np_fabric_link_count(tree->fabric);
    g_autofree usage *usages = g_new0(usage, count + 1);
    g_autoptr(GArray) used = g_array_new(false, false, sizeof(uint32_t));
    filter self = {tree, g_new0(np_capacity, count + 1), usages, used, usual->tolerance};
    for (uint32_t link = 0; link < count; link++) {
        double given = known ? np_fabric_directed_link_gbit(tree->fabric, link) : NAN;
        double assumed = np_tree_is_port(tree, link) ? usual->gbit : 0;
        self.capacities[link] = (np_capacity){given > 0 ? given : assumed, .given = given > 0};
    }
    for (uint32_t r = 0; r < recording->rounds->len; r++)
        if (is_fitted(np_recording_round(recording, r)))
            read_round(&self, np_recording_round(recording, r), r + 1);
    return self.capacities;
}
