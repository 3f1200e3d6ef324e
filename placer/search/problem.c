#include "placer/search/problem.h"

#include <string.h>

#define SIGNIFICANT_BITS 30

/* A link's rate is certain to hold a job back. Its collisions are not: the job may open more
 * streams than it says, and a link whose members nobody knows may spray. So searches also weigh the
 * step on balanced links, the more the less is known. Collisions about double a step, so at two
 * thirds a percent of either counts alike. Against a stated rate they only decide near ties. */
static const double balanced_weights[] = {
    [NP_HASHING_PRESUMED] = 0.86,
    [NP_HASHING_UNDECIDED] = 2 / 3.0,
    [NP_HASHING_KNOWN] = 1 / 3.0,
};

/* A mesh is priced on its links and on the few pairs that those do not explain. Where such pairs
 * are many, or under the sum, listed flows are quicker to move, until there are too many to list.
 */
static uint32_t smallest_mesh(const np_network *network, const np_place_request *request)
{
    if (!network->is_tree || request->job->host_count <= 32)
        return NP_NONE;
    if (request->objective == NP_OBJECTIVE_SUM)
        return network->has_bandwidth ? NP_MAX_ASSIGNED_HOSTS + 1 : NP_NONE;
    if (network->odd_count > network->host_count)
        return NP_MAX_ASSIGNED_HOSTS + 1;
    return network->has_latency ? 65 : 8;
}

/* Whole multiples of a power of two add and subtract exactly, so incremental loads never drift. */
static void round_bytes(np_traffic_phase *phase)
{
    double most = 0;
    for (size_t i = 0; i < phase->flow_count; i++)
        most = MAX(most, phase->flows[i].bytes);
    for (size_t i = 0; i < phase->mesh_count; i++)
        most = MAX(most, phase->meshes[i].bytes);
    double unit = ldexp(1, MAX(ilogb(most) - SIGNIFICANT_BITS, -1000));
    for (size_t i = 0; i < phase->flow_count; i++)
        phase->flows[i].bytes = ceil(phase->flows[i].bytes / unit) * unit;
    for (size_t i = 0; i < phase->mesh_count; i++)
        phase->meshes[i].bytes = ceil(phase->meshes[i].bytes / unit) * unit;
    phase->stream_bytes = fmax(ceil(phase->stream_bytes / unit), 1) * unit;
}

static double bytes_of(const np_traffic_phase *phase)
{
    double bytes = 0;
    for (size_t i = 0; i < phase->flow_count; i++)
        bytes += phase->flows[i].bytes;
    for (const np_mesh *mesh = phase->meshes; mesh < phase->meshes + phase->mesh_count; mesh++)
        bytes += mesh->bytes * mesh->count * (mesh->count - 1);
    return bytes;
}

static void put_edge(np_problem *problem, size_t *next, uint32_t position, np_edge edge)
{
    if (problem->edges != NULL)
        problem->edges[next[position]] = edge;
    next[position]++;
}

/* Only counts, until there is room for the edges. */
static void put_edges(np_problem *problem, size_t *next)
{
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++) {
        const np_traffic_phase *phase = &problem->traffic->phases[p];
        for (size_t i = 0; i < phase->flow_count; i++) {
            np_job_flow flow = phase->flows[i];
            put_edge(problem, next, flow.from,
                     (np_edge){flow.to, p, flow.rail, NP_EDGE_OUT, flow.bytes});
            put_edge(problem, next, flow.to,
                     (np_edge){flow.from, p, flow.rail, NP_EDGE_IN, flow.bytes});
        }
        for (uint32_t i = 0; i < phase->mesh_count; i++) {
            const np_mesh *mesh = &phase->meshes[i];
            for (uint32_t m = 0; m < mesh->count; m++)
                put_edge(problem, next, mesh->positions[m],
                         (np_edge){i, p, mesh->rail, NP_EDGE_MESH, mesh->bytes});
        }
    }
}

static void list_edges(np_problem *problem)
{
    problem->edge_start = g_new0(size_t, problem->size + 1);
    put_edges(problem, problem->edge_start + 1);
    for (uint32_t i = 0; i < problem->size; i++)
        problem->edge_start[i + 1] += problem->edge_start[i];
    g_autofree size_t *next = g_memdup2(problem->edge_start, problem->size * sizeof(size_t));
    problem->edges = g_new(np_edge, problem->edge_start[problem->size] + 1);
    put_edges(problem, next);
}

/* Moves `edge` past the position's edges of one phase, and gives its fullest port each way. */
static void fullest_port(const np_problem *problem, uint32_t phase, const np_edge **edge,
                         const np_edge *end, double fullest[2])
{
    double bytes[NP_MAX_RAILS][2];
    memset(bytes, 0, problem->traffic->rail_count * sizeof *bytes);
    for (; *edge < end && (*edge)->phase == phase; ++*edge) {
        double *port = bytes[(*edge)->rail];
        if ((*edge)->kind == NP_EDGE_MESH) {
            uint32_t others = problem->traffic->phases[phase].meshes[(*edge)->other].count - 1;
            port[NP_UP] += others * (*edge)->bytes;
            port[NP_DOWN] += others * (*edge)->bytes;
        } else {
            port[(*edge)->kind == NP_EDGE_OUT ? NP_UP : NP_DOWN] += (*edge)->bytes;
        }
        fullest[NP_UP] = MAX(fullest[NP_UP], port[NP_UP]);
        fullest[NP_DOWN] = MAX(fullest[NP_DOWN], port[NP_DOWN]);
    }
}

