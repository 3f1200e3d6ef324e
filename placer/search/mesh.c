#include "placer/search/mesh.h"

np_mesh_counter np_mesh_counter_new(const np_network *network)
{
    return (np_mesh_counter){g_new0(uint32_t, network->link_count),
                             g_new(np_link_share, network->link_count)};
}

void np_mesh_counter_clear(np_mesh_counter *counter)
{
    g_free(counter->below);
    g_free(counter->shares);
}

uint32_t np_mesh_shares(const np_network *network, const np_mesh *mesh, const uint32_t *order,
                        np_mesh_counter *counter)
{
    uint32_t touched = 0, count = 0;
    for (uint32_t i = 0; i < mesh->count; i++)
        for (uint32_t link = np_fabric_port(network->fabric, order[mesh->positions[i]], mesh->rail);
             link != NP_NONE; link = network->above[link])
            if (counter->below[link]++ == 0)
                counter->shares[touched++].link = link;
    counter->split = false;
    for (uint32_t i = 0; i < touched; i++) {
        uint32_t link = counter->shares[i].link;
        double below = counter->below[link];
        counter->below[link] = 0;
        if (below == mesh->count)
            continue;
        counter->split |= network->above[link] == NP_NONE;
        counter->shares[count++] =
            (np_link_share){link, below * (mesh->count - below) * mesh->bytes};
    }
    return count;
}

size_t np_mesh_visit_odd_pairs(const np_network *network, const np_mesh *mesh,
                               const uint32_t *order, np_mesh_counter *counter,
                               np_pair_visitor *visit, void *data)
{
    if (network->odd_count == 0)
        return 0;
    uint32_t *inside = counter->below; /* by host here, and there are more links than hosts */
    size_t work = 3 * (size_t)mesh->count;
    for (uint32_t i = 0; i < mesh->count; i++)
        inside[order[mesh->positions[i]]] = 1;
    for (uint32_t i = 0; i < mesh->count; i++) {
        uint32_t from = order[mesh->positions[i]];
        for (size_t at = network->odd_start[from]; at < network->odd_start[from + 1]; at++) {
            work += inside[network->odd_pairs[at].to] ? 60 : 2;
            if (inside[network->odd_pairs[at].to])
                visit(data, mesh, from, network->odd_pairs[at].to);
        }
    }
    for (uint32_t i = 0; i < mesh->count; i++)
        inside[order[mesh->positions[i]]] = 0;
    return work;
}

/* In a tree, the farthest host from any other is one end of the longest path. */
double np_mesh_longest_delay(const np_network *network, const np_mesh *mesh, const uint32_t *order)
{
    uint32_t end = order[mesh->positions[0]];
    double longest = 0;
    for (int pass = 0; pass < 2; pass++) {
        uint32_t from = end;
        for (uint32_t i = 0; i < mesh->count; i++) {
            uint32_t to = order[mesh->positions[i]], directed_links[NP_MAX_PATH], count = 0;
            if (to == from)
                continue;
            double delay =
                np_network_route(network, from, to, mesh->rail, directed_links, &count).delay;
            end = delay > longest ? to : end;
            longest = MAX(longest, delay);
        }
    }
    return longest;
}

/* A member's slowest directed link of one direction, between its port and some switch. */
typedef struct {
    uint32_t crowd; /* the members that it is paired with: all below a switch, or below a link */
    np_direction way;
    double inverse_rate;
} leg;

static int by_crowd_and_inverse_rate(const void *first, const void *second)
{
    const leg *a = first, *b = second;
    if (a->crowd != b->crowd)
        return a->crowd < b->crowd ? -1 : 1;
    return (a->inverse_rate > b->inverse_rate) - (a->inverse_rate < b->inverse_rate);
}

/* The pairs that meet at a switch are those below it, less those below any one of its links. Even
 * crowds are the former, and odd ones the latter. */
static GArray *list_legs(const np_network *network, const np_mesh *mesh, const uint32_t *order)
{
    GArray *legs = g_array_new(false, false, sizeof(leg));
    for (uint32_t i = 0; i < 2 * mesh->count; i++) {
        np_direction way = i % 2;
        double inverse_rate = 0;
        for (uint32_t link =
                 np_fabric_port(network->fabric, order[mesh->positions[i / 2]], mesh->rail);
             network->above[link] != NP_NONE; link = network->above[link]) {
            inverse_rate = MAX(inverse_rate, network->link_inverse_rate[2 * link + way]);
            leg both[] = {{2 * network->above[link], way, inverse_rate},
                          {2 * link + 1, way, inverse_rate}};
            g_array_append_vals(legs, both, 2);
        }
    }
    return legs;
}

double np_mesh_sum(const np_network *network, const np_mesh *mesh, const uint32_t *order)
{
    g_autoptr(GArray) legs = list_legs(network, mesh, order);
    g_array_sort(legs, by_crowd_and_inverse_rate);
    const leg *all = (const leg *)legs->data;
    double sum = 0;
    for (guint first = 0, end = 0; first < legs->len; first = end) {
        uint32_t faster[2] = {0, 0};
        double crowd = 0;
        /* A leg sets the pace of its pairs with every faster leg of the other direction. */
        for (; end < legs->len && all[end].crowd == all[first].crowd; end++) {
            crowd += all[end].inverse_rate * faster[!all[end].way];
            faster[all[end].way]++;
        }
        sum += all[first].crowd % 2 == 0 ? crowd : -crowd;
    }
    return sum * mesh->bytes;
}
