/* Simulated annealing with incremental costs. A phase's fullest link is a plateau that few moves
 * change, so the walk follows the 16-norm of its links' times, and the true cost picks the winner.
 */
#include "placer/search/mesh.h"
#include "placer/search/search.h"
#include <string.h>

#define MOST_MOVED 32
#define NEARBY 12 /* places in the scope's list of hosts */
#define COOLING 0.01
#define SAMPLES 48

/* Sums of 16th powers, in units that start near 1. */
typedef struct {
    double links, delays;
} powers;

typedef struct {
    size_t at;
    double load;
} undo;

typedef struct {
    uint32_t count;
    uint32_t positions[MOST_MOVED], hosts[MOST_MOVED];
} move;

typedef struct {
    const np_scope *scope;
    const np_problem *problem;
    np_random *random;
    uint32_t phases, directed_links;
    bool by_sum;
    uint32_t *order, *position_of, *place_in_scope;
    uint8_t *moving; /* by position */
    double *load;    /* by phase and directed link */
    powers *power, *saved;
    double *per_second; /* by phase: one over its unit of time */
    double per_delay;
    double linear; /* penalties, and the sum objective */
    double penalty;
    undo *log;
    size_t log_length, log_capacity;
    np_mesh_counter meshes;
    double work;
} walk;

static double power16(double x)
{
    x *= x;
    x *= x;
    x *= x;
    return x * x;
}

static double root16(double x)
{
    return x > 0 ? sqrt(sqrt(sqrt(sqrt(x)))) : 0;
}

static inline void shift_load(walk *w, uint32_t phase, uint32_t directed_link, double bytes)
{
    size_t at = (size_t)phase * w->directed_links + directed_link;
    double before = w->load[at],
           scale = w->problem->link_inverse_rate[directed_link] * w->per_second[phase];
    if (w->log_length == w->log_capacity) {
        w->log_capacity = 2 * w->log_capacity + 256;
        w->log = g_renew(undo, w->log, w->log_capacity);
    }
    w->log[w->log_length++] = (undo){at, before};
    double after = w->load[at] = before + bytes;
    const np_hashed_class *hashed = np_problem_hashed(w->problem, directed_link);
    if (hashed != NULL) {
        double stream = w->problem->traffic->phases[phase].stream_bytes;
        before = np_collided_bytes(hashed->typical, stream, before);
        after = np_collided_bytes(hashed->typical, stream, after);
        w->work += 10;
    }
    w->power[phase].links += power16(after * scale) - power16(before * scale);
}

static void shift_pair(walk *w, const np_edge *edge, np_pair_cost pair, double sign)
{
    w->linear += sign * w->penalty * (pair.unknown + 100.0 * pair.unreachable);
    if (!w->by_sum)
        w->power[edge->phase].links +=
            sign * power16(edge->bytes * pair.inverse_rate * w->per_second[edge->phase]);
}

