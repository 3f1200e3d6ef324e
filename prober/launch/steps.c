#include "prober/launch/steps.h"

#include "base/units.h"
#include <string.h>

np_steps np_steps_new(np_cluster *cluster, np_assignment terms)
{
    terms.number = ++cluster->round_number;
    terms.rtt_seconds = cluster->rtt_seconds;
    return (np_steps){cluster, terms, g_new0(GArray *, cluster->fleet->count),
                      g_array_new(false, false, sizeof(uint32_t)),
                      g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void np_steps_clear(np_steps *steps)
{
    for (guint i = 0; i < steps->hosts->len; i++)
        g_array_unref(steps->tasks[g_array_index(steps->hosts, uint32_t, i)]);
    g_free(steps->tasks);
    g_array_unref(steps->hosts);
    g_hash_table_unref(steps->tickets);
}

void np_steps_add(np_steps *steps, uint32_t host, np_task task)
{
    if (!steps->terms.on_engine) {
        task.peer_address = steps->cluster->stations[task.peer].addresses[task.peer_rail];
        task.peer_port = steps->cluster->stations[task.peer].port;
    }
    if (steps->tasks[host] == NULL) {
        steps->tasks[host] = g_array_new(false, false, sizeof(np_task));
        g_array_append_val(steps->hosts, host);
    }
    g_array_append_val(steps->tasks[host], task);
}

static void *ticket_key(uint32_t id, uint32_t rank)
{
    return GSIZE_TO_POINTER((gsize)id << 1 | (rank > 0));
}

const char *np_steps_offered(const np_steps *steps, uint32_t id, uint32_t rank)
{
    return g_hash_table_lookup(steps->tickets, ticket_key(id, rank));
}

static bool is_rdma(const np_steps *steps)
{
    return steps->terms.on_engine && steps->cluster->library == NP_RDMA;
}

const char *np_steps_ticket(np_steps *steps, uint32_t id, const uint32_t *ranks, size_t count)
{
    if (steps->cluster->library != NP_MPI)
        return NP_TICKET_WANTED;
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(list, "%u ", ranks[i]);
    char *ticket = g_string_free(list, false);
    g_hash_table_insert(steps->tickets, ticket_key(id, 0), ticket);
    return ticket;
}

static bool wants_ticket(const np_task *task)
{
    return g_strcmp0(task->ticket, NP_TICKET_WANTED) == 0;
}

static bool takes_part(const np_steps *steps, np_message_type step, uint32_t host)
{
    const GArray *tasks = steps->tasks[host];
    for (guint i = 0; step == NP_MSG_OFFER && i < tasks->len; i++)
        if (wants_ticket(&g_array_index(tasks, np_task, i)))
            return true;
    if (step == NP_MSG_OFFER || step == NP_MSG_MEASURE)
        return step == NP_MSG_MEASURE;
    /* Pings by UDP or RDMA need no connection, so a host with nothing else only measures. */
    return g_array_index(tasks, np_task, 0).role < NP_ROLE_PING ||
           ((steps->terms.pings_over_tcp || steps->terms.on_engine) && !is_rdma(steps) &&
            step != NP_MSG_GO);
}

static void assign(np_steps *steps, uint32_t host)
{
    np_message message = {NP_MSG_ROUND, .round = steps->terms};
    message.round.tasks = (np_task *)steps->tasks[host]->data;
    message.round.task_count = steps->tasks[host]->len;
    for (uint32_t i = 0; i < message.round.task_count; i++) {
        np_task *task = &message.round.tasks[i];
        /* NCCL's ranks share the first one's. The two ends of an RDMA flow swap theirs. */
        if (wants_ticket(task))
            task->ticket = np_steps_offered(steps, task->id, is_rdma(steps) ? task->peer_rank : 0)
                               ?: task->ticket;
    }
    np_fleet_send(steps->cluster->fleet, host, &message);
}

/* The RDMA engine's processes share nothing, so the failure of one is its host's alone. */
static void note_failure(np_cluster *cluster, uint32_t host, const np_result *result)
{
    if (result->fault != NP_FAULT_ENGINE)
        return;
    cluster->stations[host].engine_died |= strcmp(result->text, NP_ENGINE_DIED) == 0;
    if (cluster->library_failure != NULL)
        return;
    np_agent *agent = &cluster->fleet->agents[host];
    g_autofree char *text = np_printable(result->text, false);
    g_autofree char *said = np_child_last_words(&agent->line);
    g_autofree char *cause = g_strconcat(text, said[0] != '\0' ? ": " : "", said, NULL);
    if (cluster->library == NP_RDMA)
        np_cluster_condemn(cluster, host, "%s", cause);
    else
        cluster->library_failure = g_strdup_printf("on %s, %s", agent->name, cause);
}

static void take_report(np_steps *steps, np_message_type step, uint32_t host, np_result_taker *take,
                        void *self)
{
    const np_message *report = &steps->cluster->fleet->agents[host].answer;
    const GArray *tasks = steps->tasks[host];
    bool matches = report->type == NP_MSG_REPORT && report->result_count == tasks->len;
    for (guint i = 0; matches && i < tasks->len; i++)
        matches = report->results[i].id == g_array_index(tasks, np_task, i).id &&
                  report->results[i].role == g_array_index(tasks, np_task, i).role;
    for (guint i = 0; matches && i < tasks->len && np_cluster_has(steps->cluster, host); i++) {
        const np_result *result = &report->results[i];
        if (step == NP_MSG_OFFER && result->fault == NP_FAULT_NONE && result->text[0] != '\0')
            g_hash_table_insert(steps->tickets,
                                ticket_key(result->id, g_array_index(tasks, np_task, i).rank),
                                g_strdup(result->text));
        take(self, step, host, result);
        note_failure(steps->cluster, host, result);
    }
    if (!matches)
        np_fleet_lose(steps->cluster->fleet, host, "its agent answered for another round");
}

static void lose_the_slow(np_fleet *fleet, double seconds)
{
    double deadline = np_clock() + seconds;
    while (fleet->awaited > 0 && !np_progress_cancelled(fleet->progress)) {
        np_fleet_pump(fleet, 0.02);
        for (uint32_t host = 0; np_clock() > deadline && host < fleet->count; host++)
            if (fleet->agents[host].awaited)
                np_fleet_lose(fleet, host, "it had not finished after %s",
                              np_quantity(seconds, NP_DURATION).text);
    }
}

np_status np_steps_run(np_steps *steps, np_result_taker *take, void *self, np_error *err)
{
    np_fleet *fleet = steps->cluster->fleet;
    const uint32_t *hosts = (const uint32_t *)steps->hosts->data;
    for (np_message_type step = NP_MSG_OFFER; step <= NP_MSG_STOP; step++) {
        double drain = steps->cluster->quiet_at - np_clock();
        if (drain > 0 && step >= steps->quiet_from)
            g_usleep((gulong)(drain * 1e6));
        g_autoptr(GArray) asked = g_array_new(false, false, sizeof(uint32_t));
        for (guint i = 0; i < steps->hosts->len; i++) {
            if (!takes_part(steps, step, hosts[i]))
                continue;
            if (step <= NP_MSG_CONNECT || !takes_part(steps, NP_MSG_CONNECT, hosts[i]))
                assign(steps, hosts[i]);
            np_fleet_send(fleet, hosts[i], &(np_message){step});
            g_array_append_val(asked, hosts[i]);
        }
        if (step == NP_MSG_MEASURE && steps->measuring_limit > 0)
            lose_the_slow(fleet, steps->measuring_limit);
        NP_TRY(np_fleet_gather(fleet, err));
        for (guint i = 0; i < asked->len; i++)
            if (np_cluster_has(steps->cluster, g_array_index(asked, uint32_t, i)))
                take_report(steps, step, g_array_index(asked, uint32_t, i), take, self);
    }
    return NP_OK;
}
