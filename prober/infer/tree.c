#include "prober/infer/tree.h"

static void count_below(np_tree *tree)
{
    for (uint32_t port = 0; port < tree->port_count; port++) {
        uint32_t parent = tree->fabric->ports[port].parent;
        if (parent == NP_NONE)
            continue;
        tree->nodes[parent].loose++;
        tree->nodes[parent].count++;
        tree->nodes[parent].key += np_port_key(port);
        tree->nodes[parent].height = 1;
    }
    for (uint32_t node = tree->fabric->switch_count; node-- > 0;) {
        uint32_t parent = np_tree_above(tree, node);
        if (parent == NP_NONE)
            continue;
        tree->nodes[parent].groups++;
        tree->nodes[parent].count += tree->nodes[node].count;
        tree->nodes[parent].key += tree->nodes[node].key;
        tree->nodes[parent].height = MAX(tree->nodes[parent].height, tree->nodes[node].height + 1);
    }
}

static void lay_out(np_tree *tree)
{
    uint32_t switches = tree->fabric->switch_count;
    g_autofree uint32_t *next = g_new0(uint32_t, switches + 1);
    for (uint32_t node = 0; node < switches; node++) {
        uint32_t *cursor = &next[MIN(np_tree_above(tree, node), switches)];
        uint32_t parent = np_tree_above(tree, node);
        tree->nodes[node].depth = parent == NP_NONE ? 0 : tree->nodes[parent].depth + 1;
        tree->nodes[node].first = *cursor;
        next[node] = *cursor + tree->nodes[node].loose;
        *cursor += tree->nodes[node].count;
    }
    tree->attached = next[switches];
    for (uint32_t node = 0; node < switches; node++)
        next[node] = tree->nodes[node].first;
    for (uint32_t port = 0; port < tree->port_count; port++) {
        uint32_t parent = tree->fabric->ports[port].parent;
        tree->position[port] = parent == NP_NONE ? NP_NONE : next[parent]++;
        if (parent != NP_NONE)
            tree->order[tree->position[port]] = port;
    }
}

np_tree *np_tree_new(np_fabric *fabric)
{
    uint32_t ports = np_fabric_uplink(fabric, 0);
    np_tree *tree = g_new(np_tree, 1);
    *tree = (np_tree){.fabric = fabric,
                      .nodes = g_new0(np_node, fabric->switch_count + 1),
                      .order = g_new0(uint32_t, ports),
                      .position = g_new0(uint32_t, ports),
                      .port_count = ports};
    count_below(tree);
    lay_out(tree);
    return tree;
}

void np_tree_free(np_tree *tree)
{
    if (tree == NULL)
        return;
    np_fabric_free(tree->fabric);
    g_free(tree->nodes);
    g_free(tree->order);
    g_free(tree->position);
    g_free(tree);
}

uint32_t *np_tree_shuffled(const np_tree *tree, uint32_t first, uint32_t count, np_random *random)
{
    uint32_t *ports = g_memdup2(tree->order + first, count * sizeof *ports);
    np_random_shuffle(random, ports, count);
    return ports;
}
