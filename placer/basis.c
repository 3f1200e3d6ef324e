#include "placer/basis.h"

#include "placer/notes.h"

/* The origins of the links that these hosts' traffic could use, a bit for each. */
static unsigned origins_above(const np_network *network, const uint32_t *hosts, uint32_t count)
{
    const np_fabric *fabric = network->fabric;
    g_autofree uint32_t *below = g_new0(uint32_t, network->link_count);
    unsigned origins = 0;
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++) {
        for (uint32_t i = 0; i < count; i++) {
            uint32_t port = np_fabric_port(fabric, hosts[i], rail);
            bool known = network->above[port] != NP_NONE && !isnan(fabric->ports[port].gbit[NP_UP]);
            origins |= 1U << (known ? fabric->ports[port].origin : NP_LINK_ASSUMED);
            for (uint32_t link = network->above[port]; link != NP_NONE; link = network->above[link])
                below[link]++;
        }
        for (uint32_t link = network->port_count; link < network->link_count; link++) {
            if (below[link] > 0 && below[link] < count && network->above[link] != NP_NONE)
                origins |= 1U << np_fabric_link(fabric, link)->origin;
            below[link] = 0;
        }
    }
    return origins;
}

np_basis np_basis_of(const np_network *network, const uint32_t *hosts, uint32_t count)
{
    if (!network->is_tree)
        return NP_BASIS_INCOMPLETE;
    const np_evidence *evidence = &np_network_snapshot(network)->evidence;
    unsigned origins = origins_above(network, hosts, count);
    if (origins == 1U << NP_LINK_DECLARED && !evidence->unexplained)
        return NP_BASIS_DECLARED;
    bool assumed = origins & 1U << NP_LINK_ASSUMED;
    return np_evidence_is_conclusive(evidence) && !assumed ? NP_BASIS_MEASURED
                                                           : NP_BASIS_INCOMPLETE;
}

bool np_price_is_assumed(const np_network *network, const np_price *price)
{
    uint32_t count = np_network_directed_link_count(network);
    for (uint32_t directed_link = 0; directed_link < count; directed_link++)
        if (price->directed_link_bytes[directed_link] > 0 &&
            np_fabric_link(network->fabric, directed_link / 2)->origin == NP_LINK_ASSUMED)
            return true;
    return !network->has_bandwidth;
}

static void note_figures(np_placement *placement, const np_evidence *evidence)
{
    const np_network *network = placement->network;
    unsigned probed = 1U << NP_LINK_MEASURED | 1U << NP_LINK_AT_LEAST;
    if (!network->has_bandwidth)
        np_placement_note(placement, "This snapshot has %s.",
                          network->has_latency ? "latency but no bandwidth"
                                               : "no bandwidth or latency");
    else if (!network->is_tree)
        np_placement_note(placement, "This answer rests on lone pairs, which cannot show a link "
                                     "that hosts share; netplace probe can.");
    else if (np_price_is_assumed(network, &placement->price))
        np_placement_note(placement, "This answer rests on assumed rates, so its times are only "
                                     "good for comparing orders.");
    else if (np_evidence_is_empty(evidence) &&
             origins_above(network, network->sorted, network->host_count) & probed)
        np_placement_note(placement, "The snapshot does not record whether its links were tested "
                                     "under load; a new probe does.");
}

void np_placement_note_basis(np_placement *placement)
{
    const np_snapshot *snapshot = np_network_snapshot(placement->network);
    const np_evidence *evidence = &snapshot->evidence;
    if (placement->torus == NULL)
        note_figures(placement, evidence);
    if (!np_evidence_is_empty(evidence)) {
        g_autofree char *words = np_evidence_describe(evidence);
        np_placement_note(placement, "Evidence of the probe: %s.", words);
    }
    for (guint i = 0; i < snapshot->notes->len; i++)
        np_placement_note(placement, "%s", (const char *)snapshot->notes->pdata[i]);
}
