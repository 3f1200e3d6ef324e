/* After the RDMA engine has mapped the fabric, NCCL tries each GPU's path to it. Partners come from
 * one switch, so that a slow pair is the fault of its ends and not of an uplink. */
#include "base/statistics.h"
#include "base/units.h"
#include "matrix/readings.h"
#include "prober/launch/agents.h"
#include "prober/launch/exec.h"
#include "prober/launch/port_test.h"
#include <math.h>

#define FAR_BELOW_PORTS 0.6       /* NCCL's headers and protocol cost far less than this */
#define UNSIZED_MESSAGE (1 << 20) /* if no flow has run yet */

bool np_agents_have_untried_gpus(const np_engine *engine)
{
    return !np_engine_is_exec(engine) && ((const np_cluster *)engine)->gpus_unconfirmed;
}

static int by_switch(const void *a, const void *b, void *data)
{
    const np_fabric *fabric = data;
    uint32_t x = fabric->ports[np_fabric_port(fabric, *(const uint32_t *)a, 0)].parent;
    uint32_t y = fabric->ports[np_fabric_port(fabric, *(const uint32_t *)b, 0)].parent;
    return (x > y) - (x < y);
}

static GArray *healthy_by_switch(const np_cluster *cluster, const np_snapshot *found)
{
    GArray *hosts = np_fleet_living(cluster->fleet);
    for (guint i = hosts->len; i-- > 0;)
        if (np_snapshot_host(found, g_array_index(hosts, uint32_t, i))->health != NP_HEALTHY)
            g_array_remove_index(hosts, i);
    if (found->fabric != NULL)
        g_array_sort_with_data(hosts, by_switch, found->fabric);
    return hosts;
}

static double usual_port_gbit(const np_fabric *fabric, const GArray *hosts)
{
    g_autofree double *rates = g_new(double, hosts->len);
    for (guint i = 0; fabric != NULL && i < hosts->len; i++)
        rates[i] =
            fabric->ports[np_fabric_port(fabric, g_array_index(hosts, uint32_t, i), 0)].gbit[NP_UP];
    return fabric != NULL && hosts->len > 0 ? np_median(rates, hosts->len) : NAN;
}

static void judge_path(np_cluster *cluster, const np_port_test *test, uint32_t host, uint32_t rail)
{
    const np_port_verdict *path = np_port_test_at(test, host, rail);
    const np_host *own = np_snapshot_host(cluster->snapshot, host);
    uint32_t gpu = rail * own->gpu_count / test->rail_count;
    bool indirect = g_strcmp0(np_pairs_get(&own->facts, NP_FACT_GPUDIRECT), "off") == 0;
    if (np_port_is_bad(path) && isnan(path->gbit))
        np_cluster_condemn(cluster, host, "its ports work, and NCCL sends nothing from GPU %u: %s",
                           gpu, path->cause ?: "nothing came back");
    else if (np_port_is_bad(path))
        np_cluster_condemn(
            cluster, host, "its ports work, and NCCL sends %s from GPU %u where %s is usual; %s",
            np_quantity(path->gbit, NP_RATE).text, gpu, np_quantity(test->usual_gbit, NP_RATE).text,
            indirect ? "GPUDirect is off, so check nvidia-peermem or DMA-BUF"
                     : "check that GPU's PCIe link, and that ACS is off");
}

static np_status try_paths(np_cluster *cluster, const np_snapshot *found, char **refusal,
                           np_error *err)
{
    np_cluster_count_gpu_rails(cluster);
    g_autoptr(GArray) living = np_fleet_living(cluster->fleet);
    NP_TRY(np_cluster_try_engine(cluster, living, refusal, err));
    if (*refusal != NULL)
        return NP_OK;
    NP_TRY(np_cluster_vet_gpu_hosts(cluster, refusal, err));
    if (*refusal != NULL)
        return NP_OK;
    g_autoptr(GArray) hosts = healthy_by_switch(cluster, found);
    g_auto(np_port_test) test = {0};
    NP_TRY(np_cluster_test_ports(cluster, hosts, true, &test, err));
    NP_TRY(np_cluster_describe_library(cluster, err));
    for (uint32_t rail = 0; rail < test.rail_count; rail++) {
        if (np_port_test_dead_rail(&test, rail) != NULL && *refusal == NULL)
            *refusal = g_strdup_printf("on rail %u, no two hosts pass NCCL at the usual rate (%s)",
                                       rail, np_port_test_dead_rail(&test, rail));
        for (uint32_t host = 0; host < test.host_count; host++)
            judge_path(cluster, &test, host, rail);
    }
    double port_gbit = usual_port_gbit(found->fabric, hosts);
    if (test.usual_gbit < FAR_BELOW_PORTS * port_gbit)
        np_snapshot_note(cluster->snapshot,
                         "NCCL sends %s from a GPU, where a port carries %s. Check that GPUDirect "
                         "is on and ACS is off.",
                         np_quantity(test.usual_gbit, NP_RATE).text,
                         np_quantity(port_gbit, NP_RATE).text);
    return NP_OK;
}

static void copy_findings(const np_snapshot *from, guint old_notes, np_snapshot *to)
{
    for (uint32_t host = 0; host < from->hosts->len; host++) {
        const np_host *tried = np_snapshot_host(from, host);
        np_pairs_set_all(&np_snapshot_host(to, host)->facts, &tried->facts);
        if (tried->health > np_snapshot_host(to, host)->health)
            np_host_set_health(np_snapshot_host(to, host), tried->health, tried->health_reason);
    }
    for (guint i = old_notes; i < from->notes->len; i++)
        np_snapshot_note(to, "%s", (const char *)from->notes->pdata[i]);
}

np_status np_agents_confirm_gpus(np_engine *engine, np_snapshot *found, np_error *err)
{
    np_cluster *cluster = (np_cluster *)engine;
    np_engine before = *engine;
    np_library library = cluster->library;
    uint64_t message_bytes = cluster->message_bytes;
    guint notes = cluster->snapshot->notes->len;
    cluster->gpus_unconfirmed = false;
    cluster->library = NP_NCCL;
    cluster->message_bytes = message_bytes ?: UNSIZED_MESSAGE;
    g_autofree char *refusal = NULL;
    np_status status = try_paths(cluster, found, &refusal, err);
    *engine = before;
    cluster->library = library;
    cluster->message_bytes = message_bytes;
    NP_TRY(status);
    if (refusal != NULL)
        np_snapshot_note(cluster->snapshot, "The GPUs' paths are not confirmed: %s.", refusal);
    copy_findings(cluster->snapshot, notes, found);
    g_clear_pointer(&refusal, g_free);
    /* This also lets go of the GPUs. */
    if (library == NP_RDMA)
        NP_TRY(np_cluster_start_rdma_processes(cluster, &refusal, err));
    return refusal == NULL
               ? NP_OK
               : np_error_set(err, NP_EFAILED, "the RDMA engine did not start again: %s", refusal);
}
