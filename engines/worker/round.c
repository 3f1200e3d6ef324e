#include "engines/worker/round.h"

#include "engines/meter.h"
#include "engines/timing.h"
#include "engines/worker/library.h"
#include "prober/wire/system.h"
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define STALL_SECONDS 5
#define SLOWEST_BYTES_PER_SECOND 1e5
#define SPIN_SECONDS 30e-6 /* longer than a round trip over RDMA */
#define NAP_SHARE 0.125    /* of the time since the last news, and so a ping's greatest error */
#define LONGEST_NAP_SECONDS 400e-6
#define FAST_MESSAGE_BYTES (32 << 10)
#define LEAST_RTT_SECONDS 2e-3 /* with the queue that a flow holds */
#define QUEUE_SECONDS 4e-3
#define SPARE_MESSAGES 2
#define SETTLING_MESSAGES 8 /* outlast the burst that a shaper lets through first */
#define PING_TURNS 64
#define PING_TURN_SECONDS 400e-6
#define FIRST_MESSAGE_BYTES 8
#define JOIN_SECONDS_A_RANK 0.02 /* all ranks call on one root */
#define TURNS_SECONDS_A_RANK 0.06
#define MOST_DRY_SHARE 0.1

typedef struct {
    const np_task *task;
    np_group *own_group;
    np_channel *channel;
    char *text; /* a ticket, or why it failed */
    bool failed;
    uint32_t under_way;
    uint64_t done; /* bytes of a flow; messages of a ping */
    double began, ended;
    double ends[NP_CHANNEL_DEPTH]; /* of an endless flow's last messages */
    double dry_seconds;            /* between looks that came late and found nothing under way */
    np_meter *meter;
    double *round_trips;
} job;

static struct {
    const np_assignment *round;
    job *jobs;
    uint32_t count;
    bool flowing; /* endless flows are under way */
    bool moving;  /* any flows are */
    bool pinging;
    double news_at, measured_from;
    np_lookout lookout;
    np_group *world, *last_group;
    char *last_ticket;
} worker;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares its argument */
#define EACH_JOB(one) for (job *one = worker.jobs; one < worker.jobs + worker.count; one++)

static bool is_flow(const job *one)
{
    return one->task->role < NP_ROLE_PING && !one->failed;
}

static bool is_endless(const job *one)
{
    return is_flow(one) && one->task->bytes == 0;
}

static bool is_ping(const job *one)
{
    return (one->task->role == NP_ROLE_PING || one->task->role == NP_ROLE_ECHO) && !one->failed;
}

static void fail(job *one, const char *why)
{
    if (one->failed)
        return;
    one->failed = true;
    free(one->text);
    one->text = np_format("%s", why);
}

static void post(job *one, bool send, size_t bytes)
{
    if (np_channel_post(one->channel, send, bytes))
        one->under_way++;
    else
        fail(one, np_library_failure());
}

static bool has_ended(job *one)
{
    int state = one->under_way > 0 && !one->failed ? np_channel_poll(one->channel) : 0;
    if (state < 0)
        fail(one, np_library_failure());
    if (state <= 0)
        return false;
    one->under_way--;
    worker.news_at = one->ended = np_now();
    return true;
}

static void end_batch(bool began)
{
    if (!began || !np_library_end())
        EACH_JOB (one)
            fail(one, np_library_failure());
}

/* A sender keeps what ended in the last QUEUE_SECONDS under way, and a little more. That fills a
 * link of any rate, and does not overflow the queue of one that is slow or shared. */
static uint32_t depth_for(const job *one, double delay_back)
{
    if (one->task->role != NP_ROLE_SEND)
        return np_library_depth;
    uint32_t depth = SPARE_MESSAGES;
    double since = np_now() - QUEUE_SECONDS - 2 * worker.round->rtt_seconds - 1.25 * delay_back;
    for (uint32_t i = 0; i < NP_CHANNEL_DEPTH && depth < np_library_depth; i++)
        depth += one->ends[i] > since;
    return depth;
}

/* A library moves bytes only while it is asked for news, so a fast flow gets a whole processor.
 * Otherwise naps leave it to the ranks of other hosts that may be on the same machine. */
