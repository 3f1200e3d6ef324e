/* The inferred tree as users get it. */
#include "base/statistics.h"
#include "base/units.h"
#include "prober/infer/declared.h"
#include "prober/infer/findings.h"
#include <math.h>

#define LATENCY_SWEEPS 40
#define DOUBT_LEFT_BY_A_PROOF 0.2

static double confidence(const np_lane *lanes)
{
    return 1 - 0.5 * pow(DOUBT_LEFT_BY_A_PROOF, lanes[NP_UP].proofs + lanes[NP_DOWN].proofs);
}

static void describe_link(const np_findings *findings, np_fabric *fabric, uint32_t index,
                          const uint32_t *levels)
{
    np_link *link = np_fabric_link(fabric, index);
    const np_lane *lanes = &findings->known.lanes[2 * (size_t)index];
    bool measured = lanes[NP_UP].proofs + lanes[NP_DOWN].proofs > 0;
    bool port = index < findings->tree->port_count;
    double usual = findings->known.port_gbit > 0 ? findings->known.port_gbit : findings->top_gbit;
    if (!port)
        usual = findings->known.level_gbit[levels[index - findings->tree->port_count]];
    for (int way = NP_UP; way <= NP_DOWN; way++) {
        /* What a lane carried among other flows says little, so take the best stand-in. */
        double stand_in = lanes[!way].proofs > 0 || usual == 0 ? lanes[!way].gbit : usual;
        double gbit = lanes[way].proofs > 0 ? lanes[way].gbit : fmax(lanes[way].gbit, stand_in);
        link->gbit[way] = gbit > 0 ? gbit : NAN;
    }
    link->origin = measured            ? NP_LINK_MEASURED
                   : usual > 0 || port ? NP_LINK_ASSUMED
                                       : NP_LINK_AT_LEAST;
    link->confidence = port ? 1 : confidence(lanes);
    link->measured_at = link->origin == NP_LINK_ASSUMED ? 0 : findings->started;
}

/* Ports that hang beside groups have a switch too, though no traffic filled its link. That is taken
 * to be like the other leaves', so that no placement counts on more. Where it is in series with the
 * only other link, it has that link's figures. */
static void gather_loose_ports(const np_tree *tree, np_fabric *fabric, uint32_t node,
                               double leaf_gbit)
{
    const np_node *self = &tree->nodes[node];
    if (self->groups == 0 || self->loose < 2)
        return;
    np_link uplink = np_link_to(node, leaf_gbit, NP_LINK_ASSUMED);
    uplink.confidence = 0.5;
    for (uint32_t i = 0; leaf_gbit == 0 && i < self->loose; i++)
        for (int way = NP_UP; way <= NP_DOWN; way++)
            uplink.gbit[way] += fabric->ports[tree->order[self->first + i]].gbit[way];
    for (uint32_t child = node + 1; child < tree->fabric->switch_count; child++) {
        if (self->groups == 1 && np_tree_above(tree, node) == NP_NONE &&
            np_tree_above(tree, child) == node) {
            uplink = fabric->switches[child].uplink;
            uplink.gbit[NP_UP] = uplink.gbit[NP_DOWN];
            uplink.gbit[NP_DOWN] = fabric->switches[child].uplink.gbit[NP_UP];
        }
    }
    uint32_t leaf = np_fabric_add_switch(fabric, NULL, uplink);
    for (uint32_t i = 0; i < self->loose; i++)
        fabric->ports[tree->order[self->first + i]].parent = leaf;
}

/* Shares each round trip out among its links, and scales each link by how far its paths are off.
 * That converges on a fit in which no link is negative. */
static void fit_latencies(np_fabric *fabric, const GArray *idle)
{
    uint32_t links = np_fabric_link_count(fabric);
    g_autofree double *share = g_new(double, links);
    g_autofree double *ratios = g_new0(double, links);
    g_autofree uint32_t *paths = g_new0(uint32_t, links);
    for (uint32_t link = 0; link < links; link++)
        share[link] = link < np_fabric_uplink(fabric, 0) ? 1 : 0.25;
    for (int sweep = 0; sweep < LATENCY_SWEEPS; sweep++) {
        for (guint i = 0; i < idle->len; i++) {
            const np_logged_ping *ping = &g_array_index(idle, np_logged_ping, i);
            uint32_t lanes[NP_MAX_PATH];
            uint32_t count =
                ping->p50_us > 0 ? np_fabric_path(fabric, ping->from, ping->to, lanes) : 0;
            double fitted = 0;
            for (uint32_t k = 0; k < count; k++)
                fitted += share[lanes[k] / 2];
            for (uint32_t k = 0; k < count; k++) {
                ratios[lanes[k] / 2] += ping->p50_us / fitted;
                paths[lanes[k] / 2] += sweep == 0;
            }
        }
        for (uint32_t link = 0; link < links; link++) {
            share[link] *= ratios[link] / paths[link];
            np_fabric_link(fabric, link)->latency_us = share[link];
            ratios[link] = 0;
        }
    }
}

