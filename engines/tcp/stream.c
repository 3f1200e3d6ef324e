#include "engines/tcp/stream.h"

#include "engines/tcp/pacer.h"
#include "engines/tcp/payload.h"
#include "engines/tcp/pinger.h"
#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <math.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CONNECT_SECONDS 2.5  /* leaves room for one lost SYN */
#define WAKE_BYTES (1 << 20) /* a fast receiver wakes for this much */
#define LEAST_SEGMENT 536
#define NEAR_SECONDS 2e-3
#define LONG_SECONDS 0.1

/* Behind a policer a stream loses whole windows, and TCP's usual 200 ms would outlast the round.
 * Kernels before 6.15 refuse TCP_RTO_MIN_US, which older headers lack. */
#define RTO_MIN_OPTION 45
#define LEAST_TIMEOUT_US 20000

static struct tcp_info info_of(const np_stream *stream)
{
    struct tcp_info info = {0};
    getsockopt(stream->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

double np_stream_count_segments(const np_stream *stream, double *sent, double *sent_again)
{
    struct tcp_info info = info_of(stream);
    *sent += info.tcpi_data_segs_out;
    /* A sudden queue draws probes for losses that never happened; the receiver reports those. */
    *sent_again += fmax((double)info.tcpi_total_retrans - info.tcpi_dsack_dups, 0);
    return (info.tcpi_rtt + info.tcpi_rttvar) * 1e-6;
}

/* The handshake may have waited behind what is left of the last round. No path is much longer than
 * the longest that idle pings have found. */
static double idle_round_trip(const np_stream *stream)
{
    double known = stream->crew->round->rtt_seconds;
    return fmin(info_of(stream).tcpi_min_rtt * 1e-6, known > 0 ? 3 * known : CONNECT_SECONDS);
}

static void advance(np_stream *stream, np_stream_state state)
{
    np_monitor_enter(stream->crew->monitor);
    if (state == NP_STREAM_CONNECTED)
        stream->rtt_seconds = idle_round_trip(stream);
    stream->state = state;
    np_monitor_wake(stream->crew->monitor);
    np_monitor_leave(stream->crew->monitor);
}

/* Waits for one of the crew's times to be set. False if the round ends first. */
static bool await(np_stream *stream, const double *time)
{
    np_crew *crew = stream->crew;
    np_monitor_enter(crew->monitor);
    while (*time == 0 && !crew->stopping)
        np_monitor_wait(crew->monitor, INFINITY);
    np_monitor_leave(crew->monitor);
    return !crew->stopping;
}

static uint64_t share_of_bytes(const np_stream *stream)
{
    const np_task *task = stream->task;
    if (task->bytes == 0)
        return UINT64_MAX;
    return task->bytes / task->count + (stream->index < task->bytes % task->count);
}

/* A short transfer would spend much of its time in the pacer's slow start. */
static bool is_long(const np_stream *stream)
{
    return stream->task->bytes == 0 || stream->crew->round->min_seconds >= LONG_SECONDS;
}

static bool wants_bounded_queue(const np_stream *stream)
{
    return is_long(stream) && stream->rtt_seconds < NEAR_SECONDS;
}

static bool open_socket(np_stream *stream)
{
    const np_task *task = stream->task;
    errno = EADDRNOTAVAIL;
    if (!np_endpoint_parse(task->peer_address, task->peer_port, &stream->peer))
        return false;
    int fd = np_rail_socket(&stream->crew->station->setup.rails[task->rail],
                            stream->peer.storage.ss_family, SOCK_STREAM, 0);
    np_monitor_enter(stream->crew->monitor);
    stream->fd = fd;
    np_monitor_leave(stream->crew->monitor);
    return fd >= 0;
}

static bool dial(const np_stream *stream)
{
    const np_task *task = stream->task;
    np_socket_timeout(stream->fd, CONNECT_SECONDS);
    np_socket_set(stream->fd, IPPROTO_TCP, TCP_NODELAY, 1);
    np_socket_set(stream->fd, IPPROTO_TCP, RTO_MIN_OPTION, LEAST_TIMEOUT_US);
    np_dial wish = {NP_DIAL_DATA, task->peer, stream->crew->round->number, task->id, stream->index};
    return connect(stream->fd, (const struct sockaddr *)&stream->peer.storage,
                   stream->peer.length) == 0 &&
           np_auth_dial(stream->fd, &stream->crew->station->key, wish);
}

static bool send_payload(const np_stream *stream, uint64_t bytes, uint64_t piece)
{
    while (bytes > 0 && !stream->crew->stopping) {
        ssize_t sent = np_payload_send(stream->fd, bytes < piece ? bytes : piece);
        if (sent < 0 && errno != EINTR && errno != EAGAIN)
            return false;
        bytes -= sent > 0 ? (uint64_t)sent : 0;
    }
    return true;
}

/* The receiver sends its clock's time now and then. How long that took, plus the unknown offset
 * of the two clocks; NaN if none has come. */
static double way_back(const np_stream *stream, int flags)
{
    uint64_t times[64];
    double arrival = 0;
    ssize_t size = np_receive_stamped(stream->fd, times, sizeof times, flags, NULL, &arrival);
    if (size < (ssize_t)sizeof *times)
        return NAN;
    return arrival - np_unpack_seconds(times[size / sizeof *times - 1]);
}

static void tell_time(const np_stream *stream)
{
    uint64_t now = np_pack_seconds(np_now());
    send(stream->fd, &now, sizeof now, MSG_DONTWAIT);
}

/* Returns once the flow is fast enough to be left to the kernel, has no bytes `left`, or the round
 * ends. */
static bool send_with_bounded_queue(np_stream *stream, double idle_way_back, uint64_t *left)
{
    int segment = 0;
    getsockopt(stream->fd, IPPROTO_TCP, TCP_MAXSEG, &segment, &(socklen_t){sizeof segment});
    np_pacer pacer = {fmax(segment, LEAST_SEGMENT), stream->rtt_seconds};
    double start = np_now(), before = start, sent_at = start, queued = 0;
    while (*left > 0 && !stream->crew->stopping &&
           pacer.rate * 8e-9 * stream->task->count < NP_FAST_GBIT) {
        int waiting = 0;
        ioctl(stream->fd, SIOCOUTQ, &waiting);
        pacer.waiting = waiting;
        double back = way_back(stream, MSG_DONTWAIT), now = np_now();
        if (!isnan(back)) {
            idle_way_back = fmin(idle_way_back, back);
            pacer.delay_back = back - idle_way_back;
            pacer.heard = true;
        }
        if (stream->state < NP_STREAM_FLOWING && np_pacer_has_settled(&pacer, now - start))
            advance(stream, NP_STREAM_FLOWING);
        double more = np_pacer_tick(&pacer, queued - waiting, now - before);
        stream->starved_seconds = pacer.starved_seconds;
        /* After two round trips of silence TCP would send a whole segment again. One byte restarts
         * that timer for less. */
        if (more == 0 && now - sent_at + NP_TICK_SECONDS > 2e-6 * info_of(stream).tcpi_rtt)
            more = 1;
        more = fmin(more, (double)*left);
        *left -= (uint64_t)more;
        sent_at = more > 0 ? now : sent_at;
        if (!send_payload(stream, (uint64_t)more, (uint64_t)np_pacer_piece(&pacer)))
            return false;
        queued = waiting + more;
        before = now;
        np_sleep_until(now + NP_TICK_SECONDS);
    }
    return true;
}

static bool run_sender(np_stream *stream)
{
    /* Making the payload takes milliseconds, which a fast flow's window must not include. */
    bool large = stream->task->bytes > 0 || stream->task->count > 2;
    if (!open_socket(stream) || (large && !np_payload_prepare()))
        return false;
    /* Reno opens its window for whatever it is given, and every user may choose it. It is set
     * first, because a socket that began under BBR stays paced. */
    char usual[32] = "";
    socklen_t length = sizeof usual;
    getsockopt(stream->fd, IPPROTO_TCP, TCP_CONGESTION, usual, &length);
    if (is_long(stream))
        setsockopt(stream->fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno");
    double idle_way_back = dial(stream) ? way_back(stream, 0) : NAN;
    if (isnan(idle_way_back))
        return false;
    advance(stream, NP_STREAM_CONNECTED);
    if (!await(stream, &stream->crew->go_at))
        return true;
    uint64_t left = share_of_bytes(stream);
    if (wants_bounded_queue(stream) && !send_with_bounded_queue(stream, idle_way_back, &left))
        return false;
    if (stream->crew->stopping || left == 0)
        return true;
    stream->starved_seconds = 0;
    setsockopt(stream->fd, IPPROTO_TCP, TCP_CONGESTION, usual, length);
    advance(stream, NP_STREAM_FLOWING);
    return send_payload(stream, left, UINT64_MAX);
}

/* Notes one look at the socket, which found `fresh` bytes more. */
static void note_look(np_stream *stream, double arrival, uint64_t total, uint64_t fresh)
{
    np_monitor_enter(stream->crew->monitor);
    if (fresh > 0 && stream->state < NP_STREAM_FLOWING) {
        stream->state = NP_STREAM_FLOWING;
        stream->first_at = arrival;
        np_monitor_wake(stream->crew->monitor);
    }
    /* A pause that this thread watched is the network's. Any other may be this machine's. */
    double quiet_until = fmin(stream->lookout.looked_at, arrival - NP_QUEUE_SECONDS);
    bool held = np_lookout_is_held(&stream->lookout, np_now());
    if (fresh > 0 && !held && quiet_until > stream->last_at)
        np_meter_add(stream->meter, quiet_until, (double)(total - fresh), false);
    if (fresh > 0) {
        stream->last_at = fmax(arrival, stream->last_at);
        np_meter_add(stream->meter, stream->last_at, (double)total, held);
    }
    np_monitor_leave(stream->crew->monitor);
}

static bool run_receiver(np_stream *stream)
{
    advance(stream, NP_STREAM_CONNECTED);
    tell_time(stream);
    uint64_t wanted = share_of_bytes(stream), total = 0, wake_bytes = 1;
    /* Arrivals carry their own times, so looking now and then is as exact as waking for each. */
    struct timespec tick =
        np_timespec(is_long(stream) ? fmax(NP_TICK_SECONDS, stream->rtt_seconds / 8) : 0.05);
    for (uint32_t turn = 0; total < wanted && !stream->crew->stopping; turn++) {
        ppoll(&(struct pollfd){stream->fd, POLLIN}, 1, total > 0 ? &tick : NULL, NULL);
        double arrival = 0;
        /* MSG_TRUNC counts the bytes without copying them. Emulators still want a buffer. */
        static char untouched[16 << 20];
        ssize_t size = np_receive_stamped(stream->fd, untouched, sizeof untouched,
                                          MSG_TRUNC | MSG_DONTWAIT, NULL, &arrival);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
            errno = ECONNRESET;
            return false;
        }
        total += size > 0 ? (uint64_t)size : 0;
        /* The last byte may have come long before one that was lost and sent again. */
        note_look(stream, total < wanted ? arrival : np_now(), total,
                  size > 0 ? (uint64_t)size : 0);
        uint64_t enough = wanted - total < WAKE_BYTES ? wanted - total : WAKE_BYTES;
        if (total > 0 && enough != wake_bytes)
            np_socket_set(stream->fd, SOL_SOCKET, SO_RCVLOWAT, (int)(wake_bytes = enough));
        if (turn % 2 == 0 && size < WAKE_BYTES / 4 && wants_bounded_queue(stream))
            tell_time(stream);
    }
    return true;
}

static bool run_pinger(np_stream *stream)
{
    np_crew *crew = stream->crew;
    if (!open_socket(stream) || !dial(stream))
        return false;
    advance(stream, NP_STREAM_CONNECTED);
    if (crew->round->iterations > 0 || !await(stream, &crew->measure_at))
        return true;
    for (uint32_t ping = 0; ping < stream->task->count && !crew->stopping; ping++) {
        np_sleep_until(crew->measure_at + np_ping_due(crew->round, ping, stream->task->count));
        uint64_t held = 0;
        double arrival = 0, sent = np_now();
        if (!np_write_all(stream->fd, &held, sizeof held) ||
            np_receive_stamped(stream->fd, &held, sizeof held, MSG_WAITALL, NULL, &arrival) <= 0)
            return false;
        stream->round_trips[stream->replies++] = arrival - sent - np_unpack_seconds(held);
    }
    return true;
}

static bool run_echo(np_stream *stream)
{
    advance(stream, NP_STREAM_CONNECTED);
    if (stream->crew->round->iterations > 0)
        return true;
    np_socket_timeout(stream->fd, 0);
    uint64_t held = 0;
    double arrival = 0;
    while (np_receive_stamped(stream->fd, &held, sizeof held, MSG_WAITALL, NULL, &arrival) > 0) {
        held = np_pack_seconds(np_now() - arrival);
        if (!np_write_all(stream->fd, &held, sizeof held))
            break;
    }
    return true;
}

/* For how long this thread has been running, or waiting for a processor. */
static double busy_seconds(void)
{
    char line[128] = "", *rest = NULL;
    FILE *file = fopen("/proc/thread-self/schedstat", "re");
    if (file == NULL)
        return 0;
    double running = fgets(line, sizeof line, file) != NULL ? strtod(line, &rest) : 0;
    fclose(file);
    return (running + (rest != NULL ? strtod(rest, NULL) : 0)) * 1e-9;
}

void *np_stream_run(void *argument)
{
    static bool (*const roles[])(np_stream *) = {run_sender, run_receiver, run_pinger, run_echo};
    np_stream *stream = argument;
    np_fault fault = roles[stream->task->role](stream) ? NP_FAULT_NONE : np_fault_of(errno);
    double busy = busy_seconds();
    np_monitor_enter(stream->crew->monitor);
    if (stream->crew->go_at > 0)
        stream->busy_share = busy / (np_now() - stream->crew->go_at);
    if (stream->fault == NP_FAULT_NONE)
        stream->fault = fault;
    np_monitor_leave(stream->crew->monitor);
    advance(stream, NP_STREAM_ENDED);
    return NULL;
}