static void measure_ports(np_problem *problem)
{
    uint32_t phases = problem->traffic->phase_count;
    problem->peak_bytes = g_malloc0_n(phases + 1, sizeof *problem->peak_bytes);
    problem->base_bytes = g_malloc0_n(phases + 1, sizeof *problem->base_bytes);
    for (uint32_t position = 0; position < problem->size; position++) {
        const np_edge *edge = problem->edges + problem->edge_start[position];
        const np_edge *end = problem->edges + problem->edge_start[position + 1];
        for (uint32_t p = 0; p < phases; p++) {
            double fullest[2] = {0, 0};
            fullest_port(problem, p, &edge, end, fullest);
            for (np_direction way = NP_UP; way <= NP_DOWN; way++) {
                double *base = &problem->base_bytes[p][way];
                *base = position == 0 ? fullest[way] : MIN(*base, fullest[way]);
                problem->peak_bytes[p][way] = MAX(problem->peak_bytes[p][way], fullest[way]);
            }
        }
    }
}

/* Of any phase, on all ports together. */
static double most_streams(const np_problem *problem)
{
    double most = 0;
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++)
        most = fmax(most, problem->peak_bytes[p][NP_UP] / problem->traffic->phases[p].stream_bytes);
    return most * problem->size * problem->traffic->rail_count;
}

static const np_hashed_class *find_class(np_problem *problem, uint32_t members, uint32_t level,
                                         uint32_t level_uplinks)
{
    for (guint i = 0; i < problem->classes->len; i++) {
        const np_hashed_class *known = problem->classes->pdata[i];
        if (known->members == members && known->level == level)
            return known;
    }
    double directed_links =
        2 * fmax((double)level_uplinks * problem->size / problem->network->host_count, 1);
    double streams = most_streams(problem);
    np_hashed_class *hashed = g_new(np_hashed_class, 1);
    *hashed = (np_hashed_class){
        members, level, np_collision_curves_get(problem->network->curves, members, 1, 0, streams),
        np_collision_curves_get(problem->network->curves, members, directed_links,
                                problem->balanced_weight, streams)};
    g_ptr_array_add(problem->classes, hashed);
    return hashed;
}

static void classify_uplinks(np_problem *problem)
{
    const np_network *network = problem->network;
    const uint32_t *members = network->members + network->port_count;
    uint32_t count = network->fabric->switch_count, uplinks[NP_MAX_DEPTH + 1] = {0};
    problem->classes = g_ptr_array_new_with_free_func(g_free);
    problem->class_of = g_new0(const np_hashed_class *, count);
    for (uint32_t i = 0; i < count; i++)
        uplinks[network->levels[i]] += members[i] > 1;
    problem->balanced_weight = balanced_weights[network->hashing];
    for (uint32_t i = 0; i < count; i++)
        if (members[i] > 1)
            problem->class_of[i] =
                find_class(problem, members[i], network->levels[i], uplinks[network->levels[i]]);
}

np_status np_problem_new(const np_network *network, const np_place_request *request,
                         np_problem **out, np_error *err)
{
    g_autoptr(np_problem) problem = g_new0(np_problem, 1);
    problem->network = network;
    problem->request = request;
    problem->size = request->job->host_count;
    NP_TRY(np_traffic_new(request->job, network->fabric->rail_count,
                          smallest_mesh(network, request), &problem->traffic, err));
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++) {
        round_bytes(&problem->traffic->phases[p]);
        problem->total_bytes += bytes_of(&problem->traffic->phases[p]);
    }
    list_edges(problem);
    measure_ports(problem);
    classify_uplinks(problem);

    /* Flows share a link fairly, so others who would fill it leave half of it. */
    problem->link_inverse_rate =
        g_memdup2(network->link_inverse_rate, 2 * network->link_count * sizeof(double));
    for (uint32_t directed_link = 0;
         request->others_gbit && directed_link < np_network_directed_link_count(network);
         directed_link++)
        if (request->others_gbit[directed_link] > 0)
            problem->link_inverse_rate[directed_link] *=
                1 + network->link_inverse_rate[directed_link] /
                        np_inverse_rate(request->others_gbit[directed_link]);
    *out = g_steal_pointer(&problem);
    return NP_OK;
}

void np_problem_free(np_problem *problem)
{
    if (problem == NULL)
        return;
    np_traffic_free(problem->traffic);
    g_free(problem->link_inverse_rate);
    g_clear_pointer(&problem->classes, g_ptr_array_unref);
    g_free(problem->class_of);
    g_free(problem->edge_start);
    g_free(problem->edges);
    g_free(problem->peak_bytes);
    g_free(problem->base_bytes);
    g_free(problem);
}

double np_problem_tolerance(const np_problem *problem)
{
    bool crosses = problem->network->level_count > 1;
    return crosses && problem->request->objective == NP_OBJECTIVE_TIME ? NP_EQUAL_STEPS
                                                                       : NP_SAME_COST;
}
