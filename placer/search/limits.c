/* Looks for the curve and the limits on each phase that pack a job into the shortest step.
 * Curves are screened with no limits. The best have their limits bisected, one axis after another,
 * and with work to spare time is traded between the axes at random. */
#include "placer/search/packer.h"
#include "placer/search/search.h"
#include <string.h>

#define FAST_CURVES 5
#define TASKS 8
#define WORTH_TRYING 0.01 /* of the step */
#define CLOSE 1.1
#define ALL_AXES NP_AXIS_COUNT

typedef struct {
    np_tiling tiling;
    double seconds;
} candidate;

typedef struct {
    np_incumbent *best;
    np_packer *packer;
    const np_traffic *traffic;
    const double *floors;
    double *limits, *trial;
    double *seconds; /* by phase, of the best packing of this curve */
    uint32_t *order;
    bool fresh;     /* that packing has not been offered */
    double offered; /* the least cost of those that have */
} limit_search;

static limit_search new_limit_search(np_incumbent *best, const double *floors)
{
    const np_problem *problem = best->scope->problem;
    uint32_t phases = problem->traffic->phase_count;
    double *numbers = g_new0(double, 3 * (phases + 1));
    return (limit_search){best,
                          np_packer_new(best->scope),
                          problem->traffic,
                          floors,
                          numbers,
                          numbers + phases + 1,
                          numbers + 2 * (phases + 1),
                          g_new(uint32_t, problem->size),
                          .offered = INFINITY};
}

