#include "prober/launch/agents.h"

#include "base/hostlist.h"
#include "base/units.h"
#include "prober/launch/cluster.h"
#include "prober/wire/system.h"
#include <math.h>
#include <string.h>

#define ONE_STREAM_GBIT 0.5 /* one stream surely fills a near path that is slower */
#define GBIT_PER_STREAM 6   /* clouds cap a connection at 5 to 10 Gbit/s */
#define FAR_SECONDS 2e-3
#define FEWEST_STREAMS 4
#define MOST_STREAMS 64
#define SMALLEST_MESSAGE 4096
#define GUESSED_MESSAGE (1 << 20)
#define MESSAGE_SECONDS 1e-3
#define STARVED_TRIES 3

const np_option_group np_launch_options = {
    "Reaching the hosts",
    (const np_option[]){
        {"engine", NP_OPTION_CHOICE, "auto|tcp|mpi|nccl", "auto",
         "what moves the bytes; auto is NCCL on hosts with GPUs and RDMA devices, else TCP"},
        {"launcher", NP_OPTION_CHOICE, "auto|ssh|srun|mpirun|standing", "auto",
         "what starts the agents; auto is standing with --token-file, srun inside a Slurm "
         "allocation without --rsh, else ssh",
         true},
        {"rsh", NP_OPTION_TEXT, "COMMAND", NULL, "run in place of ssh, and given HOST COMMAND",
         true},
        {"logins", NP_OPTION_COUNT, "N", NULL,
         "how many remote shells may be starting at once; by default 8 through one server, else "
         "64"},
        {"connect-timeout", NP_OPTION_DURATION, "TIME", "10s",
         "how long a host may take to answer"},
        {"interface", NP_OPTION_TEXT, "NAME,...", NULL,
         "the interface to measure, or one for each rail; * matches anything", true},
        {"subnet", NP_OPTION_TEXT, "CIDR,...", NULL, "the subnet to measure, or one for each rail",
         true},
        {"listed-addresses", NP_OPTION_FLAG, NULL, NULL,
         "hosts reach each other as they are listed, as across NAT", true},
        {"port", NP_OPTION_COUNT, "PORT", G_STRINGIFY(NP_WIRE_PORT),
         "the TCP and UDP port between hosts; if not given, a busy one is passed over", true},
        {"streams", NP_OPTION_COUNT, "N", NULL,
         "TCP connections for each flow (default: by the rate of the NICs)"},
        {"token-file", NP_OPTION_TEXT, "FILE", NULL,
         "the token of standing agents (default: the variable NETPLACE_TOKEN)", true},
        {"agent", NP_OPTION_TEXT, "FILE", NULL,
         "the netplace-agent to ship, or for srun and mpirun its path on the hosts", true},
        {"mpirun", NP_OPTION_TEXT, "COMMAND", "mpirun", "Open MPI's mpirun, with any flags", true},
        {"engine-wrap", NP_OPTION_TEXT, "COMMAND", NULL,
         "run the MPI or NCCL engine behind this command, such as docker exec -i NAME", true},
        {NULL},
    }};

typedef enum { AUTO, SSH, SRUN, MPIRUN, STANDING } launcher;

static launcher launcher_for(const np_options *options)
{
    launcher chosen = np_options_choice(options, "launcher");
    if (chosen != AUTO)
        return chosen;
    if (np_options_given(options, "token-file"))
        return STANDING;
    return g_getenv("SLURM_JOB_ID") != NULL && !np_options_given(options, "rsh") ? SRUN : SSH;
}

static np_status enlist(np_cluster *cluster, np_error *err)
{
    const char *allocation = g_getenv("SLURM_JOB_NODELIST");
    if (cluster->snapshot->hosts->len == 0 && allocation != NULL) {
        g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
        NP_TRY(np_hostlist_expand(allocation, names, err));
        for (guint i = 0; i < names->len; i++)
            np_snapshot_add_host(cluster->snapshot, names->pdata[i]);
    }
    if (cluster->snapshot->hosts->len == 0)
        return np_error_set(err, NP_EINVAL, "no hosts: give --hosts, or run in a Slurm allocation");
    for (uint32_t host = 0; host < cluster->snapshot->hosts->len; host++) {
        const char *name = np_snapshot_host(cluster->snapshot, host)->name;
        NP_TRY(np_host_name_check(name, err));
        np_fleet_add(cluster->fleet, name);
    }
    cluster->engine.host_count = cluster->fleet->count;
    cluster->stations = g_new0(np_station_view, cluster->fleet->count);
    return NP_OK;
}

