/* How many flows must share an uplink.
 *
 * Some switch of a level holds at least k of the job's hosts, or the job would not fit. Call two
 * phases' sets of positions rows and columns, where a row meets a column at most once. That switch
 * touches r rows and c columns, with r * c >= k, and holds at most c hosts of a row. Each row that
 * it does not hold whole sends over its uplink; and likewise for the columns. */
#include "base/statistics.h"
#include "placer/search/search.h"
#include <string.h>

/* The work grows with the squares of these. */
#define MAX_PHASES 8
#define MAX_GROUP_HOSTS 512

typedef struct {
    np_components components;
    uint32_t family;   /* the first phase with the same sets */
    bool balanced;     /* each position sends what it receives, so a cut is crossed both ways */
    double mesh_bytes; /* between any two positions of a set; 0 unless each set is a mesh */
    double floor;
    double stream_bytes;
    const np_exposure *exposure;
} phase_shape;

typedef struct {
    uint32_t least, most; /* hosts */
    double inverse_rate;
    const np_hashed_class *hashed; /* if all that it may be are of one class */
} fullest_switch;

static double mesh_bytes(const np_traffic_phase *phase, uint32_t set_size)
{
    double bytes = phase->flow_count > 0 ? 0 : INFINITY;
    for (size_t i = 0; i < phase->mesh_count; i++)
        bytes = phase->meshes[i].count == set_size ? fmin(bytes, phase->meshes[i].bytes) : 0;
    return bytes;
}

static void describe_phase(const np_problem *problem, uint32_t p, double floor, phase_shape *shapes)
{
    const double *peak = problem->peak_bytes[p], *base = problem->base_bytes[p];
    phase_shape *shape = &shapes[p];
    *shape = (phase_shape){np_components_of(problem, &problem->traffic->phases[p]), .floor = floor};
    shape->stream_bytes = problem->traffic->phases[p].stream_bytes;
    shape->exposure = &problem->traffic->phases[p].exposure;
    shape->balanced = peak[NP_UP] == base[NP_DOWN] && peak[NP_DOWN] == base[NP_UP];
    shape->mesh_bytes = mesh_bytes(&problem->traffic->phases[p], shape->components.largest);
    while (memcmp(shapes[shape->family].components.first, shape->components.first,
                  problem->size * sizeof(uint32_t)) != 0)
        shape->family++;
}

static bool meet_at_most_once(uint32_t size, const np_components *rows,
                              const np_components *columns)
{
    g_autofree double *cells = g_new0(double, size);
    for (uint32_t position = 0; position < size; position++)
        cells[position] = (double)rows->first[position] * size + columns->first[position];
    np_sort(cells, size);
    for (uint32_t i = 1; i < size; i++)
        if (cells[i] == cells[i - 1])
            return false;
    return true;
}

/* Zeroed where the level proves nothing. */
static fullest_switch fullest_of_level(const np_scope *scope, uint32_t level)
{
    const np_network *network = scope->problem->network;
    g_autofree uint32_t *sizes = g_new0(uint32_t, network->fabric->switch_count);
    uint32_t room[MAX_GROUP_HOSTS + 1] = {0}; /* at k: the switches with k hosts or more */
    for (uint32_t i = 0; i < scope->host_count; i++) {
        uint32_t group = np_network_group(network, scope->hosts[i], level);
        uint32_t size = group != NP_NONE ? ++sizes[group] : 1;
        if (size > MAX_GROUP_HOSTS)
            return (fullest_switch){0};
        room[size]++;
    }
    fullest_switch fullest = {.inverse_rate = INFINITY};
    for (uint32_t held = 0; held < scope->problem->size;)
        held += room[++fullest.least];
    /* A lone host may hang from a higher switch. */
    if (fullest.least == 1)
        return (fullest_switch){0};
    for (uint32_t group = 0; group < network->fabric->switch_count; group++) {
        const double *inverse_rate =
            &scope->problem->link_inverse_rate[2 * (network->port_count + group)];
        if (sizes[group] < fullest.least)
            continue;
        const np_hashed_class *hashed = scope->problem->class_of[group];
        fullest.hashed = fullest.most == 0 || fullest.hashed == hashed ? hashed : NULL;
        fullest.most = MAX(fullest.most, sizes[group]);
        fullest.inverse_rate =
            fmin(fullest.inverse_rate, fmin(inverse_rate[NP_UP], inverse_rate[NP_DOWN]));
    }
    return fullest;
}