static void rest(bool fast)
{
    double now = np_now(), quiet = now - worker.news_at;
    if (fast)
        sched_yield();
    else if (!worker.pinging)
        np_sleep_until(now + LONGEST_NAP_SECONDS);
    else if (quiet > SPIN_SECONDS)
        np_sleep_until(now + fmin(NAP_SHARE * quiet, LONGEST_NAP_SECONDS));
}

/* One turn of every loop that waits: keeps endless flows full, and gives the processor away. */
static void turn(void)
{
    np_control_promise(np_library_patience_seconds);
    uint64_t size = worker.round->message_bytes;
    double away = np_now() - worker.lookout.looked_at;
    bool held = np_lookout_is_held(&worker.lookout, np_now());
    EACH_JOB (one) {
        if (!worker.flowing || !is_endless(one))
            continue;
        while (has_ended(one)) {
            one->ends[one->done / size % NP_CHANNEL_DEPTH] = one->ended;
            np_meter_add(one->meter, one->ended, (double)(one->done += size), held);
        }
        one->dry_seconds += held && one->under_way == 0 && one->done > 0 ? away : 0;
        bool sends = one->task->role == NP_ROLE_SEND;
        uint32_t depth = depth_for(one, np_channel_delay_back(one->channel, sends));
        while (!one->failed && one->under_way < depth)
            post(one, sends, size);
    }
    rest(worker.moving && size >= FAST_MESSAGE_BYTES);
}

void np_worker_keep_flowing(void)
{
    while (worker.flowing && !np_control_has_message())
        turn();
}

static bool has_message(const job *one, bool first)
{
    return first ? is_flow(one) || is_ping(one) : is_flow(one) && !is_endless(one);
}

static void post_first(job *one)
{
    /* Each direction is a connection of its own, and a ping needs both. */
    if (is_ping(one))
        post(one, one->task->role == NP_ROLE_PING, FIRST_MESSAGE_BYTES);
    if (!one->failed)
        post(one, one->task->role == NP_ROLE_SEND || one->task->role == NP_ROLE_ECHO,
             FIRST_MESSAGE_BYTES);
}

/* Moves the next message of every exact flow at once, or a first small one of every task. */
static bool move_messages(bool first, double patience)
{
    bool began = np_library_begin(), any = false;
    EACH_JOB (one) {
        uint64_t left = first ? 0 : one->task->bytes - one->done;
        if (!has_message(one, first) || (!first && left == 0))
            continue;
        size_t bytes = left < NP_MAX_MESSAGE_BYTES ? left : NP_MAX_MESSAGE_BYTES;
        if (first)
            post_first(one);
        else
            post(one, one->task->role == NP_ROLE_SEND, bytes);
        one->done += bytes;
        patience += (double)bytes / SLOWEST_BYTES_PER_SECOND;
        any = true;
    }
    end_batch(began);
    double deadline = np_now() + patience;
    if (!first && worker.round->max_seconds > 0)
        deadline = fmin(deadline, worker.jobs->began + worker.round->max_seconds);
    for (bool waiting = any; waiting; turn()) {
        waiting = false;
        EACH_JOB (one) {
            while (has_message(one, first) && has_ended(one))
                continue;
            if (!has_message(one, first) || one->under_way == 0)
                continue;
            waiting = true;
            if (np_now() > deadline)
                fail(one, "the transfer stalled");
        }
    }
    return any;
}

/* An echo may be napping or serving another, so one more round trip goes first to wait for it. */
static uint32_t trips_of(const job *one)
{
    return one->task->count + 1;
}

/* Where ranks take turns, the first trip also waits out the turns before it, and those last as long
 * as the slowest rank takes. */
static double ping_patience(const job *one)
{
    bool queued = one->done < 2 && !np_library_channels_are_independent;
    return fmin(STALL_SECONDS + queued * TURNS_SECONDS_A_RANK * one->task->ranks,
                np_library_patience_seconds);
}

