#include "ops/run/run.h"

#include "base/process.h"
#include "base/ssh.h"
#include "base/text.h"
#include "ops/cloud/lease.h"
#include "placer/launch/script.h"
#include <string.h>
#include <unistd.h>

#define VERSION_TIMEOUT_S 60

typedef struct {
    const char *launcher;
    const char *launcher_flags;
    const char *rsh;
    const char *per;
    const char *label;
    uint32_t restarts;
    bool bind, no_watch;
} run_settings;

/* With --probe, --launcher and --rsh start the agents too, so they are as np_launch_options has
 * them. */
const np_option_group np_run_options = {
    "Running",
    (const np_option[]){
        {"launcher", NP_OPTION_CHOICE, "auto|ssh|srun|mpirun", "auto",
         "srun inside a Slurm allocation, else Open MPI where it is installed, else ssh",
         .local = true, NP_INTO(run_settings, launcher)},
        {"launcher-flags", NP_OPTION_TEXT, "WORDS", NULL, "more flags for the launcher",
         .local = true, NP_INTO(run_settings, launcher_flags)},
        {"rsh", NP_OPTION_TEXT, "COMMAND", NULL,
         "reaches a host in place of ssh; it is given HOST COMMAND", .local = true,
         NP_INTO(run_settings, rsh)},
        {"per", NP_OPTION_CHOICE, "rank|host", NULL,
         "start the command once for each rank or each host; by default each rank, but each host "
         "for torchrun, Accelerate and DeepSpeed",
         NP_INTO(run_settings, per)},
        {"restarts", NP_OPTION_COUNT, "N", "0",
         "restart a failed job up to this many times, replacing hosts that are down or cut off",
         NP_INTO(run_settings, restarts)},
        {"no-watch", NP_OPTION_FLAG, NULL, NULL,
         "do not check that the hosts reach each other, before the job or beside it",
         NP_INTO(run_settings, no_watch)},
        {"label", NP_OPTION_CHOICE, "auto|all|none", "auto",
         "over ssh, put the host's name before each line; auto leaves out output that is "
         "redirected",
         NP_INTO(run_settings, label)},
        {"bind", NP_OPTION_FLAG, NULL, NULL,
         "bind each rank to its share of the cores near its GPU", NP_INTO(run_settings, bind)},
        {NULL},
    },
};

uint32_t np_run_restarts(const np_options *options)
{
    run_settings asked;
    np_options_bind(options, &np_run_options, &asked);
    return asked.restarts;
}

typedef struct {
    np_run_plan *plan;
    run_settings asked;
    np_start start;
    uint32_t tasks;
} planning;

/* 0 where mpirun is missing or is another MPI's. */
static unsigned openmpi_version(void)
{
    g_auto(np_process_result) result = {0};
    np_error unused;
    if (np_process_run((const char *[]){"mpirun", "--version", NULL}, NULL, VERSION_TIMEOUT_S,
                       &result, &unused) != NP_OK ||
        (strstr(result.output, "(Open MPI) ") == NULL &&
         strstr(result.output, "(OpenRTE) ") == NULL))
        return 0;
    return (unsigned)g_ascii_strtoull(strstr(result.output, ") ") + 2, NULL, 10);
}

static np_status add_words(GStrvBuilder *command, const char *text, np_error *err)
{
    g_auto(GStrv) words = NULL;
    if (text == NULL)
        return NP_OK;
    NP_TRY(np_command_split(text, &words, err));
    g_strv_builder_addv(command, (const char **)words);
    return NP_OK;
}

/* The file in which `cloud acquire` kept this host's key, or NULL. */
static char *rented_host_keys(const np_host *host)
{
    const char *lease = np_pairs_get(&host->facts, NP_FACT_LEASE);
    np_error malformed;
    if (lease == NULL || np_lease_id_check(lease, &malformed) != NP_OK)
        return NULL;
    g_autofree char *file = np_lease_host_keys(lease);
    return g_file_test(file, G_FILE_TEST_EXISTS) ? g_steal_pointer(&file) : NULL;
}

static np_status add_logins(planning *p, const char *flags, np_error *err)
{
    const np_roster *roster = p->plan->roster;
    const char *rsh = p->asked.rsh;
    for (uint32_t i = 0; i < roster->host_count; i++) {
        g_autoptr(GStrvBuilder) login = g_strv_builder_new();
        NP_TRY(add_words(login, rsh != NULL ? rsh : NP_SSH " -o ServerAliveInterval=30", err));
        NP_TRY(add_words(login, flags, err));
        g_autofree char *keys = rsh == NULL ? rented_host_keys(roster->hosts[i].host) : NULL;
        if (keys != NULL) {
            g_autofree char *setting = g_strdup_printf("UserKnownHostsFile=\"%s\"", keys);
            g_strv_builder_add_many(login, "-o", setting, NULL);
        }
        g_ptr_array_add(p->plan->logins, g_strv_builder_end(login));
    }
    p->plan->watched = !p->asked.no_watch;
    return NP_OK;
}

