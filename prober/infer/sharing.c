/* Max-min fair shares, by progressive filling. Each stream takes one member of each hashed link. A
 * member's fair share is what is left of it over its streams that are still rising, and it stops
 * them all there, unless one of them is due to stop sooner elsewhere. */
#include "prober/infer/sharing.h"

#include <math.h>

#define SAME_SHARE 1.005 /* nearly equal members stop in one pass, which saves most passes */

typedef struct {
    uint32_t flow, first_hop, hops;
    uint32_t count; /* streams that cross no hashed link move as one */
    double share;
} stream;

typedef struct {
    double left, rising, share;
    bool waits;
} member;

typedef struct {
    GArray *streams, *hops, *members;
} network;

static uint32_t width_of(const np_fabric *fabric, uint32_t link)
{
    return MAX(np_fabric_link(fabric, link / 2)->members, 1);
}

/* `first` has each directed link's first member, counted from 1, once a flow has crossed it. */
static void add_flow(network *self, const np_fabric *fabric, const np_recorded_round *round,
                     uint32_t index, uint32_t *first, np_random *random)
{
    const np_recorded_flow *flow = &round->flows[index];
    uint32_t path[NP_MAX_PATH];
    uint32_t length = np_fabric_path(fabric, flow->from, flow->to, path);
    uint32_t depth[NP_MAX_PATH] = {0};
    bool hashed = false;
    for (uint32_t k = 0; k < length; k++) {
        for (uint32_t at = np_fabric_link(fabric, path[k] / 2)->parent; at != NP_NONE; depth[k]++)
            at = fabric->switches[at].uplink.parent;
        uint32_t width = width_of(fabric, path[k]);
        member fresh = {fmax(np_fabric_directed_link_gbit(fabric, path[k]), 0) / width};
        hashed |= width > 1;
        if (first[path[k]] != 0)
            continue;
        first[path[k]] = self->members->len + 1;
        for (uint32_t i = 0; i < width; i++)
            g_array_append_val(self->members, fresh);
    }
    uint32_t streams = MAX(flow->streams, 1);
    for (uint32_t i = 0; length > 0 && i < (hashed ? streams : 1); i++) {
        stream added = {index, self->hops->len, length, hashed ? 1 : streams};
        g_array_append_val(self->streams, added);

        /* The member on the way up leads to one switch, and so decides the one on the way down. */
        uint64_t tuple = np_random_next(random);
        for (uint32_t k = 0; k < length; k++) {
            np_random hash = np_random_seeded(tuple, depth[k]);
            uint32_t hop = first[path[k]] - 1 + np_random_below(&hash, width_of(fabric, path[k]));
            g_array_append_val(self->hops, hop);
            g_array_index(self->members, member, hop).rising += added.count;
        }
    }
}

static member *hop_of(const network *self, const stream *one, uint32_t k)
{
    return &g_array_index(self->members, member,
                          g_array_index(self->hops, uint32_t, one->first_hop + k));
}

static void find_shares(network *self, double stream_gbit)
{
    for (guint i = 0; i < self->members->len; i++) {
        member *one = &g_array_index(self->members, member, i);
        *one = (member){one->left, one->rising, MAX(one->left, 0) / MAX(one->rising, 1)};
    }
    for (guint i = 0; i < self->streams->len; i++) {
        stream *one = &g_array_index(self->streams, stream, i);
        one->share = stream_gbit;
        for (uint32_t k = 0; k < one->hops; k++)
            one->share = MIN(one->share, hop_of(self, one, k)->share);
        for (uint32_t k = 0; k < one->hops; k++)
            hop_of(self, one, k)->waits |= hop_of(self, one, k)->share > SAME_SHARE * one->share;
    }
}

static void stop_streams(network *self, double stream_gbit, double *gbit)
{
    guint rising = 0;
    for (guint i = 0; i < self->streams->len; i++) {
        stream one = g_array_index(self->streams, stream, i);
        bool stops = one.share == stream_gbit;
        for (uint32_t k = 0; k < one.hops; k++)
            stops |= !hop_of(self, &one, k)->waits;
        if (!stops) {
            g_array_index(self->streams, stream, rising++) = one;
            continue;
        }
        gbit[one.flow] += one.count * one.share;
        for (uint32_t k = 0; k < one.hops; k++) {
            hop_of(self, &one, k)->left -= one.count * one.share;
            hop_of(self, &one, k)->rising -= one.count;
        }
    }
    g_assert(rising < self->streams->len);
    g_array_set_size(self->streams, rising);
}

void np_predict_rates(const np_fabric *fabric, double stream_gbit, const np_recorded_round *round,
                      np_random *random, double *gbit)
{
    g_autoptr(GArray) streams = g_array_new(false, false, sizeof(stream));
    g_autoptr(GArray) hops = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) members = g_array_new(false, false, sizeof(member));
    g_autofree uint32_t *first = g_new0(uint32_t, 2 * (size_t)np_fabric_link_count(fabric));
    network self = {streams, hops, members};
    for (uint32_t i = 0; i < round->flow_count; i++) {
        gbit[i] = 0;
        add_flow(&self, fabric, round, i, first, random);
    }
    while (streams->len > 0) {
        find_shares(&self, stream_gbit);
        stop_streams(&self, stream_gbit, gbit);
    }
}

double np_lone_gbit(const np_fabric *fabric, uint32_t from, uint32_t to)
{
    uint32_t path[NP_MAX_PATH];
    double gbit = NAN;
    for (uint32_t k = np_fabric_path(fabric, from, to, path); k-- > 0;)
        gbit = fmin(gbit, np_fabric_directed_link_gbit(fabric, path[k]));
    return gbit;
}
