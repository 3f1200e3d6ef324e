#include "prober/launch/collective.h"

#include "prober/launch/agents.h"
#include "prober/launch/exec.h"
#include "prober/launch/steps.h"
#include <math.h>
#include <string.h>

#define OWN_BYTES (128 << 20)
#define OWN_MEMORY_SHARE 256 /* of a GPU that is too small for that */
#define OWN_ITERATIONS 5

const char *const np_collective_kind_names[] = {"all-reduce", "all-gather",   "reduce-scatter",
                                                "all-to-all", "send-receive", NULL};

/* Gives every rail of these hosts a task in one group. NULL asks for a new ticket. */
static void add_members(np_steps *steps, uint32_t id, const uint32_t *hosts, uint32_t host_count,
                        const char *ticket)
{
    const np_cluster *cluster = steps->cluster;
    uint32_t rails = cluster->engine.rail_count, count = host_count * rails;
    g_autofree uint32_t *ranks = g_new(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        ranks[i] = cluster->stations[hosts[i / rails]].first_rank + i % rails;
    ticket = ticket != NULL ? ticket : np_steps_ticket(steps, id, ranks, count);
    for (uint32_t i = 0; i < count; i++)
        np_steps_add(steps, hosts[i / rails],
                     (np_task){id, NP_ROLE_MEMBER, i % rails, .count = 1, .ticket = ticket,
                               .rank = i, .ranks = count});
}

static void add_connections(np_steps *steps, const np_collective_trial *trial)
{
    uint32_t count = trial->host_count, id = 0;
    for (uint32_t a = 0; a < count; a++) {
        for (uint32_t b = a + 1; b < count; b++) {
            if (trial->kind != NP_TIME_ALL_TO_ALL && b != a + 1 && b - a != count - 1)
                continue;
            np_task task = {id++,      NP_ROLE_PING,   .peer = trial->hosts[b], .count = 1,
                            .rank = a, .ranks = count, .peer_rank = b};
            np_steps_add(steps, trial->hosts[a], task);
            task = (np_task){task.id,   NP_ROLE_ECHO,   .peer = trial->hosts[a], .count = 1,
                             .rank = b, .ranks = count, .peer_rank = a};
            np_steps_add(steps, trial->hosts[b], task);
        }
    }
}

typedef struct {
    np_collective_trial *trial;
    uint32_t timed, failed_host;
} tally;

static void take_times(void *self, np_message_type step, uint32_t host, const np_result *result)
{
    tally *sum = self;
    if (result->fault != NP_FAULT_NONE && step != NP_MSG_STOP && sum->failed_host == NP_NONE)
        sum->failed_host = host;
    if (step != NP_MSG_MEASURE || isnan(result->seconds))
        return;
    np_collective_trial *trial = sum->trial;
    trial->mean_us = fmax(trial->mean_us, result->seconds * 1e6);
    trial->p50_us = fmax(trial->p50_us, result->p50_us);
    trial->p95_us = fmax(trial->p95_us, result->p95_us);
    trial->p99_us = fmax(trial->p99_us, result->p99_us);
    trial->wrong_values += result->wrong_values;
    sum->timed++;
}

static np_status check_hosts(const np_cluster *cluster, const np_collective_trial *trial,
                             np_error *err)
{
    g_autofree bool *seen = g_new0(bool, cluster->fleet->count);
    for (uint32_t i = 0; i < trial->host_count; i++) {
        uint32_t host = trial->hosts[i];
        if (host >= cluster->fleet->count || seen[host])
            return np_error_set(err, NP_EINVAL, "a collective takes each host once");
        seen[host] = true;
        if (!np_cluster_has(cluster, host))
            return np_error_set(err, NP_EFAILED, "%s is lost: %s",
                                cluster->fleet->agents[host].name,
                                cluster->fleet->agents[host].lost);
    }
    return NP_OK;
}

static np_status check_trial(const np_cluster *cluster, const np_collective_trial *trial,
                             np_error *err)
{
    if (trial->host_count < 2)
        return np_error_set(err, NP_EINVAL, "a collective needs at least two hosts");
    if (trial->bytes > NP_MAX_COLLECTIVE_BYTES)
        return np_error_set(err, NP_ETOOBIG, "a collective is at most 8 GiB");
    if (trial->iterations == 0 ||
        MAX(trial->iterations, trial->warm_ups) > NP_MAX_COLLECTIVE_ITERATIONS)
        return np_error_set(err, NP_EINVAL, "a collective takes 1 to %d iterations",
                            NP_MAX_COLLECTIVE_ITERATIONS);
    return check_hosts(cluster, trial, err);
}

static double bus_factor(np_collective_kind kind, double ranks)
{
    if (kind == NP_TIME_SEND_RECEIVE)
        return 1;
    return (kind == NP_TIME_ALL_REDUCE ? 2 : 1) * (ranks - 1) / ranks;
}

/* NCCL takes seconds to make a group, so a sweep of sizes keeps its ticket. */
static np_status run_on_library(np_steps *steps, tally *sum, np_error *err)
{
    np_cluster *cluster = steps->cluster;
    const np_collective_trial *trial = sum->trial;
    g_autoptr(GBytes) hosts = g_bytes_new(trial->hosts, trial->host_count * sizeof *trial->hosts);
    bool again = cluster->kept_hosts != NULL && g_bytes_equal(hosts, cluster->kept_hosts);
    add_members(steps, 0, trial->hosts, trial->host_count, again ? cluster->kept_ticket : NULL);
    NP_TRY(np_steps_run(steps, take_times, sum, err));
    if (!again) {
        np_cluster_forget_group(cluster);
        cluster->kept_hosts = g_steal_pointer(&hosts);
        cluster->kept_ticket = g_strdup(np_steps_offered(steps, 0, 0));
    }
    return NP_OK;
}

np_status np_agents_collective(np_engine *engine, np_collective_trial *trial, np_error *err)
{
    if (np_engine_is_exec(engine))
        return np_error_set(err, NP_EINVAL,
                            "--engine exec cannot time collectives; use tcp, mpi or nccl");
    np_cluster *cluster = (np_cluster *)engine;
    if (cluster->library == NP_RDMA)
        return np_error_set(err, NP_EINVAL,
                            "--engine rdma cannot time collectives; use nccl, mpi or tcp");
    NP_TRY(np_cluster_mend_library(cluster, err));
    NP_TRY(check_trial(cluster, trial, err));
    bool on_tcp = cluster->library == NP_TCP;
    uint32_t ranks = trial->host_count * (on_tcp ? 1 : engine->rail_count);
    uint64_t grain = ranks * sizeof(float);
    *trial = (np_collective_trial){trial->kind,        trial->hosts,
                                   trial->host_count,  MAX(trial->bytes / grain, 1) * grain,
                                   trial->warm_ups,    trial->iterations,
                                   trial->max_seconds, ranks};
    g_auto(np_steps) steps =
        np_steps_new(cluster, (np_assignment){.on_engine = !on_tcp,
                                              .pings_over_tcp = on_tcp,
                                              .message_bytes = trial->bytes,
                                              .collective = trial->kind,
                                              .warm_ups = trial->warm_ups,
                                              .iterations = trial->iterations});
    steps.measuring_limit = trial->max_seconds;
    tally sum = {trial, 0, NP_NONE};
    if (on_tcp)
        add_connections(&steps, trial);
    NP_TRY(on_tcp ? np_steps_run(&steps, take_times, &sum, err)
                  : run_on_library(&steps, &sum, err));
    NP_TRY(check_hosts(cluster, trial, err));
    if (sum.timed != ranks || sum.failed_host != NP_NONE) {
        g_autofree char *cause = g_strdup_printf(
            "%s could not connect to its peers",
            sum.failed_host != NP_NONE ? cluster->fleet->agents[sum.failed_host].name : "a host");
        return np_error_set(err, NP_EFAILED, "%s failed: %s", np_collective_kind_names[trial->kind],
                            cluster->library_failure ?: cause);
    }
    trial->algorithm_gbit = (double)trial->bytes * 8e-3 / trial->mean_us;
    trial->bus_gbit = trial->algorithm_gbit * bus_factor(trial->kind, ranks);
    return NP_OK;
}

static void ignore(void *self G_GNUC_UNUSED, np_message_type step G_GNUC_UNUSED,
                   uint32_t host G_GNUC_UNUSED, const np_result *result G_GNUC_UNUSED)
{
}

np_status np_cluster_join_all(np_cluster *cluster, np_error *err)
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    g_auto(np_steps) steps = np_steps_new(cluster, (np_assignment){.on_engine = true});
    add_members(&steps, 0, (uint32_t *)living->data, living->len, NULL);
    return np_steps_run(&steps, ignore, NULL, err);
}