/* A line for each task. */
static np_status write_hostfile(planning *p, np_error *err)
{
    g_autoptr(GError) failure = NULL;
    int fd = g_file_open_tmp("netplace-hosts-XXXXXX", &p->plan->hostfile, &failure);
    if (fd < 0)
        return np_error_set(err, NP_EFAILED, "%s", failure->message);
    close(fd);
    np_roster tasks = *p->plan->roster;
    tasks.gpus_per_host = p->tasks / tasks.host_count;
    g_autofree char *text = np_launch_file(&tasks, "slurm");
    return np_text_write(p->plan->hostfile, text, strlen(text), err);
}

static np_status finish_launcher(planning *p, GStrvBuilder *command, np_error *err)
{
    g_autofree char *tasks = g_strdup_printf("%u", p->tasks);
    g_autofree char *script = np_start_script(p->plan->roster, &p->start);
    g_strv_builder_add_many(command, "-n", tasks, NULL);
    NP_TRY(add_words(command, p->asked.launcher_flags, err));
    g_strv_builder_add_many(command, "sh", "-c", script, NULL);
    g_ptr_array_add(p->plan->commands, g_strv_builder_end(command));
    return NP_OK;
}

static np_status plan_srun(planning *p, np_error *err)
{
    p->plan->launcher = "srun";
    p->start.task_variable = "SLURM_PROCID";
    p->start.slurm = true;
    NP_TRY(write_hostfile(p, err));
    g_autofree char *hostfile = g_strconcat("SLURM_HOSTFILE=", p->plan->hostfile, NULL);
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    /* The hostfile alone gives the counts: newer Slurms refuse --nodes beside it. */
    g_strv_builder_add_many(command, "env", "-u", "SLURM_NTASKS_PER_NODE", "-u", "SLURM_NNODES",
                            "-u", "SLURM_JOB_NUM_NODES", NULL);
    /* The allocation's share for each task is wrong for tasks that are counted in another way. */
    g_autofree char *each = g_strdup_printf("%u", p->tasks / p->plan->roster->host_count);
    if (g_strcmp0(g_getenv("SLURM_NTASKS_PER_NODE"), each) != 0)
        g_strv_builder_add_many(command, "-u", "SLURM_CPUS_PER_TASK", "-u", "SRUN_CPUS_PER_TASK",
                                "-u", "SLURM_TRES_PER_TASK", "-u", "SLURM_GPUS_PER_TASK", NULL);
    g_strv_builder_add_many(command, hostfile, "srun", "--distribution=arbitrary",
                            "--kill-on-bad-exit", NULL);
    if (p->start.bind)
        g_strv_builder_add(command, "--cpu-bind=none");
    return finish_launcher(p, command, err);
}

static np_status plan_mpirun(planning *p, unsigned version, np_error *err)
{
    if (version == 0)
        return np_error_set(err, NP_EFAILED, "Open MPI's mpirun is not on the PATH");
    p->plan->launcher = "mpirun";
    p->start.task_variable = "OMPI_COMM_WORLD_RANK";
    NP_TRY(write_hostfile(p, err));
    g_autofree char *keys = rented_host_keys(p->plan->roster->hosts[0].host);
    g_autofree char *keyed = keys ? g_strconcat("ssh -o UserKnownHostsFile=", keys, NULL) : NULL;
    const char *rsh = p->asked.rsh ?: keyed;
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    g_strv_builder_add_many(command, "mpirun", "--hostfile", p->plan->hostfile, "--bind-to", "none",
                            NULL);
    NP_TRY(add_words(command, version < 5 ? "--mca rmaps seq" : "--map-by seq " NP_OPEN_MPI_5_FLAGS,
                     err));
    /* The user's way to the hosts may work only from here, so no host starts another. */
    if (rsh != NULL) {
        NP_TRY(add_words(command,
                         version < 5 ? "--mca plm_rsh_no_tree_spawn 1 --mca plm_rsh_agent"
                                     : "--prtemca plm_ssh_no_tree_spawn 1 --prtemca plm_ssh_agent",
                         err));
        g_strv_builder_add(command, rsh);
    }
    g_autofree char *ssh = g_find_program_in_path("ssh");
    if (rsh != NULL || ssh != NULL)
        NP_TRY(add_logins(p, NULL, err));
    return finish_launcher(p, command, err);
}

