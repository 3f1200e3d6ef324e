/* Fills the tree depth first. From the next position of the curve it adds up, for each length, what
 * such a run sends and receives in each phase. Each child of the switch at hand could take the
 * longest run that its uplink allows; the best child takes it, and is filled in the same way. */
#include "placer/search/packer.h"

#include "base/hostlist.h"
#include <string.h>

#define ALIKE 16  /* of the latest kinds of uplink, how many a switch is compared with */
#define WINDOW 24 /* of a switch's children, how many are weighed for each next run */

/* A host of the scope. */
typedef struct {
    uint32_t host;
    bool required;
    double inverse_rate[2]; /* of its slowest port */
} candidate;

/* Switches whose uplinks are alike share one. */
typedef struct uplink {
    double inverse_rate[2];
    double share; /* of the bytes of all rails */
    const np_hashed_class *hashed;
    double *allowed; /* by phase and direction: the most bytes that keep the limit */
} uplink;

/* A switch, or the top that stands above all roots. */
typedef struct {
    uint32_t parent;
    uint32_t first_child, child_count;
    uint32_t first_candidate, candidate_count;
    uint32_t hosts;  /* below it */
    uint32_t room;   /* of those, how many have ports that keep the limits */
    uint32_t anchor; /* how soon it is filled: it holds required hosts, or the one to be near */
    struct uplink *uplink;
} group;

/* What each run from one start sends out and takes in, at one depth of the tree. */
typedef struct {
    double *bytes; /* by length, phase and direction */
    uint32_t capacity;
    double *seconds; /* by phase: the fullest link inside the child at hand */
} run_loads;

struct np_packer {
    const np_scope *scope;
    uint32_t phases, top;
    group *groups;
    uint32_t *children, *queue;
    candidate *candidates;
    uint32_t *curve, *place_on_curve, *order;
    uint32_t *mesh_start, *mesh_inside;
    run_loads loads[NP_MAX_DEPTH + 1];
    uplink *uplinks;
    uint32_t uplink_count;
    double *allowed;
    double port_inverse_rate[2]; /* the slowest that keeps the limits */
    bool hosts_are_scarce;       /* hosts are scarce, so few should be left idle */
    np_random *random;
    double work;
};

static uint32_t group_above(const np_packer *packer, uint32_t link)
{
    const np_network *network = packer->scope->problem->network;
    return network->above[link] == NP_NONE ? packer->top
                                           : network->above[link] - network->port_count;
}

static uint32_t group_of_host(const np_packer *packer, uint32_t host)
{
    return group_above(packer, np_fabric_port(packer->scope->problem->network->fabric, host, 0));
}

static candidate candidate_of(const np_scope *scope, uint32_t host)
{
    const np_fabric *fabric = scope->problem->network->fabric;
    candidate s = {host, scope->rules->required[host]};
    for (uint32_t rail = 0; rail < fabric->rail_count; rail++) {
        const double *inverse_rate =
            &scope->problem->link_inverse_rate[2 * np_fabric_port(fabric, host, rail)];
        s.inverse_rate[NP_UP] = MAX(s.inverse_rate[NP_UP], inverse_rate[NP_UP]);
        s.inverse_rate[NP_DOWN] = MAX(s.inverse_rate[NP_DOWN], inverse_rate[NP_DOWN]);
    }
    return s;
}

static int better_candidate_first(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    const candidate *x = a, *y = b;
    double difference = x->inverse_rate[NP_UP] + x->inverse_rate[NP_DOWN] -
                        (y->inverse_rate[NP_UP] + y->inverse_rate[NP_DOWN]);
    return x->required != y->required ? y->required - x->required
                                      : (difference > 0) - (difference < 0);
}

static void list_candidates(np_packer *packer)
{
    const np_scope *scope = packer->scope;
    for (uint32_t i = 0; i < scope->host_count; i++)
        packer->groups[group_of_host(packer, scope->hosts[i])].hosts++;
    for (uint32_t g = 1; g <= packer->top; g++)
        packer->groups[g].first_candidate =
            packer->groups[g - 1].first_candidate + packer->groups[g - 1].hosts;
    g_autofree bool *unsorted = g_new0(bool, packer->top + 1);
    for (uint32_t i = 0; i < scope->host_count; i++) {
        uint32_t number = group_of_host(packer, scope->hosts[i]);
        group *g = &packer->groups[number];
        candidate *s = &packer->candidates[g->first_candidate + g->candidate_count++];
        *s = candidate_of(scope, scope->hosts[i]);
        g->anchor = MAX(g->anchor, s->required ? 2 + (s->host == scope->rules->pinned[0]) : 0);
        unsorted[number] |= g->candidate_count > 1 && better_candidate_first(s - 1, s, NULL) > 0;
    }
    for (uint32_t g = 0; g <= packer->top; g++)
        if (unsorted[g])
            g_qsort_with_data(packer->candidates + packer->groups[g].first_candidate,
                              (int)packer->groups[g].candidate_count, sizeof(candidate),
                              better_candidate_first, NULL);
    if (scope->rules->near != NP_NONE)
        packer->groups[group_of_host(packer, scope->rules->near)].anchor |= 1;
}

