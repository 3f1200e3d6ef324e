/* Chooses the engine, and starts MPI's or NCCL's processes on the hosts. */
#include "base/process.h"
#include "base/statistics.h"
#include "base/units.h"
#include "matrix/readings.h"
#include "prober/launch/cluster.h"
#include "prober/launch/programs.h"
#include <math.h>
#include <string.h>
#include <sys/socket.h>

#define SLOW_ALL_REDUCE 1.5 /* times the median host's */
#define MAX_RESTARTS 20

static const char *const library_names[] = {"auto", "tcp", "mpi", "nccl"};

typedef struct {
    uint32_t active, down;
    double gbit; /* of the fastest */
    const char *a_down_port;
} rdma_ports;

static rdma_ports rdma_of(const np_cluster *cluster, uint32_t host)
{
    rdma_ports ports = {.gbit = NAN};
    const np_message *hello = &cluster->fleet->agents[host].hello;
    for (uint32_t i = 0; i < hello->fact_count; i++) {
        const np_fact *fact = &hello->facts[i];
        if (strcmp(fact->name, "rdma-state") != 0)
            continue;
        if (strstr(fact->value, "ACTIVE") == NULL) {
            ports.down++;
            ports.a_down_port = fact->device;
            continue;
        }
        ports.active++;
        const char *rate = np_cluster_fact(cluster, host, fact->device, "rdma-rate", "nan");
        ports.gbit = fmax(ports.gbit, g_ascii_strtod(rate, NULL));
    }
    return ports;
}

/* What most hosts have. */
typedef struct {
    uint32_t gpus, active_ports, ports;
} outfit;

static outfit usual_outfit(const np_cluster *cluster)
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    size_t count = living->len;
    g_autofree double *values = g_new(double, 3 * count);
    for (size_t i = 0; i < count; i++) {
        uint32_t host = g_array_index(living, uint32_t, i);
        rdma_ports ports = rdma_of(cluster, host);
        values[i] = np_snapshot_host(cluster->snapshot, host)->gpu_count;
        values[count + i] = ports.active;
        values[2 * count + i] = ports.active + ports.down;
    }
    /* The upper median, so that of two hosts the broken one does not set the standard. */
    double upper = count > 1 ? floor((double)count / 2) / (double)(count - 1) : 0;
    return (outfit){lround(np_quantile(values, count, upper)),
                    lround(np_quantile(values + count, count, upper)),
                    lround(np_quantile(values + 2 * count, count, upper))};
}

G_GNUC_PRINTF(3, 4) static void condemn(np_cluster *cluster, uint32_t host, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    np_fleet_lose(cluster->fleet, host, "%s", reason);
    np_host_set_health(np_snapshot_host(cluster->snapshot, host), NP_UNHEALTHY,
                       cluster->fleet->agents[host].lost);
}

/* A rail is a GPU with the NIC that NCCL gives it. Where GPUs share NICs, one stands for each. */
static void lay_rails(np_cluster *cluster, outfit usual)
{
    uint32_t rails = CLAMP(MIN(usual.gpus, usual.active_ports), 1, NP_WIRE_MAX_RAILS);
    cluster->engine.rail_count = rails;
    cluster->engine.gpus = 1;
    for (uint32_t index = 0; index < cluster->fleet->count; index++) {
        if (!np_cluster_has(cluster, index))
            continue;
        np_host *host = np_snapshot_host(cluster->snapshot, index);
        rdma_ports ports = rdma_of(cluster, index);
        if (host->gpu_count < usual.gpus)
            condemn(cluster, index, "it shows %u GPUs where its peers show %u", host->gpu_count,
                    usual.gpus);
        else if (ports.active < usual.active_ports)
            condemn(cluster, index, "%u of its RDMA ports are active where its peers have %u%s%s",
                    ports.active, usual.active_ports,
                    ports.down > 0 ? "; one that is down is " : "", ports.a_down_port ?: "");
        np_host_forget_nics(host);
        for (uint32_t rail = 0; rail < rails; rail++) {
            g_autofree char *gpu = g_strdup_printf("gpu%u", rail * host->gpu_count / rails);
            np_host_add_nic(host, gpu, cluster->stations[index].addresses[0], ports.gbit);
        }
    }
}

