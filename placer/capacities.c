/* A cluster is built of like parts, so each link is read beside its peers: the other ports, or the
 * other uplinks of its level. Figures within the noise of their peers' median are that median, or
 * noise would scatter jobs for no gain. A link that was never filled is as fast as its peers. */
#include "placer/network_internal.h"

#include "base/statistics.h"

#define ASSUMED_GBIT 100
#define LEAST_NOISE 0.02
#define MOST_NOISE 0.1 /* also that of uplinks, which are too few to show their own */
#define DEVIATIONS 6   /* median absolute ones: four sigmas */
#define MOST_MEMBERS 65536
#define MEMBER_NOISE                                                                               \
    0.25 /* of a NIC's rate: a probed link this near a whole count has that count */

typedef struct {
    double usual; /* NaN where none is known */
    double noise;
    double unfilled; /* what a link that was never filled counts as */
} peers;

static peers survey_ports(const np_network *network)
{
    g_autofree double *known = g_new(double, network->port_count + 1);
    size_t count = 0;
    for (uint32_t port = 0; port < network->port_count; port++)
        if (!isnan(network->fabric->ports[port].gbit[NP_UP]))
            known[count++] = network->fabric->ports[port].gbit[NP_UP];
    double usual = np_median(known, count);
    if (count == 0)
        usual = network->is_tree || !network->has_latency ? ASSUMED_GBIT : INFINITY;
    for (size_t i = 0; i < count; i++)
        known[i] = fabs(known[i] / usual - 1);
    double noise = fmin(fmax(DEVIATIONS * np_median(known, count), LEAST_NOISE), MOST_NOISE);
    return (peers){usual, noise, usual};
}

static peers survey_uplinks(const np_network *network, uint32_t level)
{
    const np_fabric *fabric = network->fabric;
    g_autofree double *measured = g_new(double, 2 * fabric->switch_count + 1);
    size_t count = 0;
    double carried = NAN;
    for (uint32_t i = 0; i < 2 * fabric->switch_count; i++) {
        const np_link *link = &fabric->switches[i / 2].uplink;
        if (network->levels[i / 2] != level || link->parent == NP_NONE || isnan(link->gbit[i % 2]))
            continue;
        if (link->origin == NP_LINK_MEASURED)
            measured[count++] = link->gbit[i % 2];
        else if (link->origin == NP_LINK_AT_LEAST)
            carried = fmax(carried, link->gbit[i % 2]);
    }
    double usual = np_median(measured, count);
    return (peers){usual, MOST_NOISE, fmax(usual, carried)};
}

static double settled_gbit(const np_link *link, np_direction way, peers like)
{
    double gbit = link->gbit[way];
    if (link->origin == NP_LINK_AT_LEAST)
        gbit = fmax(gbit, like.unfilled);
    bool measured = link->origin == NP_LINK_MEASURED || link->origin == NP_LINK_AT_LEAST;
    return measured && fabs(gbit / like.usual - 1) <= like.noise ? like.usual : gbit;
}

/* Where nobody knows, an uplink is as many links of the NICs' rate as make up its own. */
static uint32_t settle_members(const np_link *link, double nic_gbit, double gbit[2])
{
    double members = link->members, nics = fmin(gbit[NP_UP], gbit[NP_DOWN]) / nic_gbit;
    if (members == 0 && link->origin == NP_LINK_AT_LEAST)
        members = ceil(nics - MEMBER_NOISE);
    else if (members == 0)
        members = floor(nics + (link->origin == NP_LINK_MEASURED ? MEMBER_NOISE : 1e-6));
    if (!(members > 1 && members <= MOST_MEMBERS) || isinf(gbit[NP_UP]) || isinf(gbit[NP_DOWN]))
        return 1;
    /* A member slower than a NIC would have been filled, by a single stream. */
    if (link->members == 0 || link->origin == NP_LINK_AT_LEAST)
        for (np_direction way = NP_UP; way <= NP_DOWN; way++)
            gbit[way] = fmax(gbit[way], members * nic_gbit);
    return (uint32_t)members;
}

static np_hashing_evidence evidence_of(const np_link *link)
{
    if (link->members > 1)
        return NP_HASHING_KNOWN;
    bool probed = link->origin == NP_LINK_MEASURED || link->origin == NP_LINK_AT_LEAST;
    return probed && link->members == 0 ? NP_HASHING_UNDECIDED : NP_HASHING_PRESUMED;
}

void np_network_settle_capacities(np_network *network)
{
    peers by_level[NP_MAX_DEPTH + 1] = {survey_ports(network)};
    g_assert(network->level_count <= NP_MAX_DEPTH);
    for (uint32_t level = 1; level <= network->level_count; level++)
        by_level[level] = survey_uplinks(network, level);
    double nic_gbit = by_level[0].usual;
    network->link_inverse_rate = g_new(double, 2 * network->link_count);
    network->members = g_new(uint32_t, network->link_count);
    for (uint32_t i = 0; i < network->link_count; i++) {
        const np_link *link = np_fabric_link(network->fabric, i);
        bool is_port = i < network->port_count, is_uplink = !is_port && link->parent != NP_NONE;
        peers like = by_level[is_port ? 0 : network->levels[i - network->port_count]];
        double gbit[2];
        for (np_direction way = NP_UP; way <= NP_DOWN; way++) {
            gbit[way] = settled_gbit(link, way, like);
            if (isnan(gbit[way]))
                gbit[way] = is_port ? nic_gbit : INFINITY;
        }
        network->members[i] = is_uplink ? settle_members(link, nic_gbit, gbit) : 1;
        if (is_uplink)
            network->hashing = MAX(network->hashing, evidence_of(link));
        for (np_direction way = NP_UP; way <= NP_DOWN; way++) {
            network->link_inverse_rate[2 * i + way] = np_inverse_rate(gbit[way]);
            if (is_port || is_uplink)
                network->worst_inverse_rate =
                    MAX(network->worst_inverse_rate, np_inverse_rate(gbit[way]));
        }
    }
}
