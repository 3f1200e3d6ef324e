/* The RDMA engine's rounds. A write ends when the receiving NIC has acknowledged it, so the sender
 * counts what has arrived, and the receiver's processor does nothing. One thread, the pump, sleeps
 * until writes end and posts as many again. */
#include "engines/meter.h"
#include "engines/rdma/connection.h"
#include "engines/rdma/pings.h"
#include "engines/rdma/queue.h"
#include "engines/timing.h"
#include "engines/worker/program.h"
#include "engines/worker/round.h"
#include "prober/wire/system.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define STALL_SECONDS 5
#define PATIENCE_SECONDS 60
#define LOOK_SECONDS 0.01
#define MESSAGES_UNDER_WAY 4 /* on a stream; the coordinator makes a message last about 1 ms */
#define MOST_WRITES 256      /* under way on a flow: 2.7 ms at 800 Gbit/s */
#define MOST_DRY_SHARE 0.2

/* Only software is slower than NP_FAST_GBIT. It has no congestion control, so all that is under way
 * stands in a queue, and flows that share one take turns at it. */
#define SLOW_MESSAGE_BYTES 100000
#define SLOW_MESSAGES_UNDER_WAY 2
#define SLOW_WINDOW_SECONDS 0.3
#define SLOW_WINDOW_TURNS 4

typedef struct {
    const np_task *task;
    np_connection *connection;
    np_fault fault;
    char *text; /* its ticket, or why it failed */
    uint32_t depth, under_way, room[NP_WIRE_MAX_STREAMS];
    uint64_t posted, done;
    uint64_t dry_bytes; /* that ended in batches which left the NIC with nothing to send */
    double began, ended;
    np_meter meter;
} flow;

static struct {
    const np_assignment *round;
    uint32_t number, count; /* of the round, and of its tasks */
    flow *flows;            /* by task; a ping's is unused */
    uint32_t write_bytes;
    np_queue ends;
    np_monitor monitor; /* over the flows, while the pump runs */
    pthread_t pump;
    bool pumping, stopping;
} self;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares its argument */
#define EACH_FLOW(one) for (flow *one = self.flows; one < self.flows + self.count; one++)

static bool is_live(const flow *one)
{
    return one->task->role < NP_ROLE_PING && one->fault == NP_FAULT_NONE;
}

static bool sends(const flow *one)
{
    return is_live(one) && one->task->role == NP_ROLE_SEND;
}

static uint64_t window_bytes(const flow *one)
{
    return (uint64_t)one->depth * one->task->count * self.write_bytes;
}

static void fail(flow *one, np_fault fault, const char *why)
{
    if (one->fault != NP_FAULT_NONE)
        return;
    one->fault = fault;
    free(one->text);
    one->text = np_format("%s", why);
}

/* A write's id holds its flow, its stream and its size. */
static void fill(flow *one)
{
    uint64_t total = one->task->bytes ?: UINT64_MAX;
    for (bool any = true; any;) {
        any = false;
        for (uint32_t stream = 0; stream < one->task->count && one->posted < total; stream++) {
            if (one->room[stream] == 0)
                continue;
            uint64_t left = total - one->posted;
            uint32_t bytes = left < self.write_bytes ? (uint32_t)left : self.write_bytes;
            uint64_t id = (uint64_t)(one - self.flows) << 40 | (uint64_t)stream << 32 | bytes;
            if (!np_connection_write(one->connection, stream, bytes, id)) {
                fail(one, NP_FAULT_BROKEN, np_library_failure());
                return;
            }
            one->room[stream]--;
            one->under_way++;
            one->posted += bytes;
            any = true;
        }
    }
}

static void count_end(const np_completion *end)
{
    flow *one = &self.flows[end->id >> 40];
    one->room[(uint8_t)(end->id >> 32)]++;
    one->under_way--;
    if (end->status != IBV_WC_SUCCESS) {
        fail(one, end->status == IBV_WC_RETRY_EXC_ERR ? NP_FAULT_TIMED_OUT : NP_FAULT_BROKEN,
             ibv_wc_status_str(end->status));
        return;
    }
    one->done += (uint32_t)end->id;
    one->ended = (double)end->ticks * 1e-9;
    if (one->under_way == 0)
        one->dry_bytes += window_bytes(one);
}

