#include "placer/launch.h"

#include "base/hostlist.h"
#include "base/text.h"
#include "matrix/readings.h"
#include <string.h>

typedef struct {
    const char *gpu_topology, *encoding, *master_address;
    uint32_t master_port;
    bool nccl_interfaces;
} roster_settings;

const np_option_group np_roster_options = {
    "Launching",
    (const np_option[]){
        {"gpu-topology", NP_OPTION_TEXT, "FILE", NULL,
         "the output of `nvidia-smi topo -m`, or NCCL's topology XML, for every host; by default "
         "what was probed",
         .local = true, NP_INTO(roster_settings, gpu_topology)},
        {"master-addr", NP_OPTION_TEXT, "ADDRESS", NULL, "how the other hosts reach rank 0",
         .local = true, NP_INTO(roster_settings, master_address)},
        {"master-port", NP_OPTION_COUNT, "PORT", "29500", "the port of rank 0's rendezvous",
         NP_INTO(roster_settings, master_port)},
        {"nccl-interfaces", NP_OPTION_FLAG, NULL, NULL,
         "also set NCCL_SOCKET_IFNAME and NCCL_IB_HCA, for each host as a whole",
         NP_INTO(roster_settings, nccl_interfaces)},
        {NULL},
    },
};

const np_option_group *const np_launch_file_groups[] = {
    &(const np_option_group){
        "Output",
        (const np_option[]){
            {"format", NP_OPTION_CHOICE, NP_LAUNCH_FORMATS, "hostfile", "which launcher's file"},
            {0},
        },
    },
    &np_roster_options,
    NULL,
};

static bool same_short_name(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");
    return length == strcspn(b, ".") && g_ascii_strncasecmp(a, b, length) == 0;
}

/* A name that is not the host's own may be an ssh alias, which its peers cannot resolve. */
static const char *reachable_name(const np_host *host)
{
    const char *at = strrchr(host->name, '@');
    const char *name = at != NULL ? at + 1 : host->name;
    const char *own = np_pairs_get(&host->aliases, "hostname");
    if (host->nic_count == 0 || host->nics[0].address == NULL ||
        (own != NULL && same_short_name(own, name)))
        return name;
    return host->nics[0].address;
}

static np_status choose_master(np_roster *roster, const roster_settings *settings, np_error *err)
{
    const char *given = settings->master_address;
    roster->master_address = g_strdup(given ? given : reachable_name(roster->hosts[0].host));
    roster->master_port = settings->master_port;
    if (roster->master_port == 0 || roster->master_port > UINT16_MAX)
        return np_error_set(err, NP_EINVAL, "--master-port must be from 1 to 65535");
    if (np_host_name_check(roster->master_address, err) != NP_OK)
        return np_error_prefix(err, "rank 0's address");
    return NP_OK;
}

