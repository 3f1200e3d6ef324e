/* In random traffic a flow that stays under one switch stands out: it is not slowed when the others
 * are. That holds for a narrow uplink, which slows nearly all that cross it, and for a hashed one,
 * which slows those that collide. It needs no queue, and a round in which nothing was slowed gives
 * no votes. */
#include "prober/infer/votes.h"

#include "base/statistics.h"
#include <math.h>
#include <string.h>

#define SURE 0.99           /* no round is taken to slow crossing flows more surely than this */
#define INSIDE_PRIOR 0.03   /* the chance that chance alone slows a flow */
#define PRIOR_FLOWS 20      /* that this guess counts for */
#define ROUND_PRIOR_FLOWS 2 /* that the mean of all rounds counts for, in each */
#define FLOWS_SCANNED 64
#define FLOWS_FOR_A_LEVEL 4
#define ABOVE_LEVEL 1.5 /* flows that share a link seldom differ by more */
#define SORTED 1024

static const np_share *share(const np_comparisons *on, guint i)
{
    return &g_array_index(on->shares, np_share, i);
}

static double stream_gbit(const np_share *flow)
{
    return flow->gbit / (double)flow->streams;
}

static guint end_of_round(const np_comparisons *on, guint first)
{
    guint end = first;
    while (end < on->shares->len && share(on, end)->round == share(on, first)->round)
        end++;
    return end;
}

/* Flows are compared within a round, since rounds differ in their load. Matched rounds do not, and
 * one in which groups send to their neighbours may rightly have no slowed flow to compare with. */
static guint end_of_batch(const np_comparisons *on, guint first)
{
    guint end = end_of_round(on, first);
    while (on->item_count < on->port_count && share(on, first)->matched && end < on->shares->len &&
           share(on, end)->matched)
        end++;
    return end;
}

/* One direction of an item's own uplink. */
typedef struct {
    double most;          /* that it carried in any round */
    double load, squares; /* in the round at hand */
} uplink;

static void add_round(const np_comparisons *on, guint first, guint end, uplink *uplinks, int sign)
{
    for (guint i = first; i < end; i++) {
        const np_share *flow = share(on, i);
        uplink *ends[] = {&uplinks[2 * on->item[flow->a]], &uplinks[2 * on->item[flow->b] + 1]};
        for (int way = 0; way < 2; way++) {
            ends[way]->load = sign * (ends[way]->load + flow->gbit);
            ends[way]->squares = sign * (ends[way]->squares + flow->gbit * stream_gbit(flow));
            ends[way]->most = fmax(ends[way]->most, ends[way]->load);
        }
    }
}

/* Under max-min fairness a link holds a flow back only if it is full, and that is among its fast
 * flows. TCP shares so unevenly that any with two thirds of their rate counts as one. Unless the
 * round was matched, a misplaced port may have taken a part of the link unseen. */
static bool holds_back(const uplink *link, const np_share *flow, double tolerance)
{
    return link->load >= (1 - tolerance * (flow->matched ? 1 : 2)) * link->most &&
           3 * stream_gbit(flow) > 2 * link->squares / link->load;
}

double np_rate_threshold(const np_comparisons *on)
{
    guint count = MIN(on->shares->len, SORTED);
    g_autofree double *sorted = g_new(double, count + 1);
    for (guint k = 0; k < count; k++) {
        const np_share *flow = share(on, (guint)((uint64_t)k * on->shares->len / count));
        sorted[k] = log(fmin(flow->gbit / flow->lone_gbit, 1));
    }
    np_sort(sorted, count);
    return exp(np_threshold(sorted, count, false));
}

