/* The streams on one member are binomial. That gives the chance that no member of a link holds more
 * than k, and links hash independently, so their chances multiply. The expected finish is the area
 * above the product, which is a staircase in time. */
#include "placer/hashing.h"

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

/* Past this many streams on each member the distribution keeps its shape, and is only stretched. */
#define MOST_PER_MEMBER 64
#define MOST_STEPS 80 /* ten standard deviations of that many */
#define NEGLIGIBLE 1e-9

/* At i: the chance that no member holds more than `first + i` streams. Returns how many steps it
 * takes to become certain; the rest are 1. */
static uint32_t fullest_member_cdf(uint32_t members, double streams, double first,
                                   double cdf[MOST_STEPS])
{
    int sign = 0;
    double k = first + 1, p = 1.0 / members, exactly[MOST_STEPS];
    double chance = k > streams ? 0
                                : exp(lgamma_r(streams + 1, &sign) - lgamma_r(k + 1, &sign) -
                                      lgamma_r(streams - k + 1, &sign) + k * log(p) +
                                      (streams - k) * log1p(-p));
    uint32_t steps = 0;
    for (; steps < MOST_STEPS - 1 && chance * members > NEGLIGIBLE; steps++) {
        exactly[steps] = chance;
        chance *= (streams - k) / (k + 1) / (members - 1);
        k++;
    }
    for (uint32_t i = steps; i < MOST_STEPS; i++)
        cdf[i] = 1;
    double expected_over = 0;
    for (uint32_t i = steps; i-- > 0;) {
        /* Only so many members can be over at once. Where that is one, this is exact. */
        double at_once = fmin(floor(streams / (first + i + 1)), members);
        expected_over += members * exactly[i];
        bool possible = (first + i) * members >= streams && expected_over < at_once;
        cdf[i] = possible ? fmin(pow(1 - expected_over / at_once, at_once), cdf[i + 1]) : 0;
    }
    return steps;
}

/* Just before this time, the chance that all links are done is lower by this factor. */
typedef struct {
    double seconds, factor;
} stair;

/* Adds the stairs of `links` such links, and raises the floor to the soonest that they can end. */
static void add_stairs(GArray *stairs, np_hashed_load load, double links, double *floor_seconds)
{
    double mean = load.streams / load.members;
    *floor_seconds = fmax(*floor_seconds, fmax(mean, fmin(load.streams, 1)) * load.stream_seconds);
    if (load.streams * load.stream_seconds <= *floor_seconds)
        return;
    double streams = fmin(load.streams, (double)MOST_PER_MEMBER * load.members);
    double stretch = sqrt(load.streams / streams), whole = floor(streams), part = streams - whole;
    double first = ceil(whole / load.members), fewer[MOST_STEPS], more[MOST_STEPS] = {0};
    uint32_t steps = fullest_member_cdf(load.members, whole, first, fewer);
    if (part > 0)
        steps = fullest_member_cdf(load.members, whole + 1, first, more);
    double later = 1;
    for (uint32_t i = steps + 1; i-- > 0;) {
        double held = mean + (first + i - streams / load.members) * stretch;
        double sooner = i > 0 ? (1 - part) * fewer[i - 1] + part * more[i - 1] : 0;
        stair step = {held * load.stream_seconds, pow(sooner / later, links)};
        if (step.factor < NEGLIGIBLE)
            *floor_seconds = fmax(*floor_seconds, step.seconds);
        if (step.seconds <= *floor_seconds)
            return;
        g_array_append_val(stairs, step);
        later = sooner;
    }
}

static int later_first(const void *a, const void *b)
{
    double x = ((const stair *)a)->seconds, y = ((const stair *)b)->seconds;
    return (x < y) - (x > y);
}

static double expected_end(GArray *stairs, double floor_seconds)
{
    g_array_sort(stairs, later_first);
    double expected = 0, done = 1;
    for (guint i = 0; i < stairs->len; i++) {
        stair step = g_array_index(stairs, stair, i);
        expected += done * (1 - step.factor) * fmax(step.seconds - floor_seconds, 0);
        done *= step.factor;
    }
    return floor_seconds + expected;
}