static int sooner_first(const void *a, const void *b, void *groups)
{
    const group *x = (group *)groups + *(const uint32_t *)a;
    const group *y = (group *)groups + *(const uint32_t *)b;
    if (x->parent != y->parent)
        return (int)x->parent - (int)y->parent;
    return x->anchor != y->anchor ? (int)y->anchor - (int)x->anchor : (int)y->hosts - (int)x->hosts;
}

static uplink *find_uplink(np_packer *packer, uplink wanted)
{
    for (uint32_t back = 1; back <= MIN(packer->uplink_count, ALIKE); back++) {
        uplink *known = &packer->uplinks[packer->uplink_count - back];
        if (known->inverse_rate[NP_UP] == wanted.inverse_rate[NP_UP] &&
            known->inverse_rate[NP_DOWN] == wanted.inverse_rate[NP_DOWN] &&
            known->share == wanted.share && known->hashed == wanted.hashed)
            return known;
    }
    wanted.allowed = packer->allowed + 2 * (size_t)packer->phases * packer->uplink_count;
    packer->uplinks[packer->uplink_count] = wanted;
    return &packer->uplinks[packer->uplink_count++];
}

/* The packer counts the bytes of all rails, of which a switch carries only its own share. */
static void set_uplinks(np_packer *packer)
{
    const np_problem *problem = packer->scope->problem;
    const np_network *network = problem->network;
    uint32_t rails = network->fabric->rail_count;
    g_autofree uint32_t *ports = g_new0(uint32_t, packer->top + 1);
    for (uint32_t i = 0; i < packer->scope->host_count; i++)
        for (uint32_t rail = 0; rail < rails; rail++)
            ports[group_above(packer, packer->scope->hosts[i] * rails + rail)]++;
    for (uint32_t number = packer->top; number-- > 0;) {
        group *g = &packer->groups[number];
        ports[g->parent] += ports[number];
        if (g->hosts == 0)
            continue;
        const double *inverse_rate =
            &problem->link_inverse_rate[2 * (network->port_count + number)];
        double share = fmin(1, (double)ports[number] / (g->hosts * rails));
        g->uplink = find_uplink(packer, g->parent == packer->top
                                            ? (uplink){{INFINITY, INFINITY}, 1}
                                            : (uplink){{inverse_rate[NP_UP], inverse_rate[NP_DOWN]},
                                                       share,
                                                       problem->class_of[number]});
    }
}

static void link_groups(np_packer *packer)
{
    uint32_t count = 0;
    for (uint32_t number = packer->top; number-- > 0;) {
        group *g = &packer->groups[number];
        g->parent = group_above(packer, packer->scope->problem->network->port_count + number);
        packer->groups[g->parent].hosts += g->hosts;
        packer->groups[g->parent].anchor = MAX(packer->groups[g->parent].anchor, g->anchor);
    }
    for (uint32_t number = 0; number < packer->top; number++)
        if (packer->groups[number].hosts > 0)
            packer->children[count++] = number;
    g_qsort_with_data(packer->children, (int)count, sizeof(uint32_t), sooner_first, packer->groups);
    for (uint32_t i = count; i-- > 0;) {
        group *parent = &packer->groups[packer->groups[packer->children[i]].parent];
        parent->first_child = i;
        parent->child_count++;
    }
}

