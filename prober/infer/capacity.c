#include "prober/infer/capacity.h"

#include "base/statistics.h"
#include <math.h>

#define SAME_PORT_RATE                                                                             \
    0.8 /* lone flows this close to a port's best are held back by nothing else */
#define BLURRED_SHARE 0.75
#define SAME_LINK_RATE 0.88
#define LEAST_TOLERANCE 0.03
#define MOST_TOLERANCE 0.15

typedef struct {
    uint32_t lane;
    bool shaky;
    double gbit;
} proof;

typedef struct {
    const np_tree *tree;
    const GArray *log;
    const np_lane_prior *priors;
    np_lane *lanes;
    double *load, *headroom; /* by lane, in the round in hand */
    uint32_t *flows;
    bool *shaky;     /* one of its flows was not steady */
    GArray *touched; /* the lanes that have flows */
    GArray *proofs;
} estimator;

static uint32_t path_of(const estimator *e, const np_logged_flow *flow, uint32_t *lanes)
{
    return flow->gbit > 0 ? np_fabric_path(e->tree->fabric, flow->from, flow->to, lanes) : 0;
}

static void load_round(estimator *e, const np_logged_round *round)
{
    for (guint i = 0; i < e->touched->len; i++) {
        uint32_t lane = g_array_index(e->touched, uint32_t, i);
        e->load[lane] = e->headroom[lane] = e->flows[lane] = e->shaky[lane] = 0;
    }
    g_array_set_size(e->touched, 0);
    for (uint32_t i = 0; i < round->count; i++) {
        uint32_t lanes[NP_MAX_PATH];
        for (uint32_t k = path_of(e, &round->flows[i], lanes); k-- > 0;) {
            if (e->flows[lanes[k]]++ == 0)
                g_array_append_val(e->touched, lanes[k]);
            e->load[lanes[k]] += round->flows[i].gbit;
            e->shaky[lanes[k]] |= !np_flow_is_steady(&round->flows[i]);
        }
    }
}

static bool counts(const estimator *e, uint32_t lane, uint32_t round)
{
    return e->priors == NULL || round >= e->priors[lane].since;
}

static double expected(const estimator *e, uint32_t lane)
{
    return e->priors != NULL ? e->priors[lane].gbit : 0;
}

/* Whatever crossed a lane is a floor under its capacity, less a margin if its flows were not
 * steady. */
static void find_floors(estimator *e)
{
    g_autofree double *steady = g_new0(double, np_tree_lane_count(e->tree));
    for (uint32_t r = 0; r < e->log->len; r++) {
        load_round(e, &g_array_index(e->log, np_logged_round, r));
        for (guint i = 0; i < e->touched->len; i++) {
            uint32_t lane = g_array_index(e->touched, uint32_t, i);
            if (!counts(e, lane, r))
                continue;
            e->lanes[lane].gbit = fmax(e->lanes[lane].gbit, e->load[lane]);
            if (!e->shaky[lane])
                steady[lane] = fmax(steady[lane], e->load[lane]);
        }
    }
    for (uint32_t lane = 0; lane < np_tree_lane_count(e->tree); lane++)

        e->lanes[lane].gbit = fmax(steady[lane], BLURRED_SHARE * e->lanes[lane].gbit);
}

/* A lone flow speaks for a port unless a shared lane may have held it back. A slow one must also
 * have had a faster partner. */
