#include "placer/launch/script.h"

#include "base/hostlist.h"

/* torchrun reads each of its flags from PET_NAME. */
static void append_torchrun_defaults(const np_roster *roster, GString *script)
{
    g_string_append_printf(
        script,
        "export PET_RDZV_BACKEND=static PET_NNODES=$NNODES PET_NODE_RANK=$NODE_RANK "
        "PET_NPROC_PER_NODE=%u PET_MASTER_ADDR=$MASTER_ADDR PET_MASTER_PORT=$MASTER_PORT\n",
        roster->gpus_per_host);
}

/* Slurm numbers and lists a step's nodes in its own order, and the job's list has the hosts that
 * were rejected too. Stock scripts and frameworks take the node rank and the master from these. */
static void append_slurm_view(const np_roster *roster, uint32_t tasks_per_host, GString *script)
{
    g_autofree const char **names = g_new(const char *, roster->host_count);
    for (uint32_t i = 0; i < roster->host_count; i++)
        names[i] = roster->hosts[i].host->name;
    g_autofree char *list = np_hostlist_compress(names, roster->host_count);
    g_string_append_printf(script,
                           "hosts='%s'\n"
                           "export SLURM_JOB_NODELIST=\"$hosts\" SLURM_NODELIST=\"$hosts\" "
                           "SLURM_STEP_NODELIST=\"$hosts\" SLURM_NODEID=$NODE_RANK "
                           "SLURM_JOB_NUM_NODES=$NNODES SLURM_NTASKS_PER_NODE=%u\n",
                           list, tasks_per_host);
}

static char *host_settings(const np_roster *roster, const np_roster_host *host, bool per_host)
{
    GString *text = g_string_new(NULL);
    if (host->socket_interfaces != NULL || host->rdma_devices != NULL) {
        np_roster_host_variables(host, g_string_append(text, "export"));
        g_string_append_c(text, '\n');
    }
    if (host->seating != NULL && !per_host) {
        g_string_append(text, "case $LOCAL_RANK in\n");
        for (uint32_t seat = 0; seat < roster->gpus_per_host; seat++) {
            g_string_append_printf(text, "%u) export", seat);
            np_roster_seat_variables(host, seat, text);
            g_string_append(text, ";;\n");
        }
        g_string_append(text, "esac\n");
    }
    return g_string_free(text, false);
}

static void free_string(void *string)
{
    g_string_free(string, true);
}

/* Hosts that are alike share a branch, since the script must fit in one argument. */
static void append_host_settings(const np_roster *roster, bool per_host, GString *script)
{
    g_autoptr(GPtrArray) kinds = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(free_string);
    for (uint32_t i = 0; i < roster->host_count; i++) {
        g_autofree char *settings = host_settings(roster, &roster->hosts[i], per_host);
        guint kind = kinds->len;
        if (!g_ptr_array_find_with_equal_func(kinds, settings, g_str_equal, &kind)) {
            g_ptr_array_add(kinds, g_steal_pointer(&settings));
            g_ptr_array_add(patterns, g_string_new(NULL));
        }
        g_string_append_printf(patterns->pdata[kind], "|%u", i);
    }
    if (kinds->len == 1) {
        g_string_append(script, kinds->pdata[0]);
        return;
    }
    g_string_append(script, "case $NODE_RANK in\n");
    for (guint kind = kinds->len; kind-- > 0;)
        g_string_append_printf(script, "%s) %s;;\n",
                               kind == 0 ? "*" : ((GString *)patterns->pdata[kind])->str + 1,
                               (const char *)kinds->pdata[kind]);
    g_string_append(script, "esac\n");
}

char *np_start_script(const np_roster *roster, const np_start *start)
{
    uint32_t tasks_per_host = start->per_host ? 1 : roster->gpus_per_host;
    GString *script = g_string_new("export");
    np_roster_job_variables(roster, script);
    g_string_append_printf(script, " NODE_RANK=$((${%s:?} / %u))\n", start->task_variable,
                           tasks_per_host);
    if (!start->per_host)
        g_string_append_printf(script, "export RANK=$%s LOCAL_RANK=$((%s %% %u))\n",
                               start->task_variable, start->task_variable, tasks_per_host);
    if (tasks_per_host == 1)
        append_torchrun_defaults(roster, script);
    if (start->slurm)
        append_slurm_view(roster, tasks_per_host, script);
    append_host_settings(roster, start->per_host, script);
    if (start->command->before != NULL)
        g_string_append(script, start->command->before);
    g_string_append(script, start->bind ? "exec taskset -c \"$NETPLACE_CORES\"" : "exec");
    g_string_append(script, start->command->shell);
    return g_string_free(script, false);
}