/* Takes a ping or an echo one message further. True once it has made `count` round trips. */
static bool advance_ping(job *one, uint32_t count)
{
    bool pings = one->task->role == NP_ROLE_PING;
    if (has_ended(one) && ++one->done % 2 == 0 && pings)
        one->round_trips[one->done / 2 - 1] = one->ended - one->began;
    if (one->failed || one->done == 2 * (uint64_t)count)
        return true;
    if (one->under_way == 0) {
        one->began = one->done % 2 == 0 ? np_now() : one->began;
        post(one, pings == (one->done % 2 == 0), FIRST_MESSAGE_BYTES);
    } else if (np_now() > one->began + ping_patience(one)) {
        fail(one, "a ping got no answer");
    }
    return false;
}

/* They stand in one queue, so none could pass the message that never came. */
static void fail_pings_after(const job *failed)
{
    EACH_JOB (one)
        if (one > failed && is_ping(one))
            fail(one, failed->text);
}

/* Where they must take turns, every rank goes in the order of the round's tasks, so none waits in a
 * circle. Otherwise an idle round's series are staggered, since ranks may share processors. */
static void run_pings(void)
{
    EACH_JOB (one)
        one->done = is_ping(one) ? 0 : one->done;
    double start = np_now();
    bool staggered = !worker.round->loaded && np_library_channels_are_independent;
    worker.pinging = true;
    for (bool waiting = true; waiting; turn()) {
        waiting = false;
        EACH_JOB (one) {
            if (!is_ping(one) || (waiting && !np_library_channels_are_independent))
                continue;
            double due = start + (1 + one->task->id % PING_TURNS) * PING_TURN_SECONDS;
            waiting |= (staggered && one->task->role == NP_ROLE_PING && np_now() < due) ||
                       !advance_ping(one, trips_of(one));
            if (one->failed && !np_library_channels_are_independent)
                fail_pings_after(one);
        }
    }
    worker.pinging = false;
}

static np_group *group_for(job *one)
{
    const np_task *task = one->task;
    np_control_promise(np_library_patience_seconds +
                       (task->role == NP_ROLE_MEMBER ? JOIN_SECONDS_A_RANK * task->ranks : 0));
    if (task->role != NP_ROLE_MEMBER)
        return task->ticket[0] == '\0' ? worker.world : (one->own_group = np_group_join(task));
    if (worker.round->iterations == 0)
        return worker.world = np_group_join(task);
    if (worker.last_group == NULL)
        worker.last_group = np_group_join(task);
    return worker.last_group;
}

/* A sweep of sizes keeps its group. */
static void leave_last_group_for(const np_task *task)
{
    if (worker.last_ticket != NULL && strcmp(worker.last_ticket, task->ticket) == 0)
        return;
    np_group_leave(worker.last_group);
    worker.last_group = NULL;
    free(worker.last_ticket);
    worker.last_ticket = np_format("%s", task->ticket);
}

static void connect_all(void)
{
    EACH_JOB (one)
        if (one->task->role == NP_ROLE_MEMBER && worker.round->iterations > 0)
            leave_last_group_for(one->task);
    bool began = np_library_begin();
    EACH_JOB (one) {
        np_group *group = group_for(one);
        if (group == NULL || (one->task->role != NP_ROLE_MEMBER &&
                              (one->channel = np_channel_open(group, one->task)) == NULL))
            fail(one, np_library_failure());
    }
    end_batch(began);
    /* Libraries connect at the first message. NCCL's call returns only when the peer has made its
     * own, so pairs that connected one by one would wait in a chain across the cluster. */
    move_messages(true, 2 * STALL_SECONDS);
}

static void go(void)
{
    double start = np_now();
    EACH_JOB (one) {
        one->began = start;
        worker.flowing |= is_endless(one);
        worker.moving |= is_flow(one);
    }
    EACH_JOB (one) {
        while (is_endless(one) && one->done < SETTLING_MESSAGES * worker.round->message_bytes) {
            turn();
            if (np_now() > start + STALL_SECONDS)
                fail(one, "small messages pass and large ones stall");
        }
    }
    while (move_messages(false, STALL_SECONDS))
        continue;
    worker.moving = worker.flowing;
}

static double loaded_rtt(void)
{
    return fmax(worker.round->rtt_seconds, LEAST_RTT_SECONDS);
}

static double rate_of_job(void *one, double from, double to)
{
    return np_meter_gbit(((job *)one)->meter, from, to);
}

