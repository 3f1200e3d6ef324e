/* Ports differ by more than a switch hop takes, so a round trip says nothing until each port's own
 * offset is taken off. Offsets are fitted by Huber's weights, which leave stray pings and a
 * minority of near pairs out. What remains is Gaussian about 0, or about minus the gap inside a
 * block. */
#include "prober/infer/votes.h"

#include "base/statistics.h"
#include <math.h>
#include <string.h>

#define SWEEPS 10
#define SETTLED 0.05        /* sigmas; once no offset moves by more, the sweeps end */
#define SAMPLED 255         /* residuals that a sweep's scale is read off */
#define SORTED 2048         /* and that a threshold is chosen from */
#define HUBER 2.0           /* sigmas; costs a Gaussian fit 1% of its efficiency */
#define MAD_TO_SIGMA 1.4826 /* of a Gaussian */
#define RESOLUTION 0.005    /* of a round trip: a finer difference is no switch */
#define LEAST_GAP 1.5       /* sigmas; with enough pairs, any quirk of a host would pass for less */
#define MOST_NEAR 0.95      /* of the pairs; a smaller class above the others is stray pings */
#define CLEAR_GAP 6         /* sigmas, at which noise cannot pass for a gap */
#define TAILS 4.0           /* Student's degrees of freedom; the usual choice for robust fits */

/* Nothing but a shorter path makes a ping fast, while many things make one slow. */
#define MOST_FOR 9.0
#define MOST_AGAINST 5.0

static const np_trip *trip(const np_latency_model *model, guint i)
{
    return &g_array_index(model->on->trips, np_trip, i);
}

static float residual(const np_latency_model *model, guint i)
{
    const np_trip *one = trip(model, i);
    return one->us - model->offset[one->a] - model->offset[one->b];
}

/* `near` marks the trips that the gap applies to, and may be NULL. */
static float misfit(const np_latency_model *model, const bool *near, guint i)
{
    return residual(model, i) + (near != NULL && near[i] ? (float)model->gap : 0);
}

static double resolution(const np_latency_model *model)
{
    double least = INFINITY;
    for (guint i = 0; i < MIN(model->on->trips->len, SAMPLED); i++)
        least = MIN(least, trip(model, i)->us);
    return RESOLUTION * least;
}

static double scale_of(const np_latency_model *model, const bool *near, guint most)
{
    guint count = MIN(model->on->trips->len, most);
    g_autofree double *sizes = g_new(double, count + 1);
    for (guint k = 0; k < count; k++)
        sizes[k] = fabsf(misfit(model, near, (guint)((uint64_t)k * model->on->trips->len / count)));
    return fmax(MAD_TO_SIGMA * np_select(sizes, count, count / 2), resolution(model));
}

/* Each sweep moves the gap, and then every offset half of the way, since both ends move at once. */
static void fit_offsets(np_latency_model *model, const bool *near)
{
    uint32_t ports = model->on->port_count;
    g_autofree float *sums = g_new0(float, 2 * (size_t)ports);
    float *weights = sums + ports;
    bool moving = true;
    for (int sweep = 0; moving && sweep < SWEEPS; sweep++) {
        double sigma = scale_of(model, near, SAMPLED);
        float limit = (float)(HUBER * sigma);
        double gap_sum = 0;
        double gap_weight = 0;
        for (guint i = 0; i < model->on->trips->len; i++) {
            float off = misfit(model, near, i);
            float weight = fabsf(off) > limit ? limit / fabsf(off) : 1;
            const np_trip *one = trip(model, i);
            sums[one->a] += weight * off;
            sums[one->b] += weight * off;
            weights[one->a] += weight;
            weights[one->b] += weight;
            if (near != NULL && near[i]) {
                gap_sum += weight * off;
                gap_weight += weight;
            }
        }
        model->gap -= gap_weight > 0 ? gap_sum / gap_weight : 0;
        moving = fabs(gap_sum) > SETTLED * sigma * gap_weight;
        for (uint32_t port = 0; port < ports; port++) {
            moving |= fabsf(sums[port]) > 2 * SETTLED * sigma * weights[port];
            model->offset[port] += weights[port] > 0 ? sums[port] / weights[port] / 2 : 0;
            sums[port] = weights[port] = 0;
        }
    }
}

