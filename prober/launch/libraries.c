/* Chooses the engine, and starts MPI's or NCCL's processes on the hosts. */
#include "base/process.h"
#include "matrix/readings.h"
#include "prober/launch/cluster.h"
#include "prober/launch/programs.h"
#include <math.h>
#include <string.h>

#define MAX_RESTARTS 20

static const char *const library_names[] = {"auto", "tcp", "mpi", "nccl"};

bool np_is_engine_setting(const char *entry)
{
    return g_str_has_prefix(entry, "NCCL_") || g_str_has_prefix(entry, "FI_") ||
           g_str_has_prefix(entry, "NETPLACE_NCCL_LIBRARY=");
}

static char *environment_for(const np_cluster *cluster, uint32_t host)
{
    GString *lines = g_string_new(NULL);
    /* Ranks on one GPU are refused unless they seem to be on different hosts. */
    if (cluster->one_machine)
        g_string_append_printf(lines, "NCCL_HOSTID=netplace-%u\nNCCL_SOCKET_IFNAME=lo\n", host);
    g_auto(GStrv) all = g_get_environ();
    for (char **entry = all; *entry != NULL; entry++)
        if (np_is_engine_setting(*entry) && strchr(*entry, '\n') == NULL)
            g_string_append_printf(lines, "%s\n", *entry);
    return g_string_free(lines, false);
}

static np_status wrap_words(const np_cluster *cluster, char ***out, np_error *err)
{
    if (np_options_given(cluster->options, "engine-wrap"))
        return np_command_split(np_options_text(cluster->options, "engine-wrap"), out, err);
    *out = g_new0(char *, 1);
    return NP_OK;
}

static np_status ship_engine(np_cluster *cluster, char **words, np_error *err)
{
    g_autoptr(GString) wrap = g_string_new(NULL);
    for (char **word = words; *word != NULL; word++) {
        g_autofree char *quoted = g_shell_quote(*word);
        g_string_append_printf(wrap, "%s ", quoted);
    }
    const char *name = library_names[cluster->library];
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        size_t size = 0;
        const char *machine = np_cluster_fact(cluster, host, "", "machine", "");
        bool shipped = cluster->fleet->agents[host].line.pid > 0;
        const char *program = shipped ? np_shipped_program(name, machine, &size) : "";
        if (program == NULL)
            np_fleet_lose(cluster->fleet, host,
                          "this netplace was built without the %s engine for %s", name, machine);
        g_autofree char *environment = environment_for(cluster, host);
        np_engine_start start = {name,
                                 wrap->str,
                                 program,
                                 (uint32_t)size,
                                 environment,
                                 cluster->engine.rail_count,
                                 np_snapshot_host(cluster->snapshot, host)->gpu_count};
        np_fleet_send(cluster->fleet, host, &(np_message){NP_MSG_ENGINE, .engine = start});
    }
    return np_fleet_gather(cluster->fleet, err);
}

static void number_ranks(np_cluster *cluster)
{
    cluster->rank_count = 0;
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        cluster->stations[host].first_rank = cluster->rank_count;
        cluster->rank_count += np_cluster_has(cluster, host) ? cluster->engine.rail_count : 0;
    }
}

np_status np_cluster_describe_library(np_cluster *cluster, np_error *err)
{
    static const char *const kept[] = {"mpi-version", "nccl-version", "nccl-network",
                                       NP_FACT_GPUDIRECT};
    NP_TRY(np_fleet_ask_all(cluster->fleet, NP_MSG_DESCRIBE_ENGINE, err));
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
            const char *value = np_message_fact(&cluster->fleet->agents[host].answer, "", kept[i]);
            g_autofree char *clean = value != NULL ? np_printable(value, false) : NULL;
            if (clean != NULL)
                np_pairs_set(&np_snapshot_host(cluster->snapshot, host)->facts, kept[i], clean);
        }
    }
    return NP_OK;
}