static void prove_ports(estimator *e, const np_logged_flow *flow, uint32_t round, double usual)
{
    uint32_t lanes[NP_MAX_PATH];
    uint32_t count = path_of(e, flow, lanes);
    bool tight[2] = {false, false}; /* by the direction of the port's lane */
    for (uint32_t k = 0; k < count; k++) {
        if (e->load[lanes[k]] <= NP_SHORT * fmax(e->lanes[lanes[k]].gbit, expected(e, lanes[k])))
            continue;
        if (lanes[k] / 2 >= e->tree->port_count)
            return;
        tight[lanes[k] % 2] = true;
    }
    const uint32_t ends[2] = {2 * flow->from + NP_UP, 2 * flow->to + NP_DOWN};
    for (int way = NP_UP; count > 0 && way <= NP_DOWN; way++) {
        /* The few ports that are measured again may all be slow, so their median tells nothing. */
        double fast = expected(e, ends[way]) > 0 ? expected(e, ends[way]) : usual;
        if (counts(e, ends[way], round) && (!tight[!way] || flow->gbit >= SAME_PORT_RATE * fast))
            g_array_append_vals(e->proofs, &(proof){ends[way], e->shaky[ends[way]], flow->gbit}, 1);
    }
}

static double usual_port_floor(const estimator *e)
{
    g_autofree double *floors = g_new(double, 2 * (size_t)e->tree->attached + 1);
    size_t count = 0;
    for (uint32_t lane = 0; lane < 2 * e->tree->port_count; lane++)
        if (e->tree->position[lane / 2] != NP_NONE && e->lanes[lane].gbit > 0)
            floors[count++] = e->lanes[lane].gbit;
    return np_median(floors, count);
}

static void find_lone_flows(estimator *e)
{
    double usual = usual_port_floor(e);
    for (uint32_t r = 0; r < e->log->len; r++) {
        const np_logged_round *round = &g_array_index(e->log, np_logged_round, r);
        if (round->crowded || round->kind == NP_ROUND_SHUFFLE || round->kind == NP_ROUND_SINGLE)
            continue;
        load_round(e, round);
        const np_link *ports = e->tree->fabric->ports;
        for (const np_logged_flow *flow = round->flows; flow < round->flows + round->count; flow++)
            if (round->kind != NP_ROUND_GAUGE || ports[flow->from].parent == ports[flow->to].parent)
                prove_ports(e, flow, r, usual);
    }
}

/* Credits each lane of a flow with how much faster the flow's other lanes would have let it go. */
static void add_headroom(estimator *e, const np_logged_flow *flow)
{
    uint32_t lanes[NP_MAX_PATH];
    uint32_t count = path_of(e, flow, lanes);
    uint32_t tightest = 0;
    double spare[2] = {INFINITY, INFINITY};
    for (uint32_t k = 0; k < count; k++) {
        double known = e->lanes[lanes[k]].proofs > 0
                           ? e->lanes[lanes[k]].gbit
                           : fmax(e->lanes[lanes[k]].gbit, expected(e, lanes[k]));
        double own = (known - e->load[lanes[k]]) / e->flows[lanes[k]];
        if (own < spare[0]) {
            spare[1] = spare[0];
            spare[0] = own;
            tightest = k;
        } else {
            spare[1] = fmin(spare[1], own);
        }
    }
    for (uint32_t k = 0; k < count; k++)
        e->headroom[lanes[k]] += spare[k == tightest];
}

/* A shared lane set the pace if its flows had clearly more room everywhere else. */
static void find_full_lanes(estimator *e)
{
    for (uint32_t r = 0; r < e->log->len; r++) {
        const np_logged_round *round = &g_array_index(e->log, np_logged_round, r);
        if (round->kind != NP_ROUND_GAUGE || round->crowded)
            continue;
        load_round(e, round);
        for (uint32_t i = 0; i < round->count; i++)
            add_headroom(e, &round->flows[i]);
        for (guint i = 0; i < e->touched->len; i++) {
            uint32_t lane = g_array_index(e->touched, uint32_t, i);
            if (lane / 2 >= e->tree->port_count && counts(e, lane, r) &&
                e->load[lane] < NP_SHORT * (e->load[lane] + e->headroom[lane]))
                g_array_append_vals(e->proofs, &(proof){lane, e->shaky[lane], e->load[lane]}, 1);
        }
    }
}

static int by_lane_then_fastest(const void *first, const void *second)
{
    const proof *a = first;
    const proof *b = second;
    if (a->lane != b->lane)
        return a->lane < b->lane ? -1 : 1;
    if (a->shaky != b->shaky)
        return a->shaky - b->shaky;
    return (a->gbit < b->gbit) - (a->gbit > b->gbit);
}

