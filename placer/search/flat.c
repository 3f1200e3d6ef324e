/* Whether the order of hosts matters at all. */
#include "base/sets.h"
#include "placer/search/mesh.h"
#include "placer/search/search.h"

/* Healthy hosts of one fabric differ by about this much. */
#define FLAT_SPREAD 1.1

/* No uplink is narrower than what the hosts on its smaller side can send, even if the hash
 * gives them all one member. */
static bool links_are_ample(const np_scope *scope)
{
    const np_network *network = scope->problem->network;
    const double *inverse_rate = scope->problem->link_inverse_rate;
    uint32_t rails = network->fabric->rail_count;
    g_autofree uint32_t *below = g_new0(uint32_t, network->link_count);
    double least = INFINITY, most = 0;
    for (uint32_t i = 0; i < scope->host_count * rails; i++) {
        uint32_t port = np_fabric_port(network->fabric, scope->hosts[i / rails], i % rails);
        least = MIN(least, MIN(inverse_rate[2 * port], inverse_rate[2 * port + 1]));
        most = MAX(most, MAX(inverse_rate[2 * port], inverse_rate[2 * port + 1]));
        for (uint32_t link = port; link != NP_NONE; link = network->above[link])
            below[link]++;
    }
    for (uint32_t link = 0; link < network->link_count; link++) {
        if (below[link] == 0)
            continue;
        uint32_t side = MIN(below[link], (scope->host_count - below[link] % scope->host_count));
        bool holds_all = below[link] % scope->host_count == 0;
        if (!holds_all && (network->above[link] == NP_NONE ||
                           (double)side * network->members[link] *
                                   fmax(inverse_rate[2 * link], inverse_rate[2 * link + 1]) >
                               least * FLAT_SPREAD))
            return false;
    }
    return most <= least * FLAT_SPREAD;
}

static bool has_odd_pair(const np_scope *scope)
{
    const np_network *network = scope->problem->network;
    if (network->odd_pairs == NULL)
        return false;
    g_autofree bool *inside = g_new0(bool, network->host_count);
    for (uint32_t i = 0; i < scope->host_count; i++)
        inside[scope->hosts[i]] = true;
    for (uint32_t host = 0; host < network->host_count; host++)
        for (size_t i = network->odd_start[host]; i < network->odd_start[host + 1]; i++)
            if (inside[host] && inside[network->odd_pairs[i].to])
                return true;
    return false;
}

/* Whether the step would be much the same if every phase met the farthest pair. */
static bool latency_is_even(const np_scope *scope, double seconds)
{
    const np_problem *problem = scope->problem;
    if (!problem->network->has_latency)
        return true;
    g_autofree uint32_t *places = np_sets_new(scope->host_count);
    g_autofree double *floors = g_new0(double, problem->traffic->phase_count + 1);
    np_lower_bound(scope, floors);
    double farthest = 0, worst = 0;
    for (uint32_t rail = 0; rail < problem->traffic->rail_count; rail++)
        farthest = fmax(farthest, np_mesh_longest_delay(problem->network,
                                                        &(np_mesh){places, scope->host_count, rail},
                                                        scope->hosts));
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++)
        worst += floors[p] + problem->traffic->phases[p].steps * farthest;
    return worst <= seconds * FLAT_SPREAD;
}

bool np_scope_is_flat(const np_scope *scope, double seconds)
{
    const np_network *network = scope->problem->network;
    return network->is_tree && network->has_bandwidth && links_are_ample(scope) &&
           !has_odd_pair(scope) && latency_is_even(scope, seconds);
}
