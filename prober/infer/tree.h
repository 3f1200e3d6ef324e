/* A fabric, indexed for walking. Its leaves are ports, so that rails need no special case. A node
 * is a switch. A unit is a port or a switch, numbered as its link is. */
#pragma once

#include "base/random.h"
#include "matrix/fabric.h"

typedef struct {
    uint32_t first, count; /* the ports below it, in the tree's `order` */
    uint32_t loose;        /* how many of those, the first ones, hang from it directly */
    uint32_t groups;       /* how many switches hang from it */
    uint32_t first_child;  /* in the tree's `children` */
    uint32_t height;       /* 0 for a port, 1 for a leaf */
    uint64_t key;          /* the same for the same ports, in any tree */
} np_node;

typedef struct {
    np_fabric *fabric;
    np_node *nodes;     /* one for each switch */
    uint32_t *order;    /* the attached ports, depth first */
    uint32_t *position; /* of each port in `order`; NP_NONE if it is not attached */
    uint32_t *children; /* the units that hang from each node, the ports first */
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

static inline uint32_t np_tree_root(const np_tree *tree, uint32_t node)
{
    while (np_tree_above(tree, node) != NP_NONE)
        node = np_tree_above(tree, node);
    return node;
}

/* Whether a node has a taller sibling. */
static inline bool np_tree_is_short(const np_tree *tree, uint32_t node)
{
    uint32_t parent = np_tree_above(tree, node);
    return parent != NP_NONE && tree->nodes[node].height + 1 < tree->nodes[parent].height;
}

static inline uint32_t np_tree_width(const np_tree *tree, uint32_t node)
{
    return tree->nodes[node].loose + tree->nodes[node].groups;
}

static inline const uint32_t *np_tree_children(const np_tree *tree, uint32_t node)
{
    return tree->children + tree->nodes[node].first_child;
}

/* A port as a node that holds only itself. */
static inline np_node np_tree_unit(const np_tree *tree, uint32_t unit)
{
    return unit >= tree->port_count
               ? tree->nodes[unit - tree->port_count]
               : (np_node){.first = tree->position[unit], .count = 1, .key = np_port_key(unit)};
}

static inline uint32_t np_tree_lane(const np_tree *tree, uint32_t node, np_direction direction)
{
    return 2 * (tree->port_count + node) + direction;
}

static inline uint32_t np_tree_lane_count(const np_tree *tree)
{
    return 2 * np_fabric_link_count(tree->fabric);
}

static inline bool np_tree_holds(const np_tree *tree, uint32_t node, uint32_t port)
{
    return tree->position[port] - tree->nodes[node].first < tree->nodes[node].count;
}

/* A shuffled copy of part of `order`. Free with g_free. */
uint32_t *np_tree_shuffled(const np_tree *tree, uint32_t first, uint32_t count, np_random *random);
