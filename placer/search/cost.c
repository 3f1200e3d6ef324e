/* The cost of a whole order. Searches keep incremental costs of their own, and answer to this. */
#include "placer/search/mesh.h"

#define LATER_JOBS_USE 0.1 /* of each uplink, in a cluster that is shared */

typedef struct {
    const np_problem *problem;
    const uint32_t *order;
    double *load;     /* by lane; all zero between phases */
    uint32_t *loaded; /* the lanes that are not */
    uint32_t loaded_count;
    np_mesh_counter meshes;
    double delay; /* the phase's longest */
    double sum;
    double harm; /* the seconds that one step adds to other jobs' steps */
    np_price *price;
    bool detailed;
    double total_bytes;
} tally;

static void add_load(tally *t, uint32_t lane, double bytes)
{
    if (t->load[lane] == 0)
        t->loaded[t->loaded_count++] = lane;
    t->load[lane] += bytes;
}

static void add_flow(tally *t, np_job_flow flow, np_phase_price *phase)
{
    const np_network *network = t->problem->network;
    uint32_t from = t->order[flow.from], to = t->order[flow.to];
    uint32_t lanes[NP_MAX_PATH], count = 0;
    np_pair_cost pair = np_network_route(network, from, to, flow.rail, lanes, &count);
    for (uint32_t i = 0; i < count; i++)
        add_load(t, lanes[i], flow.bytes);
    if (t->problem->request->objective == NP_OBJECTIVE_SUM)
        t->sum += flow.bytes * np_network_weight(network, pair, lanes, count);
    t->price->unknown_pairs += pair.unknown;
    t->price->unreachable_pairs += pair.unreachable;
    bool by_delay = network->worst_pace == 0 && pair.delay > t->delay;
    if (by_delay || flow.bytes * pair.pace > phase->seconds)
        *phase = (np_phase_price){phase->name, flow.bytes * pair.pace,
                                  NP_NONE,     from,
                                  to,          by_delay ? NAN : np_pace(pair.pace)};
    t->delay = MAX(t->delay, pair.delay);
}

/* In a tree, the farthest host from any other is one end of the longest path. */
static double longest_delay(const tally *t, const np_mesh *mesh)
{
    uint32_t end = t->order[mesh->positions[0]];
    double longest = 0;
    for (int pass = 0; pass < 2; pass++) {
        uint32_t from = end;
        for (uint32_t i = 0; i < mesh->count; i++) {
            uint32_t to = t->order[mesh->positions[i]], lanes[NP_MAX_PATH], count = 0;
            if (to == from)
                continue;
            double delay =
                np_network_route(t->problem->network, from, to, mesh->rail, lanes, &count).delay;
            end = delay > longest ? to : end;
            longest = MAX(longest, delay);
        }
    }
    return longest;
}

static void add_mesh(tally *t, const np_mesh *mesh)
{
    uint32_t count = np_mesh_shares(t->problem->network, mesh, t->order, &t->meshes);
    for (uint32_t i = 0; i < count; i++) {
        add_load(t, 2 * t->meshes.shares[i].link + NP_UP, t->meshes.shares[i].bytes);
        add_load(t, 2 * t->meshes.shares[i].link + NP_DOWN, t->meshes.shares[i].bytes);
    }
    if (t->problem->request->objective == NP_OBJECTIVE_SUM)
        t->sum += np_mesh_sum(t->problem->network, mesh, t->order);
    t->price->unreachable_pairs += t->meshes.split;
    if (t->problem->network->has_latency)
        t->delay = fmax(t->delay, longest_delay(t, mesh));
}

/* Bytes that go up a link leave the groups of every level from its own up to its parent's. */
static void add_detail(tally *t, uint32_t lane, double bytes)
{
    const np_network *network = t->problem->network;
    uint32_t link = lane / 2, ports = network->port_count;
    t->price->lane_bytes[lane] += bytes;
    if (lane % 2 != NP_UP)
        return;
    t->total_bytes += link < ports ? bytes : 0;
    if (network->above[link] == NP_NONE)
        return;
    for (uint32_t level = link < ports ? 1 : network->levels[link - ports];
         level < network->levels[network->above[link] - ports]; level++)
        t->price->crossing[level - 1] += bytes;
}

