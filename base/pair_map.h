/* A number for each of millions of ordered pairs, where a GHashTable would be several times slower
 * and larger. Zeroed is empty. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct {
    uint32_t a, b; /* `a` is stored plus one, so that zeroed is free */
    float value;
} np_pair_slot;

typedef struct {
    np_pair_slot *slots;
    size_t size, count;
} np_pair_map;

/* NULL if the pair is not there. Valid until the next np_pair_map_at. */
float *np_pair_map_find(const np_pair_map *map, uint32_t a, uint32_t b);

/* Adds the pair with a value of zero, if it is not there. */
float *np_pair_map_at(np_pair_map *map, uint32_t a, uint32_t b);

void np_pair_map_clear(np_pair_map *map);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_pair_map, np_pair_map_clear)
