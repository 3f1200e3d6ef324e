/* The problem as a table of pairs, for the searches that ignore shared links. */
#include "placer/search/search.h"

void np_scope_places(const np_scope *scope, const uint32_t *order, uint32_t *places)
{
    g_autofree uint32_t *place_of = g_new0(uint32_t, scope->problem->network->host_count);
    for (uint32_t i = 0; i < scope->host_count; i++)
        place_of[scope->hosts[i]] = i;
    for (uint32_t position = 0; position < scope->problem->size; position++)
        places[position] = place_of[order[position]];
}

bool np_problem_is_ring(const np_problem *problem)
{
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++) {
        const np_traffic_phase *phase = &problem->traffic->phases[p];
        if (phase->mesh_count > 0 || problem->base_bytes[p][NP_UP] != problem->peak_bytes[p][NP_UP])
            return false;
        for (size_t i = 0; i < phase->flow_count; i++)
            if (phase->flows[i].to != (phase->flows[i].from + 1) % problem->size)
                return false;
    }
    return true;
}

/* One rail's. NaN is unknown and INFINITY unreachable. */
static double rail_weight(const np_problem *problem, uint32_t from, uint32_t to, uint32_t rail,
                          double bytes, double steps)
{
    uint32_t directed_links[NP_MAX_PATH], count = 0;
    np_pair_cost pair = np_network_route(problem->network, from, to, rail, directed_links, &count);
    if (pair.unreachable || pair.unknown)
        return pair.unreachable ? INFINITY : NAN;
    if (problem->request->objective == NP_OBJECTIVE_SUM)
        return np_network_weight(problem->network, pair, directed_links, count);
    for (uint32_t i = 0; i < count; i++)
        pair.inverse_rate = MAX(pair.inverse_rate, problem->link_inverse_rate[directed_links[i]]);
    return bytes * pair.inverse_rate + steps * pair.delay;
}

np_weights np_pair_weights(const np_scope *scope)
{
    const np_problem *problem = scope->problem;
    size_t count = scope->host_count;
    double bytes = 0, steps = 0, heaviest = 1e-30;
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++) {
        bytes += problem->peak_bytes[p][NP_UP];
        steps += problem->traffic->phases[p].steps;
    }
    float *weights = g_new0(float, count *count);
    for (size_t from = 0; from < count; from++) {
        for (size_t to = 0; to < count; to++) {
            double weight = 0;
            for (uint32_t rail = 0; from != to && rail < problem->traffic->rail_count; rail++)
                weight +=
                    rail_weight(problem, scope->hosts[from], scope->hosts[to], rail, bytes, steps);
            weights[from * count + to] = weight;
            heaviest = isfinite(weight) && weight > heaviest ? weight : heaviest;
        }
    }
    double unknown = 4.0 * problem->size;
    for (size_t i = 0; i < count * count; i++) {
        double penalty = isnan(weights[i]) ? unknown : unknown * problem->size;
        weights[i] = isfinite(weights[i]) ? weights[i] / heaviest : penalty;
    }
    bool symmetric = true;
    for (size_t from = 0; from < count && symmetric; from++)
        for (size_t to = 0; to < from; to++)
            symmetric &= weights[from * count + to] == weights[to * count + from];
    return (np_weights){weights, symmetric};
}
