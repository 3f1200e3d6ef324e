#include "engines/tcp/tcp.h"

#include "engines/tcp/mesh.h"
#include "engines/tcp/pinger.h"
#include "engines/tcp/stream.h"
#include <errno.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HANDSHAKE_SECONDS 5
#define MAX_HANDSHAKES 2048
#define FIRST_BYTES_SECONDS 1.5
#define STALL_SECONDS 10 /* a crowded link can hold a flow in several timeouts running */
#define LOOK_SECONDS 2e-3
#define STARVED_SHARE 0.05
#define BUSY_SHARE 0.9

typedef struct {
    np_stream *streams;
    uint32_t count;
} bundle;

static struct {
    np_monitor monitor;
    np_crew crew;
    bundle *bundles; /* one for each task; NULL between rounds */
    uint32_t newest_round;
    atomic_int handshakes;
} tcp;

static bool dials(const np_task *task)
{
    return task->role == NP_ROLE_SEND || task->role == NP_ROLE_PING;
}

static void start_stream(np_stream *stream)
{
    stream->has_thread = np_thread_start(&stream->thread, np_stream_run, stream);
    if (!stream->has_thread) {
        stream->state = NP_STREAM_ENDED;
        stream->fault = NP_FAULT_BROKEN;
    }
}

static np_stream *stream_for(np_dial dial)
{
    const np_assignment *round = tcp.crew.round;
    if (tcp.bundles == NULL || tcp.crew.stopping || round->number != dial.round)
        return NULL;
    for (uint32_t i = 0; i < round->task_count; i++)
        if (round->tasks[i].id == dial.task && !dials(&round->tasks[i]) &&
            dial.stream < tcp.bundles[i].count)
            return &tcp.bundles[i].streams[dial.stream];
    return NULL;
}

static bool adopt(int fd, np_dial dial)
{
    np_monitor_enter(&tcp.monitor);
    /* The peer may have heard of the round before this host. */
    double deadline = np_now() + HANDSHAKE_SECONDS;
    while (tcp.newest_round < dial.round && np_monitor_wait(&tcp.monitor, deadline))
        continue;
    np_stream *stream = stream_for(dial);
    bool adopted = stream != NULL && stream->fd < 0;
    if (adopted) {
        stream->fd = fd;
        start_stream(stream);
    }
    np_monitor_leave(&tcp.monitor);
    return adopted;
}

