/* Chooses the engine, and starts its processes on the hosts. */
#include "base/process.h"
#include "matrix/readings.h"
#include "prober/launch/cluster.h"
#include "prober/launch/programs.h"
#include <math.h>
#include <string.h>

#define MAX_RESTARTS 20
#define UCX_RAILS 2 /* UCX_MAX_RNDV_RAILS, unless it is set */

static const char *const library_names[] = {"auto", "tcp", "mpi", "nccl", "rdma"};

bool np_is_engine_setting(const char *entry)
{
    static const char *const prefixes[] = {
        "NCCL_",        "FI_",           "OFI_NCCL_",        "UCX_",
        "VIRTUAL_ENV=", "CONDA_PREFIX=", "LD_LIBRARY_PATH=", "NETPLACE_NCCL_LIBRARY="};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(entry, prefixes[i]))
            return true;
    return false;
}

static char *environment_for(const np_cluster *cluster, uint32_t host)
{
    const np_station_view *station = &cluster->stations[host];
    GString *lines = g_string_new(NULL);
    g_autofree char *ports = g_strjoinv(",", station->ports);
    g_string_append_printf(lines, NP_USE_PORTS "=%s\n", ports);
    if (station->devices != NULL)
        g_string_append_printf(lines, NP_USE_INTERFACE "=%s\n", station->devices[0]);
    if (cluster->as_job)
        g_string_append(lines, NP_USE_AS_JOB "=1\n");
    if (cluster->computing)
        g_string_append(lines, NP_USE_COMPUTE "=1\n");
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
    if (cluster->settings.engine_wrap != NULL)
        return np_command_split(cluster->settings.engine_wrap, out, err);
    *out = g_new0(char *, 1);
    return NP_OK;
}

/* "" for an agent that runs what its host has installed; NULL if this build has none for it. */
static const char *program_for(const np_cluster *cluster, uint32_t host, size_t *size)
{
    return cluster->fleet->agents[host].line.pid > 0
               ? np_shipped_program(library_names[cluster->library],
                                    np_cluster_fact(cluster, host, "", "machine", ""), size)
               : "";
}

static char *lack_of_program(const np_cluster *cluster, uint32_t host)
{
    if (program_for(cluster, host, &(size_t){0}) != NULL)
        return NULL;
    return g_strdup_printf("this netplace was built without the %s engine for %s",
                           library_names[cluster->library],
                           np_cluster_fact(cluster, host, "", "machine", ""));
}

static void send_engine(np_cluster *cluster, uint32_t host, const char *wrap)
{
    size_t size = 0;
    const char *program = program_for(cluster, host, &size);
    g_autofree char *lack = lack_of_program(cluster, host);
    if (lack != NULL && !cluster->fleet->keeps_failures)
        np_fleet_lose(cluster->fleet, host, "%s", lack);
    if (lack != NULL || !np_cluster_has(cluster, host))
        return;
    g_autofree char *environment = environment_for(cluster, host);
    uint32_t gpus = np_snapshot_host(cluster->snapshot, host)->gpu_count;
    uint32_t rails = cluster->computing ? MIN(gpus, NP_WIRE_MAX_RAILS) : cluster->engine.rail_count;
    uint32_t devices = cluster->library == NP_RDMA || cluster->computing ? rails : gpus;
    np_engine_start start = {library_names[cluster->library],
                             wrap,
                             program,
                             (uint32_t)size,
                             environment,
                             rails,
                             devices};
    cluster->stations[host].engine_died = false;
    np_fleet_send(cluster->fleet, host, &(np_message){NP_MSG_ENGINE, .engine = start});
}

np_status np_cluster_ship_engine(np_cluster *cluster, const GArray *hosts, np_error *err)
{
    g_auto(GStrv) words = NULL;
    NP_TRY(wrap_words(cluster, &words, err));
    g_autoptr(GString) wrap = g_string_new(NULL);
    for (char **word = words; *word != NULL; word++) {
        g_autofree char *quoted = g_shell_quote(*word);
        g_string_append_printf(wrap, "%s ", quoted);
    }
    for (guint i = 0; i < hosts->len; i++)
        send_engine(cluster, g_array_index(hosts, uint32_t, i), wrap->str);
    return np_fleet_gather(cluster->fleet, err);
}

char *np_cluster_why_not_started(np_cluster *cluster, uint32_t host)
{
    np_agent *agent = &cluster->fleet->agents[host];
    if (agent->answer.type != NP_MSG_FAILURE)
        return lack_of_program(cluster, host);
    g_autofree char *said = np_child_last_words(&agent->line);
    return g_strconcat(agent->answer.text, said[0] != '\0' ? ": " : "", said, NULL);
}