/* Other traffic only ever lowers a rate, so the proofs near a lane's best decide. */
static void settle_proofs(estimator *e, double same, bool quiet)
{
    g_array_sort(e->proofs, by_lane_then_fastest);
    const proof *proofs = (const proof *)e->proofs->data;
    for (guint first = 0, end = 0; first < e->proofs->len; first = end) {
        np_lane *lane = &e->lanes[proofs[first].lane];
        uint32_t agreeing = 0;
        for (; end < e->proofs->len && proofs[end].lane == proofs[first].lane; end++)
            agreeing += proofs[end].shaky == proofs[first].shaky &&
                        proofs[end].gbit >= same * proofs[first].gbit;
        /* One round can overshoot, on stored-up tokens; several that agree outweigh it. */
        if (proofs[first].gbit < (agreeing < 3 || !quiet ? same : same * same) * lane->gbit)
            continue;
        lane->proofs = proofs[first].shaky ? (agreeing + 1) / 2 : agreeing;

        /* Of two that differ, a third has to say which is right. */
        if (agreeing == 2 && proofs[first + 1].gbit < (1 - LEAST_TOLERANCE) * proofs[first].gbit)
            lane->proofs = 1;
        lane->gbit =
            (proofs[first + (agreeing - 1) / 2].gbit + proofs[first + agreeing / 2].gbit) / 2;
    }
    g_array_set_size(e->proofs, 0);
}

typedef struct {
    double median, noise;
} peerage;

/* Links of one level are mostly built alike. Those that noise cannot tell from the median get the
 * median, so that no placement rests on a lucky sample. `level` has one for each lane. */
static peerage level_with_peers(estimator *e, const uint32_t *level, uint32_t wanted)
{
    uint32_t lane_count = np_tree_lane_count(e->tree);
    g_autofree double *values = g_new(double, lane_count);
    size_t count = 0;
    for (uint32_t lane = 0; lane < lane_count; lane++)
        if (level[lane] == wanted && e->lanes[lane].proofs > 0)
            values[count++] = e->lanes[lane].gbit;
    double median = np_median(values, count);
    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i] / median - 1);
    double noise = count >= 4 ? 1.4826 * np_median(values, count) : 0;
    if (noise > MOST_TOLERANCE / 2) /* they are not alike */
        noise = 0;
    double tolerance = CLAMP(3 * noise, LEAST_TOLERANCE, MOST_TOLERANCE);
    for (uint32_t i = 0; i < lane_count; i++) {
        np_lane *lane = &e->lanes[i];
        if (level[i] != wanted || lane->proofs == 0)
            continue;
        if (expected(e, i) > 0) {
            lane->usual = fabs(lane->gbit / expected(e, i) - 1) <= 1 - NP_SHORT;
            lane->gbit = lane->usual ? expected(e, i) : lane->gbit;
        } else if (count >= 4 && fabs(lane->gbit / median - 1) <= tolerance) {
            lane->usual = true;
            lane->gbit = median;
        }
    }
    return (peerage){count > 0 ? median : 0, noise};
}

/* Links are built the same both ways, so two directions that agree confirm each other. In noise,
 * two that fall short of their peers may both have met other tenants. */
static void pair_directions(estimator *e, const uint32_t *level, const np_capacities *known)
{
    for (uint32_t i = 2 * e->tree->port_count; i < np_tree_lane_count(e->tree); i++) {
        np_lane *lane = &e->lanes[i];
        const np_lane *back = &e->lanes[i ^ 1];
        lane->usual |= lane->proofs > 0 && back->proofs > 0 && expected(e, i) == 0 &&
                       fabs(lane->gbit / back->gbit - 1) <= LEAST_TOLERANCE &&
                       (known->noise < NP_QUIET_NOISE || lane->gbit >= known->level_gbit[level[i]]);
    }
}