np_packer *np_packer_new(const np_scope *scope)
{
    const np_problem *problem = scope->problem;
    uint32_t phases = problem->traffic->phase_count, top = problem->network->fabric->switch_count;
    np_packer *packer = g_new(np_packer, 1);
    *packer = (np_packer){
        .scope = scope,
        .phases = phases,
        .top = top,
        .groups = g_new0(group, top + 1),
        .children = g_new(uint32_t, top + 1),
        .queue = g_new(uint32_t, top + 1),
        .candidates = g_new(candidate, scope->host_count),
        .curve = g_new(uint32_t, problem->size),
        .place_on_curve = g_new(uint32_t, problem->size),
        .order = g_new(uint32_t, problem->size),
        .mesh_start = g_new0(uint32_t, phases + 1),
        .uplinks = g_new(uplink, top + 1),
        .allowed = g_new(double, 2 * (size_t)phases * top + 1),
        .hosts_are_scarce = 2 * problem->size > scope->host_count,
    };
    for (uint32_t p = 0; p < phases; p++)
        packer->mesh_start[p + 1] = packer->mesh_start[p] + problem->traffic->phases[p].mesh_count;
    packer->mesh_inside = g_new0(uint32_t, packer->mesh_start[phases] + 1);
    for (uint32_t depth = 0; depth <= problem->network->level_count; depth++)
        packer->loads[depth].seconds = g_new(double, phases + 1);
    list_candidates(packer);
    link_groups(packer);
    set_uplinks(packer);
    return packer;
}

void np_packer_free(np_packer *packer)
{
    if (packer == NULL)
        return;
    for (size_t depth = 0; depth < G_N_ELEMENTS(packer->loads); depth++) {
        g_free(packer->loads[depth].bytes);
        g_free(packer->loads[depth].seconds);
    }
    void *arrays[] = {packer->groups,     packer->children,   packer->queue,
                      packer->candidates, packer->curve,      packer->place_on_curve,
                      packer->order,      packer->mesh_start, packer->mesh_inside,
                      packer->uplinks,    packer->allowed,    packer};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_free(arrays[i]);
}

void np_packer_set_curve(np_packer *packer, const np_tiling *tiling)
{
    const np_problem *problem = packer->scope->problem;
    np_trace_curve(problem, tiling, packer->curve);
    for (uint32_t i = 0; i < problem->size; i++)
        packer->place_on_curve[packer->curve[i]] = i;
    packer->work +=
        5.0 * problem->size + (tiling->count == 0 ? 100.0 * problem->edge_start[problem->size] : 0);
}

/* Adds the position at `start + length` to a run. */
static void extend(np_packer *packer, uint32_t start, uint32_t length, double *bytes)
{
    const np_problem *problem = packer->scope->problem;
    uint32_t position = packer->curve[start + length];
    const np_edge *end = problem->edges + problem->edge_start[position + 1];
    for (const np_edge *edge = problem->edges + problem->edge_start[position]; edge < end; edge++) {
        double *both = &bytes[2 * edge->phase];
        if (edge->kind == NP_EDGE_MESH) {
            double members = problem->traffic->phases[edge->phase].meshes[edge->other].count;
            uint32_t inside = packer->mesh_inside[packer->mesh_start[edge->phase] + edge->other]++;
            both[NP_UP] += (members - 1 - 2.0 * inside) * edge->bytes;
            both[NP_DOWN] += (members - 1 - 2.0 * inside) * edge->bytes;
        } else if (packer->place_on_curve[edge->other] - start < length) {
            both[edge->kind == NP_EDGE_OUT ? NP_DOWN : NP_UP] -= edge->bytes;
        } else {
            both[edge->kind == NP_EDGE_OUT ? NP_UP : NP_DOWN] += edge->bytes;
        }
    }
}

static void add_up_runs(np_packer *packer, run_loads *s, uint32_t start, uint32_t reach)
{
    const np_problem *problem = packer->scope->problem;
    size_t width = 2 * (size_t)packer->phases;
    if (s->capacity <= reach) {
        s->capacity = reach + 1;
        s->bytes = g_renew(double, s->bytes, s->capacity *width + 1);
        memset(s->bytes, 0, width * sizeof(double));
    }
    memset(packer->mesh_inside, 0, packer->mesh_start[packer->phases] * sizeof(uint32_t));
    for (uint32_t length = 1; length <= reach; length++) {
        double *bytes = s->bytes + length * width;
        memcpy(bytes, bytes - width, width * sizeof(double));
        extend(packer, start, length - 1, bytes);
    }
    packer->work +=
        200 + reach * (3.0 * width + 2.5 * problem->edge_start[problem->size] / problem->size);
}

static uint32_t longest_run(const np_packer *packer, const run_loads *s, const group *g,
                            uint32_t most)
{
    size_t width = 2 * (size_t)packer->phases;
    const double *allowed = g->uplink->allowed;
    for (size_t i = 0; most > 0 && i < width;) {
        if (s->bytes[most * width + i] <= allowed[i]) {
            i++;
            continue;
        }
        while (most > 0 && s->bytes[most * width + i] > allowed[i])
            most--;
        i = 0;
    }
    return most;
}

