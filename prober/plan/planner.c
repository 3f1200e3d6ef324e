#include "prober/plan/planner.h"

#include <math.h>

#define FIRST_FLOWS 14 /* on shared processors, before any rate is known */

uint32_t np_planner_rounds(const np_planner *planner, np_round_kind kind, uint32_t depth)
{
    uint32_t count = 0;
    for (uint32_t r = planner->first_round; r < planner->recording->rounds->len; r++) {
        const np_recorded_round *round = np_recording_round(planner->recording, r);
        count += (kind == NP_ROUND_PERMUTATION ? np_round_is_permutation(round->kind)
                                               : round->kind == kind) &&
                 (depth == NP_NONE || round->depth == depth);
    }
    return count;
}

np_draft *np_draft_new(np_planner *planner, np_round_kind kind, uint32_t depth)
{
    const np_tree *tree = planner->fit->tree;
    np_draft *draft = g_new(np_draft, 1);
    *draft = (np_draft){planner,
                        tree,
                        kind,
                        depth,
                        g_array_new(false, false, sizeof(np_probe_flow)),
                        g_array_new(false, false, sizeof(np_probe_ping)),
                        g_new0(double, 2 * (size_t)np_fabric_link_count(tree->fabric) + 1)};
    return draft;
}

void np_draft_free(np_draft *draft)
{
    if (draft == NULL)
        return;
    g_array_unref(draft->flows);
    g_array_unref(draft->pings);
    g_free(draft->load);
    g_free(draft);
}

np_draft *np_draft_unless_empty(np_draft *draft)
{
    if (draft->flows->len > 0 || draft->pings->len > 0)
        return draft;
    np_draft_free(draft);
    return NULL;
}

static np_route route_of(const np_draft *draft, np_port_pair pair)
{
    uint32_t rails = draft->tree->fabric->rail_count;
    g_assert(pair.from / rails != pair.to / rails);
    return (np_route){pair.from / rails, pair.to / rails, pair.from % rails, pair.to % rails};
}

static void charge(np_draft *draft, np_route route, double gbit)
{
    const np_fabric *fabric = draft->tree->fabric;
    uint32_t path[NP_MAX_PATH];
    for (uint32_t k = np_fabric_path(fabric, np_fabric_port(fabric, route.from, route.from_rail),
                                     np_fabric_port(fabric, route.to, route.to_rail), path);
         k-- > 0;)
        draft->load[path[k]] += gbit;
    draft->gbit += gbit;
}

void np_draft_add_flow(np_draft *draft, np_port_pair pair, uint32_t streams, double gbit)
{
    g_assert(gbit > 0);
    np_probe_flow flow = {route_of(draft, pair), streams};
    g_array_append_val(draft->flows, flow);
    charge(draft, flow.route, gbit);
}

void np_draft_drop_flow(np_draft *draft, double gbit)
{
    charge(draft, g_array_index(draft->flows, np_probe_flow, draft->flows->len - 1).route, -gbit);
    g_array_set_size(draft->flows, draft->flows->len - 1);
}

void np_draft_add_ping(np_draft *draft, np_port_pair pair, uint32_t count)
{
    np_probe_ping ping = {route_of(draft, pair), count};
    g_array_append_val(draft->pings, ping);
    if (draft->kind == NP_ROUND_IDLE)
        ++*np_pair_map_at(&draft->planner->pinged, MIN(pair.from, pair.to),
                          MAX(pair.from, pair.to));
}

bool np_draft_affords(const np_draft *draft, double gbit)
{
    const np_planner *planner = draft->planner;
    if (planner->most_gbit == 0)
        return draft->flows->len < FIRST_FLOWS;
    return draft->flows->len == 0 || draft->gbit + gbit <= planner->most_gbit;
}

bool np_draft_ports_are_free(const np_draft *draft, np_port_pair pair)
{
    uint32_t rails = draft->tree->fabric->rail_count;
    return pair.from / rails != pair.to / rails && draft->load[2 * pair.from + NP_UP] == 0 &&
           draft->load[2 * pair.to + NP_DOWN] == 0;
}

bool np_draft_is_clear(const np_draft *draft, np_port_pair pair)
{
    uint32_t path[NP_MAX_PATH];
    uint32_t length = np_fabric_path(draft->tree->fabric, pair.from, pair.to, path);
    for (uint32_t k = 0; k < length; k++)
        if (draft->load[path[k]] > 0 || draft->load[path[k] ^ 1] > 0)
            return false;
    return length > 0 && np_draft_ports_are_free(draft, pair);
}

double np_draft_room(const np_draft *draft, np_port_pair pair, double share, uint32_t except)
{
    uint32_t path[NP_MAX_PATH];
    uint32_t length = np_fabric_path(draft->tree->fabric, pair.from, pair.to, path);
    double room = length > 0 ? INFINITY : -1;
    for (uint32_t k = 0; k < length; k++) {
        double gbit = draft->planner->fit->capacities[path[k]].gbit;
        if (!np_tree_is_port(draft->tree, path[k]) && gbit > 0 && path[k] != except &&
            (except == NP_NONE || !np_tree_in_series(draft->tree, except, path[k])))
            room = fmin(room, share * gbit - draft->load[path[k]]);
    }
    return room;
}

double np_draft_port_gbit(const np_draft *draft, np_port_pair pair)
{
    const np_capacity *capacities = draft->planner->fit->capacities;
    double gbit =
        fmin(capacities[2 * pair.from + NP_UP].gbit, capacities[2 * pair.to + NP_DOWN].gbit);
    return gbit > 0 ? gbit : 1;
}

uint32_t np_draft_draw_port(np_draft *draft, uint32_t node, uint32_t like)
{
    const np_tree *tree = draft->tree;
    uint32_t rails = tree->fabric->rail_count;
    uint32_t port = tree->order[tree->nodes[node].first +
                                np_random_below(&draft->planner->random, tree->nodes[node].count)];
    uint32_t on_rail = port - port % rails + like % rails;
    return np_tree_holds(tree, node, on_rail) ? on_rail : port;
}
