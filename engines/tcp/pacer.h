/* Decides how much a sender writes at each tick. A short measurement of a near, slow path needs a
 * queue that neither empties nor overflows, and no congestion control gives that in its first
 * milliseconds. */
#pragma once

#include <stdbool.h>

#define NP_TICK_SECONDS 1.5e-3
#define NP_QUEUE_SECONDS 6e-3

typedef struct {
    /* Set by the sender. */
    double segment, rtt_seconds;
    double waiting;    /* bytes not yet acknowledged */
    double delay_back; /* how long acknowledgements wait in other flows' queues */
    bool heard;        /* from the receiver, so that delay is known */

    double rate;            /* bytes a second */
    double lateness;        /* of recent ticks that found the queue empty */
    double starved_seconds; /* for which the link stood idle because a tick was late */
} np_pacer;

/* How many bytes to send now, given those acknowledged since the last tick. */
double np_pacer_tick(np_pacer *pacer, double acknowledged, double elapsed);

/* Whether a flow of this age may be measured. */
bool np_pacer_has_settled(const np_pacer *pacer, double age);

/* The most to write at once. */
double np_pacer_piece(const np_pacer *pacer);