/* Runs the script $0 as tasks $2 to $3, in the folder $1. The first failure ends the host's other
 * tasks. So does the end of standard input, which is how a host learns that we are gone. What
 * outlasts SIGTERM by 30 s is killed, from a session of its own that can tell when nothing is left.
 */
static const char supervisor[] =
    "cd \"$1\" || exit; exec 3<&0 4>&1 5>&2 2>/dev/null; trap 'exit 143' TERM\n"
    "(trap '' TERM; read -r _ <&3; kill 0; exec setsid sh -c 'for _ in $(seq 30); do\n"
    "  kill -s 0 -- -$0 || exit; sleep 1; done; kill -s KILL -- -$0' $$) >/dev/null 4>&- 5>&- &\n"
    "for task in $(seq \"$2\" \"$3\"); do\n"
    "  (NETPLACE_TASK=$task sh -c \"$0\" >&4 2>&5 3<&- 4>&- 5>&-; echo $?) &\n"
    "done | while read -r status; do [ \"$status\" = 0 ] || exit \"$status\"; done\n"
    "status=$?; trap '' TERM; kill 0; exit $status";

static np_status plan_ssh(planning *p, np_error *err)
{
    p->plan->launcher = "ssh";
    p->start.task_variable = "NETPLACE_TASK";
    const np_roster *roster = p->plan->roster;
    bool labels_all = strcmp(p->asked.label, "all") == 0;
    p->plan->by_ssh = true;
    p->plan->labels_errors = strcmp(p->asked.label, "none") != 0;
    p->plan->labels_output = labels_all || (p->plan->labels_errors && isatty(STDOUT_FILENO));
    p->plan->script = np_start_script(roster, &p->start);
    NP_TRY(add_logins(p, p->asked.launcher_flags, err));
    g_autofree char *folder = g_get_current_dir();
    g_autofree char *quoted_supervisor = g_shell_quote(supervisor);
    g_autofree char *quoted_script = g_shell_quote(p->plan->script);
    g_autofree char *quoted_folder = g_shell_quote(folder);
    uint32_t each = p->tasks / roster->host_count;
    for (uint32_t i = 0; i < roster->host_count; i++) {
        /* Forking, so that `kill 0` reaches the job's processes and no others. */
        g_autofree char *remote =
            g_strdup_printf("setsid -fw sh -c %s %s %s %u %u", quoted_supervisor, quoted_script,
                            quoted_folder, i * each, (i + 1) * each - 1);
        g_ptr_array_add(p->plan->commands, np_ssh_words(p->plan->logins->pdata[i],
                                                        roster->hosts[i].host->name, remote));
    }
    return NP_OK;
}

/* With --per, the user answers for what a script does. One host has no order to lose. */
static np_status check_command(const np_user_command *command, bool answers, np_progress *progress,
                               np_error *err)
{
    if (command->unreachable != NULL && !answers)
        return np_error_set(err, NP_EINVAL,
                            "the script %s, which would discard the order. Have it use $NODE_RANK "
                            "and $MASTER_ADDR, or give the launcher's command itself after --; "
                            "--per host starts it as it is",
                            command->unreachable);
    if (command->unreachable != NULL)
        np_progress_note(progress, "The script %s, which discards the order.",
                         command->unreachable);
    if (command->replaced != NULL)
        np_progress_note(progress, "So that %s keeps the order, these flags are replaced:%s",
                         command->launcher, command->replaced);
    return NP_OK;
}

static void note_sick_hosts(const np_roster *roster, np_progress *progress)
{
    for (const np_roster_host *at = roster->hosts; at < roster->hosts + roster->host_count; at++)
        if (at->host->health != NP_HEALTHY)
            np_progress_note(progress, "%s was %s when it was last measured: %s", at->host->name,
                             np_health_names[at->host->health],
                             at->host->health_reason ?: "no reason is known");
}

static np_status plan_launcher(planning *p, np_error *err)
{
    const char *launcher = p->asked.launcher;
    bool automatic = strcmp(launcher, "auto") == 0;
    if (p->asked.restarts > 0 && p->asked.no_watch)
        return np_error_set(err, NP_EINVAL, "--restarts cannot find a faulty host with --no-watch");
    if (p->asked.restarts > 0)
        return automatic || strcmp(launcher, "ssh") == 0
                   ? plan_ssh(p, err)
                   : np_error_set(err, NP_EINVAL, "--restarts needs --launcher ssh");
    bool allocated = g_getenv("SLURM_JOB_ID") != NULL && p->asked.rsh == NULL;
    if (automatic ? allocated : strcmp(launcher, "srun") == 0)
        return plan_srun(p, err);
    if (strcmp(launcher, "ssh") == 0)
        return plan_ssh(p, err);
    bool refuses_root = geteuid() == 0 && g_getenv("OMPI_ALLOW_RUN_AS_ROOT") == NULL &&
                        p->asked.launcher_flags == NULL;
    unsigned version = automatic && refuses_root ? 0 : openmpi_version();
    return automatic && version == 0 ? plan_ssh(p, err) : plan_mpirun(p, version, err);
}

