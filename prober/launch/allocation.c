/* Has srun or mpirun start agents for one run. Each prints its host and port, and is then called.
 */
#include "base/units.h"
#include "prober/launch/cluster.h"
#include "prober/wire/system.h"
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define QUEUE_SECONDS 30 /* for srun to make a step, on top of --connect-timeout */

/* A launcher's name for a host and the host's own may differ by a domain. */
static uint32_t host_called(const np_cluster *cluster, const char *name)
{
    uint32_t found = np_snapshot_find_host(cluster->snapshot, name);
    size_t length = strcspn(name, ".");
    for (uint32_t host = 0; found == NP_NONE && host < cluster->fleet->count; host++) {
        const char *listed = cluster->fleet->agents[host].name;
        if (strcspn(listed, ".") == length && g_ascii_strncasecmp(listed, name, length) == 0)
            found = host;
    }
    return found;
}

typedef struct {
    GHashTable *ports; /* by the name that an agent gave */
    uint32_t expected; /* 0 until an agent tells how many its launcher starts */
} roll;

/* Returns whether the line tells of a host not heard of before. */
static bool read_announcement(roll *heard, const char *line)
{
    g_auto(GStrv) words = g_strsplit(strstr(line, "netplace-agent ") ?: "", " ", 4);
    guint64 port = 0;
    if (g_strv_length(words) < 3 ||
        !g_ascii_string_to_unsigned(words[2], 10, 1, UINT16_MAX, &port, NULL))
        return false;
    if (heard->expected == 0 && words[3] != NULL)
        heard->expected = (uint32_t)g_ascii_strtoull(words[3], NULL, 10);
    return g_hash_table_insert(heard->ports, g_strdup(words[1]), GUINT_TO_POINTER(port));
}

static void listen_to_launcher(np_cluster *cluster, roll *heard)
{
    np_child *launcher = &cluster->launcher;
    double timeout = cluster->settings.connect_timeout;
    double deadline = np_clock() + timeout + QUEUE_SECONDS;
    g_autoptr(GString) text = g_string_new(NULL);
    while (g_hash_table_size(heard->ports) < (heard->expected ?: NP_WIRE_MAX_HOSTS) &&
           np_clock() < deadline && !np_progress_cancelled(cluster->fleet->progress)) {
        np_child_read_errors(launcher);
        if (poll(&(struct pollfd){launcher->fd, POLLIN}, 1, 50) <= 0)
            continue;
        char bytes[4096];
        ssize_t size = read(launcher->fd, bytes, sizeof bytes);
        if (size <= 0)
            return;
        g_string_append_len(text, bytes, size);
        for (char *end = NULL; (end = memchr(text->str, '\n', text->len)) != NULL;) {
            *end = '\0';
            if (read_announcement(heard, g_strchomp(text->str)))
                deadline = np_clock() + timeout;
            g_string_erase(text, 0, end + 1 - text->str);
        }
    }
}

/* With no hosts listed, they are those on which the launcher started an agent. */
static np_status enlist_heard(np_cluster *cluster, const roll *heard, const char *launcher,
                              const char *said, np_error *err)
{
    guint count = g_hash_table_size(heard->ports);
    if (count == 0 || count < heard->expected)
        return np_error_set(err, NP_EFAILED, "%s started agents on %s of its hosts%s%s", launcher,
                            count == 0 ? "none" : "only some", said[0] != '\0' ? ": " : "", said);
    g_autoptr(GList) names =
        g_list_sort(g_hash_table_get_keys(heard->ports), (GCompareFunc)strverscmp);
    for (const GList *name = names; name != NULL; name = name->next)
        np_snapshot_add_host(cluster->snapshot, name->data);
    return np_cluster_enlist(cluster, err);
}

static np_status call_announced(np_cluster *cluster, const char *launcher, const char *agent,
                                const np_key *token, np_error *err)
{
    g_autoptr(GHashTable) announced = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    roll heard = {announced, cluster->fleet->count};
    listen_to_launcher(cluster, &heard);
    NP_TRY(np_fleet_gather(cluster->fleet, err));
    g_autofree char *said = np_child_last_words(&cluster->launcher);
    if (cluster->fleet->count == 0)
        NP_TRY(enlist_heard(cluster, &heard, launcher, said, err));
    g_autofree uint32_t *ports = g_new0(uint32_t, cluster->fleet->count);
    GHashTableIter each;
    g_hash_table_iter_init(&each, announced);
    for (void *name = NULL, *port = NULL; g_hash_table_iter_next(&each, &name, &port);) {
        uint32_t host = host_called(cluster, name);
        if (host != NP_NONE)
            ports[host] = GPOINTER_TO_UINT(port);
    }
    for (uint32_t host = 0; host < cluster->fleet->count; host++)
        if (ports[host] == 0)
            np_fleet_lose(cluster->fleet, host, "%s did not start %s there%s%s", launcher, agent,
                          said[0] != '\0' ? ": " : "", said);
    return np_cluster_dial(cluster, token, ports, err);
}

