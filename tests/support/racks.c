#include "tests/support/racks.h"

#include <math.h>

np_snapshot *test_racks(uint32_t host_count, uint32_t rack_count, double nic_gbit,
                        double uplink_gbit)
{
    np_snapshot *snapshot = np_snapshot_new(1000);
    np_fabric *fabric = np_fabric_new(NP_FABRIC_TREE, host_count, 1);
    np_fabric_add_switch(fabric, "root", np_link_to(NP_NONE, NAN, NP_LINK_MEASURED));
    for (uint32_t rack = 0; rack < rack_count; rack++) {
        g_autofree char *name = g_strdup_printf("rack%u", rack);
        np_fabric_add_switch(fabric, name, np_link_to(0, uplink_gbit, NP_LINK_MEASURED));
    }
    for (uint32_t host = 0; host < host_count; host++) {
        g_autofree char *name = g_strdup_printf("h%u", host);
        np_snapshot_add_host(snapshot, name);
        fabric->ports[host] =
            np_link_to(rack_count > 0 ? 1 + host % rack_count : 0, nic_gbit, NP_LINK_MEASURED);
    }
    np_snapshot_set_fabric(snapshot, fabric);
    return snapshot;
}

np_run *test_add_run(np_snapshot *snapshot, const char *transport, int64_t started)
{
    g_autoptr(np_run) run = np_run_new(NP_RUN_PROBE, "tcp", transport, started);
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        np_run_add_host(run, np_snapshot_host(snapshot, host)->name,
                        np_snapshot_host(snapshot, host)->identity);
    np_snapshot_add_run(snapshot, run);
    return run;
}

void test_add_sample(np_run *run, np_method method, uint32_t from, uint32_t to, double value)
{
    np_series_add(
        np_run_series(run, &method),
        (np_sample){from, to, (float)value, .flags = isnan(value) ? NP_SAMPLE_FAILED : 0});
}

np_snapshot *test_set_members(np_snapshot *snapshot, uint32_t members)
{
    for (uint32_t i = 0; i < snapshot->fabric->switch_count; i++)
        snapshot->fabric->switches[i].uplink.members = members;
    return snapshot;
}
