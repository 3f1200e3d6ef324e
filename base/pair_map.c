#include "base/pair_map.h"

#include "base/random.h"

static np_pair_slot *slot_for(const np_pair_map *map, uint32_t stored_a, uint32_t b)
{
    size_t at = np_random_next(&(np_random){(uint64_t)stored_a << 32 | b}) & (map->size - 1);
    while (map->slots[at].a != 0 && (map->slots[at].a != stored_a || map->slots[at].b != b))
        at = (at + 1) & (map->size - 1);
    return &map->slots[at];
}

float *np_pair_map_find(const np_pair_map *map, uint32_t a, uint32_t b)
{
    np_pair_slot *slot = map->size > 0 ? slot_for(map, a + 1, b) : NULL;
    return slot != NULL && slot->a != 0 ? &slot->value : NULL;
}

static void grow(np_pair_map *map)
{
    np_pair_map old = *map;
    map->size = MAX(64, 2 * old.size);
    map->slots = g_new0(np_pair_slot, map->size);
    for (size_t i = 0; i < old.size; i++)
        if (old.slots[i].a != 0)
            *slot_for(map, old.slots[i].a, old.slots[i].b) = old.slots[i];
    g_free(old.slots);
}

float *np_pair_map_at(np_pair_map *map, uint32_t a, uint32_t b)
{
    if (3 * map->count >= 2 * map->size)
        grow(map);
    np_pair_slot *slot = slot_for(map, a + 1, b);
    if (slot->a == 0) {
        *slot = (np_pair_slot){a + 1, b, 0};
        map->count++;
    }
    return &slot->value;
}

void np_pair_map_clear(np_pair_map *map)
{
    g_free(map->slots);
    *map = (np_pair_map){0};
}