void np_cluster_blame(np_cluster *cluster, char **causes, char **refusal)
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    guint failed = 0;
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        failed += causes[host] != NULL && np_cluster_has(cluster, host);
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        g_autofree char *cause = causes[host] != NULL ? np_printable(causes[host], false) : NULL;
        g_clear_pointer(&causes[host], g_free);
        if (cause != NULL && 2 * failed <= living->len)
            np_cluster_condemn(cluster, host, "%s", cause);
        else if (cause != NULL && *refusal == NULL)
            *refusal = g_strdup_printf("on %s, %s", cluster->fleet->agents[host].name, cause);
    }
}

np_status np_cluster_try_engine(np_cluster *cluster, const GArray *hosts, char **refusal,
                                np_error *err)
{
    np_progress_step(cluster->fleet->progress, "Starting the engine", NAN);
    cluster->fleet->keeps_failures = true;
    np_status status = np_cluster_ship_engine(cluster, hosts, err);
    cluster->fleet->keeps_failures = false;
    NP_TRY(status);
    g_autofree char **causes = g_new0(char *, cluster->fleet->count);
    for (guint i = 0; i < hosts->len; i++) {
        uint32_t host = g_array_index(hosts, uint32_t, i);
        causes[host] = np_cluster_why_not_started(cluster, host);
    }
    np_cluster_blame(cluster, causes, refusal);
    return NP_OK;
}

static void number_ranks(np_cluster *cluster)
{
    cluster->rank_count = 0;
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        cluster->stations[host].first_rank = cluster->rank_count;
        cluster->rank_count += np_cluster_has(cluster, host) ? cluster->engine.rail_count : 0;
    }
}

const char *np_rail_fact(const np_message *answer, uint32_t rail, const char *name)
{
    char process[16];
    g_snprintf(process, sizeof process, "%.0u", rail);
    return np_message_fact(answer, process, name);
}

np_status np_cluster_describe_library(np_cluster *cluster, np_error *err)
{
    static const char *const kept[] = {"mpi-version",    "mpi-network",  "nccl-version",
                                       "nccl-library",   "nccl-network", "nccl-settings",
                                       NP_FACT_GPUDIRECT};
    NP_TRY(np_fleet_ask_all(cluster->fleet, NP_MSG_DESCRIBE_ENGINE, err));
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        const np_message *answer = &cluster->fleet->agents[host].answer;
        np_pairs *facts = &np_snapshot_host(cluster->snapshot, host)->facts;
        for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
            const char *value = np_message_fact(answer, "", kept[i]);
            g_autofree char *clean = value != NULL ? np_printable(value, false) : NULL;
            if (clean != NULL)
                np_pairs_set(facts, kept[i], clean);
        }
        for (uint32_t rail = 1; rail < cluster->engine.rail_count; rail++)
            if (g_strcmp0(np_rail_fact(answer, rail, NP_FACT_GPUDIRECT), "off") == 0)
                np_pairs_set(facts, NP_FACT_GPUDIRECT, "off");
    }
    return NP_OK;
}

static np_status start_mpi(np_cluster *cluster, np_error *err)
{
    g_auto(GStrv) wrap = NULL;
    NP_TRY(wrap_words(cluster, &wrap, err));
    return np_cluster_start_mpirun(cluster, wrap, err);
}