/* Returns whether any write is under way. */
static bool tend_flows(bool held)
{
    bool busy = false;
    EACH_FLOW (one) {
        if (!sends(one))
            continue;
        const np_meter *meter = &one->meter;
        if (meter->count == 0 || meter->points[meter->count - 1].time < one->ended)
            np_meter_add(&one->meter, one->ended, (double)one->done, held);
        if (one->under_way > 0 && np_now() > one->ended + STALL_SECONDS)
            fail(one, NP_FAULT_TIMED_OUT, "no write was acknowledged");
        else if (!self.stopping)
            fill(one);
        busy |= sends(one) && one->under_way > 0;
    }
    return busy;
}

static void *pump(void *unused)
{
    np_lookout lookout = {0};
    np_completion end;
    for (bool busy = true, any = false; busy;) {
        np_monitor_enter(&self.monitor);
        for (; any; any = np_queue_next(&self.ends, 0, 0, &end))
            count_end(&end);
        busy = tend_flows(np_lookout_is_held(&lookout, np_now()));
        np_monitor_leave(&self.monitor);
        any = busy && np_queue_next(&self.ends, 0, np_now() + LOOK_SECONDS, &end);
    }
    return unused;
}

static void stop_pump(void)
{
    np_monitor_enter(&self.monitor);
    self.stopping = true;
    np_monitor_leave(&self.monitor);
    if (self.pumping)
        pthread_join(self.pump, NULL);
    self.pumping = false;
}

/* Lets the pump have the flows until then. */
static void wait_until(double time)
{
    np_control_promise(fmax(time - np_now(), 0) + PATIENCE_SECONDS);
    np_monitor_leave(&self.monitor);
    np_sleep_until(time);
    np_monitor_enter(&self.monitor);
}

static void offer(void)
{
    uint64_t message = self.round->message_bytes ?: NP_LARGEST_WRITE;
    self.write_bytes = (uint32_t)fmin((double)message, NP_LARGEST_WRITE);
    uint32_t writes = 1;
    double messages = message < SLOW_MESSAGE_BYTES ? SLOW_MESSAGES_UNDER_WAY : MESSAGES_UNDER_WAY;
    EACH_FLOW (one) {
        double depth = fmin(messages * (double)message / self.write_bytes,
                            (double)MOST_WRITES / one->task->count);
        one->depth = sends(one) ? (uint32_t)fmax(depth, messages) : 1;
        writes += one->depth * one->task->count * sends(one);
    }
    bool opened = np_queue_open(&self.ends, (int)writes, false);
    EACH_FLOW (one) {
        if (!is_live(one))
            continue;
        if (opened)
            one->connection = np_connection_new(one->task->count, one->depth, self.ends.cq);
        if (one->connection == NULL)
            fail(one, NP_FAULT_ENGINE, np_library_failure());
        else
            one->text = np_connection_ticket(one->connection);
        for (uint32_t stream = 0; stream < one->task->count; stream++)
            one->room[stream] = one->depth;
    }
}

static void join(void)
{
    EACH_FLOW (one) {
        np_control_promise(PATIENCE_SECONDS);
        if (!is_live(one))
            continue;
        free(one->text);
        one->text = NULL;
        if (one->connection == NULL || !np_connection_join(one->connection, one->task->ticket))
            fail(one, NP_FAULT_NO_ROUTE, np_library_failure());
    }
}

static void go(void)
{
    EACH_FLOW (one)
        one->began = one->ended = np_now();
    self.stopping = false;
    self.pumping = np_thread_start(&self.pump, pump, NULL);
    EACH_FLOW (one) {
        if (!self.pumping)
            fail(one, NP_FAULT_ENGINE, "cannot start a thread");
        while (sends(one) && one->task->bytes == 0 && one->done < window_bytes(one))
            wait_until(np_now() + LOOK_SECONDS / 10);
    }
}

static double rate_of(void *one, double from, double to)
{
    return np_meter_gbit(&((flow *)one)->meter, from, to);
}