/* Each rank of a job would start agents of its own, and all would measure each other. */
static np_status refuse_other_ranks(np_error *err)
{
    const char *rank = g_getenv("OMPI_COMM_WORLD_RANK") ?: g_getenv("SLURM_PROCID");
    if (rank != NULL && strcmp(rank, "0") != 0)
        return np_error_set(
            err, NP_EINVAL,
            "this is rank %.20s of a job. Run netplace once, without srun or mpirun "
            "before it: it starts its agents through them by itself",
            rank);
    return NP_OK;
}

static char *installed_agent(const np_launch_settings *settings)
{
    if (settings->agent != NULL)
        return g_canonicalize_filename(settings->agent, NULL);
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self != NULL ? self : ".");
    return g_build_filename(folder, "netplace-agent", NULL);
}

/* The token travels in the environment, which both launchers pass on and only its user can read. */
static np_status launch_once(np_cluster *cluster, GStrvBuilder *words, np_error *err)
{
    NP_TRY(refuse_other_ranks(err));
    const np_launch_settings *settings = &cluster->settings;
    g_autofree char *agent = installed_agent(settings);
    g_autofree char *port = g_strdup_printf("--port=%u", settings->port);
    g_strv_builder_add_many(words, agent, "--once", settings->port_given ? port : NULL, NULL);
    if (settings->engine_wrap != NULL)
        g_strv_builder_add_many(words, "--engine-wrap", settings->engine_wrap, NULL);
    g_auto(GStrv) argv = g_strv_builder_end(words);
    uint8_t random[NP_KEY_BYTES];
    np_secure_random(random, sizeof random);
    g_autofree char *text = g_base64_encode(random, sizeof random);
    np_key token;
    np_key_from_token(text, &token);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "NETPLACE_TOKEN", text, true);
    /* srun would take the job's share for one task as the agent's, and ignore --whole. */
    static const char *const shares[] = {"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK",
                                         "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK",
                                         "SLURM_TRES_BIND"};
    for (size_t i = 0; i < G_N_ELEMENTS(shares); i++)
        environment = g_environ_unsetenv(environment, shares[i]);
    NP_TRY(np_child_spawn((const char *const *)argv, environment, &cluster->launcher, err));
    return call_announced(cluster, argv[0], agent, &token, err);
}

static char *host_list(const np_fleet *fleet)
{
    GString *list = g_string_new(NULL);
    for (uint32_t host = 0; host < fleet->count; host++)
        g_string_append_printf(list, "%s%s", host > 0 ? "," : "", fleet->agents[host].name);
    return g_string_free(list, false);
}

np_status np_launch_by_srun(np_cluster *cluster, np_error *err)
{
    g_autofree char *hosts = host_list(cluster->fleet);
    /* A slash would make srun read a file. */
    if (strchr(hosts, '/') != NULL)
        return np_error_set(err, NP_EINVAL, "srun cannot take a host name with a slash");
    g_autofree char *count = g_strdup_printf("%u", cluster->fleet->count);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "srun", "--nodelist", hosts, "--nodes", count, "--ntasks", count,
                            "--ntasks-per-node=1", "--overlap", "--whole", "--cpu-bind=none",
                            "--mpi=none", "--export=ALL", "--input=none", "--no-kill",
                            "--kill-on-bad-exit=0", "--wait=0", "--job-name=netplace", NULL);
    return launch_once(cluster, words, err);
}

np_status np_launch_by_mpirun(np_cluster *cluster, np_error *err)
{
    g_autofree char *hosts = host_list(cluster->fleet);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    NP_TRY(np_mpirun_words(&cluster->settings, words, err));
    if (cluster->fleet->count > 0)
        g_strv_builder_add_many(words, "--host", hosts, NULL);
    g_strv_builder_add_many(words, "--map-by", "ppr:1:node", "-x", "NETPLACE_TOKEN", NULL);
    g_auto(GStrv) environment = g_get_environ();
    for (char **entry = environment; *entry != NULL; entry++)
        if (np_is_engine_setting(*entry))
            g_strv_builder_add_many(words, "-x", g_strdelimit(*entry, "=", '\0'), NULL);
    return launch_once(cluster, words, err);
}
