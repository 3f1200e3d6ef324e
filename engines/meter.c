#include "engines/meter.h"

#include <math.h>
#include <stdlib.h>

#define GBIT_PER_BYTE 8e-9
#define FIRST_WINDOW_BYTES 14600 /* RFC 6928 */
#define SILENCE_SECONDS 1.5
#define LAG_SECONDS 2e-3
#define LATE_SECONDS 4.5e-3
#define BURST_SECONDS 0.015 /* how long the bursts last that follow a late look */
#define LONGEST_HOLD_SECONDS 0.05
#define BURST_RATIO 3
#define EVEN_SPREAD 0.025
#define EVEN_MESSAGES_SPREAD 0.05 /* a library's bytes are counted by the message */
#define UNSTEADY_SPREAD 0.25

static void thin(np_meter *meter)
{
    uint32_t last = meter->count - 1;
    meter->spacing = 2 * (meter->points[last].time - meter->points[0].time) / NP_METER_POINTS;
    meter->count = NP_METER_POINTS / 2;
    for (uint32_t i = 1; i < meter->count; i++)
        meter->points[i] = meter->points[2 * i + 1];
}

/* What a late timer or a busy processor held back arrives in a burst. It belongs to the pause
 * before, which may lie outside the window or count for less in it. */
static bool catches_up(const np_meter *meter, double time, double total_bytes)
{
    const np_meter_point *last = &meter->points[meter->count - 1];
    double pause = last->time - last[-1].time, took = time - last->time;
    return pause < LONGEST_HOLD_SECONDS && took < pause &&
           (total_bytes - last->bytes) * pause >
               BURST_RATIO * (last->bytes - last[-1].bytes) * took;
}

void np_meter_add(np_meter *meter, double time, double total_bytes, bool held)
{
    if (meter->count == NP_METER_POINTS)
        thin(meter);
    /* The newest point moves along until it is far enough from the one before. */
    uint32_t at = meter->count;
    if (at >= 2 && (meter->points[at - 1].time - meter->points[at - 2].time < meter->spacing ||
                    (held && catches_up(meter, time, total_bytes))))
        at--;
    meter->points[at] = (np_meter_point){time, total_bytes};
    meter->count = at + 1;
}

bool np_lookout_is_held(np_lookout *lookout, double now)
{
    if (now > lookout->looked_at + LATE_SECONDS)
        lookout->held_until = now + BURST_SECONDS;
    lookout->looked_at = now;
    return now < lookout->held_until;
}

/* The share of the window's weight that lies before `time`. */
static double weight_before(double time, double from, double to)
{
    double x = fmin(fmax((time - from) / (to - from), 0), 1);
    return x - sin(2 * M_PI * x) / (2 * M_PI);
}

double np_meter_gbit(const np_meter *meter, double from, double to)
{
    double rate = 0;
    for (uint32_t i = 1; i < meter->count && to > from; i++) {
        double end = meter->points[i].time, took = fmax(end - meter->points[i - 1].time, 1e-6);
        if (end > from)
            rate += (meter->points[i].bytes - meter->points[i - 1].bytes) / took *
                    (weight_before(end, from, to) - weight_before(end - took, from, to));
    }
    return rate * GBIT_PER_BYTE;
}

np_window np_window_for(const np_assignment *round, double rtt_seconds, double gbit)
{
    bool fast = gbit > NP_FAST_GBIT;
    double least = !fast ? 0.025 : round->on_engine ? 0.15 : 0.04;

    /* Slow start doubles the first window once a round trip, and takes a few more to settle. */
    double doublings = log2(fmax(gbit / GBIT_PER_BYTE * rtt_seconds / FIRST_WINDOW_BYTES, 1));
    np_window window = {fmax(fast ? least / 3 : 0.003, (4 + doublings) * rtt_seconds),
                        fmax(fmax(least, 6 * rtt_seconds), round->min_seconds)};
    window.most = fmax(window.least, round->max_seconds);
    if (round->max_seconds == 0)
        window.most += round->on_engine ? fmin(3 * window.least, 4) : least;
    return window;
}

/* How far the rates of a window's halves lie apart, as a share of their middle. */
static double spread_of(np_rate_between *rate, void *flow, double from, double to)
{
    double early = rate(flow, from, (from + to) / 2), late = rate(flow, (from + to) / 2, to);
    double whole = rate(flow, from, to);
    double least = fmin(fmin(early, late), whole), most = fmax(fmax(early, late), whole);
    return most > 0 ? (most - least) / (most + least) : 1;
}

/* Flows that share a link trade bandwidth from moment to moment, and their sum is right only over
 * one window. So windows end at set times, which double, and only a very even flow ends early. */
double np_judge_flow(const np_assignment *round, double rtt_seconds, np_rate_between *rate,
                     void *flow, double start, double now, np_result *result)
{
    np_window window = np_window_for(round, rtt_seconds, rate(flow, (start + now) / 2, now));
    start += window.skip;
    /* The bytes of a window's last moment are counted a little later. */
    now -= LAG_SECONDS;
    if (now < start + window.least)
        return start + window.least + LAG_SECONDS + 1e-6;
    double length = now >= start + window.most
                        ? window.most
                        : window.least * exp2(floor(log2((now - start) / window.least)));
    /* The longer it takes, the more of the unsettled beginning is left out. */
    double from = start + (length - window.least) / 3, to = start + length;
    double spread = spread_of(rate, flow, from, to);
    if (spread > (round->on_engine ? EVEN_MESSAGES_SPREAD : EVEN_SPREAD) && length < window.most)
        return start + fmin(2 * length, window.most) + LAG_SECONDS + 1e-6;
    double gbit = rate(flow, from, to);
    if (gbit > 0) {
        result->gbit = gbit;
        result->spread = spread;
        result->flags |= spread > UNSTEADY_SPREAD ? NP_RESULT_UNSTEADY : 0;
    } else if ((gbit = rate(flow, start - SILENCE_SECONDS, now + SILENCE_SECONDS)) > 0) {
        /* It has flowed before, so other flows have starved it for now. */
        result->gbit = gbit;
        result->spread = 1;
        result->flags |= NP_RESULT_UNSTEADY;
    } else if (now < start + SILENCE_SECONDS) {
        return now + LAG_SECONDS + window.least;
    } else {
        result->fault = NP_FAULT_BROKEN;
    }
    return 0;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double rank_us(const double *sorted, size_t count, double share)
{
    return 1e6 * fmax(sorted[(size_t)ceil(share * (double)count) - 1], 0);
}

void np_judge_round_trips(double *seconds, size_t count, np_result *result)
{
    if (count == 0) {
        result->fault = result->fault != NP_FAULT_NONE ? result->fault : NP_FAULT_NO_REPLY;
        return;
    }
    qsort(seconds, count, sizeof *seconds, ascending);
    result->fault = NP_FAULT_NONE;
    result->min_us = 1e6 * fmax(seconds[0], 0);
    result->p50_us = rank_us(seconds, count, 0.50);
    result->p95_us = rank_us(seconds, count, 0.95);
    result->p99_us = rank_us(seconds, count, 0.99);
}