/* While a job fills an uplink it delays the others in proportion to their use of it. Left
 * uncounted, each job buys a little time with much of theirs, and all end up slower. */
static double harm_to_others(const np_problem *problem, uint32_t lane, double bytes)
{
    const np_network *network = problem->network;
    if (problem->request->others_gbit == NULL || lane / 2 < network->port_count)
        return 0;
    return bytes * (problem->lane_pace[lane] - (1 - LATER_JOBS_USE) * network->lane_pace[lane]);
}

static np_phase_price price_phase(tally *t, const np_traffic_phase *phase)
{
    const np_network *network = t->problem->network;
    np_phase_price price = {phase->name, 0, NP_NONE, NP_NONE, NP_NONE, NAN};
    t->delay = 0;
    for (size_t i = 0; i < phase->flow_count; i++)
        add_flow(t, phase->flows[i], &price);
    for (size_t i = 0; i < phase->mesh_count; i++)
        add_mesh(t, &phase->meshes[i]);
    for (uint32_t i = 0; i < t->loaded_count; i++) {
        uint32_t lane = t->loaded[i];
        double pace = t->problem->lane_pace[lane], seconds = t->load[lane] * pace;
        if (seconds > price.seconds && network->is_tree)
            price = (np_phase_price){phase->name, seconds, lane, NP_NONE, NP_NONE, np_pace(pace)};
        price.seconds = MAX(price.seconds, seconds);
        t->harm += harm_to_others(t->problem, lane, t->load[lane]);
        if (t->detailed && network->is_tree)
            add_detail(t, lane, t->load[lane]);
        t->load[lane] = 0;
    }
    t->loaded_count = 0;
    price.seconds += phase->steps * t->delay;
    return price;
}

static void add_up(const np_problem *problem, const uint32_t *order, bool detailed, np_price *price)
{
    uint32_t lanes = 2 * problem->network->link_count;
    g_autofree double *load = g_new0(double, lanes);
    g_autofree uint32_t *loaded = g_new(uint32_t, lanes);
    g_auto(np_mesh_counter) meshes = np_mesh_counter_new(problem->network);
    tally t = {
        problem, order, load, loaded, .meshes = meshes, .price = price, .detailed = detailed};
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++) {
        np_phase_price phase = price_phase(&t, &problem->traffic->phases[p]);
        price->seconds += phase.seconds;
        if (!detailed)
            continue;
        price->phases[p] = phase;
        if (p == 0 || phase.seconds > price->phases[price->longest_phase].seconds)
            price->longest_phase = p;
    }
    price->cost = problem->request->objective == NP_OBJECTIVE_SUM ? t.sum : price->seconds;
    /* The search weighs the harm; the price that users see is the job's own. */
    if (!detailed && problem->request->objective == NP_OBJECTIVE_TIME)
        price->cost += t.harm;
    for (uint32_t level = 0; t.total_bytes > 0 && level < price->level_count; level++)
        price->crossing[level] /= t.total_bytes;
}

np_score np_problem_score(const np_problem *problem, const uint32_t *order)
{
    np_price price = {0};
    add_up(problem, order, false, &price);
    return (np_score){price.unreachable_pairs, price.unknown_pairs, price.cost};
}

void np_problem_price(const np_problem *problem, const uint32_t *order, np_price *out)
{
    const np_network *network = problem->network;
    *out = (np_price){
        .phases = g_new0(np_phase_price, problem->traffic->phase_count + 1),
        .phase_count = problem->traffic->phase_count,
        .longest_phase = NP_NONE,
        .level_count = network->is_tree ? MAX(network->level_count, 1) - 1 : 0,
        .lane_bytes = g_new0(double, np_network_lane_count(network)),
    };
    add_up(problem, order, true, out);
    if (out->unreachable_pairs > 0)
        out->seconds = out->cost = INFINITY;
}

void np_price_clear(np_price *price)
{
    g_free(price->phases);
    g_free(price->lane_bytes);
    *price = (np_price){0};
}
