#include "prober/launch/agents.h"

#include "base/hostlist.h"
#include "base/units.h"
#include "prober/launch/cluster.h"
#include "prober/launch/exec.h"
#include "prober/wire/system.h"

const np_option_group np_launch_options = {
    "Reaching the hosts",
    (const np_option[]){
        {"engine", NP_OPTION_CHOICE, "auto|tcp|mpi|nccl|rdma|exec", "auto",
         "what moves the bytes; auto is exec with --engine-command, rdma on InfiniBand and RoCE, "
         "NCCL on other hosts with GPUs and RDMA devices, else TCP",
         NP_INTO(np_launch_settings, engine)},
        {"engine-command", NP_OPTION_TEXT, "COMMAND", NULL,
         "your own program that measures each round, with no agents and no ssh", true,
         NP_INTO(np_launch_settings, engine_command)},
        {"engine-timeout", NP_OPTION_DURATION, "TIME", "5min",
         "how long that program may take over one answer", true,
         NP_INTO(np_launch_settings, engine_timeout)},
        {"launcher", NP_OPTION_CHOICE, "auto|ssh|srun|mpirun|standing", "auto",
         "what starts the agents; auto is standing with --token-file, srun inside a Slurm "
         "allocation without --rsh, else ssh",
         true, NP_INTO(np_launch_settings, launcher)},
        {"rsh", NP_OPTION_TEXT, "COMMAND", NULL, "run in place of ssh, and given HOST COMMAND",
         true, NP_INTO(np_launch_settings, rsh)},
        {"logins", NP_OPTION_COUNT, "N", NULL,
         "how many remote shells may be starting at once; by default 8 through one server, else "
         "64",
         NP_INTO(np_launch_settings, logins)},
        {"connect-timeout", NP_OPTION_DURATION, "TIME", "10s", "how long a host may take to answer",
         NP_INTO(np_launch_settings, connect_timeout)},
        {"interface", NP_OPTION_TEXT, "NAME,...", NULL,
         "the interface to measure, or one for each rail; * matches anything", true,
         NP_INTO(np_launch_settings, interface)},
        {"subnet", NP_OPTION_TEXT, "CIDR,...", NULL, "the subnet to measure, or one for each rail",
         true, NP_INTO(np_launch_settings, subnet)},
        {"listed-addresses", NP_OPTION_FLAG, NULL, NULL,
         "hosts reach each other as they are listed, as across NAT", true,
         NP_INTO(np_launch_settings, listed_addresses)},
        {"port", NP_OPTION_COUNT, "PORT", G_STRINGIFY(NP_WIRE_PORT),
         "the TCP and UDP port between hosts; if not given, a busy one is passed over", true,
         NP_INTO(np_launch_settings, port)},
        {"streams", NP_OPTION_COUNT, "N", NULL,
         "TCP connections or queue pairs for each flow (default: by the NICs)",
         NP_INTO(np_launch_settings, streams)},
        {"token-file", NP_OPTION_TEXT, "FILE", NULL,
         "the token of standing agents (default: the variable NETPLACE_TOKEN)", true,
         NP_INTO(np_launch_settings, token_file)},
        {"agent", NP_OPTION_TEXT, "FILE", NULL,
         "a netplace-agent to ship to the hosts of its kind, or for srun and mpirun its path on "
         "the hosts",
         true, NP_INTO(np_launch_settings, agent)},
        {"mpirun", NP_OPTION_TEXT, "COMMAND", "mpirun", "Open MPI's mpirun, with any flags", true,
         NP_INTO(np_launch_settings, mpirun)},
        {"engine-wrap", NP_OPTION_TEXT, "COMMAND", NULL,
         "run any engine but TCP behind this command, such as docker exec -i NAME", true,
         NP_INTO(np_launch_settings, engine_wrap)},
        {0},
    },
};

np_launch_settings np_launch_settings_read(const np_options *options)
{
    np_launch_settings settings = {.port_given = np_options_given(options, "port")};
    np_options_bind(options, &np_launch_options, &settings);
    settings.by_exec = settings.engine == NP_EXEC ||
                       (settings.engine == NP_AUTO && settings.engine_command != NULL);
    return settings;
}

static np_launcher launcher_for(const np_launch_settings *settings)
{
    np_launcher chosen = settings->launcher;
    if (chosen != NP_BY_ANY)
        return chosen;
    if (settings->token_file != NULL)
        return NP_BY_STANDING;
    return g_getenv("SLURM_JOB_ID") != NULL && settings->rsh == NULL ? NP_BY_SRUN : NP_BY_SSH;
}

static np_status add_slurm_hosts(np_snapshot *snapshot, np_error *err)
{
    const char *allocation = g_getenv("SLURM_JOB_NODELIST");
    if (snapshot->hosts->len > 0 || allocation == NULL)
        return NP_OK;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    NP_TRY(np_hostlist_expand(allocation, names, err));
    for (guint i = 0; i < names->len; i++)
        np_snapshot_add_host(snapshot, names->pdata[i]);
    return NP_OK;
}

/* mpirun finds the allocations of other schedulers too, so it may start with no hosts. */
static np_status find_hosts(np_cluster *cluster, np_error *err)
{
    if (cluster->snapshot->hosts->len > 0)
        return np_cluster_enlist(cluster, err);
    if (launcher_for(&cluster->settings) == NP_BY_MPIRUN)
        return NP_OK;
    return np_error_set(err, NP_EINVAL,
                        "no hosts: give --hosts, run in a Slurm allocation, or take mpirun's with "
                        "--launcher mpirun");
}

