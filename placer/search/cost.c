/* The cost of a whole order. Searches keep incremental costs of their own, and answer to this. */
#include "placer/search/mesh.h"

#define LATER_JOBS_USE 0.1 /* of each uplink, in a cluster that is shared */

typedef struct {
    const np_problem *problem;
    const uint32_t *order;
    double *load;     /* by directed link; all zero between phases */
    uint32_t *loaded; /* the directed links that are not */
    uint32_t loaded_count;
    np_hashed_load *hashed; /* of those, the ones where streams may collide */
    np_mesh_counter meshes;
    np_phase_price phase; /* the one at hand, so far */
    double delay;         /* the phase's longest */
    double sum;
    double harm; /* the seconds that one step adds to other jobs' steps */
    np_price *price;
    bool detailed;
    bool by_pair;
    double uplink_bytes; /* sent up out of switches */
} tally;

static void add_load(tally *t, uint32_t directed_link, double bytes)
{
    if (t->load[directed_link] == 0)
        t->loaded[t->loaded_count++] = directed_link;
    t->load[directed_link] += bytes;
}

static void add_pair(tally *t, uint32_t from, uint32_t to, double bytes, np_pair_cost pair)
{
    t->price->unknown_pairs += pair.unknown;
    t->price->unreachable_pairs += pair.unreachable;
    bool by_delay = t->problem->network->worst_inverse_rate == 0 && pair.delay > t->delay;
    if (by_delay || bytes * pair.inverse_rate > t->phase.seconds)
        t->phase = (np_phase_price){t->phase.name,
                                    bytes * pair.inverse_rate,
                                    NP_NONE,
                                    from,
                                    to,
                                    by_delay ? NAN : np_inverse_rate(pair.inverse_rate)};
    t->delay = MAX(t->delay, pair.delay);
}

static void add_flow(tally *t, np_job_flow flow)
{
    const np_network *network = t->problem->network;
    uint32_t from = t->order[flow.from], to = t->order[flow.to];
    uint32_t directed_links[NP_MAX_PATH], count = 0;
    np_pair_cost pair = np_network_route(network, from, to, flow.rail, directed_links, &count);
    for (uint32_t i = 0; i < count; i++)
        add_load(t, directed_links[i], flow.bytes);
    if (t->problem->request->objective == NP_OBJECTIVE_SUM)
        t->sum += flow.bytes * np_network_weight(network, pair, directed_links, count);
    add_pair(t, from, to, flow.bytes, pair);
}

static void add_odd_pair(void *data, const np_mesh *mesh, uint32_t from, uint32_t to)
{
    tally *t = data;
    uint32_t directed_links[NP_MAX_PATH], count = 0;
    np_pair_cost pair =
        np_network_route(t->problem->network, from, to, mesh->rail, directed_links, &count);
    t->sum +=
        mesh->bytes * np_network_extra_weight(t->problem->network, pair, directed_links, count);
    add_pair(t, from, to, mesh->bytes, pair);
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
    np_mesh_visit_odd_pairs(t->problem->network, mesh, t->order, &t->meshes, add_odd_pair, t);
    if (t->problem->network->has_latency)
        t->delay = fmax(t->delay, np_mesh_longest_delay(t->problem->network, mesh, t->order));
}

/* Bytes that go up a link leave the groups of every level from its own up to its parent's. */
static void add_detail(tally *t, uint32_t directed_link, double bytes)
{
    const np_network *network = t->problem->network;
    uint32_t link = directed_link / 2, ports = network->port_count;
    t->price->directed_link_bytes[directed_link] += bytes;
    if (directed_link % 2 != NP_UP || network->above[link] == NP_NONE)
        return;
    for (uint32_t level = link < ports ? 1 : network->levels[link - ports];
         level < network->levels[network->above[link] - ports]; level++)
        t->price->crossing[level - 1] += bytes;
}

/* While a job fills an uplink it delays the others in proportion to their use of it. Left
 * uncounted, each job buys a little time with much of theirs, and all end up slower. */
static double harm_to_others(const np_problem *problem, uint32_t directed_link, double bytes)
{
    const np_network *network = problem->network;
    if (problem->request->others_gbit == NULL || directed_link / 2 < network->port_count)
        return 0;
    return bytes * (problem->link_inverse_rate[directed_link] -
                    (1 - LATER_JOBS_USE) * network->link_inverse_rate[directed_link]);
}

/* Finds the phase's time from the loads, and clears them. The bottleneck is the directed link that
 * would be slowest by itself. */
