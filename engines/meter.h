/* Turns arrivals into a rate, and round trips into percentiles, for every engine. */
#pragma once

#include "prober/wire/message.h"

#define NP_METER_POINTS 256
#define NP_FAST_GBIT 0.8 /* above this, buffers and processors need longer to settle */

typedef struct {
    double time, bytes;
} np_meter_point;

/* How many bytes of one stream had arrived by when. Zeroed is empty. Old points are thinned, so
 * that it covers any length of time. */
typedef struct {
    np_meter_point points[NP_METER_POINTS];
    uint32_t count;
    double spacing;
} np_meter;

/* The bytes since the point before count as having come evenly in between. If the machine has
 * just `held` the counting up, a burst counts towards the pause before it. */
void np_meter_add(np_meter *meter, double time, double total_bytes, bool held);

/* When a thread last looked for arrivals. Zeroed is never. */
typedef struct {
    double looked_at, held_until;
} np_lookout;

/* Notes a look. True if it or one just before came late, so the machine is holding things up. */
bool np_lookout_is_held(np_lookout *lookout, double now);

/* A flow's rate in Gbit/s between two times, given by the engine. */
typedef double np_rate_between(void *flow, double from, double to);

/* Arrivals fade in and out over the window (a Hann window), so it hardly matters on which side of
 * an edge a burst falls, and the rates of flows over one window add up to their link's. */
double np_meter_gbit(const np_meter *meter, double from, double to);

/* How long to skip, and then to measure, for a flow with this round trip and rough rate. */
typedef struct {
    double skip, least, most;
} np_window;

np_window np_window_for(const np_assignment *round, double rtt_seconds, double gbit);

/* Judges a flow whose measuring began at `start`. Fills the result and returns 0 once its rate is
 * steady or its time is up; else returns when to ask again. */
double np_judge_flow(const np_assignment *round, double rtt_seconds, np_rate_between *rate,
                     void *flow, double start, double now, np_result *result);

/* Sorts `seconds`. With none, the result is NP_FAULT_NO_REPLY. */
void np_judge_round_trips(double *seconds, size_t count, np_result *result);