static void find_ceilings(const np_tree *tree, np_lane *lanes, np_direction way)
{
    uint32_t switches = tree->fabric->switch_count;
    np_direction back = way == NP_UP ? NP_DOWN : NP_UP;
    /* Along a lane going `way`, what lies below it moves `way`, and its siblings move `back`. */
    g_autofree double *below = g_new0(double, 2 * (size_t)switches + 2);
    g_autofree double *above = g_new0(double, switches + 1);
    for (uint32_t lane = 0; lane < 2 * tree->port_count; lane++)
        if (tree->fabric->ports[lane / 2].parent != NP_NONE)
            below[2 * tree->fabric->ports[lane / 2].parent + lane % 2] += lanes[lane].gbit;
    for (uint32_t i = 2 * switches; i-- > 0;)
        if (np_tree_above(tree, i / 2) != NP_NONE)
            below[2 * np_tree_above(tree, i / 2) + i % 2] +=
                fmin(below[i], lanes[np_tree_lane(tree, i / 2, i % 2)].gbit);
    for (uint32_t node = 0; node < switches; node++) {
        uint32_t parent = np_tree_above(tree, node);
        if (parent == NP_NONE)
            continue;
        np_lane *lane = &lanes[np_tree_lane(tree, node, way)];
        double outside = above[parent] + below[2 * parent + back] -
                         fmin(below[2 * node + back], lanes[np_tree_lane(tree, node, back)].gbit);
        lane->ceiling = fmin(below[2 * node + way], outside);
        above[node] = fmin(outside, lane->gbit);
    }
}

np_capacities np_capacities_estimate(const np_tree *tree, const GArray *log,
                                     const np_lane_prior *priors)
{
    uint32_t count = np_tree_lane_count(tree);
    g_autofree double *load = g_new0(double, count);
    g_autofree double *headroom = g_new0(double, count);
    g_autofree uint32_t *flows = g_new0(uint32_t, count);
    g_autofree bool *shaky = g_new0(bool, count);
    g_autoptr(GArray) touched = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) proofs = g_array_new(false, false, sizeof(proof));
    estimator e = {tree,  log,     priors, g_new0(np_lane, count), load, headroom, flows,
                   shaky, touched, proofs};
    g_autofree uint32_t *switch_level = np_fabric_levels(tree->fabric);
    g_autofree uint32_t *level = g_new0(uint32_t, count);
    uint32_t top = 0;
    for (uint32_t lane = 2 * tree->port_count; lane < count; lane++) {
        level[lane] = switch_level[lane / 2 - tree->port_count];
        top = MAX(top, level[lane]);
    }

    find_floors(&e);
    find_lone_flows(&e);
    settle_proofs(&e, SAME_PORT_RATE, true);
    peerage ports = level_with_peers(&e, level, 0);
    find_full_lanes(&e);
    settle_proofs(&e, SAME_LINK_RATE, ports.noise < NP_QUIET_NOISE);
    np_capacities known = {.lanes = e.lanes, .port_gbit = ports.median, .noise = ports.noise};
    for (uint32_t i = 1; i < top; i++)
        known.level_gbit[i] = level_with_peers(&e, level, i).median;
    pair_directions(&e, level, &known);
    for (uint32_t lane = 0; lane < count; lane++)
        if (e.lanes[lane].proofs == 0)
            e.lanes[lane].gbit = fmax(e.lanes[lane].gbit, expected(&e, lane));
    find_ceilings(tree, e.lanes, NP_UP);
    find_ceilings(tree, e.lanes, NP_DOWN);
    return known;
}

double np_lone_gbit(const np_tree *tree, const np_lane *lanes, uint32_t from, uint32_t to)
{
    uint32_t path[NP_MAX_PATH];
    uint32_t count = np_fabric_path(tree->fabric, from, to, path);
    double gbit = count > 0 ? INFINITY : 0;
    for (uint32_t k = 0; k < count; k++)
        gbit = fmin(gbit, lanes[path[k]].gbit);
    return gbit;
}
