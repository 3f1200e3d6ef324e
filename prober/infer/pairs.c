#include "prober/infer/pairs.h"

#include "prober/infer/sharing.h"
#include <math.h>

#define RETESTS 2 /* that must fall short in a row */

/* For each flow, whether no other flow of its round took a link in the same direction. */
static void mark_unshared(const np_fabric *fabric, const np_recorded_round *round, bool *unshared)
{
    g_autofree uint8_t *users = g_new0(uint8_t, 2 * (size_t)np_fabric_link_count(fabric));
    uint32_t path[NP_MAX_PATH];
    EACH_FLOW (flow, round)
        for (uint32_t k = np_fabric_path(fabric, flow->from, flow->to, path); k-- > 0;)
            users[path[k]] += users[path[k]] < 2;
    EACH_FLOW (flow, round) {
        uint32_t length = np_fabric_path(fabric, flow->from, flow->to, path);
        bool own = length > 0;
        for (uint32_t k = 0; k < length; k++)
            own &= users[path[k]] == 1;
        *unshared++ = own;
    }
}

static double share_of_lone(const np_fit *fit, const np_recorded_flow *flow)
{
    return flow->gbit / np_lone_gbit(fit->tree->fabric, flow->from, flow->to);
}

/* A pair's entry is 1 while it is doubted, and one more for each retest that fell short. */
static void note_round(const np_fit *fit, const np_recorded_round *round, np_pair_map *shortfalls)
{
    const np_fabric *fabric = fit->tree->fabric;
    EACH_PING (ping, round)
        if (round->kind == NP_ROUND_IDLE && isnan(ping->p50_us) &&
            np_lone_gbit(fabric, ping->from, ping->to) > 0 &&
            np_pair_map_find(shortfalls, ping->from, ping->to) == NULL)
            *np_pair_map_at(shortfalls, ping->from, ping->to) = 1;
    if (round->flow_count == 0 || round->kind == NP_ROUND_SATURATION)
        return;
    g_autofree bool *unshared = g_new(bool, round->flow_count);
    mark_unshared(fabric, round, unshared);
    EACH_FLOW (flow, round) {
        float *entry = np_pair_map_find(shortfalls, flow->from, flow->to);
        bool had_room = unshared[flow - round->flows] || round->kind == NP_ROUND_JOB;
        if (share_of_lone(fit, flow) >= NP_SLOW_SHARE && entry != NULL)
            *entry = 0;
        if (share_of_lone(fit, flow) >= NP_SLOW_SHARE || !had_room ||
            (flow->flags & NP_SAMPLE_CPU_BOUND) || flow->streams != fit->recording->streams)
            continue;
        entry = np_pair_map_at(shortfalls, flow->from, flow->to);
        *entry = fmaxf(*entry, 1) + (float)(round->kind == NP_ROUND_PAIRS);
    }
}

static int by_ports(const void *first, const void *second)
{
    const np_port_pair *a = first;
    const np_port_pair *b = second;
    return a->from != b->from ? (int)a->from - (int)b->from : (int)a->to - (int)b->to;
}

void np_pairs_infer(np_fit *fit)
{
    g_auto(np_pair_map) shortfalls = {0};
    for (uint32_t r = 0; r < fit->recording->rounds->len; r++)
        note_round(fit, np_recording_round(fit->recording, r), &shortfalls);
    g_array_set_size(fit->doubted_pairs, 0);
    g_array_set_size(fit->slow_pairs, 0);
    for (size_t i = 0; i < shortfalls.size; i++) {
        const np_pair_slot *slot = &shortfalls.slots[i];
        np_port_pair pair = {slot->a - 1, slot->b};
        if (slot->value > 0 && np_lone_gbit(fit->tree->fabric, pair.from, pair.to) > 0)
            g_array_append_val(slot->value > RETESTS ? fit->slow_pairs : fit->doubted_pairs, pair);
    }
    g_array_sort(fit->slow_pairs, by_ports);
}

static bool stands_for_its_pair(const np_fit *fit, const np_recorded_round *round,
                                const np_recorded_flow *flow)
{
    if (flow->streams != fit->recording->streams)
        return round->kind == NP_ROUND_ONE_STREAM && flow->gbit > 0;
    double share = share_of_lone(fit, flow);
    if (g_array_binary_search(fit->slow_pairs, &(np_port_pair){flow->from, flow->to}, by_ports,
                              NULL))
        return round->kind == NP_ROUND_PAIRS && !(share >= NP_SLOW_SHARE);
    return round->kind == NP_ROUND_PAIRS ? share >= NP_SLOW_SHARE
                                         : fabs(share - 1) <= fit->usual.tolerance;
}

bool *np_pairs_alone(const np_fit *fit)
{
    size_t count = 0;
    for (uint32_t r = 0; r < fit->recording->rounds->len; r++)
        count += np_recording_round(fit->recording, r)->flow_count;
    bool *alone = g_new0(bool, count + 1);
    bool *next = alone;
    for (uint32_t r = 0; r < fit->recording->rounds->len; r++) {
        const np_recorded_round *round = np_recording_round(fit->recording, r);
        mark_unshared(fit->tree->fabric, round, next);
        EACH_FLOW (flow, round) {
            *next = *next && stands_for_its_pair(fit, round, flow);
            next++;
        }
    }
    return alone;
}
