/* NCCL's rails: which hosts are fit to take part, and which NIC each GPU sends on. */
#include "base/statistics.h"
#include "base/units.h"
#include "matrix/readings.h"
#include "prober/launch/port_test.h"
#include <math.h>
#include <string.h>

#define SLOW_ALL_REDUCE 1.5 /* times the median host's */

static uint32_t count_gpus(const np_cluster *cluster, uint32_t host)
{
    return np_snapshot_host(cluster->snapshot, host)->gpu_count;
}

/* Active or not. */
static uint32_t count_rdma_ports(const np_cluster *cluster, uint32_t host)
{
    uint32_t ports = 0;
    const np_message *hello = &cluster->fleet->agents[host].hello;
    for (uint32_t i = 0; i < hello->fact_count; i++)
        ports += strcmp(hello->facts[i].name, "rdma-state") == 0;
    return ports;
}

static uint32_t usual(const np_cluster *cluster, uint32_t (*count)(const np_cluster *, uint32_t))
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    g_autofree double *counts = g_new(double, living->len);
    for (guint i = 0; i < living->len; i++)
        counts[i] = count(cluster, g_array_index(living, uint32_t, i));
    return np_usual_count(counts, living->len);
}

bool np_cluster_wants_nccl(const np_cluster *cluster)
{
    return usual(cluster, count_gpus) > 0 && usual(cluster, count_rdma_ports) > 0;
}

/* A rail is a GPU with the NIC that NCCL gives it. Where GPUs share NICs, one stands for each. */
void np_cluster_count_gpu_rails(np_cluster *cluster)
{
    uint32_t gpus = usual(cluster, count_gpus);
    cluster->engine.rail_count = MAX(MIN(gpus, cluster->port_count), 1);
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        if (count_gpus(cluster, host) < gpus)
            np_cluster_condemn(cluster, host, "it shows %u GPUs where its peers show %u",
                               count_gpus(cluster, host), gpus);
        else if (cluster->stations[host].port_fault != NULL)
            np_cluster_condemn(cluster, host, "%s", cluster->stations[host].port_fault);
    }
}

void np_cluster_lay_rails(np_cluster *cluster)
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    cluster->engine.transport = usual(cluster, count_rdma_ports) > 0 ? "rdma" : "nccl-socket";
    cluster->engine.gpus = 1;
    np_cluster_count_gpu_rails(cluster);
    for (guint i = 0; i < living->len; i++) {
        uint32_t index = g_array_index(living, uint32_t, i), rails = cluster->engine.rail_count;
        np_host *host = np_snapshot_host(cluster->snapshot, index);
        const np_station_view *station = &cluster->stations[index];
        np_cluster_forget_tcp_rails(cluster, index);
        for (uint32_t rail = 0; rail < rails; rail++) {
            g_autofree char *gpu = g_strdup_printf("gpu%u", rail * host->gpu_count / rails);
            np_host_add_nic(host, gpu, station->addresses[0],
                            np_cluster_port_gbit(cluster, index, station->ports[0] ?: ""));
        }
    }
}

static np_status test_gpus_within_hosts(np_cluster *cluster, char **causes, np_error *err)
{
    uint32_t count = cluster->fleet->count, timed = 0;
    g_autofree np_own_test *tests = g_new0(np_own_test, count);
    g_autofree double *seconds = g_new(double, count);
    np_status status = np_cluster_all_reduce_within(cluster, tests, err);
    for (uint32_t host = 0; host < count; host++)
        if (np_cluster_has(cluster, host) && tests[host].failure == NULL)
            seconds[timed++] = tests[host].seconds;
    double median = np_median(seconds, timed);
    for (uint32_t host = 0; host < count; host++) {
        if (tests[host].failure != NULL)
            causes[host] =
                g_strconcat("an all-reduce among its own GPUs failed: ", tests[host].failure, NULL);
        else if (cluster->engine.rail_count > 1 && tests[host].seconds > SLOW_ALL_REDUCE * median)
            causes[host] =
                g_strdup_printf("an all-reduce among its own GPUs takes %s, and its peers' %s",
                                np_quantity(tests[host].seconds, NP_DURATION).text,
                                np_quantity(median, NP_DURATION).text);
        g_free(tests[host].failure);
    }
    g_clear_pointer(&cluster->library_failure, g_free);
    return status;
}

