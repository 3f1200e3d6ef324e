/* A switch's level is its distance from the leaves. Going up a level at a time, the switches that
 * serve the same subtrees become one, and a subtree's cables to them become one uplink of so many
 * members. Subtrees that are cabled to one another, as two switches back to back are, become
 * siblings. */
#include "matrix/formats/clos.h"

#include "base/sets.h"
#include <math.h>

typedef struct {
    const np_clos_switch *switches;
    uint32_t count;
    const np_clos_cable *cables;
    size_t directions; /* twice the cables */
    uint32_t *levels;  /* 1 for a leaf; 0 for a switch that leads to no host */
    uint32_t *sets;    /* the subtrees so far */
    GPtrArray *tops;   /* by set: the name of its subtree's root; NULL until it has one */
    GPtrArray *names;  /* the result */
} folding;

static uint32_t near_end(const folding *self, size_t direction)
{
    return self->cables[direction / 2].ends[direction % 2];
}

static uint32_t far_end(const folding *self, size_t direction)
{
    return self->cables[direction / 2].ends[1 - direction % 2];
}

/* A manager or a storage server may hang from a spine, which is then no leaf: it has more cables to
 * switches with more hosts than it has hosts, and they go to several. */
static void find_levels(folding *self)
{
    g_autofree uint32_t *to_fuller = g_new0(uint32_t, self->count);
    g_autofree uint32_t *last = g_new0(uint32_t, self->count);
    g_autofree bool *several = g_new0(bool, self->count);
    for (size_t i = 0; i < self->directions; i++) {
        uint32_t near = near_end(self, i);
        if (self->switches[far_end(self, i)].adapters > self->switches[near].adapters) {
            several[near] |= to_fuller[near]++ > 0 && last[near] != far_end(self, i);
            last[near] = far_end(self, i);
        }
    }
    for (uint32_t i = 0; i < self->count; i++)
        self->levels[i] = self->switches[i].adapters > (several[i] ? to_fuller[i] : 0);
    for (uint32_t level = 1; level < NP_MAX_DEPTH - 1; level++)
        for (size_t i = 0; i < self->directions; i++)
            if (self->levels[near_end(self, i)] == level && self->levels[far_end(self, i)] == 0)
                self->levels[far_end(self, i)] = level + 1;
}

/* Which switches of the next level carry traffic out of a subtree. A leaf with no hosts is as far
 * from the others as a core is, and carries none. */
static bool *find_carriers(folding *self, uint32_t level)
{
    bool *carries = g_new0(bool, self->count);
    g_autofree uint32_t *serves = g_new0(uint32_t, self->count); /* a set, plus one */
    for (size_t i = 0; i < self->directions; i++) {
        uint32_t near = near_end(self, i);
        uint32_t far = far_end(self, i);
        if (self->levels[near] != level + 1)
            continue;
        uint32_t below = np_sets_find(self->sets, far) + 1;
        carries[near] |= self->levels[far] > level || self->switches[near].adapters > 0 ||
                         (serves[near] != 0 && serves[near] != below);
        serves[near] = below;
    }
    return carries;
}

static void add_cable(np_link *link, double gbit)
{
    link->gbit[NP_UP] = link->gbit[NP_DOWN] += gbit;
    link->members++;
    link->origin = isnan(link->gbit[NP_UP]) ? NP_LINK_ASSUMED : NP_LINK_DECLARED;
}