static void measure_flow(job *one, double start, np_result *result)
{
    if (!is_endless(one)) {
        result->seconds = one->ended - one->began;
        result->gbit = (double)one->task->bytes * 8e-9 / result->seconds;
        return;
    }
    /* Judged at set times even if this flow's turn comes late, so that windows agree. */
    for (double due = start; due > 0 && !one->failed;) {
        while (np_now() < due)
            turn();
        due = np_judge_flow(worker.round, loaded_rtt(), rate_of_job, one, start, due, result);
    }
}

static void measure(np_result *results)
{
    EACH_JOB (one)
        one->dry_seconds = 0;
    double start = worker.measured_from = np_now();
    double settled = start + np_window_for(worker.round, loaded_rtt(), 0).skip;
    while (worker.round->loaded && np_now() < settled)
        turn();
    run_pings();
    EACH_JOB (one) {
        np_result *result = &results[one - worker.jobs];
        if (one->failed)
            continue;
        if (one->task->role == NP_ROLE_RECEIVE)
            measure_flow(one, start, result);
        if (one->task->role == NP_ROLE_PING)
            np_judge_round_trips(one->round_trips + trips_of(one) - one->task->count,
                                 one->task->count, result);
        if (one->task->role == NP_ROLE_MEMBER && worker.round->iterations > 0)
            np_collective_time(worker.round, one->task, &np_group_exchanger, worker.last_group,
                               result);
        if (result->fault == NP_FAULT_ENGINE)
            fail(one, result->text != NULL ? result->text : np_library_failure());
    }
}

static void stop(void)
{
    worker.flowing = worker.moving = false;
    double deadline = np_now() + 2 * STALL_SECONDS;
    for (bool waiting = true; waiting; turn()) {
        waiting = false;
        EACH_JOB (one) {
            if (!is_endless(one) ||
                np_channel_wind_down(one->channel, one->task->role == NP_ROLE_SEND))
                continue;
            waiting = true;
            if (np_now() > deadline)
                fail(one, "the flow would not stop");
        }
    }
    /* The other end may have heard of the stop first. */
    EACH_JOB (one)
        if (one->own_group != NULL && np_group_interrupt(one->own_group))
            one->failed = false;
    EACH_JOB (one) {
        np_group_leave(one->own_group);
        np_channel_close(one->channel);
        one->own_group = NULL;
        one->channel = NULL;
    }
}

void np_worker_assign(const np_assignment *round)
{
    EACH_JOB (one) {
        free(one->text);
        free(one->meter);
        free(one->round_trips);
    }
    free(worker.jobs);
    worker.round = round;
    worker.count = round->task_count;
    worker.jobs = np_allocate(worker.count, sizeof(job));
    EACH_JOB (one) {
        one->task = &round->tasks[one - worker.jobs];
        one->meter = is_endless(one) ? np_allocate(1, sizeof(np_meter)) : NULL;
        one->round_trips = is_ping(one) ? np_allocate(trips_of(one), sizeof(double)) : NULL;
        if (is_endless(one) &&
            (round->message_bytes == 0 || round->message_bytes > NP_MAX_MESSAGE_BYTES))
            fail(one, "its messages are empty or too large");
    }
}

void np_worker_step(np_message_type step, np_result *results)
{
    np_control_promise(np_library_patience_seconds);
    worker.news_at = np_now();
    EACH_JOB (one)
        if (step == NP_MSG_OFFER && one->task->rank == 0 &&
            strcmp(one->task->ticket, NP_TICKET_WANTED) == 0 &&
            (one->text = np_library_ticket()) == NULL)
            fail(one, np_library_failure());
    if (step == NP_MSG_CONNECT)
        connect_all();
    else if (step == NP_MSG_GO)
        go();
    else if (step == NP_MSG_MEASURE)
        measure(results);
    else if (step == NP_MSG_STOP)
        stop();
    EACH_JOB (one) {
        results[one - worker.jobs].text = one->text;
        if (one->failed)
            results[one - worker.jobs].fault = NP_FAULT_ENGINE;
        if (step == NP_MSG_STOP && one->meter != NULL &&
            one->dry_seconds > MOST_DRY_SHARE * fmax(one->ended - worker.measured_from, 0))
            results[one - worker.jobs].flags |= NP_RESULT_CPU_BOUND;
    }
}