np_status np_cluster_enlist(np_cluster *cluster, np_error *err)
{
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
    if (cluster->settings.port > UINT16_MAX)
        return np_error_set(err, NP_EINVAL, "--port is at most 65535");
    if (cluster->settings.streams > NP_WIRE_MAX_STREAMS)
        return np_error_set(err, NP_EINVAL, "--streams is at most %d", NP_WIRE_MAX_STREAMS);
    double timeout = cluster->settings.connect_timeout;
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

void np_cluster_condemn(np_cluster *cluster, uint32_t host, const char *format, ...)
{
    if (!np_cluster_has(cluster, host))
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    np_fleet_lose(cluster->fleet, host, "%s", reason);
    np_host_set_health(np_snapshot_host(cluster->snapshot, host), NP_UNHEALTHY,
                       cluster->fleet->agents[host].lost);
}

static void send_setup(np_cluster *cluster, uint32_t host, np_message *message)
{
    const np_station_view *station = &cluster->stations[host];
    bool chosen = cluster->settings.interface != NULL || cluster->settings.subnet != NULL;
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
    np_message message = {NP_MSG_SETUP, .setup = {.host_count = cluster->fleet->count,
                                                  .port = cluster->settings.port,
                                                  .or_any_port = !cluster->settings.port_given,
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

static np_neighbours *neighbours_of(const np_cluster *cluster)
{
    g_autofree uint32_t *limits = g_new(uint32_t, cluster->fleet->count);
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        limits[host] = (uint32_t)g_ascii_strtoull(
            np_cluster_fact(cluster, host, "", "neighbour-limit", "1024"), NULL, 10);
    return np_neighbours_new(limits, cluster->fleet->count);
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
        g_strfreev(cluster->stations[host].ports);
        g_strfreev(cluster->stations[host].echoes);
        g_free(cluster->stations[host].port_fault);
    }
    np_fleet_free(cluster->fleet);
    np_child_finish(&cluster->launcher, np_clock() + 3);
    np_child_finish(&cluster->mpirun, np_clock());
    np_cluster_forget_group(cluster);
    g_free(cluster->library_failure);
    np_neighbours_free(cluster->neighbours);
    np_snapshot_unref(cluster->snapshot);
    g_free(cluster->stations);
    g_free(cluster);
}

static np_status launch(np_cluster *cluster, np_error *err)
{
    static np_status (*const launchers[])(np_cluster *,
                                          np_error *) = {[NP_BY_SSH] = np_launch_by_ssh,
                                                         [NP_BY_SRUN] = np_launch_by_srun,
                                                         [NP_BY_MPIRUN] = np_launch_by_mpirun,
                                                         [NP_BY_STANDING] = np_launch_standing};
    NP_TRY(check_options(cluster, err));
    NP_TRY(find_hosts(cluster, err));
    NP_TRY(launchers[launcher_for(&cluster->settings)](cluster, err));
    cluster->one_machine = cluster->snapshot->evidence.one_machine = np_cluster_identify(cluster);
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

/* `wishes` has the members of the cluster that say what it is for. */
static np_status start(np_snapshot *snapshot, const np_launch_settings *settings,
                       np_progress *progress, np_cluster wishes, np_engine **out, np_error *err)
{
    static const np_engine_ops ops = {np_cluster_dispatch, lost, close_cluster};
    NP_TRY(add_slurm_hosts(snapshot, err));
    if (settings->by_exec) {
        if (wishes.spare != NULL)
            np_progress_note(progress, "--engine exec cannot see jobs, so only hosts that are "
                                       "reserved or named as busy are spared.");
        return np_exec_start(snapshot, settings, progress, out, err);
    }
    np_cluster *cluster = g_new(np_cluster, 1);
    *cluster = (np_cluster){.engine = {&ops, "tcp", "tcp"},
                            .fleet = np_fleet_new(progress),
                            .snapshot = np_snapshot_ref(snapshot),
                            .settings = *settings,
                            .spare = wishes.spare,
                            .sparer = wishes.sparer,
                            .as_job = wishes.as_job,
                            .needs_collectives = wishes.needs_collectives,
                            .launcher = NP_NO_CHILD,
                            .mpirun = NP_NO_CHILD};
    cluster->engine.streams = settings->streams;
    g_autoptr(np_engine) engine = &cluster->engine;
    NP_TRY(launch(cluster, err));
    np_cluster_describe_nics(cluster);
    for (uint32_t host = 0; host < engine->host_count; host++)
        if (!np_cluster_has(cluster, host) && !cluster->stations[host].spared &&
            g_strcmp0(np_snapshot_host(snapshot, host)->health_reason, lost(engine, host)) != 0)
            np_host_set_health(np_snapshot_host(snapshot, host), NP_UNREACHABLE,
                               lost(engine, host));
    *out = g_steal_pointer(&engine);
    return NP_OK;
}

np_status np_agents_start(np_snapshot *snapshot, const np_launch_settings *settings,
                          np_progress *progress, np_engine **out, np_error *err)
{
    return start(snapshot, settings, progress, (np_cluster){0}, out, err);
}

np_status np_agents_start_as_job(np_snapshot *snapshot, const np_launch_settings *settings,
                                 np_progress *progress, bool collectives, np_engine **out,
                                 np_error *err)
{
    return start(snapshot, settings, progress,
                 (np_cluster){.as_job = true, .needs_collectives = collectives}, out, err);
}

np_status np_agents_start_sparing(np_snapshot *snapshot, const np_launch_settings *settings,
                                  np_progress *progress, np_sparer *spare, void *self,
                                  np_engine **out, np_error *err)
{
    return start(snapshot, settings, progress, (np_cluster){.spare = spare, .sparer = self}, out,
                 err);
}
