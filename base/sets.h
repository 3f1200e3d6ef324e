/* Disjoint sets of the numbers below a count, as an array of each one's parent. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Each number alone. Free with g_free. */
static inline uint32_t *np_sets_new(uint32_t count)
{
    uint32_t *parent = g_new0(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        parent[i] = i;
    return parent;
}

/* The number that stands for an item's set. To join two sets, make one the other's parent. */
static inline uint32_t np_sets_find(uint32_t *parent, uint32_t item)
{
    while (parent[item] != item)
        item = parent[item] = parent[parent[item]];
    return item;
}
