#include "matrix/groups.h"

#include "base/sets.h"
#include <math.h>

/* Pairs are joined closest first, in bins 2% wide. A level is where nothing joins for a while. */
enum { BINS = 8192, BINS_PER_E = 50, CLEAR_GAP = 9, MAX_LEVELS = 4, MAX_TRIES = 16 };

/* The share of a group's pairs that must be closer than the gap. Without this a chain of
 * neighbours would pass for a group. */
#define TIGHT 0.9

typedef struct {
    uint32_t from, to;
} pair;

typedef struct {
    uint32_t host_count;
    GArray *bins[BINS]; /* pairs; NULL where empty */
    uint32_t *leader;
} linkage;

static void fill_bins(linkage *self, const np_matrix *matrix, np_metric metric)
{
    for (uint32_t from = 0; from < self->host_count; from++) {
        const uint32_t *receivers = NULL;
        size_t count = np_matrix_sampled(matrix, metric, from, &receivers);
        for (size_t i = 0; i < count; i++) {
            float value = (float)np_matrix_cell(matrix, metric, from, receivers[i]).value;
            if (isnan(value))
                continue;
            float distance = (metric == NP_BANDWIDTH ? -BINS_PER_E : BINS_PER_E) * logf(value);
            GArray **bin = &self->bins[(int)CLAMP(distance + BINS / 2.0F, 0, BINS - 1)];
            if (*bin == NULL)
                *bin = g_array_new(false, false, sizeof(pair));
            pair found = {from, receivers[i]};
            g_array_append_val(*bin, found);
        }
    }
}

/* How many of a bin's pairs lie inside a group. */
static size_t count_inside(linkage *self, int bin)
{
    size_t inside = 0;
    for (guint i = 0; self->bins[bin] != NULL && i < self->bins[bin]->len; i++) {
        pair at = g_array_index(self->bins[bin], pair, i);
        inside += np_sets_find(self->leader, at.from) == np_sets_find(self->leader, at.to);
    }
    return inside;
}

/* Each host's leader, or NULL unless there are two tight groups. `bin` is about to join some. */
static uint32_t *take_level(linkage *self, int bin)
{
    g_autofree uint32_t *leaders = g_new(uint32_t, self->host_count);
    g_autofree uint32_t *sizes = g_new0(uint32_t, self->host_count);
    uint32_t groups = 0;
    for (uint32_t host = 0; host < self->host_count; host++) {
        leaders[host] = np_sets_find(self->leader, host);
        groups += ++sizes[leaders[host]] == 2;
    }
    size_t inside[2] = {0};
    for (int i = 0; groups >= 2 && i < BINS; i++)
        inside[i > bin - CLEAR_GAP / 2] += count_inside(self, i);
    bool tight = groups >= 2 && (double)inside[0] >= TIGHT * (double)(inside[0] + inside[1]);
    return tight ? g_steal_pointer(&leaders) : NULL;
}

/* Adds each level's leaders to `levels`, the finest first. */
static void find_levels(const np_matrix *matrix, np_metric metric, GPtrArray *levels)
{
    g_autofree linkage *self = g_new0(linkage, 1);
    self->host_count = np_matrix_snapshot(matrix)->hosts->len;
    g_autofree uint32_t *leader = self->leader = np_sets_new(self->host_count);
    fill_bins(self, matrix, metric);
    for (int bin = 0, last_join = BINS, tries = 0; bin < BINS; bin++) {
        const GArray *pairs = self->bins[bin];
        if (pairs == NULL || count_inside(self, bin) == pairs->len)
            continue;
        bool is_gap = bin - last_join > CLEAR_GAP && levels->len < MAX_LEVELS;
        uint32_t *level = is_gap && tries++ < MAX_TRIES ? take_level(self, bin) : NULL;
        if (level != NULL)
            g_ptr_array_add(levels, level);
        for (guint i = 0; i < pairs->len; i++) {
            pair at = g_array_index(pairs, pair, i);
            uint32_t from = np_sets_find(leader, at.from);
            uint32_t to = np_sets_find(leader, at.to);
            leader[MAX(from, to)] = MIN(from, to);
        }
        last_join = bin;
    }
    for (int bin = 0; bin < BINS; bin++)
        g_clear_pointer(&self->bins[bin], g_array_unref);
}

/* Moves hosts down into a switch for each group that is smaller than the one that they are in. */
static void add_level(np_fabric *tree, const uint32_t *leaders)
{
    g_autofree uint32_t *sizes = g_new0(uint32_t, tree->host_count);
    g_autofree uint32_t *held = g_new0(uint32_t, tree->switch_count);
    for (uint32_t host = 0; host < tree->host_count; host++) {
        sizes[leaders[host]]++;
        held[tree->ports[host].parent]++;
    }
    for (uint32_t host = 0; host < tree->host_count; host++) {
        uint32_t *parent = &tree->ports[host].parent;
        if (leaders[host] != host) {
            *parent = tree->ports[leaders[host]].parent;
        } else if (sizes[host] > 1 && sizes[host] < held[*parent]) {
            g_autofree char *name = g_strdup_printf("group%u", tree->switch_count);
            *parent = np_fabric_add_switch(tree, name, np_link_to(*parent, NAN, NP_LINK_AT_LEAST));
        }
    }
}

void np_groups_add_rates(np_fabric *tree, const np_matrix *matrix)
{
    for (uint32_t from = 0; from < tree->host_count; from++) {
        const uint32_t *receivers = NULL;
        size_t count = np_matrix_sampled(matrix, NP_BANDWIDTH, from, &receivers);
        for (size_t i = 0; i < count; i++) {
            double value = np_matrix_cell(matrix, NP_BANDWIDTH, from, receivers[i]).value;
            uint32_t directed_links[NP_MAX_PATH];
            for (uint32_t at = np_fabric_path(tree, from, receivers[i], directed_links);
                 at-- > 0;) {
                double *gbit = np_fabric_link(tree, directed_links[at] / 2)->gbit;
                if (value > gbit[NP_UP] || isnan(gbit[NP_UP]))
                    gbit[NP_UP] = gbit[NP_DOWN] = value;
            }
        }
    }
}

np_fabric *np_matrix_groups(const np_matrix *matrix)
{
    g_autoptr(GPtrArray) levels = g_ptr_array_new_with_free_func(g_free);
    find_levels(matrix, NP_BANDWIDTH, levels);
    if (levels->len == 0)
        find_levels(matrix, NP_LATENCY, levels);
    np_fabric *tree = np_fabric_new(NP_FABRIC_TREE, np_matrix_snapshot(matrix)->hosts->len, 1);
    uint32_t root = np_fabric_add_switch(tree, "root", np_link_to(NP_NONE, NAN, NP_LINK_ASSUMED));
    for (uint32_t host = 0; host < tree->host_count; host++)
        tree->ports[host] = np_link_to(root, NAN, NP_LINK_AT_LEAST);
    for (guint i = levels->len; i-- > 0;)
        add_level(tree, levels->pdata[i]);
    return tree;
}
