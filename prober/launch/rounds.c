/* Turns a round's flows and pings into each host's tasks, and their results back. */
#include "base/units.h"
#include "prober/launch/steps.h"
#include <math.h>

#define MAX_DRAIN_SECONDS 1.0

typedef struct {
    np_cluster *cluster;
    np_round *round;
    np_steps *steps;
    uint8_t *faults; /* flows, then pings; a task's id is its place here */
    char **causes;   /* by flow, where each has a group of its own; else NULL */
    bool rdma;
} running;

/* An endless flow has a group of its own, so that nothing ties it to another's pace. */
static void give_ranks(running *self, np_route route, np_task *task)
{
    uint32_t ranks[] = {self->cluster->stations[route.from].first_rank + route.from_rail,
                        self->cluster->stations[route.to].first_rank + route.to_rail};
    if (self->rdma && task->role == NP_ROLE_PING) {
        task->ticket = self->cluster->stations[route.to].echoes[route.to_rail];
        return;
    }
    bool alone =
        task->role == NP_ROLE_SEND && (task->bytes == 0 || self->causes != NULL || self->rdma);
    task->ticket = alone ? np_steps_ticket(self->steps, task->id, ranks, 2) : "";
    task->ranks = alone ? 2 : self->cluster->rank_count;
    task->rank = alone ? 0 : ranks[0];
    task->peer_rank = alone ? 1 : ranks[1];
}

static void add_item(running *self, uint32_t id)
{
    np_round *round = self->round;
    np_route route = np_round_route(round, id);
    np_task task = {id, NP_ROLE_PING, route.from_rail, route.to, route.to_rail};
    if (id < round->flow_count) {
        np_probe_flow *flow = &round->flows[id];
        *flow = (np_probe_flow){route, flow->streams, flow->bytes, NAN, NAN, NAN, NAN};
        task.role = NP_ROLE_SEND;
        task.bytes = flow->bytes;
        task.count = flow->streams > 0 ? flow->streams : self->cluster->engine.streams;
        task.count = CLAMP(task.count, 1, NP_WIRE_MAX_STREAMS);
    } else {
        np_probe_ping *ping = &round->pings[id - round->flow_count];
        *ping = (np_probe_ping){route, ping->count, NAN, NAN, NAN, NAN};
        task.count = CLAMP(ping->count, 1, NP_WIRE_MAX_PINGS);
    }
    self->faults[id] = NP_FAULT_NO_REPLY;
    if (!np_cluster_has(self->cluster, route.from) || !np_cluster_has(self->cluster, route.to))
        return;
    self->faults[id] = NP_FAULT_NONE;
    if (self->steps->terms.on_engine)
        give_ranks(self, route, &task);
    np_steps_add(self->steps, route.from, task);
    if (task.role == NP_ROLE_PING && !self->steps->terms.pings_over_tcp &&
        (!self->steps->terms.on_engine || self->rdma))
        return;
    task.role = task.role == NP_ROLE_SEND ? NP_ROLE_RECEIVE : NP_ROLE_ECHO;
    task.peer = route.from;
    task.rail = route.to_rail;
    task.peer_rail = route.from_rail;
    uint32_t rank = task.peer_rank;
    task.peer_rank = task.rank;
    task.rank = rank;
    np_steps_add(self->steps, route.to, task);
}

