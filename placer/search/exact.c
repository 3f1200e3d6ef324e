/* Branch and bound: positions get hosts one by one. Loads only grow on the way down, so the cost of
 * the flows so far, or each phase's floor if that is more, bounds every completion. It looks for
 * the least plain cost; the incumbent may keep an order that the searches prefer to that one. */
#include "placer/search/search.h"
#include <string.h>

typedef struct {
    double seconds, delay;
} phase_so_far;

typedef struct {
    np_incumbent *best;
    const np_scope *scope;
    const np_problem *problem;
    uint32_t phases, directed_links;
    bool turns; /* a ring that costs the same wherever it starts */
    uint32_t *order;
    bool *used;     /* by place in the scope */
    uint32_t *twin; /* by place: an earlier host that is just like it, or NP_NONE */
    double *load;
    phase_so_far *so_far; /* by depth and phase */
    double work;          /* left */
    np_score least;       /* with the least plain cost so far as its cost */
} tree_walk;

static bool are_twins(const np_scope *scope, uint32_t a, uint32_t b)
{
    const np_network *network = scope->problem->network;
    const double *inverse_rate = scope->problem->link_inverse_rate;
    if (network->pair_inverse_rate != NULL || network->pair_delay != NULL ||
        network->odd_pairs != NULL || scope->rules->required[a] || scope->rules->required[b])
        return false;
    for (uint32_t rail = 0; rail < network->fabric->rail_count; rail++) {
        uint32_t x = np_fabric_port(network->fabric, a, rail);
        uint32_t y = np_fabric_port(network->fabric, b, rail);
        if (network->above[x] != network->above[y] ||
            (network->link_delay != NULL && network->link_delay[x] != network->link_delay[y]))
            return false;
        for (np_direction way = NP_UP; way <= NP_DOWN; way++)
            if (inverse_rate[2 * x + way] != inverse_rate[2 * y + way] ||
                network->link_inverse_rate[2 * x + way] != network->link_inverse_rate[2 * y + way])
                return false;
    }
    return true;
}

/* Adds the flows between a position and those before it, or with a sign of -1 takes their loads
 * away again. The score's cost gathers the sum objective. */
static void shift_flows(tree_walk *w, uint32_t position, double sign, np_score *score)
{
    const np_problem *problem = w->problem;
    for (size_t e = problem->edge_start[position]; e < problem->edge_start[position + 1]; e++) {
        const np_edge *edge = &problem->edges[e];
        if (edge->other > position)
            continue;
        uint32_t own = w->order[position], other = w->order[edge->other];
        uint32_t directed_links[NP_MAX_PATH], count = 0;
        bool out = edge->kind == NP_EDGE_OUT;
        np_pair_cost pair = np_network_route(problem->network, out ? own : other, out ? other : own,
                                             edge->rail, directed_links, &count);
        phase_so_far *phase = &w->so_far[(position + 1) * w->phases + edge->phase];
        for (uint32_t i = 0; i < count; i++) {
            double *load = &w->load[(size_t)edge->phase * w->directed_links + directed_links[i]];
            *load += sign * edge->bytes;
            phase->seconds = fmax(phase->seconds,
                                  np_least_seconds(problem, edge->phase, directed_links[i], *load));
        }
        phase->seconds = MAX(phase->seconds, edge->bytes * pair.inverse_rate);
        phase->delay = MAX(phase->delay, pair.delay);
        score->unreachable += pair.unreachable;
        score->unknown += pair.unknown;
        score->cost +=
            edge->bytes * np_network_weight(problem->network, pair, directed_links, count);
        w->work -= 25 + 5 * count;
    }
}