np_rate_model np_rate_model_new(const np_comparisons *on, double threshold)
{
    guint count = on->shares->len;
    np_rate_model model = {on, threshold, g_new0(bool, count + 1),
                           .across = g_new0(float, count + 1)};
    g_autofree uplink *uplinks = g_new0(uplink, 2 * (size_t)on->item_count + 1);
    g_autofree uint32_t *ports = g_new0(uint32_t, on->item_count + 1);
    for (uint32_t port = 0; port < on->port_count; port++)
        ports[on->item[port]]++;

    /* The first pass only finds the most that each uplink carried. */
    for (int judging = 0; judging < 2; judging++) {
        for (guint first = 0, end = 0; first < count; first = end) {
            end = end_of_round(on, first);
            add_round(on, first, end, uplinks, 1);
            for (guint i = first; judging && i < end; i++) {
                const np_share *flow = share(on, i);
                uint32_t items[] = {on->item[flow->a], on->item[flow->b]};
                model.slowed[i] = flow->gbit < threshold * flow->lone_gbit;
                for (uint32_t way = 0; way < 2; way++)
                    model.slowed[i] &=
                        ports[items[way]] == 1 ||
                        !holds_back(&uplinks[2 * items[way] + way], flow, on->usual->tolerance);
                model.slowed_count += model.slowed[i];
            }
            add_round(on, first, end, uplinks, 0);
        }
    }
    return model;
}

void np_rate_model_clear(np_rate_model *model)
{
    g_free(model->slowed);
    g_free(model->across);
}

static bool is_inside(const np_comparisons *on, const np_partition *partition, guint i)
{
    return partition != NULL && partition->block[on->item[share(on, i)->a]] ==
                                    partition->block[on->item[share(on, i)->b]];
}

static bool has_slow_port(const np_comparisons *on, guint i)
{
    return share(on, i)->lone_gbit < (1 - on->usual->tolerance) * on->usual->gbit;
}

/* Flows by whether they are inside a block, and by whether they were slowed. */
typedef struct {
    double flows[2][2];
} table;

static table tabulate(const np_rate_model *model, const np_partition *partition, guint first,
                      guint end)
{
    table counts = {0};
    for (guint i = first; i < end; i++)
        if (!has_slow_port(model->on, i))
            counts.flows[is_inside(model->on, partition, i)][model->slowed[i]]++;
    return counts;
}

static double chance(const double flows[2], double prior, double prior_flows)
{
    return fmin((flows[true] + prior * prior_flows) / (flows[0] + flows[1] + prior_flows), SURE);
}

static double likelihood(const double flows[2], double slowed)
{
    return (flows[true] > 0 ? flows[true] * log(slowed) : 0) +
           (flows[false] > 0 ? flows[false] * log(1 - slowed) : 0);
}

static double gain_of_round(const np_rate_model *model, const np_partition *partition, guint first,
                            guint end)
{
    table counts = tabulate(model, partition, first, end);
    const double *across = counts.flows[false];
    const double *inside = counts.flows[true];
    double all[] = {across[0] + inside[0], across[1] + inside[1]};
    double slowed = chance(across, 0, 1e-9);
    double pooled = chance(all, 0, 1e-9);
    if (pooled <= model->inside)
        return 0;
    return likelihood(inside, model->inside) + likelihood(across, fmax(slowed, model->inside)) -
           likelihood(all, pooled);
}

/* A slow port's flow is slowed only where the other flows' streams get less than its own need. With
 * as many streams as they have, it can be fast by luck unless they get far less. */
static double across_for_slow_port(const np_rate_model *model, const np_partition *partition,
                                   guint first, guint end, guint slow)
{
    const np_comparisons *on = model->on;
    double need = model->threshold * share(on, slow)->lone_gbit / share(on, slow)->streams;
    double flows[2] = {0};
    for (guint i = first; i < MIN(end, first + FLOWS_SCANNED); i++) {
        bool alike = !model->slowed[slow] && share(on, i)->streams <= share(on, slow)->streams;
        if (i != slow && !is_inside(on, partition, i))
            flows[model->slowed[i] &&
                  stream_gbit(share(on, i)) * (alike ? ABOVE_LEVEL : 1) < need]++;
    }
    return chance(flows, 0, ROUND_PRIOR_FLOWS);
}

