/* Runs the MPI engine's job. Its ranks come from the agents' memory, and talk to them. */
#include "base/process.h"
#include "base/units.h"
#include "prober/launch/cluster.h"
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

np_status np_mpirun_words(const np_launch_settings *settings, GStrvBuilder *words, np_error *err)
{
    g_auto(GStrv) mpirun = NULL;
    NP_TRY(np_command_split(settings->mpirun, &mpirun, err));
    g_strv_builder_addv(words, (const char **)mpirun);
    /* Bound to one core, a rank would measure that core. */
    g_strv_builder_add_many(words, "--bind-to", "none", "--stdin", "none", NULL);
    if (geteuid() == 0)
        g_strv_builder_add(words, "--allow-run-as-root");
    if (settings->rsh != NULL) {
        g_auto(GStrv) rsh = NULL;
        NP_TRY(np_rsh_words(settings, &rsh, err));
        g_autofree char *agent = g_strjoinv(" ", rsh);
        g_strv_builder_add_many(words, "--mca", "plm_rsh_agent", agent, NULL);
    }
    /* Hosts need not be able to log in to each other. */
    g_strv_builder_add_many(words, "--mca", "plm_rsh_no_tree_spawn", "1", NULL);
    /* The ranks hold nothing that needs a second's grace at the end. */
    g_strv_builder_add_many(words, "--mca", "odls_base_sigkill_timeout", "0", NULL);
    return NP_OK;
}

/* Each rank picks its own program and meeting point from the arguments. A program for each host on
 * mpirun's command line would crash the daemons of Open MPI 5.0. */
static char *rank_script(char **wrap)
{
    GString *script = g_string_new("shift $((2 * OMPI_COMM_WORLD_RANK)); exec");
    for (; *wrap != NULL; wrap++) {
        g_autofree char *quoted = g_shell_quote(*wrap);
        g_string_append_printf(script, " %s", quoted);
    }
    return g_string_free(g_string_append(script, " \"$1\" \"$2\""), false);
}

static np_status mpirun_command(const np_cluster *cluster, char **wrap, char ***out, np_error *err)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    NP_TRY(np_mpirun_words(&cluster->settings, words, err));
    const char *network = cluster->settings.subnet;
    network = network ?: cluster->settings.interface;
    if (network != NULL && strchr(network, '*') == NULL)
        g_strv_builder_add_many(words, "--mca", "btl_tcp_if_include", network, NULL);
    g_autoptr(GString) hosts = g_string_new(NULL);
    g_autoptr(GStrvBuilder) programs = g_strv_builder_new();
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
        g_string_append_printf(hosts, "%s%s", hosts->len > 0 ? "," : "",
                               cluster->one_machine ? "localhost" : agent->name);
        g_strv_builder_add_many(programs, program, point, NULL);
    }
    g_autofree char *count = g_strdup_printf("%u", cluster->rank_count);
    g_autofree char *script = rank_script(wrap);
    g_auto(GStrv) arguments = g_strv_builder_end(programs);
    g_strv_builder_add_many(words, "--oversubscribe", "--map-by", "seq", "--host", hosts->str, "-n",
                            count, "--wdir", "/", "sh", "-c", script, "sh", NULL);
    g_strv_builder_addv(words, (const char **)arguments);
    *out = g_strv_builder_end(words);
    return NP_OK;
}

bool np_mpirun_has_ended(np_child *mpirun)
{
    char ignored[4096];
    np_child_read_errors(mpirun);
    return recv(mpirun->fd, ignored, sizeof ignored, MSG_DONTWAIT) == 0;
}

np_status np_cluster_start_mpirun(np_cluster *cluster, char **wrap, np_error *err)
{
    g_auto(GStrv) argv = NULL;
    NP_TRY(mpirun_command(cluster, wrap, &argv, err));
    np_child_finish(&cluster->mpirun, np_clock());
    NP_TRY(np_child_spawn((const char *const *)argv, NULL, &cluster->mpirun, err));
    np_fleet *fleet = cluster->fleet;
    for (uint32_t host = 0; host < fleet->count; host++)
        np_fleet_send(fleet, host, &(np_message){NP_MSG_ATTACH});
    while (fleet->awaited > 0 && !np_progress_cancelled(fleet->progress) &&
           !np_mpirun_has_ended(&cluster->mpirun))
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

np_status np_cluster_check_mpi_network(np_cluster *cluster, np_error *err)
{
    NP_TRY(np_cluster_describe_library(cluster, err));
    for (uint32_t host = 0; cluster->port_count > 0 && host < cluster->fleet->count; host++) {
        const np_host *own = np_snapshot_host(cluster->snapshot, host);
        if (g_strcmp0(np_pairs_get(&own->facts, "mpi-network"), "tcp") != 0)
            continue;
        np_snapshot_note(cluster->snapshot,
                         "Open MPI on %s sends over TCP, though the hosts have RDMA ports, so this "
                         "may be another network than a job's. --engine rdma measures those.",
                         own->name);
        break;
    }
    return NP_OK;
}