static np_status check_options(np_cluster *cluster, np_error *err)
{
    if (np_options_count(cluster->options, "port") > UINT16_MAX)
        return np_error_set(err, NP_EINVAL, "--port is at most 65535");
    if (np_options_count(cluster->options, "streams") > NP_WIRE_MAX_STREAMS)
        return np_error_set(err, NP_EINVAL, "--streams is at most %d", NP_WIRE_MAX_STREAMS);
    double timeout = np_options_number(cluster->options, "connect-timeout");
    if (timeout <= 0 || timeout > 3600)
        return np_error_set(err, NP_EINVAL, "--connect-timeout is above 0 and at most an hour");
    return np_cluster_count_rails(cluster, err);
}

np_status np_cluster_require_hosts(const np_cluster *cluster, np_error *err)
{
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        if (np_cluster_has(cluster, host))
            return NP_OK;
    return np_error_set(err, NP_EFAILED, "no host can take part; %s: %s",
                        cluster->fleet->agents[0].name, cluster->fleet->agents[0].lost);
}

static void send_setup(np_cluster *cluster, uint32_t host, np_message *message)
{
    const np_station_view *station = &cluster->stations[host];
    bool chosen = np_options_given(cluster->options, "interface") ||
                  np_options_given(cluster->options, "subnet");
    np_rail rails[NP_WIRE_MAX_RAILS] = {0};
    for (uint32_t rail = 0; station->devices != NULL && rail < cluster->tcp_rails; rail++)
        rails[rail] = (np_rail){station->addresses[rail], chosen ? station->devices[rail] : ""};
    message->setup.host = host;
    message->setup.rails = rails;
    np_fleet_send(cluster->fleet, host, message);
    message->setup.rails = NULL;
}

static np_status set_up(np_cluster *cluster, np_error *err)
{
    np_message message = {NP_MSG_SETUP,
                          .setup = {.host_count = cluster->fleet->count,
                                    .port = np_options_count(cluster->options, "port"),
                                    .or_any_port = !np_options_given(cluster->options, "port"),
                                    .rail_count = cluster->tcp_rails}};
    np_secure_random(message.setup.seed, sizeof message.setup.seed);
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        if (np_cluster_has(cluster, host))
            send_setup(cluster, host, &message);
    NP_TRY(np_fleet_gather(cluster->fleet, err));
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        const np_message *answer = &cluster->fleet->agents[host].answer;
        const char *port = np_message_fact(answer, "", "port");
        if (port == NULL) {
            np_fleet_lose(cluster->fleet, host, "its agent gave no port");
            continue;
        }
        cluster->stations[host].port = (uint16_t)g_ascii_strtoull(port, NULL, 10);
        cluster->pings_over_tcp |= np_message_fact(answer, "", "udp") == NULL;
    }
    return NP_OK;
}

static uint32_t streams_for(const np_cluster *cluster, double one_stream_gbit)
{
    if (one_stream_gbit < ONE_STREAM_GBIT && cluster->rtt_seconds < FAR_SECONDS)
        return 1;
    double line = 0, cpus = 1;
    for (uint32_t index = 0; index < cluster->fleet->count; index++) {
        const np_host *host = np_snapshot_host(cluster->snapshot, index);
        line = host->nic_count > 0 ? fmax(line, host->nics[0].line_gbit) : line;
        cpus = fmax(cpus, g_ascii_strtod(np_cluster_fact(cluster, index, "", "cpus", "1"), NULL));
    }
    /* Virtual NICs state no rate, but clouds sell bandwidth in step with processors. */
    double wanted = line > 0 ? fmin(ceil(line / GBIT_PER_STREAM), cpus) : cpus / 4;
    return (uint32_t)CLAMP(wanted, FEWEST_STREAMS, MOST_STREAMS);
}

/* On routes that the caller is about to load anyway, since others may carry someone's job. */
static np_status choose_streams(np_cluster *cluster, const np_round *round, np_error *err)
{
    np_probe_flow flows[] = {{round->flows[0].route, 1},
                             {round->flows[round->flow_count / 2].route, 1}};
    uint8_t faults[G_N_ELEMENTS(flows)];
    np_round trial = {flows, MIN(round->flow_count, G_N_ELEMENTS(flows)), .max_seconds = 0.01};
    NP_TRY(np_cluster_run(cluster, &trial, NP_BY_TCP, faults, err));
    cluster->engine.streams = streams_for(cluster, fmax(flows[0].gbit, flows[1].gbit));
    return NP_OK;
}

