#include "prober/plan/sketch.h"

#include <math.h>

/* Leaves room for the root, and for what the report adds. */
#define DEEPEST_GROUP (NP_MAX_DEPTH - 3)

static uint32_t port_count(const np_sketch *sketch)
{
    return sketch->host_count * sketch->rail_count;
}

static uint32_t node_count(const np_sketch *sketch)
{
    return sketch->dossiers->len - port_count(sketch);
}

uint32_t np_sketch_add(np_sketch *sketch, uint32_t parent)
{
    np_dossier dossier = {.parent = parent, .serial = ++sketch->serials};
    g_array_append_val(sketch->dossiers, dossier);
    sketch->edited = true;
    return node_count(sketch) - 1;
}

void np_sketch_init(np_sketch *sketch, uint32_t host_count, uint32_t rail_count)
{
    *sketch = (np_sketch){
        .host_count = host_count,
        .rail_count = rail_count,
        .dossiers = g_array_new(false, true, sizeof(np_dossier)),
        .refuted = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
    };
    g_array_set_size(sketch->dossiers, port_count(sketch));
    for (uint32_t port = 0; port < port_count(sketch); port++)
        np_sketch_move(sketch, port, port % rail_count);
    for (uint32_t rail = 0; rail < rail_count; rail++)
        np_sketch_add(sketch, NP_NONE);
}

void np_sketch_clear(np_sketch *sketch)
{
    g_array_unref(sketch->dossiers);
    g_hash_table_unref(sketch->refuted);
}

void np_sketch_move(np_sketch *sketch, uint32_t unit, uint32_t parent)
{
    for (uint32_t at = parent; unit >= port_count(sketch) && at != NP_NONE;
         at = np_sketch_group(sketch, at)->parent)
        if (port_count(sketch) + at == unit)
            return;
    sketch->edited |= np_sketch_unit(sketch, unit)->parent != parent;
    np_sketch_unit(sketch, unit)->parent = parent;
}

uint32_t np_sketch_refuted(const np_sketch *sketch, uint64_t key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(sketch->refuted, &key));
}

void np_sketch_refute(np_sketch *sketch, uint32_t node, uint64_t key, uint32_t weight)
{
    g_hash_table_insert(sketch->refuted, g_memdup2(&key, sizeof key),
                        GUINT_TO_POINTER(np_sketch_refuted(sketch, key) + weight));
    np_sketch_group(sketch, node)->gone = sketch->edited = true;
}

void np_sketch_forget(np_sketch *sketch)
{
    for (uint32_t unit = 0; unit < sketch->dossiers->len; unit++) {
        np_dossier *self = np_sketch_unit(sketch, unit);
        *self = (np_dossier){self->parent, self->serial,
                             .gone = unit >= port_count(sketch) && self->parent != NP_NONE};
    }
    g_hash_table_remove_all(sketch->refuted);
    sketch->edited = true;
}

void np_sketch_join_rails(np_sketch *sketch)
{
    for (uint32_t rail = 1; rail < sketch->rail_count; rail++) {
        np_sketch_move(sketch, port_count(sketch) + rail, 0);
        np_sketch_group(sketch, rail)->gone = true;
    }
}

/* `planted` has each switch's node on this rail, or 0 while it has none. */
static uint32_t plant_switch(np_sketch *sketch, const np_fabric *fabric, uint32_t index,
                             uint32_t rail, uint32_t *planted)
{
    uint32_t path[NP_MAX_DEPTH];
    uint32_t depth = 0;
    for (; fabric->switches[index].uplink.parent != NP_NONE;
         index = fabric->switches[index].uplink.parent)
        path[depth++] = index;
    uint32_t node = rail;
    while (depth-- > 0) {
        if (planted[path[depth]] == 0)
            planted[path[depth]] = np_sketch_add(sketch, node);
        node = planted[path[depth]];
    }
    return node;
}

void np_sketch_plant(np_sketch *sketch, const np_fabric *fabric)
{
    uint32_t before = sketch->serials;
    for (uint32_t rail = 0; rail < sketch->rail_count; rail++) {
        g_autofree uint32_t *planted = g_new0(uint32_t, fabric->switch_count + 1);
        for (uint32_t host = 0; host < sketch->host_count; host++) {
            uint32_t leaf =
                fabric->ports[np_fabric_port(fabric, host, rail % fabric->rail_count)].parent;
            uint32_t node =
                leaf == NP_NONE ? rail : plant_switch(sketch, fabric, leaf, rail, planted);
            if (node != rail)
                np_sketch_move(sketch, host * sketch->rail_count + rail, node);
        }
    }
    sketch->planted += sketch->serials - before;
}