/* The lowest, then smallest, group at or below this one that has room for a count of hosts. */
static double tightest_fit(const np_packer *packer, const group *g, uint32_t count)
{
    uint32_t level = packer->scope->problem->network->levels[g - packer->groups];
    double fit = (double)level * NP_MAX_HOSTS + g->room;
    for (uint32_t i = 0; i < g->child_count; i++) {
        const group *child = &packer->groups[packer->children[g->first_child + i]];
        if (child->room >= count)
            fit = fmin(fit, tightest_fit(packer, child, count));
    }
    return fit;
}

/* Anchors come first. Then the tightest fit that ends the run and holds the spares, which
 * candidates large groups whole for other jobs. Then the one that wastes least, or else takes most.
 */
static double child_score(np_packer *packer, const group *g, uint32_t take, uint32_t wanted)
{
    if (take == 0)
        return -INFINITY;
    double size = (double)take / packer->scope->host_count;
    uint64_t with_spares = (uint64_t)wanted + packer->scope->problem->request->constraints.spares;
    if (take == wanted && g->room >= with_spares)
        return 1e9 * g->anchor + 2e8 - tightest_fit(packer, g, with_spares);
    if (take == wanted)
        return 1e9 * g->anchor + 1e8 - tightest_fit(packer, g, wanted);
    double noise = packer->random != NULL ? 1.5 * np_random_unit(packer->random) : 0;
    return 1e9 * g->anchor +
           (packer->hosts_are_scarce ? size + noise - (g->room - take) : take + noise);
}

/* Moves the best of the next children to the front, and returns the run that it can take. */
static uint32_t choose_child(np_packer *packer, run_loads *s, uint32_t *queue, uint32_t count,
                             uint32_t start, uint32_t wanted)
{
    uint32_t reach = 0, best = 0, best_take = 0;
    double best_score = -INFINITY;
    for (uint32_t i = 0; i < MIN(count, WINDOW); i++)
        reach = MAX(reach, packer->groups[queue[i]].room);
    add_up_runs(packer, s, start, MIN(reach, wanted));
    uint32_t last_most = 0, take = 0;
    for (uint32_t i = 0; i < (reach >= wanted ? count : MIN(count, WINDOW)); i++) {
        const group *g = &packer->groups[queue[i]];
        uint32_t most = MIN(g->room, wanted);
        if (i == 0 || g->uplink != packer->groups[queue[i - 1]].uplink || most > last_most ||
            most < take) {
            take = longest_run(packer, s, g, most);
            last_most = most;
        }
        double value = child_score(packer, g, take, wanted);
        if (value > best_score) {
            best_score = value;
            best = i;
            best_take = take;
        }
    }
    uint32_t chosen = queue[best];
    memmove(queue + 1, queue, best * sizeof *queue);
    queue[0] = chosen;
    return best_take;
}

static bool keeps_limits(const np_packer *packer, const candidate *s)
{
    return s->required || (s->inverse_rate[NP_UP] <= packer->port_inverse_rate[NP_UP] &&
                           s->inverse_rate[NP_DOWN] <= packer->port_inverse_rate[NP_DOWN]);
}

/* Nothing times an infinite inverse rate is NaN, which passes: a root may hold a run that sends
 * nothing. */
static void raise_to(const np_packer *packer, double *seconds, const double *bytes,
                     const uplink *link)
{
    const np_traffic_phase *phases = packer->scope->problem->traffic->phases;
    for (uint32_t i = 0; i < 2 * packer->phases; i++) {
        double load = bytes[i] * link->share;
        if (link->hashed != NULL)
            load = np_collided_bytes(link->hashed->typical, phases[i / 2].stream_bytes, load);
        if (load * link->inverse_rate[i % 2] > seconds[i / 2])
            seconds[i / 2] = load * link->inverse_rate[i % 2];
    }
}