static void take_flow_result(running *self, np_message_type step, const np_result *result)
{
    np_probe_flow *flow = &self->round->flows[result->id];
    flow->flags |= (result->flags & NP_RESULT_CPU_BOUND ? NP_SAMPLE_CPU_BOUND : 0) |
                   (result->flags & NP_RESULT_UNSTEADY ? NP_SAMPLE_UNSTEADY : 0);
    if (step == NP_MSG_MEASURE && result->role == (self->rdma ? NP_ROLE_SEND : NP_ROLE_RECEIVE)) {
        flow->gbit = result->gbit;
        flow->spread = result->spread;
        flow->seconds = result->seconds;
    } else if (step == NP_MSG_STOP && result->role == NP_ROLE_SEND) {
        flow->retransmits = result->retransmits;
        self->cluster->overflowed |= result->retransmits > 0;
        /* A sender's last round trip tells how much is still queued. */
        double drain = isnan(result->seconds) ? 0 : fmin(result->seconds, MAX_DRAIN_SECONDS);
        self->cluster->quiet_at = fmax(self->cluster->quiet_at, np_clock() + drain);
    }
}

static void take_result(void *context, np_message_type step, uint32_t host G_GNUC_UNUSED,
                        const np_result *result)
{
    running *self = context;
    /* Only the receiver knows that nothing came. A sender alone is just slow to settle. */
    bool unsettled = result->fault == NP_FAULT_STALLED && result->role == NP_ROLE_SEND &&
                     result->id < self->round->flow_count &&
                     self->round->flows[result->id].bytes == 0;
    if (unsettled)
        self->round->flows[result->id].flags |= NP_SAMPLE_UNSTEADY;
    else if (self->faults[result->id] == NP_FAULT_NONE && step != NP_MSG_STOP)
        self->faults[result->id] = (uint8_t)result->fault;
    if (self->causes != NULL && result->role == NP_ROLE_SEND && result->fault != NP_FAULT_NONE &&
        result->text[0] != '\0' && self->causes[result->id] == NULL)
        self->causes[result->id] = np_printable(result->text, false);
    if (result->id < self->round->flow_count) {
        take_flow_result(self, step, result);
    } else if (step == NP_MSG_MEASURE && result->role == NP_ROLE_PING) {
        np_probe_ping *ping = &self->round->pings[result->id - self->round->flow_count];
        *ping = (np_probe_ping){ping->route,    ping->count,    result->min_us,
                                result->p50_us, result->p95_us, result->p99_us};
        if (!self->steps->terms.loaded && !self->steps->terms.on_engine && !isnan(result->min_us))
            self->cluster->rtt_seconds =
                fmax(self->cluster->rtt_seconds, fmin(result->min_us * 1e-6, 1));
    }
}

static void settle(running *self, size_t id)
{
    np_route route = np_round_route(self->round, id);
    bool is_flow = id < self->round->flow_count;
    np_probe_flow *flow = is_flow ? &self->round->flows[id] : NULL;
    np_probe_ping *ping = is_flow ? NULL : &self->round->pings[id - self->round->flow_count];
    bool both_live =
        np_cluster_has(self->cluster, route.from) && np_cluster_has(self->cluster, route.to);
    if (self->faults[id] == NP_FAULT_NONE &&
        (!both_live || isnan(is_flow ? flow->gbit : ping->p50_us)))
        self->faults[id] = NP_FAULT_NO_REPLY;
    uint32_t flags = self->faults[id] < NP_FAULT_STALLED ? NP_SAMPLE_UNREACHABLE : NP_SAMPLE_FAILED;
    /* Data that a network drops is sent again. If none was, an agent did not get to run. */
    if (self->faults[id] == NP_FAULT_STALLED && is_flow && flow->bytes == 0 && both_live)
        flags |= flow->retransmits > 0 ? NP_SAMPLE_STALLED : NP_SAMPLE_CPU_BOUND;
    if (self->faults[id] == NP_FAULT_NONE) {
        self->cluster->stations[route.from].answered_in = self->steps->terms.number;
        self->cluster->stations[route.to].answered_in = self->steps->terms.number;
    } else if (is_flow) {
        *flow = (np_probe_flow){route, flow->streams, flow->bytes, NAN, NAN, NAN, NAN, flags};
    } else {
        *ping = (np_probe_ping){route, ping->count, NAN, NAN, NAN, NAN, flags};
    }
}

