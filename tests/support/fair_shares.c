/* Progressive filling. All streams rise in step with their weights; the limit that fills first
 * freezes its streams, and the rest rise on. Freezing only raises the level at which another limit
 * fills, so the heap may hold stale levels, which are corrected when they come to the top. */
#include "tests/support/fair_shares.h"

#include <glib.h>
#include <math.h>

typedef struct {
    double left, weight; /* of the streams that still rise */
    uint32_t rising;
    uint32_t first, end; /* its streams, in the list of users */
} limit;

typedef struct {
    double level;
    uint32_t limit;
} entry;

static void sift_down(entry *heap, size_t size, size_t at)
{
    entry moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && heap[child + 1].level < heap[child].level;
        if (heap[child].level >= moved.level)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static uint32_t *list_users(test_stream *streams, size_t count, limit *limits, size_t limit_count)
{
    for (test_stream *stream = streams; stream < streams + count; stream++)
        for (uint32_t i = 0; i < stream->limit_count; i++) {
            limits[stream->limits[i]].rising++;
            limits[stream->limits[i]].weight += stream->weight;
        }
    uint32_t total = 0;
    for (size_t i = 0; i < limit_count; i++) {
        limits[i].first = limits[i].end = total;
        total += limits[i].rising;
    }
    uint32_t *users = g_new0(uint32_t, total + 1);
    for (uint32_t user = 0; user < count; user++) {
        streams[user].gbit = NAN;
        for (uint32_t i = 0; i < streams[user].limit_count; i++)
            users[limits[streams[user].limits[i]].end++] = user;
    }
    return users;
}

static void freeze(test_stream *stream, entry full, limit *limits)
{
    stream->gbit = full.level * stream->weight;
    stream->bottleneck = full.limit;
    for (uint32_t i = 0; i < stream->limit_count; i++) {
        limit *crossed = &limits[stream->limits[i]];
        crossed->left -= stream->gbit;
        crossed->weight -= stream->weight;
        crossed->rising--;
    }
}

void test_share_fairly(test_stream *streams, size_t stream_count, const double *limit_gbit,
                       size_t limit_count)
{
    g_autofree limit *limits = g_new0(limit, limit_count + 1);
    g_autofree uint32_t *users = list_users(streams, stream_count, limits, limit_count);
    g_autofree entry *heap = g_new0(entry, limit_count + 1);
    size_t size = 0;
    for (uint32_t i = 0; i < limit_count; i++) {
        limits[i].left = limit_gbit[i];
        if (limits[i].rising > 0)
            heap[size++] = (entry){limits[i].left / limits[i].weight, i};
    }
    for (size_t i = size / 2; i-- > 0;)
        sift_down(heap, size, i);
    while (size > 0) {
        const limit *top = &limits[heap->limit];
        if (top->rising > 0 && top->left / top->weight > heap->level) {
            heap->level = top->left / top->weight;
        } else {
            for (uint32_t i = top->first; top->rising > 0 && i < top->end; i++)
                if (isnan(streams[users[i]].gbit))
                    freeze(&streams[users[i]], *heap, limits);
            *heap = heap[--size];
        }
        sift_down(heap, size, 0);
    }
}