static np_status seat_from_file(np_roster *roster, const roster_settings *settings, np_error *err)
{
    const char *path = settings->gpu_topology;
    g_autofree char *text = NULL;
    np_seating *seating = NULL;
    NP_TRY(np_text_read(path, settings->encoding, NP_MAX_WIRING_BYTES, &text, err));
    if (np_seating_new(text, roster->gpus_per_host, &seating, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
    g_hash_table_insert(roster->seatings, "", seating);
    for (uint32_t i = 0; i < roster->host_count; i++)
        roster->hosts[i].seating = seating;
    return NP_OK;
}

/* What a host reported is not the user's input, so a fault in it only loses the seats. */
static void seat_from_facts(np_roster *roster, np_progress *progress)
{
    for (np_roster_host *at = roster->hosts; at < roster->hosts + roster->host_count; at++) {
        const char *text = np_pairs_get(&at->host->facts, NP_FACT_GPU_TOPOLOGY);
        if (text != NULL && !g_hash_table_contains(roster->seatings, text)) {
            np_seating *seating = NULL;
            np_error err;
            if (np_seating_new(text, roster->gpus_per_host, &seating, &err) != NP_OK)
                np_progress_note(progress, "The wiring inside %s is not used: %s", at->host->name,
                                 err.message);
            g_hash_table_insert(roster->seatings, (char *)text, seating);
        }
        at->seating = text != NULL ? g_hash_table_lookup(roster->seatings, text) : NULL;
    }
}

/* NCCL takes a name as a prefix unless the list starts with "=". */
static char *exact_interfaces(const np_host *host)
{
    np_error unused;
    const char *apart = np_pairs_get(&host->facts, NP_FACT_SOCKET_INTERFACE);
    if (apart != NULL)
        return np_host_name_check(apart, &unused) == NP_OK ? g_strconcat("=", apart, NULL) : NULL;
    GString *list = g_string_new(NULL);
    for (const np_nic *nic = host->nics; nic < host->nics + host->nic_count; nic++)
        if (nic->device != NULL && nic->address != NULL &&
            np_host_name_check(nic->device, &unused) == NP_OK)
            g_string_append_printf(list, "%c%s", list->len ? ',' : '=', nic->device);
    return g_string_free(list, list->len == 0);
}

static void name_interfaces(np_roster *roster, np_progress *progress)
{
    uint32_t without_sockets = 0;
    uint32_t without_rdma = 0;
    for (np_roster_host *at = roster->hosts; at < roster->hosts + roster->host_count; at++) {
        at->socket_interfaces = exact_interfaces(at->host);
        if (at->seating != NULL && at->seating->rdma_devices != NULL)
            at->rdma_devices = g_strconcat("=", at->seating->rdma_devices, NULL);
        without_sockets += at->socket_interfaces == NULL;
        without_rdma += at->rdma_devices == NULL;
    }
    if (without_sockets > 0)
        np_progress_note(progress,
                         "NCCL_SOCKET_IFNAME is left alone on %u of the hosts, whose interfaces "
                         "were never probed.",
                         without_sockets);
    if (without_rdma > 0)
        np_progress_note(progress,
                         "NCCL_IB_HCA is left alone on %u of the hosts, whose wiring names no RDMA "
                         "device; see --gpu-topology.",
                         without_rdma);
}

np_status np_roster_new(const np_snapshot *snapshot, const uint32_t *order, uint32_t host_count,
                        uint32_t gpus_per_host, const np_options *options, np_progress *progress,
                        np_roster **out, np_error *err)
{
    roster_settings settings = {.encoding = np_options_encoding(options)};
    np_options_bind(options, &np_roster_options, &settings);
    g_autoptr(np_roster) roster = g_new(np_roster, 1);
    *roster = (np_roster){g_new0(np_roster_host, host_count), host_count, gpus_per_host};
    roster->seatings =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)np_seating_free);
    for (uint32_t i = 0; i < host_count; i++)
        roster->hosts[i].host = np_snapshot_host(snapshot, order[i]);
    NP_TRY(choose_master(roster, &settings, err));
    if (settings.gpu_topology != NULL)
        NP_TRY(seat_from_file(roster, &settings, err));
    else
        seat_from_facts(roster, progress);
    if (settings.nccl_interfaces)
        name_interfaces(roster, progress);
    *out = g_steal_pointer(&roster);
    return NP_OK;
}

void np_roster_free(np_roster *roster)
{
    if (roster == NULL)
        return;
    for (uint32_t i = 0; i < roster->host_count; i++) {
        g_free(roster->hosts[i].socket_interfaces);
        g_free(roster->hosts[i].rdma_devices);
    }
    g_hash_table_unref(roster->seatings);
    g_free(roster->master_address);
    g_free(roster->hosts);
    g_free(roster);
}

bool np_roster_knows_cores(const np_roster *roster)
{
    for (const np_roster_host *at = roster->hosts; at < roster->hosts + roster->host_count; at++)
        for (uint32_t seat = 0; seat < roster->gpus_per_host; seat++)
            if (at->seating == NULL || at->seating->seats[seat].cores == NULL)
                return false;
    return true;
}

static void add_variable(GString *words, const char *name, const char *value)
{
    if (value != NULL)
        g_string_append_printf(words, " %s=%s", name, value);
}

void np_roster_job_variables(const np_roster *roster, GString *words)
{
    g_string_append_printf(
        words, " WORLD_SIZE=%u LOCAL_WORLD_SIZE=%u NNODES=%u MASTER_ADDR=%s MASTER_PORT=%u",
        roster->host_count * roster->gpus_per_host, roster->gpus_per_host, roster->host_count,
        roster->master_address, roster->master_port);
}

void np_roster_host_variables(const np_roster_host *host, GString *words)
{
    add_variable(words, "NCCL_SOCKET_IFNAME", host->socket_interfaces);
    add_variable(words, "NCCL_IB_HCA", host->rdma_devices);
}

void np_roster_seat_variables(const np_roster_host *host, uint32_t local_rank, GString *words)
{
    if (host->seating == NULL)
        return;
    const np_seat *seat = &host->seating->seats[local_rank];
    g_string_append_printf(words, " NETPLACE_GPU=%u", seat->gpu);
    add_variable(words, "NETPLACE_NIC", seat->nic);
    if (seat->numa >= 0)
        g_string_append_printf(words, " NETPLACE_NUMA_NODE=%d", seat->numa);
    add_variable(words, "NETPLACE_CORES", seat->cores);
}
