#include "placer/launch.h"

#include <string.h>

static uint32_t rank_count(const np_roster *roster)
{
    return roster->host_count * roster->gpus_per_host;
}

static void write_slots(const np_roster *roster, GString *file)
{
    char slots[32];
    g_snprintf(slots, sizeof slots, " slots=%u\n", roster->gpus_per_host);
    for (uint32_t i = 0; i < roster->host_count; i++)
        g_string_append(g_string_append(file, roster->hosts[i].host->name), slots);
}

static void write_host_of_each_rank(const np_roster *roster, GString *file)
{
    for (uint32_t rank = 0; rank < rank_count(roster); rank++)
        g_string_append_printf(file, "%s\n",
                               roster->hosts[rank / roster->gpus_per_host].host->name);
}

/* Open MPI wants a slot for every rank. Where they are unknown, its command turns binding off. */
static void write_rankfile(const np_roster *roster, GString *file)
{
    bool bound = np_roster_knows_cores(roster);
    for (uint32_t rank = 0; rank < rank_count(roster); rank++) {
        const np_roster_host *at = &roster->hosts[rank / roster->gpus_per_host];
        g_string_append_printf(file, "rank %u=%s slot=", rank, at->host->name);
        if (!bound) {
            g_string_append_printf(file, "%u\n", rank % roster->gpus_per_host);
            continue;
        }
        const np_seat *seat = &at->seating->seats[rank % roster->gpus_per_host];
        g_string_append_printf(file, "%u-%u\n", seat->first_thread,
                               seat->first_thread + seat->thread_count - 1);
    }
}

/* The c10d rendezvous would ignore --node-rank, and sort the hosts by address. */
static void write_torchrun(const np_roster *roster, GString *file)
{
    for (uint32_t i = 0; i < roster->host_count; i++) {
        g_string_append(file, roster->hosts[i].host->name);
        np_roster_host_variables(&roster->hosts[i], file);
        g_string_append_printf(file,
                               " torchrun --rdzv-backend=static --nnodes=%u --node-rank=%u "
                               "--nproc-per-node=%u --master-addr=%s --master-port=%u\n",
                               roster->host_count, i, roster->gpus_per_host, roster->master_address,
                               roster->master_port);
    }
}

static void write_environments(const np_roster *roster, GString *file)
{
    g_autoptr(GString) shared = g_string_new(NULL);
    np_roster_job_variables(roster, shared);
    for (uint32_t rank = 0; rank < rank_count(roster); rank++) {
        uint32_t position = rank / roster->gpus_per_host;
        uint32_t local_rank = rank % roster->gpus_per_host;
        const np_roster_host *at = &roster->hosts[position];
        g_string_append_printf(file, "%s RANK=%u LOCAL_RANK=%u NODE_RANK=%u%s", at->host->name,
                               rank, local_rank, position, shared->str);
        np_roster_host_variables(at, file);
        np_roster_seat_variables(at, local_rank, file);
        g_string_append_c(file, '\n');
    }
}

/* By default mpirun gives the first ranks to the host that it runs on, wherever the file has it. */
static char *advise_openmpi(const np_roster *roster)
{
    return g_strdup_printf(
        "Open MPI 4: mpirun --hostfile FILE -n %u --mca rmaps seq --bind-to none COMMAND\n"
        "Open MPI 5: mpirun --hostfile FILE -n %u --map-by seq --bind-to none " NP_OPEN_MPI_5_FLAGS
        " COMMAND",
        rank_count(roster), rank_count(roster));
}

/* The sequential mapper takes one rank from each line, whatever its slots. */
static char *advise_hostfile(const np_roster *roster)
{
    const char *ours = "netplace run --order FILE -- COMMAND";
    if (roster->gpus_per_host > 1)
        return g_strdup_printf(
            "%s\nmpirun alone may reorder this file; give it --format openmpi or rankfile.", ours);
    g_autofree char *openmpi = advise_openmpi(roster);
    return g_strjoin("\n", ours, openmpi, NULL);
}

static char *advise_rankfile(const np_roster *roster)
{
    bool bound = np_roster_knows_cores(roster);
    return g_strdup_printf("Open MPI 4: mpirun --rankfile FILE -n %u %s COMMAND\n"
                           "Open MPI 5: mpirun --hostfile FILE --map-by rankfile:file=FILE%s -n "
                           "%u " NP_OPEN_MPI_5_FLAGS " COMMAND",
                           rank_count(roster), bound ? "--use-hwthread-cpus" : "--mca rtc ^hwloc",
                           bound ? ":hwtcpus --bind-to hwthread:overload-allowed"
                                 : " --bind-to none",
                           rank_count(roster));
}

static char *advise_slurm(const np_roster *roster)
{
    return g_strdup_printf("SLURM_HOSTFILE=FILE srun --distribution=arbitrary --ntasks=%u COMMAND",
                           rank_count(roster));
}

static char *advise_each_line(const np_roster *roster G_GNUC_UNUSED)
{
    return g_strdup("while read -r host start; do ssh -n \"$host\" \"cd '$PWD' && $start COMMAND\" "
                    "& done <FILE; wait");
}

static char *advise_deepspeed(const np_roster *roster)
{
    return g_strdup_printf("deepspeed --hostfile FILE --master_addr %s --master_port %u COMMAND",
                           roster->master_address, roster->master_port);
}

static const struct launch_format {
    const char *name;
    void (*write)(const np_roster *roster, GString *file);
    char *(*advise)(const np_roster *roster);
} formats[] = {
    {"hostfile", write_slots, advise_hostfile},
    {"openmpi", write_host_of_each_rank, advise_openmpi},
    {"rankfile", write_rankfile, advise_rankfile},
    {"slurm", write_host_of_each_rank, advise_slurm},
    {"torchrun", write_torchrun, advise_each_line},
    {"deepspeed", write_slots, advise_deepspeed},
    {"env", write_environments, advise_each_line},
};

static const struct launch_format *find_format(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    g_error("%s is not a launch format", name);
}

char *np_launch_file(const np_roster *roster, const char *format)
{
    GString *file = g_string_new(NULL);
    find_format(format)->write(roster, file);
    return g_string_free(file, false);
}

char *np_launch_advice(const np_roster *roster, const char *format)
{
    g_autofree char *commands = find_format(format)->advise(roster);
    g_auto(GStrv) lines = g_strsplit(commands, "\n", -1);
    g_autofree char *indented = g_strjoinv("\n  ", lines);
    return g_strdup_printf("To start the job in this order, with the output saved as FILE:\n  %s\n",
                           indented);
}
