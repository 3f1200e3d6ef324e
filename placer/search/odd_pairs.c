/* Packing does not see the few pairs that a tree fails to explain, and in a large job random swaps
 * rarely hit them. So one end of each is replaced outright. */
#include "placer/search/search.h"

static bool has_odd_partner(const np_network *network, uint32_t host, const bool *used)
{
    for (size_t at = network->odd_start[host]; at < network->odd_start[host + 1]; at++)
        if (used[network->odd_pairs[at].to])
            return true;
    return false;
}

/* The scope lists relatives together, so a near place is a near host. NP_NONE if there is none. */
static uint32_t nearest_idle(const np_scope *scope, uint32_t place, const bool *used)
{
    for (uint32_t i = 2; i < 2 * scope->host_count; i++) {
        uint32_t other = i % 2 ? place - i / 2 : place + i / 2;
        if (other < scope->host_count && !used[scope->hosts[other]] &&
            !has_odd_partner(scope->problem->network, scope->hosts[other], used))
            return scope->hosts[other];
    }
    return NP_NONE;
}

void np_offer_without_odd_pairs(np_incumbent *best, const uint32_t *packed)
{
    const np_scope *scope = best->scope;
    const np_network *network = scope->problem->network;
    if (network->odd_count == 0 || !np_network_has_few_odd_pairs(network))
        return;
    uint32_t size = scope->problem->size, replaced = 0;
    g_autofree uint32_t *order = g_memdup2(packed, size * sizeof *order);
    g_autofree uint32_t *places = g_new0(uint32_t, size);
    g_autofree bool *used = g_new0(bool, network->host_count);
    np_scope_places(scope, order, places);
    for (uint32_t position = 0; position < size; position++)
        used[order[position]] = true;
    for (uint32_t position = 0; position < size; position++) {
        if (!has_odd_partner(network, order[position], used))
            continue;
        uint32_t idle = nearest_idle(scope, places[position], used);
        if (idle == NP_NONE)
            break;
        used[order[position]] = false;
        used[order[position] = idle] = true;
        replaced++;
    }
    if (replaced > 0)
        np_incumbent_offer(best, order);
}
