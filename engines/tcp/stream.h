/* One TCP connection of a round, with a thread of its own. Private to the TCP engine. */
#pragma once

#include "engines/meter.h"
#include "engines/tcp/sockets.h"
#include "engines/timing.h"
#include <stdatomic.h>

typedef enum {
    NP_STREAM_NEW,
    NP_STREAM_CONNECTED,
    NP_STREAM_FLOWING,
    NP_STREAM_ENDED
} np_stream_state;

/* What the streams of a round share. The monitor guards this, and the streams' own state. */
typedef struct {
    const np_station *station;
    const np_assignment *round;
    np_monitor *monitor;
    double go_at, measure_at; /* 0 until then */
    atomic_bool stopping;
} np_crew;

typedef struct {
    np_crew *crew;
    const np_task *task;
    uint32_t index;
    pthread_t thread;
    bool has_thread;
    np_endpoint peer;
    int fd; /* -1 until there is one; closed by the round */

    np_stream_state state;
    np_fault fault;
    double rtt_seconds;       /* while idle */
    double first_at, last_at; /* of arrivals */
    np_lookout lookout;
    np_meter *meter;     /* a receiver's */
    double *round_trips; /* a pinger's */
    uint32_t replies;

    /* Read after the thread has ended. */
    double starved_seconds; /* for which the link stood idle because the thread was not run */
    double busy_share;
} np_stream;

/* The body of a stream's thread. A sender or a pinger dials; the others are given their socket. */
void *np_stream_run(void *argument);

/* Adds a sender's segments to the two sums, and returns its round trip under load. */
double np_stream_count_segments(const np_stream *stream, double *sent, double *sent_again);