/* What is left of the trips once an offset is fitted for each port. */
static double freedom(const np_latency_model *model)
{
    return (double)model->on->trips->len - model->on->port_count - 1;
}

/* A residual that few exceed, to keep stray pings out of means. */
static double ceiling_of(const np_latency_model *model)
{
    guint count = MIN(model->on->trips->len, SAMPLED);
    double sample[SAMPLED];
    for (guint k = 0; k < count; k++)
        sample[k] = residual(model, (guint)((uint64_t)k * model->on->trips->len / count));
    double middle = np_select(sample, count, count * 3 / 5);
    double least = np_select(sample, count, 0);
    return fmin(np_select(sample, count, (size_t)(MOST_NEAR * count)),
                middle + 4 * (middle - least));
}

static void fit_with(np_latency_model *model, const bool *near)
{
    guint count = model->on->trips->len;
    double sums[2] = {0};
    double counts[2] = {0};
    double ceiling = ceiling_of(model);
    for (guint i = 0; i < count; i++) {
        sums[near[i]] += MIN(residual(model, i), ceiling);
        counts[near[i]]++;
    }
    model->gap = counts[0] > 0 && counts[1] > 0 ? sums[0] / counts[0] - sums[1] / counts[1] : 0;
    for (uint32_t port = 0; counts[0] > 0 && port < model->on->port_count; port++)
        model->offset[port] += (float)(sums[0] / counts[0] / 2);
    fit_offsets(model, near);
    model->sigma = scale_of(model, near, 4 * SAMPLED) * sqrt(count / freedom(model));
}

/* Under Student's t with the scale that suits it best, so that a stray ping costs every model about
 * the same. */
static double log_likelihood(const np_latency_model *model, const bool *near)
{
    guint count = model->on->trips->len;
    guint sampled = MIN(count, SORTED);
    double least = resolution(model);
    double variance = pow(scale_of(model, near, SAMPLED), 2);
    for (int step = 0; step < 4; step++) {
        double sum = 0;
        for (guint k = 0; k < sampled; k++) {
            double square = pow(misfit(model, near, (guint)((uint64_t)k * count / sampled)), 2);
            sum += (TAILS + 1) * square / (TAILS + square / variance);
        }
        variance = fmax(sum / sampled, least * least);
    }
    double sum = 0;
    for (guint i = 0; i < count; i++)
        sum += logf(1 + (float)(pow(misfit(model, near, i), 2) / (TAILS * variance)));
    return -(count * log(variance) + (TAILS + 1) * sum) / 2;
}

/* A port whose partners were mostly near gets too small an offset, and then seems near nobody. Its
 * other pairs give that away: they are a whole gap further than far. */
static void lift_offsets(np_latency_model *model, const bool *near)
{
    g_autofree uint32_t *beyond = g_new0(uint32_t, 2 * (size_t)model->on->port_count);
    uint32_t *pairs = beyond + model->on->port_count;
    for (guint i = 0; i < model->on->trips->len; i++) {
        bool is_beyond = !near[i] && fabs(residual(model, i) - model->gap) < model->gap / 3;
        beyond[trip(model, i)->a] += is_beyond;
        beyond[trip(model, i)->b] += is_beyond;
        pairs[trip(model, i)->a] += !near[i];
        pairs[trip(model, i)->b] += !near[i];
    }
    for (uint32_t port = 0; model->gap > CLEAR_GAP * model->sigma && port < model->on->port_count;
         port++)
        if (beyond[port] >= 2 && 8 * beyond[port] > pairs[port])
            model->offset[port] += (float)model->gap;
}

static void start_from(np_latency_model *model, const float *offset)
{
    memcpy(model->offset, offset, model->on->port_count * sizeof *offset);
}

np_latency_model np_latency_model_new(const np_comparisons *on, const float *start)
{
    size_t size = on->port_count * sizeof(float);
    np_latency_model model = {on, g_memdup2(start, size)};
    for (int pass = 0; pass < 2 && on->trips->len > 0; pass++)
        fit_offsets(&model, NULL);
    model.flat_offset = g_memdup2(model.offset, size);
    if (freedom(&model) >= 1)
        model.flat_likelihood = log_likelihood(&model, NULL);
    return model;
}