np_status np_cluster_check_routes(const np_cluster *cluster, const np_round *round, uint32_t rails,
                                  np_error *err)
{
    for (size_t id = 0; id < round->flow_count + round->ping_count; id++) {
        np_route route = np_round_route(round, id);
        if (MAX(route.from, route.to) >= cluster->fleet->count || route.from == route.to ||
            MAX(route.from_rail, route.to_rail) >= rails)
            return np_error_set(err, NP_EINVAL, "no route from host %u rail %u to host %u rail %u",
                                route.from, route.from_rail, route.to, route.to_rail);
    }
    return NP_OK;
}

/* NCCL's ranks take their pings one after another. In turns that hold no rank twice, the longest
 * wait is a rank's own share, whatever the size of the cluster. */
static void add_pings_in_turns(running *self)
{
    uint32_t rails = self->cluster->engine.rail_count, turn = 0;
    g_autofree uint32_t *busy_in = g_new0(uint32_t, (size_t)self->cluster->fleet->count * rails);
    g_autofree uint32_t *waiting = g_new(uint32_t, self->round->ping_count);
    size_t count = self->round->ping_count;
    for (size_t i = 0; i < count; i++)
        waiting[i] = (uint32_t)(self->round->flow_count + i);
    while (count > 0) {
        size_t left = 0;
        turn++;
        for (size_t i = 0; i < count; i++) {
            np_route route = np_round_route(self->round, waiting[i]);
            uint32_t *from = &busy_in[route.from * rails + route.from_rail];
            uint32_t *to = &busy_in[route.to * rails + route.to_rail];
            if (*from == turn || *to == turn) {
                waiting[left++] = waiting[i];
                continue;
            }
            *from = *to = turn;
            add_item(self, waiting[i]);
        }
        count = left;
    }
}

static np_status run(np_cluster *cluster, np_round *round, np_carrier carrier, uint8_t *faults,
                     char **causes, np_error *err)
{
    bool on_engine = carrier == NP_BY_ENGINE;
    NP_TRY(np_cluster_check_routes(
        cluster, round, on_engine ? cluster->engine.rail_count : cluster->tcp_rails, err));
    g_auto(np_steps) steps = np_steps_new(
        cluster, (np_assignment){.on_engine = on_engine,
                                 .pings_over_tcp = carrier == NP_BY_TCP && round->ping_count > 0,
                                 .loaded = round->flow_count > 0,
                                 .min_seconds = round->min_seconds,
                                 .max_seconds = round->max_seconds,
                                 .message_bytes = cluster->message_bytes});
    /* Endless flows may start behind what is left of the last round's, unless a full queue could
     * drop a connection's first packet. */
    if (round->flow_count > 0 && round->flows[0].bytes == 0 && !cluster->overflowed)
        steps.quiet_from = NP_MSG_MEASURE;
    cluster->overflowed = false;
    running self = {cluster, round,  &steps,
                    faults,  causes, on_engine && cluster->library == NP_RDMA};
    size_t count = round->flow_count + round->ping_count;
    bool in_turns = on_engine && cluster->library == NP_NCCL;
    for (uint32_t id = 0; id < (in_turns ? round->flow_count : count); id++)
        add_item(&self, id);
    if (in_turns)
        add_pings_in_turns(&self);
    np_status status = np_steps_run(&steps, take_result, &self, err);
    for (size_t id = 0; id < count; id++)
        settle(&self, id);
    return status;
}

np_status np_cluster_run(np_cluster *cluster, np_round *round, np_carrier carrier, uint8_t *faults,
                         np_error *err)
{
    return run(cluster, round, carrier, faults, NULL, err);
}

np_status np_cluster_run_apart(np_cluster *cluster, np_round *round, char **causes, np_error *err)
{
    g_autofree uint8_t *faults = g_new0(uint8_t, round->flow_count);
    return run(cluster, round, NP_BY_ENGINE, faults, causes, err);
}