static void price_directed_links(tally *t, uint32_t p)
{
    const np_problem *problem = t->problem;
    const np_network *network = problem->network;
    double stream = problem->traffic->phases[p].stream_bytes, balanced = t->phase.seconds;
    size_t hashed_count = 0;
    for (uint32_t i = 0; i < t->loaded_count; i++) {
        uint32_t directed_link = t->loaded[i], members = network->members[directed_link / 2];
        double bytes = t->load[directed_link],
               inverse_rate = problem->link_inverse_rate[directed_link];
        double seconds = np_least_seconds(problem, p, directed_link, bytes);
        if (seconds > t->phase.seconds * (1 + NP_SAME_COST) && network->is_tree)
            t->phase = (np_phase_price){t->phase.name, seconds, directed_link,
                                        NP_NONE,       NP_NONE, np_inverse_rate(inverse_rate)};
        balanced = MAX(balanced, bytes * inverse_rate);
        if (members > 1)
            t->hashed[hashed_count++] =
                (np_hashed_load){members, bytes / stream, stream * members * inverse_rate};
        t->harm += harm_to_others(problem, directed_link, bytes);
        if (directed_link % 2 == NP_UP && directed_link / 2 >= network->port_count)
            t->uplink_bytes += bytes;
        if (t->detailed && network->is_tree)
            add_detail(t, directed_link, bytes);
        t->load[directed_link] = 0;
    }
    t->loaded_count = 0;
    t->by_pair |= t->phase.from != NP_NONE;
    t->phase.seconds = np_expected_finish(t->hashed, hashed_count, balanced);
    t->price->collision_seconds += t->phase.seconds - balanced;
}

static void price_phase(tally *t, uint32_t p)
{
    const np_traffic_phase *phase = &t->problem->traffic->phases[p];
    t->phase = (np_phase_price){phase->name, 0, NP_NONE, NP_NONE, NP_NONE, NAN};
    t->delay = 0;
    for (size_t i = 0; i < phase->flow_count; i++)
        add_flow(t, phase->flows[i]);
    for (size_t i = 0; i < phase->mesh_count; i++)
        add_mesh(t, &phase->meshes[i]);
    price_directed_links(t, p);
    t->phase.seconds += phase->steps * t->delay;
}

/* The price is the job's own. The score also weighs what the searches prefer. */
static np_score add_up(const np_problem *problem, const uint32_t *order, bool detailed,
                       np_price *price)
{
    const np_network *network = problem->network;
    uint32_t directed_links = 2 * network->link_count;
    g_autofree double *load = g_new0(double, directed_links);
    g_autofree uint32_t *loaded = g_new(uint32_t, directed_links);
    g_autofree np_hashed_load *hashed = g_new(np_hashed_load, 2 * network->fabric->switch_count);
    g_auto(np_mesh_counter) meshes = np_mesh_counter_new(network);
    tally t = {problem,
               order,
               load,
               loaded,
               .hashed = hashed,
               .meshes = meshes,
               .price = price,
               .detailed = detailed};
    double exposed = 0, exposed_if_balanced = 0;
    for (uint32_t p = 0; p < problem->traffic->phase_count; p++) {
        double collided = price->collision_seconds;
        price_phase(&t, p);
        collided = price->collision_seconds - collided;
        price->seconds += t.phase.seconds;
        exposed += np_phase_cost(problem, p, t.phase.seconds);
        exposed_if_balanced += np_phase_cost(problem, p, t.phase.seconds - collided);
        if (!detailed)
            continue;
        price->phases[p] = t.phase;
        if (p == 0 || t.phase.seconds > price->phases[price->longest_phase].seconds)
            price->longest_phase = p;
    }
    for (uint32_t level = 0; problem->total_bytes > 0 && level < price->level_count; level++)
        price->crossing[level] /= problem->total_bytes;
    price->cost = problem->request->objective == NP_OBJECTIVE_SUM ? t.sum : exposed;
    price->training_seconds = problem->traffic->other_seconds + exposed;
    np_score score = {price->unreachable_pairs, price->unknown_pairs, price->cost, price->cost,
                      t.by_pair};
    if (problem->request->objective == NP_OBJECTIVE_TIME) {
        score.plain += t.harm;
        score.cost = (score.plain - problem->balanced_weight * (exposed - exposed_if_balanced)) *
                     np_crossing_factor(problem, t.uplink_bytes);
    }
    return score;
}

np_score np_problem_score(const np_problem *problem, const uint32_t *order)
{
    return add_up(problem, order, false, &(np_price){0});
}

void np_problem_price(const np_problem *problem, const uint32_t *order, np_price *out)
{
    const np_network *network = problem->network;
    *out = (np_price){
        .phases = g_new0(np_phase_price, problem->traffic->phase_count + 1),
        .phase_count = problem->traffic->phase_count,
        .longest_phase = NP_NONE,
        .level_count = network->is_tree ? MAX(network->level_count, 1) - 1 : 0,
        .directed_link_bytes = g_new0(double, np_network_directed_link_count(network)),
    };
    add_up(problem, order, true, out);
    const np_snapshot *snapshot = np_network_snapshot(network);
    for (uint32_t position = 0; position < problem->size; position++)
        out->slow_hosts += np_snapshot_host(snapshot, order[position])->health == NP_SLOW;
    if (out->unreachable_pairs > 0) {
        out->seconds = out->cost = INFINITY;
        out->training_seconds += INFINITY;
    }
}

void np_price_clear(np_price *price)
{
    g_free(price->phases);
    g_free(price->directed_link_bytes);
    *price = (np_price){0};
}