/* With RDMA devices at hand, sockets would measure the management network. */
static void refuse_sockets(np_cluster *cluster, char **causes)
{
    cluster->engine.transport = "rdma";
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        const np_message *facts = &cluster->fleet->agents[host].answer;
        if (g_strcmp0(np_message_fact(facts, "", "nccl-network"), "Socket") != 0)
            continue;
        if (count_rdma_ports(cluster, host) == 0 || cluster->one_machine) {
            cluster->engine.transport = "nccl-socket";
            continue;
        }
        const char *cause = np_message_fact(facts, "", "nccl-warning");
        const char *locked = np_cluster_fact(cluster, host, "", NP_READING_LOCKED_MEMORY, "nan");
        causes[host] = g_strdup_printf(
            "NCCL fell back to sockets though the host has RDMA devices: %s (locked memory is "
            "limited to %s)",
            cause ?: np_message_fact(facts, "", "nccl-rdma-devices") ?: "it gave no reason",
            np_quantity(g_ascii_strtod(locked, NULL), NP_BYTES).text);
    }
}

np_status np_cluster_vet_gpu_hosts(np_cluster *cluster, char **refusal, np_error *err)
{
    g_autofree char **causes = g_new0(char *, cluster->fleet->count);
    np_status status = test_gpus_within_hosts(cluster, causes, err);
    np_cluster_blame(cluster, causes, refusal);
    NP_TRY(status);
    if (*refusal != NULL)
        return NP_OK;
    NP_TRY(np_cluster_describe_library(cluster, err));
    refuse_sockets(cluster, causes);
    np_cluster_blame(cluster, causes, refusal);
    return NP_OK;
}

/* NCCL joins the names of NICs that it uses as one with "+". */
static double line_gbit_of(const np_cluster *cluster, uint32_t host, const char *devices)
{
    g_auto(GStrv) names = g_strsplit(devices, "+", -1);
    double gbit = 0;
    for (char **name = names; *name != NULL; name++)
        gbit += np_cluster_port_gbit(cluster, host, *name);
    return gbit;
}

/* Returns a name that two of the host's rails have, or NULL. */
static const char *name_rails_of(np_cluster *cluster, uint32_t index)
{
    np_host *host = np_snapshot_host(cluster->snapshot, index);
    const char *shared = NULL;
    for (uint32_t rail = 0; rail < host->nic_count; rail++) {
        const char *devices =
            np_rail_fact(&cluster->fleet->agents[index].answer, rail, "nccl-nics");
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

static np_status name_rails(np_cluster *cluster, np_error *err)
{
    NP_TRY(np_cluster_describe_library(cluster, err));
    bool told = false;
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        const char *shared = np_cluster_has(cluster, host) ? name_rails_of(cluster, host) : NULL;
        if (shared == NULL || told)
            continue;
        told = true;
        np_snapshot_note(cluster->snapshot,
                         "NCCL sends from several GPUs of %s on %s, so their rails were measured "
                         "on shared NICs. NCCL 2.28 and later keep them apart.",
                         cluster->fleet->agents[host].name, shared);
    }
    return NP_OK;
}

np_status np_cluster_test_gpu_rails(np_cluster *cluster, bool naming, np_error *err)
{
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    g_auto(np_port_test) test = {0};
    NP_TRY(np_cluster_test_ports(cluster, living, false, &test, err));
    for (uint32_t rail = 0; rail < test.rail_count; rail++) {
        if (np_port_test_dead_rail(&test, rail) != NULL)
            return np_error_set(err, NP_EFAILED, "NCCL joins no two hosts on rail %u: %s", rail,
                                np_port_test_dead_rail(&test, rail));
        for (uint32_t host = 0; host < test.host_count; host++)
            if (np_port_is_bad(np_port_test_at(&test, host, rail)))
                np_cluster_condemn(
                    cluster, host,
                    "on rail %u, NCCL reaches none of the hosts that reach others: %s", rail,
                    np_port_test_at(&test, host, rail)->cause ?: "nothing came back");
    }
    return naming ? name_rails(cluster, err) : NP_OK;
}