static uint32_t depth_of(const np_sketch *sketch, uint32_t node)
{
    uint32_t depth = 0;
    while ((node = np_sketch_group(sketch, node)->parent) != NP_NONE)
        depth++;
    return depth;
}

/* Hangs each unit from the nearest group that stays. Returns whether that makes more groups go. */
static bool close_gaps(np_sketch *sketch)
{
    g_autofree uint32_t *width = g_new0(uint32_t, node_count(sketch));
    for (uint32_t unit = 0; unit < sketch->dossiers->len; unit++) {
        np_dossier *self = np_sketch_unit(sketch, unit);
        while (self->parent != NP_NONE && np_sketch_group(sketch, self->parent)->gone)
            self->parent = np_sketch_group(sketch, self->parent)->parent;
        if (self->parent != NP_NONE && !self->gone)
            width[self->parent]++;
    }
    bool more = false;
    for (uint32_t node = 0; node < node_count(sketch); node++) {
        np_dossier *self = np_sketch_group(sketch, node);
        if (!self->gone && self->parent != NP_NONE &&
            (width[node] < 2 || depth_of(sketch, node) > DEEPEST_GROUP))
            more = self->gone = true;
    }
    return more;
}

/* Parents come first, and roots keep their order. */
static void renumber(np_sketch *sketch)
{
    GArray *kept = g_array_new(false, true, sizeof(np_dossier));
    g_autofree uint32_t *number = g_new0(uint32_t, node_count(sketch));
    g_array_append_vals(kept, sketch->dossiers->data, port_count(sketch));
    for (uint32_t depth = 0; depth <= DEEPEST_GROUP; depth++) {
        for (uint32_t node = 0; node < node_count(sketch); node++) {
            if (np_sketch_group(sketch, node)->gone || depth_of(sketch, node) != depth)
                continue;
            number[node] = kept->len - port_count(sketch);
            g_array_append_vals(kept, np_sketch_group(sketch, node), 1);
        }
    }
    g_array_unref(sketch->dossiers);
    sketch->dossiers = kept;
    for (uint32_t unit = 0; unit < kept->len; unit++)
        if (np_sketch_unit(sketch, unit)->parent != NP_NONE)
            np_sketch_unit(sketch, unit)->parent = number[np_sketch_unit(sketch, unit)->parent];
}

/* A trial is no home, so that a failed one leaves its members as they were. */
static void note_arrival(np_sketch *sketch, uint32_t unit, uint32_t round)
{
    np_dossier *self = np_sketch_unit(sketch, unit);
    np_dossier *parent = np_sketch_group(sketch, self->parent);
    if (parent->on_trial || self->home == parent->serial)
        return;
    self->home = parent->serial;
    self->since = round;
    self->exhausted = false;
    parent->maxed[NP_UP] = parent->maxed[NP_DOWN] = false;
    if (unit < port_count(sketch))
        self->tries[NP_UP] = self->tries[NP_DOWN] = 0;
}

np_tree *np_sketch_commit(np_sketch *sketch, const bool *absent, uint32_t round)
{
    for (uint32_t port = 0; port < port_count(sketch); port++)
        if (absent[port])
            np_sketch_move(sketch, port, NP_NONE);
    while (close_gaps(sketch)) {
    }
    renumber(sketch);
    np_fabric *fabric = np_fabric_new(NP_FABRIC_TREE, sketch->host_count, sketch->rail_count);
    for (uint32_t unit = 0; unit < sketch->dossiers->len; unit++) {
        uint32_t parent = np_sketch_unit(sketch, unit)->parent;
        if (unit < port_count(sketch))
            fabric->ports[unit].parent = parent;
        else
            np_fabric_add_switch(fabric, NULL, np_link_to(parent, NAN, NP_LINK_ASSUMED));
        if (parent != NP_NONE)
            note_arrival(sketch, unit, round);
    }
    return np_tree_new(fabric);
}