static bool is_promising(const tree_walk *w, uint32_t depth, np_score score)
{
    if (w->problem->request->objective == NP_OBJECTIVE_TIME) {
        const phase_so_far *phases = &w->so_far[depth * w->phases];
        score.cost = 0;
        for (uint32_t p = 0; p < w->phases; p++)
            score.cost += np_phase_cost(w->problem, p,
                                        phases[p].seconds +
                                            w->problem->traffic->phases[p].steps * phases[p].delay);
    }
    return np_score_beats(score, w->least);
}

static bool may_take(const tree_walk *w, uint32_t position, uint32_t place, uint32_t owed)
{
    const np_rules *rules = w->scope->rules;
    uint32_t host = w->scope->hosts[place];
    if (w->used[place] || (w->twin[place] != NP_NONE && !w->used[w->twin[place]]))
        return false;
    if (rules->pinned[position] != NP_NONE)
        return rules->pinned[position] == host;
    if (!rules->required[host])
        return owed < w->problem->size - position;
    for (uint32_t later = position; later < w->problem->size; later++)
        if (rules->pinned[later] == host)
            return false;
    return true;
}

/* `owed` counts the required hosts that are still to be used. */
static void descend(tree_walk *w, uint32_t position, uint32_t first, uint32_t owed, np_score score)
{
    if (position == w->problem->size) {
        np_score whole = np_score_plain(np_problem_score(w->problem, w->order));
        w->least = np_score_beats(whole, w->least) ? whole : w->least;
        np_incumbent_offer(w->best, w->order);
        w->work -= 2000 + 60.0 * (double)w->problem->edge_start[position];
        return;
    }
    w->work -= 2.0 * w->scope->host_count;
    for (uint32_t place = first; place < w->scope->host_count && w->work > 0; place++) {
        if (!may_take(w, position, place, owed))
            continue;
        uint32_t host = w->order[position] = w->scope->hosts[place];
        np_score deeper = score;
        phase_so_far *here = &w->so_far[position * w->phases];
        memcpy(here + w->phases, here, w->phases * sizeof *here);
        shift_flows(w, position, 1, &deeper);
        w->used[place] = true;
        if (is_promising(w, position + 1, deeper))
            descend(w, position + 1, w->turns && position == 0 ? place : first,
                    owed - w->scope->rules->required[host], deeper);
        w->used[place] = false;
        shift_flows(w, position, -1, &deeper);
    }
}

void np_solve_exactly(np_incumbent *best, double work)
{
    const np_scope *scope = best->scope;
    const np_problem *problem = scope->problem;
    if (np_rules_zones(scope->rules) != NULL)
        return;
    uint32_t phases = problem->traffic->phase_count,
             directed_links = 2 * problem->network->link_count;
    g_autofree uint32_t *order = g_new0(uint32_t, problem->size);
    g_autofree bool *used = g_new0(bool, scope->host_count);
    g_autofree uint32_t *twin = g_new(uint32_t, scope->host_count);
    g_autofree double *load = g_new0(double, (size_t)phases *directed_links);
    g_autofree double *floors = g_new0(double, phases);
    g_autofree phase_so_far *so_far = g_new0(phase_so_far, (problem->size + 1) * phases);
    np_lower_bound(scope, floors);
    for (uint32_t p = 0; p < phases; p++)
        so_far[p].seconds = floors[p];
    for (uint32_t place = 0; place < scope->host_count; place++)
        twin[place] = place > 0 && are_twins(scope, scope->hosts[place - 1], scope->hosts[place])
                          ? place - 1
                          : NP_NONE;
    bool turns = scope->rules->required_count == 0 && problem->traffic->rail_count == 1 &&
                 np_problem_is_ring(problem);
    tree_walk w = {best,
                   scope,
                   problem,
                   phases,
                   directed_links,
                   turns,
                   order,
                   used,
                   twin,
                   load,
                   so_far,
                   work,
                   np_score_plain(best->score)};
    descend(&w, 0, 0, scope->rules->required_count, (np_score){0});
    if (w.work > 0) {
        best->bound = w.least.cost;
        best->proved = true;
    }
}