/* Each flow's chance of being fast, as a product of its round's and its two ends' (iterative
 * proportional fitting). */
static float *fit_chances_by_item(const np_rate_model *model)
{
    const np_comparisons *on = model->on;
    float *fast = g_new0(float, on->shares->len + 1);
    g_autofree float *seen = g_new0(float, 2 * (size_t)on->item_count);
    float *expected = seen + on->item_count;
    for (guint first = 0, end = 0; first < on->shares->len; first = end) {
        end = end_of_batch(on, first);
        float mean = (float)chance(tabulate(model, NULL, first, end).flows[false], 0, 1e-9);
        for (guint i = first; i < end; i++)
            fast[i] = has_slow_port(on, i) ? 0 : 1 - mean;
    }
    for (int sweep = 0; sweep < 4; sweep++) {
        memset(seen, 0, 2 * sizeof *seen * on->item_count);
        for (guint i = 0; i < on->shares->len; i++) {
            uint32_t item = on->item[sweep % 2 ? share(on, i)->a : share(on, i)->b];
            seen[item] += (float)(fast[i] > 0 && !model->slowed[i]);
            expected[item] += fast[i];
        }
        for (guint i = 0; i < on->shares->len; i++) {
            uint32_t item = on->item[sweep % 2 ? share(on, i)->a : share(on, i)->b];
            fast[i] = fast[i] > 0 ? MIN(fast[i] * seen[item] / expected[item], 1) : 0;
        }
    }
    return fast;
}

/* Items whose flows are seldom slowed, such as small racks or all hosts but a slow one, would pass
 * for a block: a flow is fast if both of its ends are. Returns what the blocks gain over that. */
static double gain_beyond_items(const np_rate_model *model, const np_partition *partition)
{
    const np_comparisons *on = model->on;
    g_autofree float *fast = fit_chances_by_item(model);
    double inside[2] = {0};
    double due = 0;
    for (guint i = 0; i < on->shares->len; i++) {
        if (is_inside(on, partition, i) && !has_slow_port(on, i)) {
            inside[model->slowed[i]]++;
            due += MIN(1 - fast[i], SURE);
        }
    }
    if (2 * inside[true] >= due)
        return 0;

    /* The flows across the blocks differ from the expectation too, by about as much in all. */
    return 2 * (likelihood(inside, chance(inside, 0, 1e-9)) -
                likelihood(inside, due / (inside[0] + inside[1])));
}

/* The flows of one round that leave a block, or that enter it. */
typedef struct {
    double flows[2]; /* by whether they were slowed */
    double pace;     /* the sum of their slowdowns */
} boundary;

static boundary *boundary_of(const np_comparisons *on, const np_partition *partition,
                             boundary *boundaries, guint i, uint32_t entering)
{
    uint32_t port = entering ? share(on, i)->b : share(on, i)->a;
    return &boundaries[2 * partition->block[on->item[port]] + entering];
}

static void count_boundaries(const np_rate_model *model, const np_partition *partition, guint first,
                             guint end, boundary *boundaries)
{
    const np_comparisons *on = model->on;
    memset(boundaries, 0, 2 * sizeof *boundaries * partition->block_count);
    for (guint i = first; i < end; i++) {
        for (uint32_t way = 0; way < 2 && !is_inside(on, partition, i) && !has_slow_port(on, i);
             way++) {
            boundary *side = boundary_of(on, partition, boundaries, i, way);
            side->flows[model->slowed[i]]++;
            side->pace += share(on, i)->lone_gbit / share(on, i)->gbit;
        }
    }
}

/* A small block's uplink gives each flow more than a large one's, perhaps more than the threshold.
 * So a flow also counts as slowed if it did little better than those that left its block with it.
 * Their harmonic mean is hardly moved by a few fast ones. */
