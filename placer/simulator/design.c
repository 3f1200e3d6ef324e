#include "placer/simulator/design.h"

#include "base/hostlist.h"
#include "matrix/torus.h"
#include <math.h>

np_status np_design_check(const np_design *design, np_error *err)
{
    if (design->hosts < 1 || design->hosts > NP_MAX_HOSTS)
        return np_error_set(err, NP_EINVAL, "--cluster-nodes is from 1 to %d", NP_MAX_HOSTS);
    if (design->nics < 1 || design->nics > NP_MAX_RAILS)
        return np_error_set(err, NP_EINVAL, "--gpus-per-node is from 1 to %d", NP_MAX_RAILS);
    if (design->rack_hosts < 1 || design->nic_gbit <= 0 || design->oversubscription <= 0)
        return np_error_set(err, NP_EINVAL,
                            "--rack-nodes, --nic-rate and --oversubscription must be above 0");
    return np_torus_check(design->size, design->cube, err);
}

static void wire_rail(const np_design *design, np_fabric *fabric, uint32_t rail, uint32_t root)
{
    double port_gbit = design->nic_gbit * design->nics / fabric->rail_count;
    double uplink_gbit = port_gbit * design->rack_hosts / design->oversubscription;
    np_link uplink = np_link_to(root, uplink_gbit, NP_LINK_DECLARED);
    uplink.members = 1; /* a replay shares each link evenly */
    uint32_t leaf = NP_NONE;
    for (uint32_t host = 0; host < design->hosts; host++) {
        if (host % design->rack_hosts == 0) {
            g_autofree char *name = g_strdup_printf("leaf%u-%u", host / design->rack_hosts, rail);
            leaf = np_fabric_add_switch(fabric, name, uplink);
        }
        fabric->ports[np_fabric_port(fabric, host, rail)] =
            np_link_to(leaf, port_gbit, NP_LINK_DECLARED);
    }
}

static np_fabric *wire_switches(const np_design *design)
{
    uint32_t rails = design->kind == NP_DESIGN_TREE ? 1 : design->nics;
    np_fabric *fabric = np_fabric_new(NP_FABRIC_TREE, design->hosts, rails);
    uint32_t root = NP_NONE;
    for (uint32_t rail = 0; rail < rails; rail++) {
        g_autofree char *name = g_strdup_printf("spine%u", rail);
        if (rail == 0 || design->kind == NP_DESIGN_RAIL_ONLY)
            root = np_fabric_add_switch(fabric, name, np_link_to(NP_NONE, NAN, NP_LINK_DECLARED));
        wire_rail(design, fabric, rail, root);
    }
    return fabric;
}

np_snapshot *np_design_build(const np_design *design)
{
    np_snapshot *snapshot = np_snapshot_new(0);
    bool torus = design->kind == NP_DESIGN_TORUS;
    for (uint32_t host = 0; host < (torus ? np_torus_volume(design->size) : design->hosts);
         host++) {
        g_autofree char *name = g_strdup_printf("node%u", host);
        np_snapshot_add_host(snapshot, name);
    }
    np_snapshot_set_fabric(snapshot, torus ? np_fabric_new_torus(design->size, design->cube)
                                           : wire_switches(design));
    return snapshot;
}
