/* Starts the RDMA engine, with a rail for each compute port. */
#include "matrix/readings.h"
#include "prober/launch/port_test.h"
#include <string.h>

#define USUAL_STREAMS 4

static GArray *hosts_with_ports(const np_cluster *cluster)
{
    GArray *hosts = np_fleet_living(cluster->fleet);
    for (guint i = hosts->len; i-- > 0;)
        if (cluster->stations[g_array_index(hosts, uint32_t, i)].port_fault != NULL)
            g_array_remove_index(hosts, i);
    return hosts;
}

static void take_facts(np_cluster *cluster, uint32_t host)
{
    const np_message *answer = &cluster->fleet->agents[host].answer;
    np_station_view *station = &cluster->stations[host];
    g_autoptr(GStrvBuilder) echoes = g_strv_builder_new();
    g_autoptr(GString) settings = g_string_new(NULL);
    for (uint32_t rail = 0; rail < cluster->engine.rail_count; rail++) {
        g_strv_builder_add(echoes, np_rail_fact(answer, rail, "rdma-echo") ?: "");
        g_string_append_printf(settings, "%s%s: %s", rail > 0 ? "\n" : "", station->ports[rail],
                               np_rail_fact(answer, rail, NP_FACT_RDMA_SETTINGS) ?: "unknown");
    }
    g_strfreev(station->echoes);
    station->echoes = g_strv_builder_end(echoes);
    g_autofree char *clean = np_printable(settings->str, true);
    np_pairs_set(&np_snapshot_host(cluster->snapshot, host)->facts, NP_FACT_RDMA_SETTINGS, clean);
}

np_status np_cluster_start_rdma_processes(np_cluster *cluster, char **refusal, np_error *err)
{
    g_autoptr(GArray) hosts = hosts_with_ports(cluster);
    NP_TRY(np_cluster_try_engine(cluster, hosts, refusal, err));
    for (guint i = 0; *refusal == NULL && i < hosts->len; i++)
        if (np_cluster_has(cluster, g_array_index(hosts, uint32_t, i)))
            take_facts(cluster, g_array_index(hosts, uint32_t, i));
    return NP_OK;
}

static const char *what_to_check(const np_cluster *cluster)
{
    return cluster->roce ? "its address, route, VLAN and MTU, and NCCL_IB_GID_INDEX"
                         : "its partition key and the subnet manager's routes";
}

static void condemn_bad_ports(np_cluster *cluster, const np_port_test *test)
{
    for (uint32_t host = 0; host < cluster->fleet->count; host++) {
        const np_station_view *station = &cluster->stations[host];
        if (station->port_fault != NULL)
            np_cluster_condemn(cluster, host, "%s", station->port_fault);
        for (uint32_t rail = 0; rail < test->rail_count; rail++) {
            const np_port_verdict *port = np_port_test_at(test, host, rail);
            if (np_port_is_bad(port))
                np_cluster_condemn(cluster, host,
                                   "%s is active and passes no RDMA to ports that pass it to "
                                   "others (%s); check %s",
                                   station->ports[rail], port->cause ?: "nothing came back",
                                   what_to_check(cluster));
        }
    }
}

/* Such ports face something other than their peers, such as storage. */
static void drop_rail(np_cluster *cluster, const GArray *hosts, uint32_t rail, const char *cause)
{
    np_snapshot_note(cluster->snapshot,
                     "No two hosts pass RDMA on %s (%s), so it is not measured. If jobs use it, "
                     "check %s.",
                     cluster->stations[g_array_index(hosts, uint32_t, 0)].ports[rail], cause,
                     what_to_check(cluster));
    for (guint i = 0; i < hosts->len; i++) {
        char **from = cluster->stations[g_array_index(hosts, uint32_t, i)].ports + rail;
        g_free(*from);
        memmove(from, from + 1, (g_strv_length(from + 1) + 1) * sizeof *from);
    }
    cluster->engine.rail_count = --cluster->port_count;
}

static void give_nics(np_cluster *cluster, uint32_t host)
{
    np_cluster_forget_tcp_rails(cluster, host);
    const np_station_view *station = &cluster->stations[host];
    for (uint32_t rail = 0; rail < cluster->engine.rail_count; rail++) {
        g_autofree char *name = np_printable(station->ports[rail], false);
        np_host_add_nic(np_snapshot_host(cluster->snapshot, host), name, station->addresses[0],
                        np_cluster_port_gbit(cluster, host, station->ports[rail]));
    }
}

np_status np_cluster_start_rdma(np_cluster *cluster, char **refusal, np_error *err)
{
    if (!cluster->verbs) {
        *refusal = g_strdup(
            cluster->port_count > 0
                ? "the hosts' ports are neither InfiniBand nor RoCE, as with EFA"
                : "most hosts have no active InfiniBand or RoCE port that NCCL_IB_HCA allows");
        return NP_OK;
    }
    cluster->engine.rail_count = cluster->port_count;
    NP_TRY(np_cluster_start_rdma_processes(cluster, refusal, err));
    if (*refusal != NULL)
        return NP_OK;
    g_autoptr(GArray) hosts = hosts_with_ports(cluster);
    g_auto(np_port_test) test = {0};
    NP_TRY(np_cluster_test_ports(cluster, hosts, false, &test, err));
    uint32_t dead = 0;
    for (uint32_t rail = 0; rail < test.rail_count; rail++)
        dead += np_port_test_dead_rail(&test, rail) != NULL;
    if (dead == test.rail_count) {
        *refusal = g_strdup_printf("no two hosts pass RDMA (%s); for each port, check %s",
                                   np_port_test_dead_rail(&test, 0), what_to_check(cluster));
        return NP_OK;
    }
    condemn_bad_ports(cluster, &test);
    for (uint32_t rail = test.rail_count; rail-- > 0;)
        if (np_port_test_dead_rail(&test, rail) != NULL)
            drop_rail(cluster, hosts, rail, np_port_test_dead_rail(&test, rail));
    for (guint i = 0; i < hosts->len; i++)
        give_nics(cluster, g_array_index(hosts, uint32_t, i));
    cluster->engine.streams = cluster->engine.streams ?: USUAL_STREAMS;
    return dead > 0 ? np_cluster_start_rdma_processes(cluster, refusal, err) : NP_OK;
}
