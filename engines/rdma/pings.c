/* A port answers a ping with an echo, and then with how long it held the ping. That time is taken
 * off, so with the NIC's clock at both ends a round trip holds no software at all. */
#include "engines/rdma/pings.h"

#include "engines/meter.h"
#include "engines/rdma/queue.h"
#include "engines/timing.h"
#include "engines/worker/program.h"
#include "prober/wire/system.h"
#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define SLOTS 256
#define SPIN_SECONDS 50e-6  /* longer than a round trip over RDMA */
#define TURN_SECONDS 0.02   /* after which the next ping goes, though this one may still count */
#define LATE_SECONDS 0.1    /* for the last echoes of a port that answers */
#define SILENCE_SECONDS 1.0 /* for any */
#define MOST_UNANSWERED 8
#define USER_KEYS 0x7fffffffU /* the rest are for privileged programs */

typedef struct {
    np_port_address port;
    uint32_t number, key; /* of its queue pair */
} endpoint;

typedef struct {
    endpoint from;
    enum { PING, ECHO, HELD } kind;
    uint32_t round, task, sequence;
    double held_seconds;
} packet;

typedef struct {
    struct ibv_grh header;
    packet packet;
} slot;

typedef struct {
    np_queue sent, received;
    struct ibv_qp *pair;
    struct ibv_mr *memory; /* SLOTS to receive in, and one to send from */
    endpoint self;
    uint64_t sends;
} mailbox;

static mailbox pinger, echoer;
static _Atomic(const char *) fault;

const char *np_pings_fault(void)
{
    return fault;
}

static bool succeeded(const np_completion *done)
{
    if (done->status != IBV_WC_SUCCESS && fault == NULL)
        fault = np_format("a queue pair of %s is in error (%s); see the kernel's log", np_port.name,
                          ibv_wc_status_str(done->status));
    return done->status == IBV_WC_SUCCESS;
}

static slot *slot_of(const mailbox *box, uint64_t index)
{
    return (slot *)box->memory->addr + index;
}

static bool offer_slot(mailbox *box, uint64_t index)
{
    struct ibv_sge room = {(uintptr_t)slot_of(box, index), sizeof(slot), box->memory->lkey};
    struct ibv_recv_wr request = {.wr_id = index, .sg_list = &room, .num_sge = 1}, *refused = NULL;
    return (errno = ibv_post_recv(box->pair, &request, &refused)) == 0;
}

static bool enter(mailbox *box, enum ibv_qp_state state, int mask)
{
    struct ibv_qp_attr settings = {.qp_state = state,
                                   .qkey = box->self.key,
                                   .pkey_index = np_port.pkey_index,
                                   .port_num = np_port.number};
    return (errno = ibv_modify_qp(box->pair, &settings, IBV_QP_STATE | mask)) == 0;
}

static bool open_mailbox(mailbox *box)
{
    if (!np_queue_open(&box->sent, SLOTS, true) || !np_queue_open(&box->received, SLOTS, true) ||
        (box->memory = np_port_memory((SLOTS + 1) * sizeof(slot), 0)) == NULL)
        return false;
    struct ibv_qp_init_attr shape = {.send_cq = box->sent.cq,
                                     .recv_cq = box->received.cq,
                                     .cap = {MOST_UNANSWERED, SLOTS, 1, 1},
                                     .qp_type = IBV_QPT_UD,
                                     .sq_sig_all = true};
    if ((box->pair = ibv_create_qp(np_port.domain, &shape)) == NULL)
        return np_port_refuses("make a queue pair for datagrams");
    box->self = (endpoint){np_port.address, box->pair->qp_num};
    np_secure_random(&box->self.key, sizeof box->self.key);
    box->self.key &= USER_KEYS;
    bool ready = enter(box, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) &&
                 enter(box, IBV_QPS_RTR, 0) && enter(box, IBV_QPS_RTS, IBV_QP_SQ_PSN);
    for (uint64_t index = 0; ready && index < SLOTS; index++)
        ready = offer_slot(box, index);
    return ready || np_port_refuses("start a queue pair for datagrams");
}

/* On RoCE this finds the next hop, and fails after a second if that does not answer. */
static struct ibv_ah *new_path(const endpoint *to)
{
    struct ibv_ah_attr path = np_port_path_to(&to->port);
    return ibv_create_ah(np_port.domain, &path);
}

/* Waits until it has left, and tells when that was. After a failure the NIC may still need `path`.
 */
static bool send_packet(mailbox *box, struct ibv_ah *path, const endpoint *to, packet content,
                        uint64_t *ticks)
{
    packet *out = &slot_of(box, SLOTS)->packet;
    *out = content;
    out->from = box->self;
    struct ibv_sge bytes = {(uintptr_t)out, sizeof *out, box->memory->lkey};
    struct ibv_send_wr *refused = NULL, request = {.wr_id = ++box->sends,
                                                   .sg_list = &bytes,
                                                   .num_sge = 1,
                                                   .opcode = IBV_WR_SEND,
                                                   .wr.ud = {path, to->number, to->key}};
    *ticks = np_host_ticks();
    if (ibv_post_send(box->pair, &request, &refused) != 0)
        return false;
    np_completion done = {0};
    for (double deadline = np_now() + SILENCE_SECONDS; done.id != box->sends;)
        if (!np_queue_next(&box->sent, SPIN_SECONDS, deadline, &done) || !succeeded(&done))
            return false;
    *ticks = box->sent.stamped != NULL ? done.ticks : *ticks;
    return true;
}