static void *greet(void *socket)
{
    int fd = (int)(intptr_t)socket;
    const np_station *station = tcp.crew.station;
    np_socket_timeout(fd, HANDSHAKE_SECONDS);
    np_socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    np_socket_set(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    np_dial dial;
    const np_key *const keys[] = {station->token, &station->key};
    bool known = np_auth_answer(fd, keys, station->setup.host, &dial);
    if (known && dial.purpose == NP_DIAL_CONTROL)
        np_message_send(
            fd, &(np_message){NP_MSG_FAILURE, .text = "its agent is busy with another run"});
    if (!known || dial.purpose == NP_DIAL_CONTROL || !adopt(fd, dial))
        close(fd);
    tcp.handshakes--;
    return NULL;
}

static void *take_connections(void *unused)
{
    for (;;) {
        int fd = accept4(tcp.crew.station->listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0) {
            np_sleep_until(np_now() + 0.01);
        } else if (++tcp.handshakes > MAX_HANDSHAKES ||
                   !np_thread_start(NULL, greet, (void *)(intptr_t)fd)) {
            tcp.handshakes--;
            close(fd);
        }
    }
    return unused;
}

bool np_tcp_start(const np_station *station)
{
    np_monitor_init(&tcp.monitor);
    tcp.crew.station = station;
    tcp.crew.monitor = &tcp.monitor;
    return np_thread_start(NULL, take_connections, NULL);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument */
#define EACH_STREAM(stream, task)                                                                  \
    for (np_stream *stream = tcp.bundles[task].streams;                                            \
         stream < tcp.bundles[task].streams + tcp.bundles[task].count; stream++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void end_threads(void)
{
    const np_assignment *round = tcp.crew.round;
    np_monitor_enter(&tcp.monitor);
    tcp.crew.stopping = true;
    np_monitor_wake(&tcp.monitor);
    for (uint32_t i = 0; i < round->task_count; i++)
        EACH_STREAM (stream, i)
            shutdown(stream->fd, SHUT_RDWR);
    np_monitor_leave(&tcp.monitor);
    for (uint32_t i = 0; i < round->task_count; i++) {
        EACH_STREAM (stream, i) {
            if (stream->has_thread)
                pthread_join(stream->thread, NULL);
            stream->has_thread = false;
        }
    }
}

static void release_round(void)
{
    if (tcp.bundles == NULL)
        return;
    end_threads();
    np_monitor_enter(&tcp.monitor);
    for (uint32_t i = 0; i < tcp.crew.round->task_count; i++) {
        EACH_STREAM (stream, i) {
            /* A reset drops what is still queued, which would disturb the next round. */
            struct linger reset = {1, 0};
            setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
            close(stream->fd);
            free(stream->meter);
            free(stream->round_trips);
        }
        free(tcp.bundles[i].streams);
    }
    free(tcp.bundles);
    tcp.bundles = NULL;
    np_monitor_leave(&tcp.monitor);
}

static bundle bundle_for(const np_task *task)
{
    uint32_t count = task->role < NP_ROLE_PING ? task->count : tcp.crew.round->pings_over_tcp;
    bundle made = {np_allocate(count, sizeof(np_stream)), count};
    for (uint32_t i = 0; i < count; i++) {
        made.streams[i] = (np_stream){.crew = &tcp.crew, .task = task, .index = i, .fd = -1};
        if (task->role == NP_ROLE_RECEIVE)
            made.streams[i].meter = np_allocate(1, sizeof(np_meter));
        if (task->role == NP_ROLE_PING)
            made.streams[i].round_trips = np_allocate(task->count, sizeof(double));
    }
    return made;
}

void np_tcp_assign(const np_assignment *round)
{
    release_round();
    np_monitor_enter(&tcp.monitor);
    tcp.crew.round = round;
    tcp.crew.go_at = tcp.crew.measure_at = 0;
    tcp.crew.stopping = false;
    tcp.newest_round = round->number;
    tcp.bundles = np_allocate(round->task_count, sizeof(bundle));
    for (uint32_t i = 0; i < round->task_count; i++)
        tcp.bundles[i] = bundle_for(&round->tasks[i]);
    np_monitor_wake(&tcp.monitor);
    np_monitor_leave(&tcp.monitor);
}

/* The rest of these run inside the monitor. */

static void await_state(np_role role, np_stream_state state, double deadline, np_fault otherwise)
{
    for (uint32_t i = 0; i < tcp.crew.round->task_count; i++) {
        EACH_STREAM (stream, i) {
            /* A receiver that nobody dialled has nothing to wait for. */
            while (stream->task->role == role && stream->has_thread && stream->state < state &&
                   np_monitor_wait(&tcp.monitor, deadline))
                continue;
            if (stream->task->role == role && stream->state < state && !stream->fault)
                stream->fault = stream->has_thread ? otherwise : NP_FAULT_BROKEN;
        }
    }
}

static void connect_all(void)
{
    for (uint32_t i = 0; i < tcp.crew.round->task_count; i++)
        EACH_STREAM (stream, i)
            if (dials(stream->task))
                start_stream(stream);
    /* Each dial has its own deadline. */
    await_state(NP_ROLE_SEND, NP_STREAM_CONNECTED, INFINITY, NP_FAULT_TIMED_OUT);
    await_state(NP_ROLE_PING, NP_STREAM_CONNECTED, INFINITY, NP_FAULT_TIMED_OUT);
}

/* One stream's will do. Behind a policer its fellows can starve another for seconds. */
static void await_first_bytes(uint32_t task, double deadline)
{
    for (bool waiting = true;; waiting = np_monitor_wait(&tcp.monitor, deadline)) {
        bool flowing = false;
        bool dialled = true;
        EACH_STREAM (stream, task) {
            flowing |= stream->state >= NP_STREAM_FLOWING;
            dialled &= stream->has_thread;
        }
        np_stream *first = tcp.bundles[task].streams;
        if (first->fault == NP_FAULT_NONE && (!dialled || (!flowing && !waiting)))
            first->fault = dialled ? NP_FAULT_STALLED : NP_FAULT_BROKEN;
        if (flowing || !dialled || !waiting)
            return;
    }
}

static void go(void)
{
    const np_assignment *round = tcp.crew.round;
    tcp.crew.go_at = np_now();
    np_monitor_wake(&tcp.monitor);
    bool endless = false;
    for (uint32_t i = 0; i < round->task_count; i++)
        endless |= round->tasks[i].role < NP_ROLE_PING && round->tasks[i].bytes == 0;
    double deadline = tcp.crew.go_at + FIRST_BYTES_SECONDS + 4 * round->rtt_seconds;
    for (uint32_t i = 0; endless && i < round->task_count; i++)
        if (round->tasks[i].role < NP_ROLE_PING)
            await_first_bytes(i, deadline);
}

static np_fault fault_of_task(uint32_t task)
{
    EACH_STREAM (stream, task)
        if (stream->fault != NP_FAULT_NONE)
            return stream->fault;
    return NP_FAULT_NONE;
}

static double rate_of_bundle(void *flow, double from, double to)
{
    const bundle *streams = flow;
    double gbit = 0;
    for (uint32_t i = 0; i < streams->count; i++)
        gbit += np_meter_gbit(streams->streams[i].meter, from, to);
    return gbit;
}

/* Like np_judge_flow, for a flow of an exact size. */
static double judge_transfer(uint32_t task, double now, np_result *result)
{
    const np_assignment *round = tcp.crew.round;
    double first = tcp.crew.go_at, last = first;
    bool ended = true;
    EACH_STREAM (stream, task) {
        if (!stream->has_thread)
            result->fault = NP_FAULT_BROKEN;
        ended &= stream->state == NP_STREAM_ENDED;
        first = stream->first_at > 0 ? fmin(first, stream->first_at) : first;
        last = fmax(last, stream->last_at);
    }
    double deadline = last + STALL_SECONDS;
    if (round->max_seconds > 0)
        deadline = fmin(deadline, first + round->max_seconds);
    if (result->fault != NP_FAULT_NONE)
        return 0;
    if (!ended && now < deadline)
        return deadline;
    result->fault = ended ? NP_FAULT_NONE : NP_FAULT_STALLED;
    if (ended) {
        result->seconds = fmax(last - first, tcp.bundles[task].streams->rtt_seconds / 2 + 1e-6);
        result->gbit = (double)round->tasks[task].bytes * 8e-9 / result->seconds;
    }
    return 0;
}

/* Only as far as every stream's thread has looked, which on a busy host can be a while ago. */
static double judge_endless(uint32_t task, np_result *result)
{
    double now = np_now(), known = now;
    EACH_STREAM (stream, task)
        if (stream->state == NP_STREAM_FLOWING)
            known = fmin(known, stream->lookout.looked_at + LOOK_SECONDS);
    double again =
        np_judge_flow(tcp.crew.round, tcp.bundles[task].streams->rtt_seconds, rate_of_bundle,
                      &tcp.bundles[task], tcp.crew.measure_at, known, result);
    return again > 0 ? fmax(again, now + LOOK_SECONDS / 2) : 0;
}

static void measure_flows(np_result *results)
{
    const np_assignment *round = tcp.crew.round;
    for (double next = 0; next < INFINITY;) {
        np_monitor_wait(&tcp.monitor, next);
        next = INFINITY;
        for (uint32_t i = 0; i < round->task_count; i++) {
            np_result *result = &results[i];
            if (result->role != NP_ROLE_RECEIVE || !isnan(result->gbit) || result->fault ||
                (result->fault = fault_of_task(i)) != NP_FAULT_NONE)
                continue;
            double again = round->tasks[i].bytes > 0 ? judge_transfer(i, np_now(), result)
                                                     : judge_endless(i, result);
            next = again > 0 ? fmin(next, again) : next;
        }
    }
}

static void measure(np_result *results)
{
    const np_assignment *round = tcp.crew.round;
    tcp.crew.measure_at = np_now();
    np_monitor_wake(&tcp.monitor);
    if (!round->pings_over_tcp) {
        np_monitor_leave(&tcp.monitor);
        np_pinger_run(round, tcp.crew.measure_at, results);
        np_monitor_enter(&tcp.monitor);
    }
    measure_flows(results);
    await_state(NP_ROLE_PING, NP_STREAM_ENDED, INFINITY, NP_FAULT_TIMED_OUT);
    for (uint32_t i = 0; i < round->task_count; i++)
        EACH_STREAM (stream, i)
            if (stream->task->role == NP_ROLE_PING)
                np_judge_round_trips(stream->round_trips, stream->replies, &results[i]);
}

/* The tasks of a collective only make its connections. */
static void time_collective(np_result *result)
{
    const np_assignment *round = tcp.crew.round;
    uint32_t ranks = round->tasks[0].ranks;
    int *sockets = memset(np_allocate(ranks, sizeof(int)), -1, ranks * sizeof(int));
    /* A peer counts as connected once it is answered, which is a moment before it is adopted. */
    double deadline = np_now() + HANDSHAKE_SECONDS;
    for (uint32_t i = 0; i < round->task_count; i++) {
        EACH_STREAM (stream, i) {
            while (stream->fd < 0 && np_monitor_wait(&tcp.monitor, deadline))
                continue;
            if (stream->task->peer_rank < ranks)
                sockets[stream->task->peer_rank] = stream->fd;
        }
    }
    np_monitor_leave(&tcp.monitor);
    np_mesh_time(round, sockets, result);
    np_monitor_enter(&tcp.monitor);
    free(sockets);
}

static void stop(np_result *results)
{
    const np_assignment *round = tcp.crew.round;
    double lasted = np_now() - tcp.crew.go_at;
    end_threads();
    for (uint32_t i = 0; i < round->task_count; i++) {
        double sent = 0, sent_again = 0;
        EACH_STREAM (stream, i) {
            if (stream->task->role == NP_ROLE_SEND)
                results[i].seconds =
                    fmax(results[i].seconds, np_stream_count_segments(stream, &sent, &sent_again));
            if (stream->starved_seconds > STARVED_SHARE * lasted || stream->busy_share > BUSY_SHARE)
                results[i].flags |= NP_RESULT_CPU_BOUND;
        }
        results[i].retransmits = sent > 0 ? sent_again / sent : NAN;
    }
    release_round();
}

void np_tcp_step(np_message_type step, np_result *results)
{
    if (tcp.bundles == NULL || tcp.crew.round->task_count == 0)
        return;
    if (step == NP_MSG_STOP) {
        stop(results);
        return;
    }
    np_monitor_enter(&tcp.monitor);
    if (step == NP_MSG_CONNECT)
        connect_all();
    else if (step == NP_MSG_GO)
        go();
    else if (step == NP_MSG_MEASURE && tcp.crew.round->iterations > 0)
        time_collective(results);
    else if (step == NP_MSG_MEASURE)
        measure(results);
    for (uint32_t i = 0; step != NP_MSG_MEASURE && i < tcp.crew.round->task_count; i++)
        results[i].fault = fault_of_task(i);
    np_monitor_leave(&tcp.monitor);
}
