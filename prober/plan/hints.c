/* A link between two halves of a fabric fills only under traffic that happens to pair them off.
 * Idle round trips may tell the halves apart. They prove nothing, so a half is only put on trial.
 */
#include "prober/plan/state.h"

#include <math.h>

#define LEAST_GROUPS 4
#define MOST_GROUPS 64 /* among more, shuffles and trials find what can be filled */
#define PINGS 5
#define SWEEPS 200
#define SIGNIFICANT 5.0 /* standard errors */

typedef struct {
    const uint32_t *units;
    uint32_t count;
    double *excess; /* at a * count + b: a round trip, less what each of its ends adds to all */
} distances;

static void remove_offsets(distances *self)
{
    uint32_t n = self->count;
    g_autofree double *sums = g_new0(double, n);
    double total = 0;
    for (uint32_t a = 0; a < n; a++) {
        for (uint32_t b = 0; b < n; b++)
            sums[a] += self->excess[a * n + b];
        total += sums[a];
    }
    for (uint32_t a = 0; a < n; a++)
        for (uint32_t b = 0; b < n; b++)
            if (a != b)
                self->excess[a * n + b] -= (sums[a] + sums[b] - total / (n - 1)) / (n - 2);
}

/* One random port stands for each group. A ping that is lost makes every figure NaN. */
static np_status measure(np_survey *survey, distances *self, np_error *err)
{
    const np_tree *tree = survey->found.tree;
    uint32_t n = self->count;
    g_autofree uint32_t *ports = g_new0(uint32_t, n);
    g_autoptr(GArray) pings = g_array_new(false, false, sizeof(np_probe_ping));
    for (uint32_t a = 0; a < n; a++) {
        np_node group = np_tree_unit(tree, self->units[a]);
        ports[a] = tree->order[group.first + np_random_below(&survey->random, group.count)];
        for (uint32_t b = 0; b < a; b++) {
            np_probe_ping ping = {np_route_between(survey, ports[a], ports[b]), PINGS};
            if (ping.route.from != ping.route.to)
                g_array_append_val(pings, ping);
        }
    }
    np_round round = {.pings = (np_probe_ping *)pings->data, .ping_count = pings->len};
    NP_TRY(survey->engine->ops->run(survey->engine, &round, err));
    const np_probe_ping *ping = round.pings;
    for (uint32_t a = 0; a < n; a++) {
        self->excess[a * n + a] = 0;
        for (uint32_t b = 0; b < a; b++)
            self->excess[a * n + b] = self->excess[b * n + a] =
                np_same_host(survey, ports[a], ports[b]) ? NAN : ping++->min_us;
    }
    remove_offsets(self);
    return NP_OK;
}

/* The signs of the leading eigenvector of the groups' closeness, by power iteration. */
static void halve(const distances *self, np_random *random, bool *side)
{
    uint32_t n = self->count;
    g_autofree double *vector = g_new0(double, n);
    double shift = 0;
    for (uint32_t i = 0; i < n * n; i++)
        shift += self->excess[i] * self->excess[i];
    for (uint32_t a = 0; a < n; a++)
        vector[a] = np_random_unit(random) - 0.5;
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        double next[MOST_GROUPS];
        double length = 0;
        for (uint32_t a = 0; a < n; a++) {
            next[a] = sqrt(shift) * vector[a];
            for (uint32_t b = 0; b < n; b++)
                next[a] -= self->excess[a * n + b] * vector[b];
            length += next[a] * next[a];
        }
        for (uint32_t a = 0; a < n; a++)
            vector[a] = next[a] / sqrt(length);
    }
    for (uint32_t a = 0; a < n; a++)
        side[a] = vector[a] > 0;
}

/* Whether round trips across the cut are clearly longer than the others. */
static bool stands_out(const distances *self, const bool *side)
{
    double sums[2] = {0};
    double counts[2] = {0};
    double squares = 0;
    for (uint32_t a = 0; a < self->count; a++) {
        for (uint32_t b = 0; b < a; b++) {
            double excess = self->excess[a * self->count + b];
            sums[side[a] != side[b]] += excess;
            counts[side[a] != side[b]]++;
            squares += excess * excess;
        }
    }
    double scatter = squares - sums[0] * sums[0] / counts[0] - sums[1] * sums[1] / counts[1];
    double variance = scatter / (counts[0] + counts[1] - self->count);
    return sums[1] / counts[1] - sums[0] / counts[0] >
           SIGNIFICANT * sqrt(fmax(variance, 0) * (1 / counts[0] + 1 / counts[1]));
}

/* The cut is chosen on one set of pings and tested on another, since noise has a best cut too. */
static np_status try_halves(np_survey *survey, uint32_t root, np_error *err)
{
    const np_tree *tree = survey->found.tree;
    const np_node *node = &tree->nodes[root];
    g_autofree double *excess = g_new0(double, (size_t)node->groups * node->groups);
    distances trips = {np_tree_children(tree, root) + node->loose, node->groups, excess};
    bool side[MOST_GROUPS] = {0};
    NP_TRY(measure(survey, &trips, err));
    halve(&trips, &survey->random, side);
    NP_TRY(measure(survey, &trips, err));
    if (!stands_out(&trips, side))
        return NP_OK;
    uint32_t ports = 0;
    for (uint32_t a = 0; a < trips.count; a++)
        ports += side[a] ? np_tree_unit(tree, trips.units[a]).count : 0;
    uint32_t smaller[MOST_GROUPS];
    uint32_t count = 0;
    for (uint32_t a = 0; a < trips.count; a++)
        if (side[a] == (2 * ports <= node->count))
            smaller[count++] = trips.units[a];
    np_trial_propose(survey, root, smaller, count);
    return NP_OK;
}

np_status np_follow_hints(np_survey *survey, np_error *err)
{
    const np_tree *tree = survey->found.tree;
    for (uint32_t node = 0; node < tree->fabric->switch_count && !np_survey_must_stop(survey);
         node++)
        if (np_tree_above(tree, node) == NP_NONE && tree->nodes[node].groups >= LEAST_GROUPS &&
            tree->nodes[node].groups <= MOST_GROUPS && survey->saw_queues)
            NP_TRY(try_halves(survey, node, err));
    return NP_OK;
}