static uint32_t take_hosts(np_packer *packer, const group *g, uint32_t start, uint32_t wanted,
                           double *seconds)
{
    uint32_t count = 0;
    double inverse_rate[2] = {0, 0};
    for (uint32_t i = 0; i < g->candidate_count && count < wanted; i++) {
        const candidate *s = &packer->candidates[g->first_candidate + i];
        if (!keeps_limits(packer, s))
            continue;
        packer->order[packer->curve[start + count++]] = s->host;
        inverse_rate[NP_UP] = MAX(inverse_rate[NP_UP], s->inverse_rate[NP_UP]);
        inverse_rate[NP_DOWN] = MAX(inverse_rate[NP_DOWN], s->inverse_rate[NP_DOWN]);
    }
    raise_to(packer, seconds, (const double *)packer->scope->problem->peak_bytes,
             &(uplink){{inverse_rate[NP_UP], inverse_rate[NP_DOWN]}, 1});
    return count;
}

/* Places up to `wanted` positions from `start` below a group, and returns how many. `seconds` is as
 * for np_packer_run. */
static uint32_t fill(np_packer *packer, const group *g, uint32_t depth, uint32_t start,
                     uint32_t wanted, double *seconds)
{
    run_loads *s = &packer->loads[depth];
    uint32_t *queue = packer->queue + g->first_child, count = 0;
    memcpy(queue, packer->children + g->first_child, g->child_count * sizeof *queue);
    memset(seconds, 0, (packer->phases + 1) * sizeof *seconds);
    if (g->child_count == 1 && packer->groups[*queue].hosts == packer->scope->host_count)
        return fill(packer, &packer->groups[*queue], depth + 1, start, wanted, seconds);
    for (uint32_t i = 0; i < g->child_count && count < wanted; i++) {
        uint32_t take =
            choose_child(packer, s, queue + i, g->child_count - i, start + count, wanted - count);
        const group *child = &packer->groups[queue[i]];
        /* The links further down may end the run at a length that this uplink cannot bear. */
        for (uint32_t filled = 0; take > 0 && filled != take;) {
            filled = fill(packer, child, depth + 1, start + count, take, s->seconds);
            take = longest_run(packer, s, child, filled);
        }
        if (take == 0)
            continue;
        const double *bytes = s->bytes + 2 * (size_t)take * packer->phases;
        raise_to(packer, seconds, bytes, child->uplink);
        for (uint32_t p = 0; p < packer->phases; p++) {
            seconds[p] = MAX(seconds[p], s->seconds[p]);
            seconds[packer->phases] += bytes[2 * p + NP_UP];
        }
        seconds[packer->phases] += s->seconds[packer->phases];
        count += take;
    }
    return count + take_hosts(packer, g, start + count, wanted - count, seconds);
}

static void count_room(np_packer *packer)
{
    for (uint32_t number = 0; number <= packer->top; number++) {
        group *g = &packer->groups[number];
        g->room = 0;
        for (uint32_t i = 0; i < g->candidate_count; i++)
            g->room += keeps_limits(packer, &packer->candidates[g->first_candidate + i]);
    }
    for (uint32_t number = packer->top; number-- > 0;)
        packer->groups[packer->groups[number].parent].room += packer->groups[number].room;
    packer->work += 3.0 * packer->scope->host_count;
}

static void set_allowed(const np_problem *problem, uplink *link, uint32_t phase, double limit)
{
    double stream = problem->traffic->phases[phase].stream_bytes;
    for (np_direction way = NP_UP; way <= NP_DOWN; way++) {
        double bytes = limit / link->inverse_rate[way];
        if (link->hashed != NULL)
            bytes = stream * np_collision_curve_inverse(link->hashed->typical, bytes / stream);
        link->allowed[2 * phase + way] = bytes / link->share;
    }
}

bool np_packer_run(np_packer *packer, const double *limits, uint32_t count, np_random *random,
                   double *seconds)
{
    const np_problem *problem = packer->scope->problem;
    packer->random = random;
    packer->port_inverse_rate[NP_UP] = packer->port_inverse_rate[NP_DOWN] = INFINITY;
    for (uint32_t p = 0; p < packer->phases; p++) {
        double limit = limits[p] * (1 + NP_SAME_COST);
        for (uint32_t i = 0; i < packer->uplink_count; i++)
            set_allowed(problem, &packer->uplinks[i], p, limit);
        for (np_direction way = NP_UP; way <= NP_DOWN; way++)
            packer->port_inverse_rate[way] =
                fmin(packer->port_inverse_rate[way], limit / problem->peak_bytes[p][way]);
    }
    count_room(packer);
    const group *top = &packer->groups[packer->top];
    return top->room >= count && fill(packer, top, 0, 0, count, seconds) == count;
}

const uint32_t *np_packer_order(const np_packer *packer)
{
    return packer->order;
}

double np_packer_work(const np_packer *packer)
{
    return packer->work;
}