static int heavier_first(const void *a, const void *b)
{
    const np_hashed_load *x = a, *y = b;
    if (x->streams != y->streams)
        return x->streams < y->streams ? 1 : -1;
    if (x->stream_seconds != y->stream_seconds)
        return x->stream_seconds < y->stream_seconds ? 1 : -1;
    return (x->members > y->members) - (x->members < y->members);
}

double np_expected_finish(np_hashed_load *loads, size_t count, double floor)
{
    if (count == 0)
        return floor;
    g_autoptr(GArray) stairs = g_array_new(false, false, sizeof(stair));
    qsort(loads, count, sizeof *loads, heavier_first);
    for (size_t first = 0, end = 0; first < count; first = end) {
        g_assert(loads[first].members > 1);
        while (end < count && heavier_first(&loads[first], &loads[end]) == 0)
            end++;
        add_stairs(stairs, loads[first], (double)(end - first), &floor);
    }
    return expected_end(stairs, floor);
}

static np_collision_curve *new_curve(uint32_t members, double links, double balanced,
                                     uint32_t length)
{
    np_collision_curve *curve = g_malloc0(sizeof *curve + length * sizeof(double));
    curve->length = length;
    g_autoptr(GArray) stairs = g_array_new(false, false, sizeof(stair));
    for (uint32_t i = 1; i < length; i++) {
        double streams = np_curve_streams(i), soonest = 0;
        g_array_set_size(stairs, 0);
        add_stairs(stairs, (np_hashed_load){members, streams, members}, links, &soonest);
        double value =
            (1 - balanced) * expected_end(stairs, soonest) + balanced * fmax(streams, members);
        curve->values[i] = fmax(value, curve->values[i - 1]);
    }
    return curve;
}

struct np_collision_curves {
    pthread_mutex_t lock;
    GHashTable *by_key;
};

np_collision_curves *np_collision_curves_new(void)
{
    np_collision_curves *curves = g_new(np_collision_curves, 1);
    pthread_mutex_init(&curves->lock, NULL);
    curves->by_key =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, g_free);
    return curves;
}

void np_collision_curves_free(np_collision_curves *curves)
{
    if (curves == NULL)
        return;
    pthread_mutex_destroy(&curves->lock);
    g_hash_table_unref(curves->by_key);
    g_free(curves);
}

/* Links and streams go by powers of two, so that few curves serve all jobs. */
const np_collision_curve *np_collision_curves_get(np_collision_curves *curves, uint32_t members,
                                                  double links, double balanced,
                                                  double most_streams)
{
    g_assert(members > 1 && links >= 1);
    uint32_t length = 9;
    while (np_curve_streams(length - 1) < fmin(most_streams, INT32_MAX))
        length += 8;
    links = exp2(round(log2(links)));
    double shape[] = {members, links, balanced, length};
    g_autoptr(GBytes) key = g_bytes_new(shape, sizeof shape);
    pthread_mutex_lock(&curves->lock);
    np_collision_curve *curve = g_hash_table_lookup(curves->by_key, key);
    if (curve == NULL) {
        curve = new_curve(members, links, balanced, length);
        g_hash_table_insert(curves->by_key, g_bytes_ref(key), curve);
    }
    pthread_mutex_unlock(&curves->lock);
    return curve;
}

double np_collision_curve_inverse(const np_collision_curve *curve, double value)
{
    uint32_t low = 0, high = curve->length - 1;
    if (value >= curve->values[high])
        return value / curve->values[high] * np_curve_streams(high);
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        *(curve->values[middle] <= value ? &low : &high) = middle;
    }
    double part = (value - curve->values[low]) / (curve->values[high] - curve->values[low]);
    return np_curve_streams(low) + part * (np_curve_streams(high) - np_curve_streams(low));
}