static void shift_flow(walk *w, uint32_t from, uint32_t to, const np_edge *edge, double sign)
{
    const np_network *network = w->problem->network;
    uint32_t directed_links[NP_MAX_PATH], count = 0;
    np_pair_cost pair =
        np_network_route(network, w->order[from], w->order[to], edge->rail, directed_links, &count);
    shift_pair(w, edge, pair, sign);
    w->work += 20 + 6 * count;
    if (w->by_sum) {
        w->linear += sign * edge->bytes * np_network_weight(network, pair, directed_links, count);
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        shift_load(w, edge->phase, directed_links[i], sign * edge->bytes);
    w->power[edge->phase].delays += sign * power16(pair.delay * w->per_delay);
}

typedef struct {
    walk *walk;
    const np_edge *edge;
    double sign;
} mesh_shift;

static void shift_odd_pair(void *data, const np_mesh *mesh, uint32_t from, uint32_t to)
{
    const mesh_shift *shift = data;
    walk *w = shift->walk;
    uint32_t directed_links[NP_MAX_PATH], count = 0;
    np_pair_cost pair =
        np_network_route(w->problem->network, from, to, mesh->rail, directed_links, &count);
    shift_pair(w, shift->edge, pair, shift->sign);
    if (w->by_sum)
        w->linear += shift->sign * mesh->bytes *
                     np_network_extra_weight(w->problem->network, pair, directed_links, count);
}

/* Once for each mesh: through the first of its members that moves. */
static void shift_mesh(walk *w, uint32_t position, const np_edge *edge, double sign)
{
    const np_mesh *mesh = &w->problem->traffic->phases[edge->phase].meshes[edge->other];
    for (uint32_t i = 0; mesh->positions[i] != position; i++)
        if (w->moving[mesh->positions[i]])
            return;
    uint32_t count = np_mesh_shares(w->problem->network, mesh, w->order, &w->meshes);
    if (w->by_sum)
        w->linear += sign * np_mesh_sum(w->problem->network, mesh, w->order);
    for (uint32_t i = 0; !w->by_sum && i < 2 * count; i++)
        shift_load(w, edge->phase, 2 * w->meshes.shares[i / 2].link + i % 2,
                   sign * w->meshes.shares[i / 2].bytes);
    w->linear += sign * w->penalty * 100 * w->meshes.split;
    w->work += (double)np_mesh_visit_odd_pairs(w->problem->network, mesh, w->order, &w->meshes,
                                               shift_odd_pair, &(mesh_shift){w, edge, sign});
    w->work += (w->by_sum ? 1500.0 : 30.0) * mesh->count;
}

static void shift_position(walk *w, uint32_t position, double sign)
{
    const np_edge *end = w->problem->edges + w->problem->edge_start[position + 1];
    for (const np_edge *edge = w->problem->edges + w->problem->edge_start[position]; edge < end;
         edge++) {
        if (edge->kind == NP_EDGE_MESH)
            shift_mesh(w, position, edge, sign);
        else if (edge->kind == NP_EDGE_OUT)
            shift_flow(w, position, edge->other, edge, sign);
        else if (!w->moving[edge->other])
            shift_flow(w, edge->other, position, edge, sign);
    }
}

static double energy(const walk *w)
{
    double sum = w->linear;
    for (uint32_t p = 0; !w->by_sum && p < w->phases; p++)
        sum += np_phase_cost(w->problem, p,
                             root16(w->power[p].links) / w->per_second[p] +
                                 w->problem->traffic->phases[p].steps * root16(w->power[p].delays) /
                                     w->per_delay);
    return sum;
}

/* Large powers that come and go leave rounding behind, so the sums are rebuilt now and then. */
static void rebuild(walk *w)
{
    memset(w->load, 0, (size_t)w->phases * w->directed_links * sizeof(double));
    memset(w->power, 0, w->phases * sizeof(powers));
    memset(w->moving, 1, w->problem->size);
    w->linear = 0;
    for (uint32_t position = 0; position < w->problem->size; position++) {
        w->log_length = 0;
        shift_position(w, position, 1);
    }
    memset(w->moving, 0, w->problem->size);
    w->work += (double)w->phases * w->directed_links;
}

static walk new_walk(const np_incumbent *start, np_random *random)
{
    const np_problem *problem = start->scope->problem;
    const np_network *network = problem->network;
    uint32_t phases = problem->traffic->phase_count, directed_links = 2 * network->link_count;
    walk w = {
        start->scope,
        problem,
        random,
        phases,
        directed_links,
        problem->request->objective == NP_OBJECTIVE_SUM,
        .order = g_memdup2(start->order, problem->size * sizeof(uint32_t)),
        .position_of = g_new(uint32_t, network->host_count),
        .place_in_scope = g_new(uint32_t, network->host_count),
        .moving = g_new(uint8_t, problem->size),
        .load = g_new(double, (size_t)phases *directed_links),
        .power = g_new(powers, 2 * phases),
        .per_second = g_new(double, phases),
        .per_delay = 1e5,
        .penalty = 4 * start->score.cost,
        .meshes = np_mesh_counter_new(network),
    };
    w.saved = w.power + phases;
    for (uint32_t i = 0; i < w.scope->host_count; i++) {
        w.position_of[w.scope->hosts[i]] = NP_NONE;
        w.place_in_scope[w.scope->hosts[i]] = i;
    }
    for (uint32_t position = 0; position < problem->size; position++)
        w.position_of[w.order[position]] = position;
    for (uint32_t p = 0; p < phases; p++)
        w.per_second[p] =
            1 / fmax(problem->peak_bytes[p][NP_UP] * network->worst_inverse_rate, 1e-30);
    rebuild(&w);
    return w;
}

static void clear_walk(walk *w)
{
    void *arrays[] = {w->order, w->position_of, w->place_in_scope, w->moving,
                      w->load,  w->power,       w->per_second,     w->log};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_free(arrays[i]);
    np_mesh_counter_clear(&w->meshes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(walk, clear_walk)

/* Gives a position a host, and that host's position, if any, the old one. */
static bool add_swap(const walk *w, move *m, uint32_t position, uint32_t host)
{
    const np_rules *rules = w->scope->rules;
    const uint32_t *zone_of = np_rules_zones(rules);
    uint32_t old = w->order[position], other = w->position_of[host];
    if (host == old || rules->pinned[position] != NP_NONE ||
        (other == NP_NONE ? rules->required[old] : rules->pinned[other] != NP_NONE) ||
        (zone_of != NULL && zone_of[host] != zone_of[old]))
        return false;
    for (uint32_t i = 0; i < m->count; i++)
        if (m->hosts[i] == host || m->hosts[i] == old)
            return false;
    m->positions[m->count] = position;
    m->hosts[m->count++] = host;
    if (other != NP_NONE) {
        m->positions[m->count] = other;
        m->hosts[m->count++] = old;
    }
    return true;
}

/* Half the time, a host close to one that the position talks to. */
static uint32_t pick_host(walk *w, uint32_t position)
{
    const np_problem *problem = w->problem;
    uint32_t degree = problem->edge_start[position + 1] - problem->edge_start[position];
    uint32_t count = w->scope->host_count;
    if (degree == 0 || !problem->network->is_tree || np_random_below(w->random, 2))
        return w->scope->hosts[np_random_below(w->random, count)];
    const np_edge *edge =
        &problem->edges[problem->edge_start[position] + np_random_below(w->random, degree)];
    uint32_t peer = edge->other;
    if (edge->kind == NP_EDGE_MESH) {
        const np_mesh *mesh = &problem->traffic->phases[edge->phase].meshes[edge->other];
        peer = mesh->positions[np_random_below(w->random, mesh->count)];
    }
    uint32_t place = w->place_in_scope[w->order[peer]] + np_random_below(w->random, 2 * NEARBY + 1);
    return w->scope->hosts[(place + NEARBY * (count - 1)) % count];
}

/* One swap; or two runs along an axis swapped; or a run reversed. */
static bool propose(walk *w, move *m)
{
    uint32_t size = w->problem->size, a = np_random_below(w->random, size);
    uint32_t host = pick_host(w, a), b = w->position_of[host], kind = np_random_below(w->random, 8);
    m->count = 0;
    w->work += 40;
    if (!add_swap(w, m, a, host))
        return false;
    if (kind > 2 || b == NP_NONE)
        return true;
    const np_grid *grid = &w->problem->request->job->hosts;
    uint32_t stride = np_grid_stride(grid, grid->axis[np_random_below(w->random, grid->count)]);
    uint32_t length = kind == 0 ? MOST_MOVED / 2 : 2 + np_random_below(w->random, 7);
    uint32_t low = MIN(a, b), high = MAX(a, b);
    if (kind == 0 && high - low > MOST_MOVED * stride)
        return true;
    for (uint32_t i = 1; i < length; i++) {
        low += stride;
        high = kind == 0 ? high - stride : high + stride;
        if (high >= size || low >= high || !add_swap(w, m, low, w->order[high]))
            break;
    }
    return true;
}

/* Leaves the move holding the hosts that it replaced. */
static void exchange(walk *w, move *m)
{
    for (uint32_t i = 0; i < m->count; i++)
        w->position_of[w->order[m->positions[i]]] = NP_NONE;
    for (uint32_t i = 0; i < m->count; i++) {
        uint32_t old = w->order[m->positions[i]];
        w->order[m->positions[i]] = m->hosts[i];
        w->position_of[m->hosts[i]] = m->positions[i];
        m->hosts[i] = old;
    }
}

/* Returns the energy after the move, and takes the move back if that is above the limit. */
static double try_move(walk *w, move *m, double limit)
{
    double linear = w->linear;
    memcpy(w->saved, w->power, w->phases * sizeof(powers));
    w->log_length = 0;
    for (uint32_t i = 0; i < m->count; i++)
        w->moving[m->positions[i]] = true;
    for (uint32_t i = 0; i < m->count; i++)
        shift_position(w, m->positions[i], -1);
    exchange(w, m);
    for (uint32_t i = 0; i < m->count; i++)
        shift_position(w, m->positions[i], 1);
    for (uint32_t i = 0; i < m->count; i++)
        w->moving[m->positions[i]] = false;
    double after = energy(w);
    w->work += 25.0 * w->phases;
    if (after <= limit)
        return after;
    while (w->log_length-- > 0)
        w->load[w->log[w->log_length].at] = w->log[w->log_length].load;
    memcpy(w->power, w->saved, w->phases * sizeof(powers));
    w->linear = linear;
    exchange(w, m);
    return after;
}

/* The geometric mean of some uphill steps, leaving out those that pay a penalty. */
static double usual_rise(walk *w, double work)
{
    double now = energy(w), product = 0;
    uint32_t count = 0;
    for (uint32_t i = 0; i < 20 * SAMPLES && count < SAMPLES && w->work < work; i++) {
        move m;
        double rise = propose(w, &m) ? try_move(w, &m, -INFINITY) - now : 0;
        if (rise > now * 1e-10 && rise < w->penalty / 2) {
            product += log(rise);
            count++;
        }
    }
    return count > 0 ? exp(product / count) : 0;
}

/* Whether some sum has shrunk so much in the last move that its rounding matters. */
static bool has_cancelled(const walk *w)
{
    for (uint32_t p = 0; p < w->phases; p++)
        if (w->power[p].links < 1e-4 * w->saved[p].links ||
            w->power[p].delays < 1e-4 * w->saved[p].delays)
            return true;
    return false;
}

typedef struct {
    double work;   /* of each chain */
    double *eased; /* by chain: the share of its energy that it lost */
} plan;

static void run_chain(const void *shared, uint32_t number, np_random *random, np_incumbent *own)
{
    static const double heats[] = {0.02, 0.3, 0.003, 0.08};
    const plan *p = shared;
    double budget = p->work;
    g_auto(walk) w = new_walk(own, random);
    double start = energy(&w);
    double interval = fmax(10 * w.work, budget / 2000);
    double heat = usual_rise(&w, w.work + budget) * heats[number % G_N_ELEMENTS(heats)];
    budget += w.work;
    while (w.work < budget && !np_incumbent_final(own)) {
        double now = energy(&w), pause = fmin(w.work + interval, budget);
        double temperature = pause < budget ? heat * pow(COOLING, w.work / budget) : 0;
        while (w.work < pause) {
            move m;
            if (!propose(&w, &m))
                continue;
            double limit = now - temperature * log(1 - np_random_unit(random));
            double after = try_move(&w, &m, limit);
            if (after > limit)
                continue;
            if (has_cancelled(&w))
                rebuild(&w);
            now = energy(&w);
        }
        np_incumbent_offer(own, w.order);
        rebuild(&w);
    }
    p->eased[number] = 1 - energy(&w) / start;
}

double np_anneal(np_incumbent *best, uint32_t chains, double work, uint64_t round)
{
    g_autofree double *eased = g_new0(double, chains);
    np_run_tasks(best, chains, round, run_chain, &(plan){work / chains, eased});
    double most = 0;
    for (uint32_t i = 0; i < chains; i++)
        most = fmax(most, eased[i]);
    return most;
}
