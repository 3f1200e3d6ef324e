/* NCCL's rails: which hosts are fit to take part, and which NIC each GPU sends on. */
#include "base/statistics.h"
#include "base/units.h"
#include "matrix/readings.h"
#include "prober/launch/cluster.h"
#include <math.h>
#include <string.h>

#define SLOW_ALL_REDUCE 1.5 /* times the median host's */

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

bool np_cluster_wants_nccl(const np_cluster *cluster)
{
    outfit usual = usual_outfit(cluster);
    return usual.gpus > 0 && usual.ports > 0;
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
void np_cluster_lay_rails(np_cluster *cluster)
{
    outfit usual = usual_outfit(cluster);
    cluster->engine.transport = usual.ports > 0 ? "rdma" : "nccl-socket";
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
        np_pairs_set(&host->facts, NP_FACT_SOCKET_INTERFACE, host->nics[0].device ?: "");
        np_host_forget_nics(host);
        for (uint32_t rail = 0; rail < rails; rail++) {
            g_autofree char *gpu = g_strdup_printf("gpu%u", rail * host->gpu_count / rails);
            np_host_add_nic(host, gpu, cluster->stations[index].addresses[0], ports.gbit);
        }
    }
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

np_status np_cluster_vet_gpu_hosts(np_cluster *cluster, np_error *err)
{
    NP_TRY(test_gpus_within_hosts(cluster, err));
    NP_TRY(np_cluster_describe_library(cluster, err));
    refuse_sockets(cluster);
    return NP_OK;
}

/* NCCL joins the names of NICs that it uses as one with "+". */
static double line_gbit_of(const np_cluster *cluster, uint32_t host, const char *devices)
{
    g_auto(GStrv) names = g_strsplit(devices, "+", -1);
    double gbit = 0;
    for (char **name = names; *name != NULL; name++)
        gbit += g_ascii_strtod(np_cluster_fact(cluster, host, *name, "rdma-rate", "nan"), NULL);
    return gbit;
}

/* Returns a name that two of the host's rails have, or NULL. */
static const char *name_rails_of(np_cluster *cluster, uint32_t index)
{
    np_host *host = np_snapshot_host(cluster->snapshot, index);
    const char *shared = NULL;
    for (uint32_t rail = 0; rail < host->nic_count; rail++) {
        g_autofree char *process = rail > 0 ? g_strdup_printf("%u", rail) : g_strdup("");
        const char *devices =
            np_message_fact(&cluster->fleet->agents[index].answer, process, "nccl-nics");
        if (devices == NULL)
            continue;
        np_nic *nic = &host->nics[rail];
        g_free(nic->device);
        nic->device = np_printable(devices, false);
        double gbit = line_gbit_of(cluster, index, devices);
        nic->line_gbit = isnan(gbit) ? nic->line_gbit : gbit;
        for (const np_nic *other = host->nics; other < nic; other++)
            shared = strcmp(other->device, nic->device) == 0 ? nic->device : shared;
    }
    return shared;
}

np_status np_cluster_name_rails(np_cluster *cluster, np_error *err)
{
    NP_TRY(np_cluster_touch_rails(cluster, err));
    if (cluster->library_failure != NULL)
        return NP_OK;
    NP_TRY(np_cluster_describe_library(cluster, err));
    bool told = false;
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        const char *shared = np_cluster_has(cluster, host) ? name_rails_of(cluster, host) : NULL;
        if (shared == NULL || told)
            continue;
        told = true;
        np_snapshot_note(cluster->snapshot,
                         "NCCL sends from several GPUs of %s on %s, so their rails were measured "
                         "on shared NICs. With NCCL 2.28, NCCL_NETDEVS_POLICY=MAX:1 parts them.",
                         cluster->fleet->agents[host].name, shared);
    }
    return NP_OK;
}