static void compare_with_blocks(np_rate_model *model, const np_partition *partition,
                                boundary *boundaries)
{
    const np_comparisons *on = model->on;
    for (guint first = 0, end = 0; first < on->shares->len; first = end) {
        end = end_of_batch(on, first);
        count_boundaries(model, partition, first, end, boundaries);
        for (guint i = first; i < end; i++) {
            double threshold = model->threshold;
            for (uint32_t way = 0; way < 2; way++) {
                const boundary *side = boundary_of(on, partition, boundaries, i, way);
                if (side->flows[0] + side->flows[1] >= FLOWS_FOR_A_LEVEL)
                    threshold = fmax(threshold,
                                     ABOVE_LEVEL * (side->flows[0] + side->flows[1]) / side->pace);
            }
            model->slowed[i] = share(on, i)->gbit <
                               fmin(threshold, 1 - on->usual->tolerance) * share(on, i)->lone_gbit;
        }
    }
}

/* Where a block's other flows left it unhindered, its uplink was not full, and a fast flow of its
 * says nothing. */
static double across_for(const np_rate_model *model, const np_partition *partition,
                         boundary *boundaries, guint i, double in_round)
{
    double across = in_round;
    for (uint32_t way = 0; partition != NULL && !model->slowed[i] && way < 2; way++) {
        boundary others = *boundary_of(model->on, partition, boundaries, i, way);
        others.flows[false] -= !is_inside(model->on, partition, i) && !has_slow_port(model->on, i);
        if (2 * others.flows[false] > others.flows[true] + FLOWS_FOR_A_LEVEL)
            across = fmin(across, chance(others.flows, in_round, ROUND_PRIOR_FLOWS));
    }
    return across;
}

double np_rate_fit(np_rate_model *model, const np_partition *partition)
{
    const np_comparisons *on = model->on;
    g_autofree boundary *boundaries = g_new0(boundary, 2 * (size_t)on->item_count);
    if (partition != NULL && model->threshold < 1 - on->usual->tolerance)
        compare_with_blocks(model, partition, boundaries);
    table all = tabulate(model, partition, 0, on->shares->len);
    model->inside = chance(all.flows[true], INSIDE_PRIOR, PRIOR_FLOWS);
    double mean = chance(all.flows[false], 0, ROUND_PRIOR_FLOWS);
    double gain = 0;
    for (guint first = 0, end = 0; first < on->shares->len; first = end) {
        end = end_of_batch(on, first);
        double in_round =
            chance(tabulate(model, partition, first, end).flows[false], mean, ROUND_PRIOR_FLOWS);
        if (partition != NULL)
            count_boundaries(model, partition, first, end, boundaries);
        for (guint i = first; i < end; i++) {
            double across = has_slow_port(on, i)
                                ? across_for_slow_port(model, partition, first, end, i)
                                : in_round;
            model->across[i] = (float)across_for(model, partition, boundaries, i, across);
        }
        gain += gain_of_round(model, partition, first, end);
    }
    if (partition == NULL || gain <= 0 || 2 * model->inside > mean)
        return 0;

    /* A port that is known to be fast has no way of its own to be slowed. */
    bool plain_ports =
        on->item_count == on->port_count && model->threshold >= 1 - on->usual->tolerance;
    for (guint i = 0; plain_ports && i < on->shares->len; i++)
        plain_ports = share(on, i)->proven;
    return plain_ports ? gain : fmin(gain, gain_beyond_items(model, partition));
}

void np_rate_vote(const np_rate_model *model, GArray *votes)
{
    const np_comparisons *on = model->on;
    for (guint i = 0; i < on->shares->len; i++) {
        double across = model->across[i];
        double ratio =
            model->slowed[i] ? model->inside / across : (1 - model->inside) / (1 - across);
        np_vote vote = {on->item[share(on, i)->a], on->item[share(on, i)->b], logf((float)ratio)};
        g_array_append_vals(votes, &vote, across > model->inside);
    }
}