static char *environment_for(const np_cluster *cluster, uint32_t host)
{
    GString *lines = g_string_new(NULL);
    /* Ranks on one GPU are refused unless they seem to be on different hosts. */
    if (cluster->one_machine)
        g_string_append_printf(lines, "NCCL_HOSTID=netplace-%u\nNCCL_SOCKET_IFNAME=lo\n", host);
    g_auto(GStrv) all = g_get_environ();
    for (char **entry = all; *entry != NULL; entry++)
        if ((g_str_has_prefix(*entry, "NCCL_") || g_str_has_prefix(*entry, "FI_") ||
             g_str_has_prefix(*entry, "NETPLACE_NCCL_LIBRARY=")) &&
            strchr(*entry, '\n') == NULL)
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

static np_status ship_engine(np_cluster *cluster, np_error *err)
{
    g_auto(GStrv) words = NULL;
    NP_TRY(wrap_words(cluster, &words, err));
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

static np_status mpirun_command(const np_cluster *cluster, char ***out, np_error *err)
{
    g_auto(GStrv) wrap = NULL;
    NP_TRY(wrap_words(cluster, &wrap, err));
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    NP_TRY(np_mpirun_words(cluster->options, words, err));
    const char *network = np_options_text(cluster->options, "subnet");
    network = network ?: np_options_text(cluster->options, "interface");
    if (network != NULL && strchr(network, '*') == NULL)
        g_strv_builder_add_many(words, "--mca", "btl_tcp_if_include", network, NULL);
    /* The ranks hold nothing that needs a second's grace at the end. */
    g_strv_builder_add_many(words, "--oversubscribe", "--mca", "odls_base_sigkill_timeout", "0",
                            NULL);
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        const np_agent *agent = &cluster->fleet->agents[host];
        if (agent->lost != NULL)
            continue;
        /* Nothing that a host says may become an option or a command on another. */
        const char *program = np_message_fact(&agent->answer, "", "program") ?: "";
        const char *point = np_message_fact(&agent->answer, "", "meeting-point") ?: "";
        if (!g_regex_match_simple("\\A/proc/\\d+/fd/\\d+\\z", program, 0, 0) ||
            !g_regex_match_simple("\\Anetplace-[0-9a-f]+\\z", point, 0, 0))
            return np_error_set(err, NP_EFAILED, "the agent on %s answered wrongly", agent->name);
        if (cluster->stations[host].first_rank > 0)
            g_strv_builder_add(words, ":");
        g_strv_builder_add_many(words, "--host", cluster->one_machine ? "localhost" : agent->name,
                                "-n", "1", "--wdir", "/", NULL);
        g_strv_builder_addv(words, (const char **)wrap);
        g_strv_builder_add_many(words, program, point, NULL);
    }
    *out = g_strv_builder_end(words);
    return NP_OK;
}

static bool mpirun_has_ended(np_child *mpirun)
{
    char ignored[4096];
    np_child_read_errors(mpirun);
    return recv(mpirun->fd, ignored, sizeof ignored, MSG_DONTWAIT) == 0;
}

static np_status start_mpirun(np_cluster *cluster, np_error *err)
{
    g_auto(GStrv) argv = NULL;
    NP_TRY(mpirun_command(cluster, &argv, err));
    np_child_finish(&cluster->mpirun, np_clock());
    NP_TRY(np_child_spawn((const char *const *)argv, NULL, &cluster->mpirun, err));
    np_fleet *fleet = cluster->fleet;
    for (uint32_t host = 0; host < fleet->count; host++)
        np_fleet_send(fleet, host, &(np_message){NP_MSG_ATTACH});
    while (fleet->awaited > 0 && !np_progress_cancelled(fleet->progress) &&
           !mpirun_has_ended(&cluster->mpirun))
        np_fleet_pump(fleet, 0.02);
    if (np_progress_cancelled(fleet->progress))
        return np_error_set(err, NP_EINTERRUPTED, "interrupted");
    /* Under another MPI's launcher each rank would think itself alone, and measure nothing. */
    uint32_t right = 0;
    for (uint32_t host = 0; host < fleet->count; host++) {
        g_autofree char *expected =
            g_strdup_printf("%u of %u", cluster->stations[host].first_rank, cluster->rank_count);
        right += g_strcmp0(np_message_fact(&fleet->agents[host].answer, "", "rank"), expected) == 0;
    }
    g_autofree char *said = np_child_last_words(&cluster->mpirun);
    if (right != cluster->rank_count)
        return np_error_set(err, NP_EFAILED, "%s did not start one Open MPI job of %u ranks%s%s",
                            argv[0], cluster->rank_count, said[0] != '\0' ? ": " : "", said);
    return NP_OK;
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

static np_status test_gpus_within_hosts(np_cluster *cluster, np_error *err)
{
    uint32_t count = cluster->fleet->count, timed = 0;
    g_autofree np_own_test *tests = g_new0(np_own_test, count);
    g_autofree double *seconds = g_new(double, count);
    np_status status = np_cluster_all_reduce_within(cluster, tests, err);
    for (uint32_t host = 0; host < count; host++)
        if (np_cluster_has(cluster, host) && tests[host].failure == NULL)
            seconds[timed++] = tests[host].seconds;
    double usual = np_median(seconds, timed);
    for (uint32_t host = 0; host < count; host++) {
        if (tests[host].failure != NULL)
            condemn(cluster, host, "an all-reduce among its own GPUs failed: %s",
                    tests[host].failure);
        else if (cluster->engine.rail_count > 1 && tests[host].seconds > SLOW_ALL_REDUCE * usual)
            condemn(cluster, host, "an all-reduce among its own GPUs takes %s, and its peers' %s",
                    np_quantity(tests[host].seconds, NP_DURATION).text,
                    np_quantity(usual, NP_DURATION).text);
        g_free(tests[host].failure);
    }
    g_clear_pointer(&cluster->library_failure, g_free);
    return status;
}

/* With RDMA devices at hand, sockets would measure the management network. */
static void refuse_sockets(np_cluster *cluster)
{
    cluster->engine.transport = "rdma";
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        const np_message *facts = &cluster->fleet->agents[host].answer;
        if (g_strcmp0(np_message_fact(facts, "", "nccl-network"), "Socket") != 0)
            continue;
        rdma_ports ports = rdma_of(cluster, host);
        if (ports.active + ports.down == 0 || cluster->one_machine) {
            cluster->engine.transport = "nccl-socket";
            continue;
        }
        const char *cause = np_message_fact(facts, "", "nccl-warning");
        const char *locked = np_cluster_fact(cluster, host, "", NP_READING_LOCKED_MEMORY, "nan");
        condemn(cluster, host,
                "NCCL fell back to sockets though the host has RDMA devices: %s (locked memory is "
                "limited to %s)",
                cause ?: np_message_fact(facts, "", "nccl-rdma-devices") ?: "it gave no reason",
                np_quantity(g_ascii_strtod(locked, NULL), NP_BYTES).text);
    }
}

static np_status start_processes(np_cluster *cluster, bool first, np_error *err)
{
    g_clear_pointer(&cluster->library_failure, g_free);
    np_cluster_forget_group(cluster);
    np_progress_step(cluster->fleet->progress, "Starting the engine", NAN);
    NP_TRY(ship_engine(cluster, err));
    NP_TRY(np_cluster_require_hosts(cluster, err));
    number_ranks(cluster);
    if (cluster->library == NP_MPI)
        NP_TRY(start_mpirun(cluster, err));
    else if (first)
        NP_TRY(test_gpus_within_hosts(cluster, err));
    if (first)
        NP_TRY(np_cluster_describe_library(cluster, err));
    if (cluster->library == NP_NCCL) {
        if (first)
            refuse_sockets(cluster);
        number_ranks(cluster);
    }
    NP_TRY(np_cluster_require_hosts(cluster, err));
    NP_TRY(np_cluster_join_all(cluster, err));
    if (cluster->library_failure != NULL)
        return np_error_set(err, NP_EFAILED, "the ranks could not join each other: %s",
                            cluster->library_failure);
    return NP_OK;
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
    outfit usual = usual_outfit(cluster);
    cluster->library = np_options_choice(cluster->options, "engine");
    bool automatic = cluster->library == NP_AUTO;
    if (automatic)
        cluster->library = usual.gpus > 0 && usual.ports > 0 ? NP_NCCL : NP_TCP;
    cluster->engine.name = cluster->engine.transport = library_names[cluster->library];
    if (cluster->library == NP_TCP)
        return NP_OK;
    char *const *reasons = NULL;
    if (cluster->spare != NULL)
        NP_TRY(cluster->spare(cluster->sparer, &cluster->engine, &reasons, err));
    cluster->engine.streams = 0;
    cluster->engine.rail_count = 1;
    if (cluster->library == NP_NCCL)
        lay_rails(cluster, usual);
    if (reasons != NULL && !spare_hosts(cluster, reasons)) {
        if (cluster->library == NP_NCCL)
            cluster->engine.transport = usual.ports > 0 ? "rdma" : "nccl-socket";
        return NP_OK;
    }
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
        mpirun_has_ended(&cluster->mpirun);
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