/* In the order of their first ports, so that a second probe gives the same names. */
static void name_switches(np_fabric *fabric)
{
    g_autofree uint32_t *levels = np_fabric_levels(fabric);
    uint32_t named[NP_MAX_DEPTH + 2] = {0};
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        for (uint32_t at = fabric->ports[port].parent; at != NP_NONE;
             at = fabric->switches[at].uplink.parent) {
            np_switch *self = &fabric->switches[at];
            if (self->name != NULL)
                continue;
            if (self->uplink.parent == NP_NONE)
                self->name = at == 0 ? g_strdup("root") : g_strdup_printf("root%u", at);
            else if (levels[at] == 1)
                self->name = g_strdup_printf("leaf%u", named[1]++);
            else
                self->name = g_strdup_printf("level%u-%u", levels[at], named[levels[at]]++);
        }
    }
}

static double residual(const np_findings *findings)
{
    g_autoptr(GArray) errors = g_array_new(false, false, sizeof(double));
    for (guint r = 0; r < findings->log->len; r++) {
        const np_logged_round *round = &g_array_index(findings->log, np_logged_round, r);
        g_autofree bool *alone = np_findings_alone(findings, round);
        for (uint32_t i = 0; round->kind == NP_ROUND_PAIRS && i < round->count; i++) {
            const np_logged_flow *flow = &round->flows[i];
            double lone = np_lone_gbit(findings->tree, findings->known.lanes, flow->from, flow->to);
            if (alone[i] && flow->gbit > 0)
                g_array_append_vals(errors, &(double){fabs(lone / flow->gbit - 1)}, 1);
        }
    }
    return np_median((double *)errors->data, errors->len);
}

np_fabric *np_findings_fabric(const np_findings *findings, np_snapshot *snapshot)
{
    const np_tree *tree = findings->tree;
    g_autoptr(np_fabric) fabric = np_fabric_copy(tree->fabric);
    g_autofree uint32_t *levels = np_fabric_levels(fabric);
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++)
        if (np_fabric_link(fabric, link)->parent != NP_NONE)
            describe_link(findings, fabric, link, levels);
    if (findings->declared != NULL)
        fabric = np_declared_reconcile(g_steal_pointer(&fabric), findings->declared, snapshot);
    g_autoptr(np_tree) whole = np_tree_new(np_fabric_copy(fabric));
    for (uint32_t node = 0; node < whole->fabric->switch_count; node++)
        gather_loose_ports(whole, fabric, node, findings->known.level_gbit[1]);
    fit_latencies(fabric, findings->idle);
    name_switches(fabric);
    fabric->residual = residual(findings);

    /* Drops the root of a rail that has no port left. */
    g_autofree uint32_t *same = g_new(uint32_t, fabric->host_count);
    for (uint32_t host = 0; host < fabric->host_count; host++)
        same[host] = host;
    return np_fabric_remap(fabric, same, fabric->host_count);
}

static char *describe_slow_port(const np_findings *findings, const np_host *host, uint32_t port)
{
    uint32_t rails = findings->tree->fabric->rail_count;
    const np_lane *lanes = &findings->known.lanes[2 * (size_t)port];
    bool slow[2];
    for (int way = NP_UP; way <= NP_DOWN; way++)
        slow[way] =
            lanes[way].proofs > 0 && lanes[way].gbit < NP_SLOW_SHARE * findings->known.port_gbit;
    if (!(slow[NP_UP] && lanes[NP_UP].proofs > 1) && !(slow[NP_DOWN] && lanes[NP_DOWN].proofs > 1))
        return NULL;
    const char *device = port % rails < host->nic_count ? host->nics[port % rails].device : NULL;
    g_autoptr(GString) reason = g_string_new(device != NULL ? device : "its NIC");
    if (rails > 1)
        g_string_append_printf(reason, " (rail %u)", port % rails);
    g_string_append_printf(reason, " %s %s, where most get %s",
                           slow[NP_UP] == slow[NP_DOWN] ? "carries"
                           : slow[NP_UP]                ? "sends"
                                                        : "receives",
                           np_quantity(lanes[!slow[NP_UP]].gbit, NP_RATE).text,
                           np_quantity(findings->known.port_gbit, NP_RATE).text);
    return g_string_free(g_steal_pointer(&reason), false);
}

void np_findings_health(const np_findings *findings, np_snapshot *snapshot)
{
    uint32_t rails = findings->tree->fabric->rail_count;
    for (uint32_t index = 0; index < snapshot->hosts->len; index++) {
        np_host *host = np_snapshot_host(snapshot, index);
        const np_fault *fault = &findings->faults[index];
        if (fault->health > host->health)
            np_host_set_health(host, fault->health, fault->reason);
        for (uint32_t rail = 0; rail < rails && host->health == NP_HEALTHY; rail++) {
            g_autofree char *reason = describe_slow_port(findings, host, index * rails + rail);
            if (reason != NULL)
                np_host_set_health(host, NP_SLOW, reason);
        }
    }
}