static void take_own(void *self, np_message_type step, uint32_t host, const np_result *result)
{
    np_own_test *own = (np_own_test *)self + host;
    if (own->failure == NULL && result->fault != NP_FAULT_NONE)
        own->failure = np_printable(result->text, false);
    if (own->failure == NULL && result->wrong_values > 0)
        own->failure = g_strdup("it gave wrong values");
    if (step == NP_MSG_MEASURE)
        own->seconds = fmax(own->seconds, result->p50_us * 1e-6);
}

static uint64_t own_bytes(const np_cluster *cluster)
{
    double memory = NAN;
    for (uint32_t index = 0; index < cluster->fleet->count; index++) {
        const np_host *host = np_snapshot_host(cluster->snapshot, index);
        memory = host->gpu_count > 0 ? fmax(memory, host->gpus[0].memory_bytes) : memory;
    }
    return cluster->engine.rail_count > 1
               ? (uint64_t)fmax(fmin(OWN_BYTES, memory > 0 ? memory / OWN_MEMORY_SHARE : NAN), 1024)
               : 1024;
}

np_status np_cluster_all_reduce_within(np_cluster *cluster, np_own_test *tests, np_error *err)
{
    g_auto(np_steps) steps =
        np_steps_new(cluster, (np_assignment){.on_engine = true,
                                              .collective = NP_TIME_ALL_REDUCE,
                                              .message_bytes = own_bytes(cluster),
                                              .warm_ups = 2,
                                              .iterations = OWN_ITERATIONS});
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        if (np_cluster_has(cluster, host))
            add_members(&steps, host, &host, 1, NULL);
    return np_steps_run(&steps, take_own, tests, err);
}
