/* A fabric, indexed for walking. Its leaves are ports, so that rails need no special case. A node
 * is a switch. */
#pragma once

#include "base/random.h"
#include "matrix/fabric.h"

typedef struct {
    uint32_t first, count; /* the ports below it, in the tree's `order` */
    uint32_t loose;        /* how many of those, the first ones, hang from it directly */
    uint32_t groups;       /* how many switches hang from it */
    uint32_t depth;        /* 0 for a root */
    uint32_t height;       /* 1 for a leaf */
    uint64_t key;          /* the same for the same ports, in any tree */
} np_node;

typedef struct {
    np_fabric *fabric;
    np_node *nodes;     /* one for each switch */
    uint32_t *order;    /* the attached ports, depth first */
    uint32_t *position; /* of each port in `order`; NP_NONE if it is not attached */
    uint32_t port_count, attached;
} np_tree;

/* Takes the fabric over. */
np_tree *np_tree_new(np_fabric *fabric);
void np_tree_free(np_tree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_tree, np_tree_free)

/* A set's key is the sum of its ports' keys. */
static inline uint64_t np_port_key(uint32_t port)
{
    return np_random_next(&(np_random){port});
}

static inline uint32_t np_tree_above(const np_tree *tree, uint32_t node)
{
    return tree->fabric->switches[node].uplink.parent;
}

static inline uint32_t np_tree_width(const np_tree *tree, uint32_t node)
{
    return tree->nodes[node].loose + tree->nodes[node].groups;
}

static inline bool np_tree_is_port(const np_tree *tree, uint32_t directed_link)
{
    return directed_link / 2 < tree->port_count;
}

/* Whether two directed uplinks carry the same flows in any traffic, as those of a root's only two
 * children do. */
static inline bool np_tree_in_series(const np_tree *tree, uint32_t first, uint32_t second)
{
    uint32_t parent = np_fabric_link(tree->fabric, first / 2)->parent;
    return !np_tree_is_port(tree, first) && !np_tree_is_port(tree, second) &&
           parent == np_fabric_link(tree->fabric, second / 2)->parent &&
           np_tree_width(tree, parent) == 2 && np_tree_above(tree, parent) == NP_NONE;
}

static inline bool np_tree_holds(const np_tree *tree, uint32_t node, uint32_t port)
{
    return tree->position[port] - tree->nodes[node].first < tree->nodes[node].count;
}

/* A shuffled copy of part of `order`. Free with g_free. */
uint32_t *np_tree_shuffled(const np_tree *tree, uint32_t first, uint32_t count, np_random *random);
