/* Costs that no order can beat. */
#include "base/sets.h"
#include "base/statistics.h"
#include "placer/search/search.h"

static double port_inverse_rate(const np_problem *problem, uint32_t host, np_direction way)
{
    const np_fabric *fabric = problem->network->fabric;
    double best = INFINITY;
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++)
        best = MIN(best, problem->link_inverse_rate[2 * np_fabric_port(fabric, host, rail) + way]);
    return best;
}

static double least_in_row(const np_scope *scope, const float *table, uint32_t host, double worst)
{
    const float *row = table + (size_t)host * scope->problem->network->host_count;
    for (uint32_t i = 0; i < scope->host_count; i++)
        worst = row[scope->hosts[i]] < worst ? row[scope->hosts[i]] : worst;
    return worst;
}

/* The least of the hosts' values, and one that some host of any order reaches. Sorts them. */
static void least_and_needed(const np_scope *scope, double *values, double out[2])
{
    double least = INFINITY, most = 0, required = 0;
    for (uint32_t i = 0; i < scope->host_count; i++) {
        least = MIN(least, values[i]);
        most = MAX(most, values[i]);
        if (scope->rules->required[scope->hosts[i]])
            required = MAX(required, values[i]);
    }
    if (least < most)
        np_sort(values, scope->host_count);
    out[0] = least;
    out[1] = MAX(values[scope->problem->size - 1], required);
}

static double least_delay_from(const np_scope *scope, uint32_t host)
{
    const np_network *network = scope->problem->network;
    if (network->pair_delay != NULL)
        return least_in_row(scope, network->pair_delay, host, network->worst_delay);
    double least = network->link_delay != NULL ? INFINITY : 0;
    for (uint32_t rail = 0; network->link_delay != NULL && rail < network->fabric->rail_count;
         rail++)
        least = fmin(least, network->link_delay[np_fabric_port(network->fabric, host, rail)]);
    return least;
}

/* Returns the size of the joined set, which its lowest item stands for. */
static uint32_t join_sets(uint32_t *parent, uint32_t *sizes, uint32_t a, uint32_t b)
{
    a = np_sets_find(parent, a);
    b = np_sets_find(parent, b);
    parent[MAX(a, b)] = MIN(a, b);
    return sizes[MIN(a, b)] += a != b ? sizes[MAX(a, b)] : 0;
}

np_components np_components_of(const np_problem *problem, const np_traffic_phase *phase)
{
    np_components components = {np_sets_new(problem->size), problem->size, 0, INFINITY};
    g_autofree uint32_t *sizes = g_new0(uint32_t, problem->size);
    for (uint32_t position = 0; position < problem->size; position++)
        sizes[position] = 1;
    for (size_t i = 0; i < phase->flow_count; i++) {
        join_sets(components.first, sizes, phase->flows[i].from, phase->flows[i].to);
        components.lightest = MIN(components.lightest, phase->flows[i].bytes);
    }
    for (const np_mesh *mesh = phase->meshes; mesh < phase->meshes + phase->mesh_count; mesh++) {
        for (uint32_t i = 1; i < mesh->count; i++)
            join_sets(components.first, sizes, mesh->positions[0], mesh->positions[i]);
        components.lightest = MIN(components.lightest, (mesh->count - 1) * mesh->bytes);
    }
    for (uint32_t position = 0; position < problem->size; position++) {
        uint32_t first = components.first[position] = np_sets_find(components.first, position);
        components.smallest = MIN(components.smallest, sizes[first]);
        components.largest = MAX(components.largest, sizes[first]);
    }
    return components;
}

static double uplink_inverse_rate(const np_problem *problem, uint32_t number)
{
    const double *inverse_rate =
        &problem->link_inverse_rate[2 * (problem->network->port_count + number)];
    return MIN(inverse_rate[NP_UP], inverse_rate[NP_DOWN]);
}

static int faster_first(const void *a, const void *b, void *problem)
{
    double x = uplink_inverse_rate(problem, *(const uint32_t *)a),
           y = uplink_inverse_rate(problem, *(const uint32_t *)b);
    return (x > y) - (x < y);
}

/* At k: the inverse rate of the slowest uplink among any k hosts, at best. Switches are joined from
 * the fastest uplink down, until their hosts are enough. Free with g_free. */