/* Messages are small enough to be counted often, and large enough to fill the link. */
static np_status choose_message_size(np_cluster *cluster, const np_round *round, np_error *err)
{
    for (uint64_t bytes = SMALLEST_MESSAGE; bytes >= 4 * cluster->message_bytes;) {
        cluster->message_bytes = bytes;
        np_probe_flow flows[] = {{round->flows[0].route},
                                 {round->flows[round->flow_count / 2].route}};
        uint8_t faults[G_N_ELEMENTS(flows)];
        np_round trial = {flows, MIN(round->flow_count, G_N_ELEMENTS(flows)), .max_seconds = 0.01};
        NP_TRY(np_cluster_run(cluster, &trial, NP_BY_ENGINE, faults, err));
        if (cluster->library_failure != NULL) {
            cluster->message_bytes = 0;
            return NP_OK;
        }
        double wanted = fmax(flows[0].gbit, flows[1].gbit) * NP_BYTES_PER_GBIT *
                        fmax(MESSAGE_SECONDS, 2 * cluster->rtt_seconds);
        bytes = (uint64_t)fmin(fmax(wanted, SMALLEST_MESSAGE), NP_MAX_MESSAGE_BYTES);
        cluster->message_bytes =
            bytes < 4 * cluster->message_bytes ? bytes : cluster->message_bytes;
    }
    /* Only now that it has connected can NCCL tell whether GPUDirect is on. */
    return np_cluster_describe_library(cluster, err);
}

static np_status run_on_library(np_cluster *cluster, np_round *round, uint8_t *faults,
                                np_error *err)
{
    NP_TRY(np_cluster_mend_library(cluster, err));
    bool sizing = cluster->message_bytes == 0 && round->flow_count > 0;
    if (sizing)
        NP_TRY(choose_message_size(cluster, round, err));
    if (cluster->library_failure != NULL)
        NP_TRY(np_cluster_test_reach(cluster, err));
    NP_TRY(np_cluster_mend_library(cluster, err));
    /* If the trial failed, a middling size does for this round and the next one tries again. */
    bool guessed = cluster->message_bytes == 0;
    cluster->message_bytes = guessed ? GUESSED_MESSAGE : cluster->message_bytes;
    NP_TRY(np_cluster_run(cluster, round, NP_BY_ENGINE, faults, err));
    cluster->message_bytes *= !guessed;
    /* One dead host can fail every rank's tasks, so TCP tells who it was. */
    return cluster->library_failure != NULL ? np_cluster_test_reach(cluster, err) : NP_OK;
}

static np_neighbours *neighbours_of(const np_cluster *cluster)
{
    g_autofree uint32_t *limits = g_new(uint32_t, cluster->fleet->count);
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        limits[host] = (uint32_t)g_ascii_strtoull(
            np_cluster_fact(cluster, host, "", "neighbour-limit", "1024"), NULL, 10);
    return np_neighbours_new(limits, cluster->fleet->count);
}

static bool was_starved(const np_round *round)
{
    const uint32_t both = NP_SAMPLE_FAILED | NP_SAMPLE_CPU_BOUND;
    for (size_t i = 0; i < round->flow_count; i++)
        if ((round->flows[i].flags & both) == both)
            return true;
    return false;
}

/* A flow that never started, on a host too busy to run its agent, says nothing of the network. */
static np_status run_batch(np_cluster *cluster, np_round *batch, uint8_t *faults, np_error *err)
{
    int tries = 0;
    do
        NP_TRY(np_cluster_run(cluster, batch, cluster->pings_over_tcp ? NP_BY_TCP : NP_BY_UDP,
                              faults, err));
    while (was_starved(batch) && ++tries < STARVED_TRIES);
    return np_cluster_triage(cluster, batch, faults, err);
}

/* Pings that would overflow an ARP table wait for a later batch, with the same flows. */
static np_status run_in_batches(np_cluster *cluster, np_round *round, uint8_t *faults,
                                np_error *err)
{
    NP_TRY(np_cluster_check_routes(cluster, round, cluster->tcp_rails, err));
    g_autofree np_probe_ping *pings = g_new(np_probe_ping, round->ping_count);
    g_autofree size_t *places = g_new0(size_t, round->ping_count);
    g_autofree bool *admitted = g_new0(bool, round->ping_count);
    size_t left = round->ping_count;
    do {
        np_round batch = *round;
        batch.pings = pings;
        batch.ping_count = 0;
        double now = np_clock();
        for (size_t i = 0; i < round->ping_count; i++) {
            if (admitted[i] ||
                !np_neighbours_admit(cluster->neighbours, round->pings[i].route, now))
                continue;
            admitted[i] = true;
            places[batch.ping_count] = i;
            pings[batch.ping_count++] = round->pings[i];
        }
        if (batch.ping_count == 0 && left > 0) {
            np_fleet_pump(cluster->fleet, 0.2);
            NP_TRY(np_fleet_gather(cluster->fleet, err));
            continue;
        }
        NP_TRY(run_batch(cluster, &batch, faults, err));
        for (size_t i = 0; i < batch.ping_count; i++)
            round->pings[places[i]] = pings[i];
        left -= batch.ping_count;
    } while (left > 0);
    return NP_OK;
}