/* The time above its floor that a phase needs, if the switch touches `sets` of its sets and holds
 * at most `each` hosts of one. */
static double excess(const phase_shape *shape, fullest_switch fullest, uint32_t sets, uint32_t each)
{
    uint32_t size = shape->components.smallest;
    if (size == 1)
        return 0;
    uint32_t whole = each < size ? 0 : MIN((fullest.most - sets) / (size - 1), sets);
    double flows = shape->balanced ? sets - whole : ceil((sets - whole) / 2.0);
    double bytes = flows * shape->components.lightest;
    if (each < size)
        bytes = fmax(bytes, shape->mesh_bytes * fullest.least * (size - each));
    if (fullest.hashed != NULL)
        bytes = np_collided_bytes(fullest.hashed->alone, shape->stream_bytes, bytes);
    return np_exposed_seconds(shape->exposure, fmax(bytes * fullest.inverse_rate, shape->floor)) -
           np_exposed_seconds(shape->exposure, shape->floor);
}

/* Where the two families are one, each position is a column of its own. */
static double least_excess(const phase_shape *shapes, uint32_t count, fullest_switch fullest,
                           uint32_t row_family, uint32_t column_family)
{
    double least = fullest.most > 0 ? INFINITY : 0;
    for (uint32_t rows = 1; rows <= fullest.most && least > 0; rows++) {
        for (uint32_t columns = (fullest.least - 1) / rows + 1; columns <= fullest.most;
             columns++) {
            double sum = 0;
            for (const phase_shape *shape = shapes; shape < shapes + count; shape++) {
                if (shape->family == row_family)
                    sum += excess(shape, fullest, rows, columns);
                else if (shape->family == column_family)
                    sum += excess(shape, fullest, columns, rows);
            }
            least = MIN(least, sum);
        }
    }
    return least;
}

static double largest_excess(const np_scope *scope, const phase_shape *shapes, uint32_t count)
{
    uint32_t levels = scope->problem->network->level_count;
    g_autofree fullest_switch *fullest = g_new0(fullest_switch, levels + 1);
    for (uint32_t level = 1; level < levels; level++)
        fullest[level] = fullest_of_level(scope, level);
    double largest = 0;
    for (uint32_t p = 0; p < count; p++) {
        for (uint32_t q = p; q < count; q++) {
            if (shapes[p].family != p || shapes[q].family != q ||
                (p != q && !meet_at_most_once(scope->problem->size, &shapes[p].components,
                                              &shapes[q].components)))
                continue;
            for (uint32_t level = 1; level < levels; level++)
                largest = fmax(largest, least_excess(shapes, count, fullest[level], p, q));
        }
    }
    return largest;
}

double np_sharing_bound(const np_scope *scope)
{
    const np_problem *problem = scope->problem;
    g_autofree double *floors = g_new0(double, problem->traffic->phase_count + 1);
    double bound = np_lower_bound(scope, floors);
    if (!problem->network->is_tree || problem->network->fabric->rail_count > 1 ||
        problem->request->objective != NP_OBJECTIVE_TIME)
        return bound;
    phase_shape shapes[MAX_PHASES];
    uint32_t count = MIN(problem->traffic->phase_count, MAX_PHASES);
    for (uint32_t p = 0; p < count; p++)
        describe_phase(problem, p, floors[p], shapes);
    bound += largest_excess(scope, shapes, count);
    for (uint32_t p = 0; p < count; p++)
        g_free(shapes[p].components.first);
    return bound;
}