np_status np_run_plan_new(const np_roster *roster, const np_options *options,
                          const char *const *words, np_progress *progress, np_run_plan **out,
                          np_error *err)
{
    run_settings asked;
    np_options_bind(options, &np_run_options, &asked);
    const char *per = asked.per;
    g_auto(np_user_command) command = np_user_command_read(words, roster->gpus_per_host);
    NP_TRY(check_command(&command, per != NULL || roster->host_count == 1, progress, err));
    note_sick_hosts(roster, progress);
    bool per_host = per != NULL ? strcmp(per, "host") == 0 : command.launcher != NULL;
    bool bind = asked.bind;
    if (bind && per_host)
        return np_error_set(err, NP_EINVAL, "--bind needs a process for each rank, not each host");
    if (bind && !np_roster_knows_cores(roster))
        return np_error_set(
            err, NP_EINVAL,
            "--bind needs the cores near each GPU; probe the hosts, or give --gpu-topology");
    g_autoptr(np_run_plan) plan = g_new0(np_run_plan, 1);
    *plan = (np_run_plan){.commands = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev),
                          .logins = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev),
                          .roster = roster,
                          .per_host = per_host};
    planning p = {plan,
                  asked,
                  {.command = &command, .per_host = per_host, .bind = bind},
                  roster->host_count * (per_host ? 1 : roster->gpus_per_host)};
    NP_TRY(plan_launcher(&p, err));
    *out = g_steal_pointer(&plan);
    return NP_OK;
}

void np_run_plan_free(np_run_plan *plan)
{
    if (plan == NULL)
        return;
    if (plan->hostfile != NULL && !plan->keeps_hostfile)
        unlink(plan->hostfile);
    g_free(plan->hostfile);
    g_free(plan->script);
    g_ptr_array_unref(plan->commands);
    g_ptr_array_unref(plan->logins);
    g_free(plan);
}

static void append_words(GString *text, char **words)
{
    for (; *words != NULL; words++) {
        np_shell_append(text, *words);
        g_string_append(text, words[1] != NULL ? " " : "");
    }
}

/* The real commands over ssh are a script that is quoted twice, inside another. */
char *np_run_plan_to_text(const np_run_plan *plan)
{
    GString *text = g_string_new(NULL);
    if (!plan->by_ssh) {
        append_words(text, plan->commands->pdata[0]);
        return g_string_free(g_string_append_c(text, '\n'), false);
    }
    uint32_t each = plan->per_host ? 1 : plan->roster->gpus_per_host;
    append_words(g_string_append(text, "# Through: "), plan->logins->pdata[0]);
    for (uint32_t i = 0; i < plan->roster->host_count; i++) {
        g_string_append_printf(text, "\n# %s runs task%s %u", plan->roster->hosts[i].host->name,
                               each > 1 ? "s" : "", i * each);
        if (each > 1)
            g_string_append_printf(text, " to %u", (i + 1) * each - 1);
    }
    g_string_append_printf(text, "\n# Each task runs this, with its number in NETPLACE_TASK:\n%s\n",
                           plan->script);
    return g_string_free(text, false);
}

cJSON *np_run_plan_to_json(const np_run_plan *plan)
{
    cJSON *json = cJSON_CreateObject();
    np_json_add_text(json, "launcher", plan->launcher);
    np_json_add_text(json, "per", plan->per_host ? "host" : "rank");
    np_json_add_text(json, "hostfile", plan->hostfile);
    np_json_add_text(json, "master_addr", plan->roster->master_address);
    cJSON_AddNumberToObject(json, "gpus_per_node", plan->roster->gpus_per_host);
    cJSON *hosts = cJSON_AddArrayToObject(json, "hosts");
    for (uint32_t i = 0; i < plan->roster->host_count; i++)
        np_json_append_text(hosts, plan->roster->hosts[i].host->name);
    cJSON *commands = cJSON_AddArrayToObject(json, "commands");
    for (guint i = 0; i < plan->commands->len; i++) {
        char **words = plan->commands->pdata[i];
        cJSON_AddItemToArray(commands, cJSON_CreateStringArray((const char *const *)words,
                                                               (int)g_strv_length(words)));
    }
    return json;
}

uint32_t np_run_plan_logins_at_once(const np_run_plan *plan)
{
    const np_roster *roster = plan->roster;
    return np_ssh_logins_at_once(plan->logins->pdata[0], roster->hosts[0].host->name,
                                 roster->hosts[roster->host_count - 1].host->name,
                                 roster->host_count);
}