static bool receive_packet(mailbox *box, double deadline, packet *out, uint64_t *ticks)
{
    np_completion done;
    if (!np_queue_next(&box->received, SPIN_SECONDS, deadline, &done) || !succeeded(&done))
        return false;
    *out = slot_of(box, done.id)->packet;
    *ticks = done.ticks;
    return offer_slot(box, done.id);
}

static void *answer_pings(void *unused)
{
    while (fault == NULL) {
        packet ping;
        uint64_t came = 0, left = 0;
        struct ibv_ah *path = NULL;
        if (!receive_packet(&echoer, INFINITY, &ping, &came) ||
            (path = new_path(&ping.from)) == NULL)
            continue;
        ping.kind = ECHO;
        if (!send_packet(&echoer, path, &ping.from, ping, &left))
            continue;
        ping.kind = HELD;
        ping.held_seconds = np_queue_seconds(&echoer.sent, came, left);
        if (send_packet(&echoer, path, &ping.from, ping, &left))
            ibv_destroy_ah(path);
    }
    return unused;
}

bool np_pings_start(void)
{
    return open_mailbox(&pinger) && open_mailbox(&echoer) &&
           (np_thread_start(NULL, answer_pings, NULL) || np_port_fail("cannot start a thread"));
}

void np_pings_describe(np_facts *facts)
{
    char *ticket = np_to_hex(&echoer.self, sizeof echoer.self);
    np_facts_add(facts, "", "rdma-echo", "%s", ticket);
    free(ticket);
}

typedef struct {
    uint64_t left_ticks;
    double seconds, held_seconds; /* NaN until told */
} trip;

/* The pings of one task. */
typedef struct {
    endpoint to;
    trip *trips;
    uint32_t count, sent, heard; /* `heard` is one past the last that was answered */
    double sent_at;
} series;

typedef struct {
    const np_assignment *round;
    series *all; /* by task */
    double news_at;
} session;

static bool hear_one(session *self, double deadline)
{
    packet answer;
    uint64_t ticks = 0;
    if (!receive_packet(&pinger, deadline, &answer, &ticks))
        return false;
    if (answer.round != self->round->number || answer.task >= self->round->task_count ||
        answer.sequence >= self->all[answer.task].sent)
        return true;
    series *one = &self->all[answer.task];
    trip *made = &one->trips[answer.sequence];
    if (answer.kind == ECHO)
        made->seconds = np_queue_seconds(&pinger.received, made->left_ticks, ticks);
    else
        made->held_seconds = answer.held_seconds;
    if (!isnan(made->seconds - made->held_seconds) && answer.sequence >= one->heard)
        one->heard = answer.sequence + 1;
    self->news_at = np_now();
    return true;
}

static void ping_once(session *self, series *one)
{
    packet ping = {.kind = PING, self->round->number, (uint32_t)(one - self->all), one->sent};
    trip *made = &one->trips[one->sent];
    *made = (trip){0, NAN, NAN};
    struct ibv_ah *path = new_path(&one->to);
    if (path == NULL || !send_packet(&pinger, path, &one->to, ping, &made->left_ticks)) {
        one->count = one->sent;
        return;
    }
    one->sent++;
    self->news_at = one->sent_at = np_now();
    while (one->heard < one->sent && hear_one(self, one->sent_at + TURN_SECONDS))
        continue;
    ibv_destroy_ah(path);
}

static bool is_over(const series *one)
{
    return one->heard == one->count ||
           (one->sent == one->count && one->heard > 0 && np_now() > one->sent_at + LATE_SECONDS);
}

/* The tasks take turns, so that each one's pings are spread over the round. */
static void ping_in_turns(session *self)
{
    for (bool over = false; !over && np_now() < self->news_at + SILENCE_SECONDS;) {
        np_control_promise(60);
        bool sent = false;
        over = true;
        for (series *one = self->all; one < self->all + self->round->task_count; one++) {
            if (one->sent < one->count && one->sent - one->heard < MOST_UNANSWERED) {
                ping_once(self, one);
                sent = true;
            }
            over &= is_over(one);
        }
        if (!over && !sent)
            hear_one(self, np_now() + TURN_SECONDS);
    }
}

static void judge(const series *one, np_result *result)
{
    double *seconds = np_allocate(one->sent, sizeof *seconds);
    size_t count = 0;
    for (const trip *made = one->trips; made < one->trips + one->sent; made++)
        if (made->seconds > made->held_seconds && made->seconds < 60)
            seconds[count++] = made->seconds - made->held_seconds;
    np_judge_round_trips(seconds, count, result);
    free(seconds);
}

void np_pings_run(const np_assignment *round, np_result *results)
{
    session self = {round, np_allocate(round->task_count, sizeof(series)), np_now()};
    for (uint32_t i = 0; i < round->task_count; i++) {
        const np_task *task = &round->tasks[i];
        series *one = &self.all[i];
        if (task->role == NP_ROLE_PING && np_from_hex(task->ticket, &one->to, sizeof one->to))
            one->trips = np_allocate(one->count = task->count, sizeof(trip));
    }
    ping_in_turns(&self);
    for (uint32_t i = 0; i < round->task_count; i++) {
        if (round->tasks[i].role == NP_ROLE_PING)
            judge(&self.all[i], &results[i]);
        free(self.all[i].trips);
    }
    free(self.all);
}
