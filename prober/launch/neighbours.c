#include "prober/launch/neighbours.h"

#define KEPT_SECONDS 7 /* the kernel's five, and the round that uses the entry */

typedef struct {
    uint64_t pair;
    double until;
    GList *place;
} entry;

struct np_neighbours {
    uint32_t *room;
    GHashTable *entries; /* by pair */
    GQueue by_age;
};

np_neighbours *np_neighbours_new(const uint32_t *limits, uint32_t host_count)
{
    np_neighbours *self = g_new0(np_neighbours, 1);
    self->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    self->room = g_new(uint32_t, host_count);
    /* The other half is for flows, and for the host's own work. */
    for (uint32_t host = 0; host < host_count; host++)
        self->room[host] = MAX(limits[host] / 2, 1);
    return self;
}

void np_neighbours_free(np_neighbours *neighbours)
{
    if (neighbours == NULL)
        return;
    g_queue_clear(&neighbours->by_age);
    g_hash_table_unref(neighbours->entries);
    g_free(neighbours->room);
    g_free(neighbours);
}

/* Hosts take 20 bits each and rails 6. */
static uint64_t pair_of(np_route route)
{
    uint64_t a = (uint64_t)route.from << 6 | route.from_rail;
    uint64_t b = (uint64_t)route.to << 6 | route.to_rail;
    return MIN(a, b) << 26 | MAX(a, b);
}

static void forget_old(np_neighbours *self, double now)
{
    for (entry *old = NULL; (old = g_queue_peek_head(&self->by_age)) && old->until <= now;) {
        g_queue_pop_head(&self->by_age);
        self->room[old->pair >> 32]++;
        self->room[old->pair >> 6 & 0xfffff]++;
        g_hash_table_remove(self->entries, &old->pair);
    }
}

bool np_neighbours_know(np_neighbours *neighbours, np_route route, double now)
{
    forget_old(neighbours, now);
    uint64_t pair = pair_of(route);
    return g_hash_table_contains(neighbours->entries, &pair);
}

bool np_neighbours_admit(np_neighbours *neighbours, np_route route, double now)
{
    forget_old(neighbours, now);
    uint64_t pair = pair_of(route);
    entry *known = g_hash_table_lookup(neighbours->entries, &pair);
    if (known != NULL) {
        g_queue_delete_link(&neighbours->by_age, known->place);
    } else if (neighbours->room[route.from] == 0 || neighbours->room[route.to] == 0) {
        return false;
    } else {
        neighbours->room[route.from]--;
        neighbours->room[route.to]--;
        known = g_new(entry, 1);
        known->pair = pair;
        g_hash_table_insert(neighbours->entries, &known->pair, known);
    }
    known->until = now + KEPT_SECONDS;
    g_queue_push_tail(&neighbours->by_age, known);
    known->place = neighbours->by_age.tail;
    return true;
}