static np_status run(np_engine *engine, np_round *round, np_error *err)
{
    np_cluster *cluster = (np_cluster *)engine;
    g_autofree uint8_t *faults = g_new0(uint8_t, round->flow_count + round->ping_count + 1);
    /* This notices the agents that have ended while they had nothing to do. */
    np_fleet_pump(cluster->fleet, 0);
    if (cluster->library != NP_TCP)
        return run_on_library(cluster, round, faults, err);
    if (engine->streams == 0 && round->flow_count > 0)
        NP_TRY(choose_streams(cluster, round, err));
    return run_in_batches(cluster, round, faults, err);
}

static const char *lost(const np_engine *engine, uint32_t host)
{
    return ((const np_cluster *)engine)->fleet->agents[host].lost;
}

static void close_cluster(np_engine *engine)
{
    np_cluster *cluster = (np_cluster *)engine;
    for (uint32_t host = 0; host < engine->host_count; host++) {
        g_strfreev(cluster->stations[host].addresses);
        g_strfreev(cluster->stations[host].devices);
    }
    np_fleet_free(cluster->fleet);
    np_child_finish(&cluster->launcher, np_clock() + 3);
    np_child_finish(&cluster->mpirun, np_clock());
    np_cluster_forget_group(cluster);
    g_free(cluster->library_failure);
    np_neighbours_free(cluster->neighbours);
    np_snapshot_unref(cluster->snapshot);
    np_options_free(cluster->options);
    g_free(cluster->stations);
    g_free(cluster);
}

static np_status launch(np_cluster *cluster, np_error *err)
{
    static np_status (*const launchers[])(np_cluster *,
                                          np_error *) = {[SSH] = np_launch_by_ssh,
                                                         [SRUN] = np_launch_by_srun,
                                                         [MPIRUN] = np_launch_by_mpirun,
                                                         [STANDING] = np_launch_standing};
    NP_TRY(check_options(cluster, err));
    NP_TRY(enlist(cluster, err));
    NP_TRY(launchers[launcher_for(cluster->options)](cluster, err));
    cluster->one_machine = np_cluster_identify(cluster);
    if (cluster->one_machine)
        np_snapshot_note(cluster->snapshot,
                         "All hosts are one machine, so no network was measured.");
    NP_TRY(np_cluster_choose_addresses(cluster, cluster->one_machine, err));
    cluster->engine.rail_count = cluster->tcp_rails;
    cluster->neighbours = neighbours_of(cluster);
    NP_TRY(set_up(cluster, err));
    NP_TRY(np_cluster_test_reach(cluster, err));
    NP_TRY(np_cluster_find_gpus(cluster, err));
    NP_TRY(np_cluster_require_hosts(cluster, err));
    return np_cluster_start_library(cluster, err);
}

np_status np_agents_start(np_snapshot *snapshot, const np_options *options, np_progress *progress,
                          np_engine **out, np_error *err)
{
    return np_agents_start_sparing(snapshot, options, progress, NULL, NULL, out, err);
}

np_status np_agents_start_sparing(np_snapshot *snapshot, const np_options *options,
                                  np_progress *progress, np_sparer *spare, void *self,
                                  np_engine **out, np_error *err)
{
    static const np_engine_ops ops = {run, lost, close_cluster};
    np_cluster *cluster = g_new(np_cluster, 1);
    *cluster = (np_cluster){.engine = {&ops, "tcp", "tcp"},
                            .fleet = np_fleet_new(progress),
                            .snapshot = np_snapshot_ref(snapshot),
                            .options = np_options_copy(options),
                            .spare = spare,
                            .sparer = self,
                            .launcher = NP_NO_CHILD,
                            .mpirun = NP_NO_CHILD};
    cluster->engine.streams = np_options_count(options, "streams");
    g_autoptr(np_engine) engine = &cluster->engine;
    NP_TRY(launch(cluster, err));
    for (uint32_t host = 0; host < engine->host_count; host++)
        if (!np_cluster_has(cluster, host) && !cluster->stations[host].spared &&
            g_strcmp0(np_snapshot_host(snapshot, host)->health_reason, lost(engine, host)) != 0)
            np_host_set_health(np_snapshot_host(snapshot, host), NP_UNREACHABLE,
                               lost(engine, host));
    *out = g_steal_pointer(&engine);
    return NP_OK;
}