/* Joins the sets, and gives each old one its uplink, which has no members if it stays a root. */
static np_link *join_level(folding *self, uint32_t level, const bool *carries)
{
    np_link *up = g_new0(np_link, self->count);
    g_autofree np_link *across = g_new(np_link, self->count);
    g_autofree uint32_t *old = g_new(uint32_t, self->count);
    for (uint32_t i = 0; i < self->count; i++) {
        up[i] = across[i] = np_link_to(NP_NONE, 0, NP_LINK_DECLARED);
        old[i] = np_sets_find(self->sets, i);
    }
    for (size_t i = 0; i < self->directions; i++) {
        uint32_t near = near_end(self, i);
        uint32_t far = far_end(self, i);
        bool goes_across = self->levels[far] == level && old[far] != old[near] &&
                           self->tops->pdata[old[far]] != NULL;
        if (self->levels[near] != level || self->tops->pdata[old[near]] == NULL ||
            !(carries[far] || goes_across))
            continue;
        add_cable(goes_across ? &across[old[near]] : &up[old[near]], self->cables[i / 2].gbit);
        self->sets[np_sets_find(self->sets, far)] = np_sets_find(self->sets, near);
    }
    for (uint32_t i = 0; i < self->count; i++)
        if (up[i].members == 0)
            up[i] = across[i];
    return up;
}

/* "spine1+3" is spine1 and three more. Siblings with no switch above get a made-up one. */
static GPtrArray *name_parents(folding *self, const bool *carries, const np_link *uplinks)
{
    g_autofree uint32_t *sizes = g_new0(uint32_t, self->count);
    for (uint32_t i = 0; i < self->count; i++)
        sizes[np_sets_find(self->sets, i)] += carries[i];
    GPtrArray *parents = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(parents, (int)self->count);
    for (uint32_t i = 0; i < self->count; i++) {
        uint32_t set = np_sets_find(self->sets, i);
        if (parents->pdata[set] == NULL && carries[i])
            parents->pdata[set] =
                sizes[set] > 1 ? g_strdup_printf("%s+%u", self->switches[i].name, sizes[set] - 1)
                               : g_strdup(self->switches[i].name);
        else if (parents->pdata[set] == NULL && sizes[set] == 0 && uplinks[i].members > 0)
            parents->pdata[set] = g_strconcat(self->tops->pdata[i], "+peers", NULL);
        if (carries[i])
            self->names->pdata[i] = g_strdup(parents->pdata[set]);
    }
    return parents;
}

static np_status fold_level(folding *self, uint32_t level, np_wiring *wiring, np_error *err)
{
    g_autofree bool *carries = find_carriers(self, level);
    g_autofree np_link *uplinks = join_level(self, level, carries);
    g_autoptr(GPtrArray) tops = self->tops;
    self->tops = name_parents(self, carries, uplinks);
    for (uint32_t i = 0; i < self->count; i++) {
        bool is_root = uplinks[i].members == 0;
        if (tops->pdata[i] != NULL)
            NP_TRY(np_wiring_add_switch(wiring, tops->pdata[i],
                                        is_root ? NULL
                                                : self->tops->pdata[np_sets_find(self->sets, i)],
                                        is_root ? np_link_unstated() : uplinks[i], err));
    }
    return NP_OK;
}

np_status np_clos_fold(const GArray *switches, const GArray *cables, np_wiring *wiring,
                       GPtrArray **out, np_error *err)
{
    g_autofree uint32_t *levels = g_new0(uint32_t, switches->len);
    g_autofree uint32_t *sets = np_sets_new(switches->len);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    folding self = {(const np_clos_switch *)switches->data,
                    switches->len,
                    (const np_clos_cable *)cables->data,
                    2 * (size_t)cables->len,
                    levels,
                    sets,
                    g_ptr_array_new_with_free_func(g_free),
                    names};
    find_levels(&self);
    for (uint32_t i = 0; i < self.count; i++) {
        g_ptr_array_add(names, levels[i] == 1 ? g_strdup(self.switches[i].name) : NULL);
        g_ptr_array_add(self.tops, g_strdup(names->pdata[i]));
    }
    np_status status = NP_OK;
    for (uint32_t level = 1; status == NP_OK && level <= NP_MAX_DEPTH; level++)
        status = fold_level(&self, level, wiring, err);
    g_ptr_array_unref(self.tops);
    if (status == NP_OK)
        *out = g_steal_pointer(&names);
    return status;
}
