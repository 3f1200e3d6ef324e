/* Two fabrics are compared on rail 0, over the hosts that both wire. A host that only one wires is
 * grafted onto the other: it goes where its nearest relatives among those common hosts are, below
 * copies of the switches that lead from them to it. */
#include "matrix/merge_wiring.h"

static uint32_t leaf_of(const np_fabric *fabric, uint32_t host)
{
    return fabric->ports[np_fabric_port(fabric, host, 0)].parent;
}

static bool is_common(const np_fabric *first, const np_fabric *second, uint32_t host)
{
    return leaf_of(first, host) != NP_NONE && leaf_of(second, host) != NP_NONE;
}

static uint32_t *no_switches(uint32_t count)
{
    uint32_t *switches = g_new(uint32_t, count + 1);
    for (uint32_t i = 0; i <= count; i++)
        switches[i] = NP_NONE;
    return switches;
}

/* What a fabric says, the weightiest first. */
enum { LEAVES, FORKS, RAILS, KNOWN_UPLINKS, HOSTS, MEASURES };

static void measure(const np_fabric *fabric, const np_fabric *other, uint32_t says[MEASURES])
{
    g_autofree uint32_t *hosts = g_new0(uint32_t, fabric->switch_count + 1);
    g_autofree uint32_t *children = g_new0(uint32_t, fabric->switch_count + 1);
    for (uint32_t host = 0; host < fabric->host_count; host++) {
        says[HOSTS] += leaf_of(fabric, host) != NP_NONE;
        if (is_common(fabric, other, host))
            hosts[leaf_of(fabric, host)]++;
    }
    for (uint32_t i = fabric->switch_count; i-- > 0;) {
        const np_link *uplink = &fabric->switches[i].uplink;
        says[LEAVES] += hosts[i] > 0;
        says[FORKS] += children[i] + (hosts[i] > 0) > 1;
        if (hosts[i] + children[i] > 0 && uplink->parent != NP_NONE) {
            children[uplink->parent]++;
            says[KNOWN_UPLINKS] |= uplink->origin != NP_LINK_ASSUMED;
        }
    }
    says[RAILS] = fabric->rail_count;
}

bool np_wiring_is_coarser(const np_fabric *fabric, const np_fabric *other)
{
    if (fabric->kind != NP_FABRIC_TREE || other->kind != NP_FABRIC_TREE)
        return false;
    g_autofree uint32_t *inside = no_switches(other->switch_count);
    for (uint32_t host = 0; host < fabric->host_count; host++) {
        if (!is_common(fabric, other, host))
            continue;
        uint32_t *leaf = &inside[leaf_of(other, host)];
        if (*leaf != NP_NONE && *leaf != leaf_of(fabric, host))
            return false;
        *leaf = leaf_of(fabric, host);
    }
    uint32_t own[MEASURES] = {0};
    uint32_t others[MEASURES] = {0};
    measure(fabric, other, own);
    measure(other, fabric, others);
    size_t first = 0;
    while (first < HOSTS && own[first] == others[first])
        first++;
    return own[first] < others[first];
}

/* The lowest switch above both, either of which may be NP_NONE; `a` if there is none. */
static uint32_t meet(const np_fabric *fabric, uint32_t a, uint32_t b)
{
    uint32_t low = a;
    uint32_t high = b;
    while (low != high && low != NP_NONE && high != NP_NONE) {
        uint32_t *later = low > high ? &low : &high;
        *later = fabric->switches[*later].uplink.parent;
    }
    return low == high ? low : a != NP_NONE ? a : b;
}

static uint32_t count_roots(const np_fabric *fabric)
{
    uint32_t roots = 0;
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        roots += fabric->switches[i].uplink.parent == NP_NONE;
    return roots;
}

/* Where each of the other's switches is in `grown`, a copy of `fabric` that gains those it lacks.
 */
static uint32_t *place_switches(np_fabric *grown, const np_fabric *fabric, const np_fabric *other)
{
    uint32_t *place = no_switches(other->switch_count);
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        for (uint32_t at = other->ports[port].parent; at != NP_NONE;
             at = other->switches[at].uplink.parent)
            place[at] = meet(fabric, place[at], fabric->ports[port].parent);

    /* Nothing says that two trees with no host in common are apart, unless one account has several.
     */
    uint32_t top = count_roots(fabric) == 1 && count_roots(other) == 1 ? 0 : NP_NONE;
    for (uint32_t i = 0; i < other->switch_count; i++) {
        np_link uplink = other->switches[i].uplink;
        uplink.parent = uplink.parent != NP_NONE ? place[uplink.parent] : top;
        if (place[i] == NP_NONE)
            place[i] = np_fabric_add_switch(grown, other->switches[i].name, uplink);
    }
    return place;
}

np_fabric *np_wiring_combine(const np_fabric *fabric, const np_fabric *other)
{
    if (fabric->kind != NP_FABRIC_TREE || other->kind != NP_FABRIC_TREE ||
        fabric->rail_count != other->rail_count)
        return np_fabric_copy(fabric);
    g_autoptr(np_fabric) grown = np_fabric_copy(fabric);
    g_autofree uint32_t *place = place_switches(grown, fabric, other);
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        np_link *own = &grown->ports[port];
        np_link known = other->ports[port];
        if (own->parent == NP_NONE && known.parent != NP_NONE) {
            known.parent = place[known.parent];
            *own = known;
        } else if (own->origin == NP_LINK_ASSUMED && known.origin != NP_LINK_ASSUMED) {
            known.parent = own->parent;
            *own = known;
        }
    }
    np_error too_deep;
    return np_fabric_check(grown, &too_deep) == NP_OK ? g_steal_pointer(&grown)
                                                      : np_fabric_copy(fabric);
}