/* NCCL's ports are tested first, since one that is silent would stop the group of all. */
static np_status start_processes(np_cluster *cluster, bool first, np_error *err)
{
    g_clear_pointer(&cluster->library_failure, g_free);
    np_cluster_forget_group(cluster);
    np_progress_step(cluster->fleet->progress, "Starting the engine", NAN);
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    NP_TRY(np_cluster_ship_engine(cluster, living, err));
    NP_TRY(np_cluster_require_hosts(cluster, err));
    number_ranks(cluster);
    g_autofree char *refusal = NULL;
    if (cluster->library == NP_NCCL && first)
        NP_TRY(np_cluster_vet_gpu_hosts(cluster, &refusal, err));
    if (refusal != NULL)
        return np_error_set(err, NP_EFAILED, "%s", refusal);
    NP_TRY(cluster->library == NP_MPI ? start_mpi(cluster, err)
                                      : np_cluster_test_gpu_rails(cluster, first, err));
    NP_TRY(np_cluster_require_hosts(cluster, err));
    number_ranks(cluster);
    NP_TRY(np_cluster_join_all(cluster, err));
    if (cluster->library_failure != NULL)
        return np_error_set(err, NP_EFAILED, "the ranks could not join each other: %s",
                            cluster->library_failure);
    return first && cluster->library == NP_MPI ? np_cluster_describe_library(cluster, err) : NP_OK;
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

static void choose(np_cluster *cluster, np_library library)
{
    cluster->library = library;
    cluster->engine.name = cluster->engine.transport = library_names[library];
    cluster->engine.rail_count = cluster->tcp_rails;
}

static np_status start_mpi_or_nccl(np_cluster *cluster, np_error *err)
{
    char *const *reasons = NULL;
    if (cluster->spare != NULL)
        NP_TRY(cluster->spare(cluster->sparer, &cluster->engine, &reasons, err));
    cluster->engine.streams = 0;
    cluster->engine.rail_count = 1;
    if (cluster->library == NP_NCCL)
        np_cluster_lay_rails(cluster);
    else if (cluster->port_count > UCX_RAILS)
        np_snapshot_note(cluster->snapshot,
                         "MPI runs one rank a host, which UCX gives %d of the %u RDMA ports, so "
                         "shared links may not fill. --engine rdma measures every port.",
                         UCX_RAILS, cluster->port_count);
    if (reasons != NULL && !spare_hosts(cluster, reasons))
        return NP_OK;
    return start_processes(cluster, true, err);
}

/* A job's own traffic goes through NCCL. Without GPUs, naming an interface asks for TCP. */
static bool prefers_rdma(const np_cluster *cluster, bool gpus)
{
    bool named = cluster->settings.interface != NULL || cluster->settings.subnet != NULL;
    return cluster->port_count > 0 && !cluster->one_machine &&
           (gpus ? !cluster->as_job : !named && !cluster->needs_collectives);
}

static bool most_have_pci_gpus(const np_cluster *cluster)
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    guint having = 0;
    for (guint i = 0; i < living->len; i++)
        having += np_cluster_has_pci_gpus(cluster, g_array_index(living, uint32_t, i));
    return 2 * having > living->len;
}

static np_status start_best(np_cluster *cluster, np_error *err)
{
    bool gpus = np_cluster_wants_nccl(cluster);
    if (prefers_rdma(cluster, gpus)) {
        g_autofree char *refusal = NULL;
        choose(cluster, NP_RDMA);
        NP_TRY(np_cluster_start_rdma(cluster, &refusal, err));
        cluster->gpus_unconfirmed = gpus && refusal == NULL;
        if (refusal == NULL)
            return NP_OK;
        if (!gpus && most_have_pci_gpus(cluster))
            return np_error_set(err, NP_EFAILED,
                                "these hosts have GPUs and RDMA devices, so --engine tcp would "
                                "measure another network. NCCL cannot run, as the agents' "
                                "nvidia-smi shows no GPU, nor can the RDMA engine: %s",
                                refusal);
        if (!gpus || cluster->verbs)
            np_snapshot_note(cluster->snapshot, "The RDMA engine cannot run, so %s: %s.",
                             gpus ? "NCCL measured" : "TCP measured, which may be another network",
                             refusal);
    }
    choose(cluster, gpus ? NP_NCCL : NP_TCP);
    if (!gpus) {
        np_cluster_note_other_nics(cluster);
        return NP_OK;
    }
    np_status status = start_mpi_or_nccl(cluster, err);
    if (status == NP_EFAILED)
        return np_error_prefix(err, "these hosts have GPUs and RDMA devices, so NCCL is needed "
                                    "(--engine tcp would measure another network)");
    return status;
}

np_status np_cluster_start_library(np_cluster *cluster, np_error *err)
{
    np_cluster_choose_ports(cluster);
    np_library wanted = cluster->settings.engine;
    if (wanted == NP_AUTO)
        return start_best(cluster, err);
    choose(cluster, wanted);
    if (wanted != NP_RDMA)
        return wanted == NP_TCP ? NP_OK : start_mpi_or_nccl(cluster, err);
    g_autofree char *refusal = NULL;
    NP_TRY(np_cluster_start_rdma(cluster, &refusal, err));
    return refusal == NULL
               ? NP_OK
               : np_error_set(err, NP_EFAILED, "the RDMA engine cannot run: %s", refusal);
}

void np_cluster_forget_group(np_cluster *cluster)
{
    g_clear_pointer(&cluster->kept_hosts, g_bytes_unref);
    g_clear_pointer(&cluster->kept_ticket, g_free);
}

np_status np_cluster_mend_library(np_cluster *cluster, np_error *err)
{
    if (cluster->library == NP_TCP || cluster->library == NP_RDMA)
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