static np_status start_processes(np_cluster *cluster, bool first, np_error *err)
{
    g_clear_pointer(&cluster->library_failure, g_free);
    np_cluster_forget_group(cluster);
    np_progress_step(cluster->fleet->progress, "Starting the engine", NAN);
    g_auto(GStrv) wrap = NULL;
    NP_TRY(wrap_words(cluster, &wrap, err));
    NP_TRY(ship_engine(cluster, wrap, err));
    NP_TRY(np_cluster_require_hosts(cluster, err));
    number_ranks(cluster);
    if (cluster->library == NP_MPI)
        NP_TRY(np_cluster_start_mpirun(cluster, wrap, err));
    else if (first)
        NP_TRY(np_cluster_vet_gpu_hosts(cluster, err));
    NP_TRY(np_cluster_require_hosts(cluster, err));
    number_ranks(cluster);
    NP_TRY(np_cluster_join_all(cluster, err));
    if (cluster->library_failure != NULL)
        return np_error_set(err, NP_EFAILED, "the ranks could not join each other: %s",
                            cluster->library_failure);
    if (!first)
        return NP_OK;
    return cluster->library == NP_MPI ? np_cluster_describe_library(cluster, err)
                                      : np_cluster_name_rails(cluster, err);
}

/* Returns whether a pair is left. */
static bool spare_hosts(np_cluster *cluster, char *const *reasons)
{
    uint32_t left = 0;
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        cluster->stations[host].spared = reasons[host] != NULL && np_cluster_has(cluster, host);
        if (cluster->stations[host].spared)
            np_fleet_lose(cluster->fleet, host, "%s", reasons[host]);
        left += np_cluster_has(cluster, host);
    }
    return left >= 2;
}

np_status np_cluster_start_library(np_cluster *cluster, np_error *err)
{
    cluster->library = np_options_choice(cluster->options, "engine");
    bool automatic = cluster->library == NP_AUTO;
    if (automatic)
        cluster->library = np_cluster_wants_nccl(cluster) ? NP_NCCL : NP_TCP;
    cluster->engine.name = cluster->engine.transport = library_names[cluster->library];
    if (cluster->library == NP_TCP)
        return NP_OK;
    char *const *reasons = NULL;
    if (cluster->spare != NULL)
        NP_TRY(cluster->spare(cluster->sparer, &cluster->engine, &reasons, err));
    cluster->engine.streams = 0;
    cluster->engine.rail_count = 1;
    if (cluster->library == NP_NCCL)
        np_cluster_lay_rails(cluster);
    if (reasons != NULL && !spare_hosts(cluster, reasons))
        return NP_OK;
    np_status status = start_processes(cluster, true, err);
    if (status == NP_EFAILED && automatic)
        return np_error_prefix(err, "these hosts have GPUs and RDMA devices, so NCCL is needed "
                                    "(--engine tcp would measure another network)");
    return status;
}

void np_cluster_forget_group(np_cluster *cluster)
{
    g_clear_pointer(&cluster->kept_hosts, g_bytes_unref);
    g_clear_pointer(&cluster->kept_ticket, g_free);
}

np_status np_cluster_mend_library(np_cluster *cluster, np_error *err)
{
    if (cluster->library == NP_TCP)
        return NP_OK;
    if (cluster->library == NP_MPI)
        np_mpirun_has_ended(&cluster->mpirun);
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    if (cluster->library_failure == NULL &&
        living->len * cluster->engine.rail_count == cluster->rank_count)
        return NP_OK;
    const char *cause = cluster->library_failure ?: "a host was lost";
    if (++cluster->restarts > MAX_RESTARTS)
        return np_error_set(err, NP_EFAILED, "the engine keeps failing: %s", cause);
    np_progress_note(cluster->fleet->progress, "Starting the engine again: %s", cause);
    return start_processes(cluster, false, err);
}
