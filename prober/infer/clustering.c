/* Louvain's method: move each item to the block that its votes favour until none moves, do the same
 * with whole blocks as items, and start again from the result. */
#include "prober/infer/clustering.h"

#include "base/sets.h"
#include "matrix/host.h"
#include <math.h>

#define MAX_SWEEPS 12
#define MAX_PASSES 4
#define JOINING_COST 1.0 /* so that an item with next to no evidence stays alone */

typedef struct {
    uint32_t count;
    uint32_t *first; /* of each item's neighbours */
    uint32_t *neighbour;
    float *weight;
    float *sum; /* scratch, by block; zero between uses */
} graph;

static void graph_clear(graph *self)
{
    g_free(self->first);
    g_free(self->neighbour);
    g_free(self->weight);
    g_free(self->sum);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(graph, graph_clear)

/* Over the votes' items, or with `as` over what that maps them to. */
static graph graph_of(uint32_t count, const GArray *votes, const uint32_t *as)
{
    graph self = {count, g_new0(uint32_t, count + 2), g_new(uint32_t, 2 * (size_t)votes->len + 1),
                  g_new(float, 2 * (size_t)votes->len + 1), g_new0(float, count + 1)};
    for (int filling = 0; filling < 2; filling++) {
        for (guint i = 0; i < votes->len; i++) {
            np_vote vote = g_array_index(votes, np_vote, i);
            uint32_t ends[] = {as != NULL ? as[vote.a] : vote.a, as != NULL ? as[vote.b] : vote.b};
            for (int end = 0; end < 2 && ends[0] != ends[1]; end++) {
                uint32_t at = self.first[ends[end] + 2 - filling]++;
                if (filling) {
                    self.neighbour[at] = ends[!end];
                    self.weight[at] = vote.weight;
                }
            }
        }
        for (uint32_t item = 0; !filling && item < count; item++)
            self.first[item + 2] += self.first[item + 1];
    }
    return self;
}

typedef struct {
    float own, other; /* the votes for an item's own block, and for the best other one */
    uint32_t other_block;
} preference;

static preference prefer(const graph *self, const uint32_t *block, uint32_t item)
{
    for (uint32_t at = self->first[item]; at < self->first[item + 1]; at++)
        self->sum[block[self->neighbour[at]]] += self->weight[at];
    preference best = {self->sum[block[item]], JOINING_COST, NP_NONE};
    for (uint32_t at = self->first[item]; at < self->first[item + 1]; at++) {
        uint32_t candidate = block[self->neighbour[at]];
        if (candidate != block[item] && self->sum[candidate] > best.other)
            best = (preference){best.own, self->sum[candidate], candidate};
        self->sum[candidate] = 0;
    }
    return best;
}

/* Returns whether any item moved. Blocks are numbered below the count of items. */
static bool move_items(const graph *self, uint32_t *block)
{
    g_autofree uint32_t *size = g_new0(uint32_t, self->count + 1);
    for (uint32_t item = 0; item < self->count; item++)
        size[block[item]]++;
    g_autofree bool *settled = g_new0(bool, self->count + 1); /* until a neighbour moves */
    uint32_t empty = 0;
    int sweeps = 0;
    for (bool moved = true; moved && sweeps < MAX_SWEEPS; sweeps += moved) {
        moved = false;
        for (uint32_t item = 0; item < self->count; item++) {
            if (settled[item])
                continue;
            settled[item] = true;
            preference best = prefer(self, block, item);
            if (best.other <= best.own || (best.other_block == NP_NONE && size[block[item]] == 1))
                continue;
            while (best.other_block == NP_NONE && size[empty] > 0)
                empty = (empty + 1) % self->count;
            size[block[item]]--;
            block[item] = best.other_block != NP_NONE ? best.other_block : empty;
            size[block[item]]++;
            moved = true;
            for (uint32_t at = self->first[item]; at < self->first[item + 1]; at++)
                settled[self->neighbour[at]] &=
                    (block[self->neighbour[at]] == block[item]) == (self->weight[at] > 0);
        }
    }
    return sweeps > 0;
}

/* Returns how many blocks there are. */
static uint32_t renumber(uint32_t *block, uint32_t count)
{
    g_autofree uint32_t *number = g_new0(uint32_t, count + 1);
    uint32_t blocks = 0;
    for (uint32_t item = 0; item < count; item++) {
        if (number[block[item]] == 0)
            number[block[item]] = ++blocks;
        block[item] = number[block[item]] - 1;
    }
    return blocks;
}

static bool merge_blocks(const GArray *votes, uint32_t *block, uint32_t count)
{
    g_auto(graph) blocks = graph_of(renumber(block, count), votes, block);
    g_autofree uint32_t *merged = np_sets_new(blocks.count);
    bool moved = move_items(&blocks, merged);
    for (uint32_t item = 0; item < count; item++)
        block[item] = merged[block[item]];
    return moved;
}

np_partition *np_cluster_votes(uint32_t count, const GArray *votes)
{
    g_auto(graph) items = graph_of(count, votes, NULL);
    uint32_t *block = np_sets_new(count);
    move_items(&items, block);
    for (int pass = 0; pass < MAX_PASSES && merge_blocks(votes, block, count); pass++)
        move_items(&items, block);

    np_partition *partition = g_new(np_partition, 1);
    *partition = (np_partition){count,
                                renumber(block, count),
                                block,
                                g_new0(uint32_t, count + 1),
                                g_new(float, count + 1),
                                g_new0(float, count + 1)};
    for (uint32_t item = 0; item < count; item++) {
        preference best = prefer(&items, block, item);
        partition->margin[item] = best.own - best.other;
        partition->size[block[item]]++;
    }
    for (guint i = 0; i < votes->len; i++) {
        np_vote vote = g_array_index(votes, np_vote, i);
        if (block[vote.a] == block[vote.b])
            continue;
        *np_pair_map_at(&partition->between, MIN(block[vote.a], block[vote.b]),
                        MAX(block[vote.a], block[vote.b])) += vote.weight;
        partition->against[vote.a] -= vote.weight;
        partition->against[vote.b] -= vote.weight;
    }
    return partition;
}

np_partition *np_partition_expand(const np_partition *partition, const uint32_t *item,
                                  uint32_t count)
{
    np_partition *parts = g_new(np_partition, 1);
    *parts = (np_partition){count,
                            partition->block_count,
                            g_new(uint32_t, count + 1),
                            g_new0(uint32_t, count + 1),
                            g_new(float, count + 1),
                            g_new(float, count + 1),
                            partition->between};
    parts->between.slots =
        g_memdup2(partition->between.slots, partition->between.size * sizeof(np_pair_slot));
    for (uint32_t i = 0; i < count; i++) {
        parts->block[i] = partition->block[item[i]];
        parts->size[parts->block[i]]++;
        parts->margin[i] = partition->size[parts->block[i]] > 1 || count == partition->count
                               ? partition->margin[item[i]]
                               : INFINITY;
        parts->against[i] = partition->against[item[i]];
    }
    return parts;
}

void np_partition_free(np_partition *partition)
{
    if (partition == NULL)
        return;
    g_free(partition->block);
    g_free(partition->size);
    g_free(partition->margin);
    g_free(partition->against);
    np_pair_map_clear(&partition->between);
    g_free(partition);
}

static double log_factorial(uint32_t n)
{
    int sign = 0;
    return lgamma_r(n + 1.0, &sign);
}

double np_partition_cost(const np_partition *partition)
{
    g_autofree uint32_t *of_size = g_new0(uint32_t, partition->count + 1);
    double cost = log_factorial(partition->count);
    for (uint32_t block = 0; block < partition->block_count; block++)
        cost -= log_factorial(partition->size[block]) + log(++of_size[partition->size[block]]);
    return cost;
}