static void clear_limit_search(limit_search *s)
{
    np_packer_free(s->packer);
    g_free(s->limits);
    g_free(s->order);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(limit_search, clear_limit_search)

static double total(const limit_search *s, const double *seconds)
{
    double sum = 0;
    for (uint32_t p = 0; p < s->traffic->phase_count; p++)
        sum += seconds[p];
    return sum;
}

/* As searches count it. */
static double cost_of(const limit_search *s, const double *seconds)
{
    const np_problem *problem = s->best->scope->problem;
    double sum = 0;
    for (uint32_t p = 0; p < s->traffic->phase_count; p++)
        sum += np_phase_cost(problem, p, seconds[p]);
    return sum * np_crossing_factor(problem, seconds[s->traffic->phase_count]);
}

/* Keeps the packing under s->limits if it fits and is better. */
static bool attempt(limit_search *s, uint32_t count, np_random *random)
{
    if (!np_packer_run(s->packer, s->limits, count, random, s->trial) ||
        !(cost_of(s, s->trial) < cost_of(s, s->seconds) * (1 - NP_SAME_COST)))
        return false;
    memcpy(s->seconds, s->trial, (s->traffic->phase_count + 1) * sizeof(double));
    memcpy(s->order, np_packer_order(s->packer), s->best->scope->problem->size * sizeof(uint32_t));
    s->fresh = true;
    return true;
}

static bool start_curve(limit_search *s, const np_tiling *tiling, uint32_t count)
{
    np_packer_set_curve(s->packer, tiling);
    for (uint32_t p = 0; p < s->traffic->phase_count; p++)
        s->limits[p] = s->seconds[p] = NP_NO_LIMIT;
    s->fresh = false;
    return attempt(s, count, NULL);
}

/* On hashed links the packer's cost is a guide, since it takes all to be as full as the fullest. */
static void offer(limit_search *s)
{
    const np_problem *problem = s->best->scope->problem;
    double cost = cost_of(s, s->seconds);
    bool hopeful = s->best->score.unknown + s->best->score.unreachable > 0 ||
                   problem->network->fabric->rail_count > 1 || cost < s->best->score.cost ||
                   (problem->classes->len > 0 && cost < CLOSE * s->offered);
    if (s->fresh && hopeful) {
        np_incumbent_offer(s->best, s->order);
        if (!s->best->proved)
            np_offer_without_odd_pairs(s->best, s->order);
        s->offered = fmin(s->offered, cost);
    }
    s->fresh = false;
}

static bool is_along(const limit_search *s, uint32_t phase, uint32_t axis)
{
    return axis == ALL_AXES || s->traffic->phases[phase].axis == axis;
}

/* How far the phases along an axis are above their floors. */
static double excess(const limit_search *s, uint32_t axis)
{
    double sum = 0;
    for (uint32_t p = 0; p < s->traffic->phase_count; p++)
        sum += is_along(s, p, axis) ? fmax(s->seconds[p] - s->floors[p], 0) : 0;
    return sum;
}

/* Asks for the phases along an axis to lose a share of their excess. */
static void tighten(limit_search *s, uint32_t axis, double share)
{
    for (uint32_t p = 0; p < s->traffic->phase_count; p++)
        s->limits[p] =
            s->seconds[p] - (is_along(s, p, axis) ? share * (s->seconds[p] - s->floors[p]) : 0);
}

static void bisect(limit_search *s, uint32_t axis, uint32_t most_tries)
{
    double refused = 0; /* an excess that is out of reach */
    for (uint32_t tries = 0; tries < most_tries; tries++) {
        double now = excess(s, axis), goal = tries == 0 ? 0 : (now + refused) / 2;
        if (now - refused <= WORTH_TRYING * total(s, s->seconds))
            return;
        tighten(s, axis, 1 - goal / now);
        if (!attempt(s, s->best->scope->problem->size, NULL))
            refused = goal;
    }
}

static void tighten_curve(limit_search *s)
{
    bisect(s, ALL_AXES, 3);
    for (unsigned done = 0; done != (1U << ALL_AXES) - 1;) {
        uint32_t worst = g_bit_nth_lsf(~done, -1);
        for (uint32_t axis = worst; axis < ALL_AXES; axis++)
            if (!(done >> axis & 1) && excess(s, axis) > excess(s, worst))
                worst = axis;
        bisect(s, worst, 5);
        done |= 1U << worst;
    }
}

/* Takes time from one phase or axis, and perhaps hands most of it to another axis. */
static void trade(limit_search *s, np_random *random)
{
    uint32_t phases = s->traffic->phase_count, phase = np_random_below(random, phases);
    for (uint32_t i = 0; i < phases && s->seconds[phase] <= s->floors[phase] * 1.001; i++)
        phase = (phase + 1) % phases;
    double share = fmax(pow(np_random_unit(random), 2), 1e-3);
    bool alone = np_random_below(random, 4) == 0;
    tighten(s, s->traffic->phases[phase].axis, alone ? 0 : share);
    s->limits[phase] = s->seconds[phase] - share * (s->seconds[phase] - s->floors[phase]);

    double gain = total(s, s->seconds) - total(s, s->limits), weight = 0;
    uint32_t other = s->traffic->phases[np_random_below(random, phases)].axis;
    for (uint32_t p = 0; p < phases; p++)
        weight += is_along(s, p, other) && s->limits[p] == s->seconds[p] ? s->seconds[p] : 0;
    for (uint32_t p = 0; p < phases; p++)
        if (is_along(s, p, other) && s->limits[p] == s->seconds[p] && weight > 0)
            s->limits[p] *= 1 + 0.99 * gain / weight;
    attempt(s, s->best->scope->problem->size, random);
}

static void trade_until_stuck(limit_search *s, np_random *random, uint32_t patience, double work)
{
    for (uint32_t idle = 0; idle < patience && np_packer_work(s->packer) < work; idle++) {
        double before = total(s, s->seconds);
        if (excess(s, ALL_AXES) <= NP_SAME_COST * before)
            return;
        trade(s, random);
        idle = total(s, s->seconds) < before ? 0 : idle;
    }
}

static int shorter_first(const void *a, const void *b)
{
    double x = ((const candidate *)a)->seconds, y = ((const candidate *)b)->seconds;
    return (x > y) - (x < y);
}

/* The start of a curve, on the largest groups, says enough about all of it. */
static GArray *screen(limit_search *s, bool all)
{
    const np_problem *problem = s->best->scope->problem;
    g_autoptr(GArray) tilings = np_tilings(problem, all);
    GArray *candidates = g_array_new(false, false, sizeof(candidate));
    /* Under separate roots a curve's start is cut off from the rest, and fits nowhere. */
    bool one_tree =
        problem->size <= 512 || start_curve(s, &g_array_index(tilings, np_tiling, 0), 512);
    uint32_t count = one_tree ? MIN(problem->size, MAX(512, problem->size / 8)) : problem->size;
    for (uint32_t i = 0; i < tilings->len && !np_progress_cancelled(problem->request->progress);
         i++) {
        candidate c = {g_array_index(tilings, np_tiling, i)};
        if (!start_curve(s, &c.tiling, count))
            continue;
        c.seconds = cost_of(s, s->seconds);
        g_array_append_val(candidates, c);
        if (count == problem->size)
            offer(s);
        /* Other curves can only cross less. */
        if (s->best->proved && s->seconds[s->traffic->phase_count] == 0)
            break;
    }
    g_array_sort(candidates, shorter_first);
    return candidates;
}

typedef struct {
    const GArray *candidates;
    const double *floors;
    double work; /* of each task */
    double offered;
} plan;

/* Tries its share of the screened curves and then random ones, lingering on those that come close.
 */
static void explore(const void *shared, uint32_t number, np_random *random, np_incumbent *own)
{
    const plan *p = shared;
    const np_problem *problem = own->scope->problem;
    g_auto(limit_search) s = new_limit_search(own, p->floors);
    s.offered = p->offered;
    for (uint32_t i = number; np_packer_work(s.packer) < p->work && !np_incumbent_final(own);
         i += TASKS) {
        uint32_t pick =
            i < 3 * TASKS ? i : np_random_below(random, 1 + np_random_below(random, 4 * TASKS));
        np_tiling tiling =
            pick < p->candidates->len && (i < 3 * TASKS || np_random_below(random, 2))
                ? g_array_index(p->candidates, candidate, pick).tiling
                : np_random_tiling(&problem->request->job->hosts, random);
        if (!start_curve(&s, &tiling, problem->size))
            continue;
        if (i < 3 * TASKS || np_random_below(random, 2))
            tighten_curve(&s);
        trade_until_stuck(&s, random, 12, p->work);
        if (total(&s, s.seconds) <
            CLOSE * fmin(s.offered, problem->classes->len > 0 ? INFINITY : own->score.cost))
            trade_until_stuck(&s, random, 60, p->work);
        offer(&s);
    }
}

void np_pack(np_incumbent *best, double work)
{
    const np_problem *problem = best->scope->problem;
    g_autofree double *floors = g_new0(double, problem->traffic->phase_count + 1);
    np_lower_bound(best->scope, floors);
    g_auto(limit_search) s = new_limit_search(best, floors);
    /* A job that sends nothing still takes the tightest fit. */
    if (problem->traffic->phase_count == 0) {
        np_packer_set_curve(s.packer, &(np_tiling){0});
        if (np_packer_run(s.packer, s.limits, problem->size, NULL, s.trial))
            np_incumbent_offer(best, np_packer_order(s.packer));
        return;
    }
    g_autoptr(GArray) candidates = screen(&s, work > 0);
    for (uint32_t i = 0; i < MIN(candidates->len, FAST_CURVES) && !np_incumbent_final(best); i++) {
        if (!start_curve(&s, &g_array_index(candidates, candidate, i).tiling, problem->size))
            continue;
        /* The tightest packing may win on latency, which the packer does not see. */
        if (problem->network->has_latency)
            offer(&s);
        tighten_curve(&s);
        offer(&s);
    }
    plan p = {candidates, floors, work / TASKS, s.offered};
    if (work > 0 && !np_incumbent_final(best))
        np_run_tasks(best, TASKS, 0, explore, &p);
}