static double *joining_inverse_rates(const np_scope *scope)
{
    const np_problem *problem = scope->problem;
    const np_fabric *fabric = problem->network->fabric;
    double *inverse_rates = g_new0(double, problem->size + 1);
    if (fabric->rail_count > 1)
        return inverse_rates;
    g_autofree uint32_t *parent = np_sets_new(fabric->switch_count);
    g_autofree uint32_t *by_inverse_rate = np_sets_new(fabric->switch_count);
    g_autofree uint32_t *sizes = g_new0(uint32_t, fabric->switch_count);
    uint32_t reached = 0;
    for (uint32_t i = 0; i < scope->host_count; i++) {
        uint32_t above = fabric->ports[scope->hosts[i]].parent;
        if (above == NP_NONE)
            return inverse_rates;
        sizes[above]++;
        reached = MAX(reached, sizes[above]);
    }
    g_qsort_with_data(by_inverse_rate, (int)fabric->switch_count, sizeof *by_inverse_rate,
                      faster_first, (void *)problem);
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        uint32_t above = fabric->switches[by_inverse_rate[i]].uplink.parent;
        uint32_t size = above != NP_NONE ? join_sets(parent, sizes, above, by_inverse_rate[i]) : 0;
        while (reached < MIN(size, problem->size))
            inverse_rates[++reached] = uplink_inverse_rate(problem, by_inverse_rate[i]);
    }
    return inverse_rates;
}

static double time_bound(const np_scope *scope, double *floors)
{
    const np_problem *problem = scope->problem;
    g_autofree double *values = g_new0(double, scope->host_count);
    double inverse_rate[2][2], delay[2];
    for (np_direction way = NP_UP; way <= NP_DOWN; way++) {
        for (uint32_t i = 0; i < scope->host_count; i++)
            values[i] = port_inverse_rate(problem, scope->hosts[i], way);
        least_and_needed(scope, values, inverse_rate[way]);
    }
    for (uint32_t i = 0; i < scope->host_count; i++)
        values[i] = least_delay_from(scope, scope->hosts[i]);
    least_and_needed(scope, values, delay);

    g_autofree double *joining = joining_inverse_rates(scope);
    double bound = 0;
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++) {
        np_components components = np_components_of(problem, &problem->traffic->phases[p]);
        double floor = components.lightest * joining[components.largest];
        g_free(components.first);
        for (np_direction way = NP_UP; way <= NP_DOWN; way++)
            floor = fmax(floor, fmax(problem->peak_bytes[p][way] * inverse_rate[way][0],
                                     problem->base_bytes[p][way] * inverse_rate[way][1]));
        if (floors != NULL)
            floors[p] = floor;
        bool all_send = problem->base_bytes[p][NP_UP] > 0;
        bound +=
            np_phase_cost(problem, p, floor + problem->traffic->phases[p].steps * delay[all_send]);
    }
    return bound;
}

static double least_weight_from(const np_scope *scope, uint32_t host)
{
    const np_network *network = scope->problem->network;
    if (network->has_latency && !network->has_bandwidth)
        return least_delay_from(scope, host);
    if (network->pair_inverse_rate != NULL)
        return least_in_row(scope, network->pair_inverse_rate, host, network->worst_inverse_rate);
    double best = INFINITY;
    for (uint32_t rail = 0; rail < network->fabric->rail_count; rail++)
        best =
            fmin(best, network->link_inverse_rate[2 * np_fabric_port(network->fabric, host, rail)]);
    return best;
}

static double bytes_sent(const np_problem *problem, const np_edge *edge)
{
    if (edge->kind == NP_EDGE_MESH)
        return edge->bytes * (problem->traffic->phases[edge->phase].meshes[edge->other].count - 1);
    return edge->kind == NP_EDGE_OUT ? edge->bytes : 0;
}

/* At best the positions that send most sit on the hosts with the lightest edges. */
static double sum_bound(const np_scope *scope)
{
    const np_problem *problem = scope->problem;
    g_autofree double *weights = g_new0(double, scope->host_count);
    g_autofree double *sent = g_new0(double, problem->size);
    for (uint32_t i = 0; i < scope->host_count; i++)
        weights[i] = least_weight_from(scope, scope->hosts[i]);
    for (uint32_t position = 0; position < problem->size; position++)
        for (size_t e = problem->edge_start[position]; e < problem->edge_start[position + 1]; e++)
            sent[position] += bytes_sent(problem, &problem->edges[e]);
    np_sort(weights, scope->host_count);
    np_sort(sent, problem->size);
    double bound = 0;
    for (uint32_t i = 0; i < problem->size; i++)
        bound += weights[i] * sent[problem->size - 1 - i];
    return bound;
}

double np_lower_bound(const np_scope *scope, double *floors)
{
    if (scope->problem->request->objective == NP_OBJECTIVE_TIME)
        return time_bound(scope, floors);
    if (floors != NULL)
        time_bound(scope, floors);
    return sum_bound(scope);
}