static void finish_exact(flow *one, np_result *result)
{
    while (sends(one) && one->done < one->task->bytes) {
        if (self.round->max_seconds > 0 && np_now() > one->began + self.round->max_seconds)
            fail(one, NP_FAULT_STALLED, "the transfer took too long");
        wait_until(np_now() + LOOK_SECONDS / 10);
    }
    if (sends(one)) {
        result->seconds = one->ended - one->began;
        result->gbit = (double)one->task->bytes * 8e-9 / result->seconds;
    }
}

static void judge_endless(flow *one, double start, np_result *result)
{
    /* A NIC settles as soon as the kernel's TCP does, and sooner than a library. */
    np_assignment terms = *self.round;
    terms.on_engine = false;
    double turn = (one->ended - one->began) * (double)window_bytes(one) / (double)one->done;
    if (terms.message_bytes < SLOW_MESSAGE_BYTES && terms.max_seconds == 0)
        terms.min_seconds =
            fmax(terms.min_seconds, fmax(SLOW_WINDOW_SECONDS, SLOW_WINDOW_TURNS * turn));
    /* Judged at set times even if this flow's turn comes late, so that windows agree. */
    for (double due = start; due > 0 && sends(one);) {
        wait_until(due);
        due = np_judge_flow(&terms, terms.rtt_seconds, rate_of, one, start, due, result);
    }
    if ((double)one->dry_bytes > MOST_DRY_SHARE * (double)one->done)
        result->flags |= NP_RESULT_CPU_BOUND;
}

static void measure(np_result *results)
{
    double start = np_now();
    np_monitor_leave(&self.monitor);
    np_pings_run(self.round, results);
    np_monitor_enter(&self.monitor);
    EACH_FLOW (one) {
        if (sends(one) && one->task->bytes > 0)
            finish_exact(one, &results[one - self.flows]);
        else if (sends(one))
            judge_endless(one, start, &results[one - self.flows]);
    }
}

/* A round comes twice, the second time with the other ends' tickets. Its queue pairs last until the
 * next round, so that receivers acknowledge the last writes and senders leave the links empty. */
void np_worker_assign(const np_assignment *round)
{
    if (round->number != self.number || round->task_count != self.count) {
        EACH_FLOW (one) {
            np_connection_free(one->connection);
            free(one->text);
        }
        np_queue_close(&self.ends);
        free(self.flows);
        self.flows = np_allocate(round->task_count, sizeof(flow));
    }
    self.round = round;
    self.number = round->number;
    self.count = round->task_count;
    EACH_FLOW (one)
        one->task = &round->tasks[one - self.flows];
}

void np_worker_step(np_message_type step, np_result *results)
{
    np_control_promise(PATIENCE_SECONDS);
    if (step == NP_MSG_STOP)
        stop_pump();
    np_monitor_enter(&self.monitor);
    if (step == NP_MSG_OFFER)
        offer();
    else if (step == NP_MSG_CONNECT)
        join();
    else if (step == NP_MSG_GO)
        go();
    else if (step == NP_MSG_MEASURE)
        measure(results);
    EACH_FLOW (one) {
        np_result *result = &results[one - self.flows];
        if (np_pings_fault() != NULL)
            fail(one, NP_FAULT_ENGINE, np_pings_fault());
        result->text = one->text;
        result->fault = one->fault ?: result->fault;
    }
    np_monitor_leave(&self.monitor);
}

void np_worker_keep_flowing(void)
{
    /* The pump does. */
}

bool np_library_find_agent(int argc, char **argv, int *in, int *out)
{
    return np_agent_is_parent(argc, argv, in, out) ||
           np_port_fail("there is no agent on standard input");
}

bool np_library_start(const np_engine_start *start, np_facts *facts)
{
    char *ports = np_format("%s", getenv(NP_USE_PORTS) ?: ""), *rest = ports;
    const char *name = strsep(&rest, ",");
    for (uint32_t rail = 0; rail < start->gpu; rail++)
        name = strsep(&rest, ",") ?: "";
    np_monitor_init(&self.monitor);
    bool started = np_port_open(name) && np_connections_start() && np_pings_start();
    free(ports);
    if (started)
        np_library_describe(facts);
    return started;
}

void np_library_describe(np_facts *facts)
{
    np_port_describe(facts);
    np_pings_describe(facts);
}