void np_latency_model_clear(np_latency_model *model)
{
    g_free(model->offset);
    g_free(model->flat_offset);
}

/* The standard deviation of how far the offsets have moved. It is large where the way out of a
 * group is too long and unsteady to tell anything of its inside, as between regions. */
static double drift_from(const np_latency_model *model, const float *start)
{
    double sum = 0;
    double squares = 0;
    uint32_t ports = model->on->port_count;
    for (uint32_t port = 0; port < ports; port++) {
        sum += model->offset[port] - start[port];
        squares += pow(model->offset[port] - start[port], 2);
    }
    return sqrt(fmax(squares / ports - pow(sum / ports, 2), 0));
}

bool np_latency_guess(np_latency_model *model, np_latency_guess_kind kind)
{
    guint trips = model->on->trips->len;
    const float *start = kind == NP_GUESS_ROOTED ? model->on->outward_us : model->flat_offset;
    if (freedom(model) < 1 || start == NULL)
        return false;
    start_from(model, start);
    guint count = MIN(trips, SORTED);
    g_autofree double *sorted = g_new(double, count);
    for (guint k = 0; k < count; k++)
        sorted[k] = residual(model, (guint)((uint64_t)k * trips / count));
    np_sort(sorted, count);
    double ceiling = ceiling_of(model);
    for (guint k = 0; k < count; k++)
        sorted[k] = fmin(sorted[k], ceiling);
    double cut = np_threshold(sorted, count, kind != NP_GUESS_EVEN);
    g_autofree bool *near = g_new0(bool, trips);
    for (guint i = 0; i < trips; i++)
        near[i] = residual(model, i) < cut;
    fit_with(model, near);
    return model->gap > LEAST_GAP * model->sigma &&
           (kind != NP_GUESS_ROOTED || drift_from(model, start) < model->gap / 2);
}

static uint32_t block_of(const np_latency_model *model, const np_partition *partition,
                         uint32_t port)
{
    return partition->block[model->on->item[port]];
}

/* Only the sum of two blocks' gaps can be measured, so each gets half. */
static void balance_two_blocks(np_latency_model *model, const np_partition *partition,
                               const bool *near)
{
    double sums[2] = {0};
    double counts[2] = {0};
    for (guint i = 0; i < model->on->trips->len; i++) {
        uint32_t block = block_of(model, partition, trip(model, i)->a);
        sums[block] += near[i] ? residual(model, i) : 0;
        counts[block] += near[i];
    }
    double lead = counts[0] > 0 && counts[1] > 0 ? sums[0] / counts[0] - sums[1] / counts[1] : 0;
    for (uint32_t port = 0; port < model->on->port_count; port++)
        model->offset[port] += (float)(block_of(model, partition, port) == 0 ? lead : -lead) / 4;
}

double np_latency_fit(np_latency_model *model, const np_partition *partition)
{
    const np_comparisons *on = model->on;
    if (freedom(model) < 1 || model->silent)
        return 0;
    g_autofree bool *near = g_new0(bool, on->trips->len);
    for (guint i = 0; i < on->trips->len; i++)
        near[i] = block_of(model, partition, trip(model, i)->a) ==
                  block_of(model, partition, trip(model, i)->b);
    if (partition->block_count == 2)
        balance_two_blocks(model, partition, near);
    fit_with(model, near);
    if (model->gap < LEAST_GAP * model->sigma) {
        model->gap = 0;
        return 0;
    }

    double gain = log_likelihood(model, near) - model->flat_likelihood;
    lift_offsets(model, near);
    return fmax(gain * freedom(model) / on->trips->len, 0);
}

void np_latency_vote(const np_latency_model *model, GArray *votes)
{
    const np_comparisons *on = model->on;
    for (guint i = 0; model->gap > 0 && !model->silent && i < on->trips->len; i++) {
        double ratio =
            (-residual(model, i) - model->gap / 2) * model->gap / (model->sigma * model->sigma);
        np_vote vote = {on->item[trip(model, i)->a], on->item[trip(model, i)->b],
                        (float)CLAMP(ratio, -MOST_AGAINST, MOST_FOR)};
        g_array_append_val(votes, vote);
    }
}
