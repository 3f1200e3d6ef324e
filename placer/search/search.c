#include "placer/search/search.h"

#include "placer/search/curves.h"
#include <string.h>

#define STAGE "Searching"
#define FULL_SIZE 32
#define LARGE_SIZE 400
#define LEAST_SHARE 0.1   /* of the work, however large the job */
#define TRIAL_SHARE 0.125 /* of the work for annealing */
#define PROMISING 0.005
#define MIN_RING 8
#define MAX_EXACT_HOSTS 24
#define MAX_TABLE_HOSTS 4096
#define MAX_ASSIGNMENT_CELLS (NP_MAX_ASSIGNED_HOSTS * NP_MAX_ASSIGNED_HOSTS)

np_incumbent np_incumbent_new(const np_scope *scope, double bound)
{
    return (np_incumbent){scope, g_new0(uint32_t, scope->problem->size), NP_WORST_SCORE, bound};
}

void np_incumbent_clear(np_incumbent *best)
{
    g_clear_pointer(&best->order, g_free);
}

static void offer(np_incumbent *best, const uint32_t *order, bool is_baseline)
{
    const np_problem *problem = best->scope->problem;
    size_t bytes = problem->size * sizeof *order;
    g_autofree uint32_t *legal = g_memdup2(order, bytes);
    np_error ignored;
    if (np_scope_enforce(best->scope, legal, &ignored) != NP_OK)
        return;
    np_score score = np_problem_score(problem, legal);
    double slack = 1 + np_problem_tolerance(problem);
    bool wins = np_score_beats(score, best->score);
    if (is_baseline && score.unreachable == best->score.unreachable &&
        score.unknown == best->score.unknown)
        wins =
            score.plain * slack < best->score.plain || (wins && score.plain <= best->score.plain);
    if (!wins)
        return;
    best->score = score;
    memcpy(best->order, legal, bytes);
    best->proved |= score.unreachable + score.unknown == 0 && score.plain <= best->bound * slack;
}

void np_incumbent_offer(np_incumbent *best, const uint32_t *order)
{
    offer(best, order, false);
}

void np_incumbent_offer_baseline(np_incumbent *best, const uint32_t *order)
{
    offer(best, order, true);
}

bool np_incumbent_final(const np_incumbent *best)
{
    return best->proved || np_progress_cancelled(best->scope->problem->request->progress);
}

void np_run_tasks(np_incumbent *best, uint32_t count, uint64_t round, np_task *task,
                  const void *shared)
{
    size_t bytes = best->scope->problem->size * sizeof *best->order;
    g_autofree np_incumbent *own = g_new(np_incumbent, count);
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (uint32_t i = 0; i < count; i++) {
        np_random random = np_random_seeded(best->scope->problem->request->seed, round << 32 | i);
        own[i] = *best;
        own[i].order = g_memdup2(best->order, bytes);
        task(shared, i, &random, &own[i]);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (np_score_beats(own[i].score, best->score))
            np_incumbent_offer(best, own[i].order);
        np_incumbent_clear(&own[i]);
    }
}

typedef struct {
    double work;     /* of all stages together, for a job of FULL_SIZE hosts or more */
    uint32_t chains; /* side by side */
    uint32_t rounds; /* of annealing, each from the best so far */
    double exact_work;
} budget;

static const budget budgets[] = {
    [NP_EFFORT_LEVEL_FAST] = {1e7, 1, 1, 0},
    [NP_EFFORT_LEVEL_DEFAULT] = {1.3e9, 4, 1, 1e8},
    [NP_EFFORT_LEVEL_THOROUGH] = {2e10, 8, 3, 3e9},
};

/* Whether the packer sees all that the cost depends on, but for a few pairs. */
static bool packs_truly(const np_scope *scope)
{
    const np_network *network = scope->problem->network;
    return network->is_tree && np_network_has_few_odd_pairs(network) &&
           scope->rules->required_count == 0 && np_rules_zones(scope->rules) == NULL &&
           scope->problem->request->objective == NP_OBJECTIVE_TIME;
}

/* Whether packing is the main search, and its order met none of those pairs. */
static bool is_packed(const np_incumbent *best)
{
    return packs_truly(best->scope) && best->scope->problem->network->fabric->switch_count > 1 &&
           !best->score.by_pair && best->score.unreachable + best->score.unknown == 0;
}

/* Spends work on the pairs' own weights where they decide, and returns how much. */
static double search_pairs(np_incumbent *best, uint32_t chains, double work)
{
    const np_scope *scope = best->scope;
    const np_problem *problem = scope->problem;
    const np_network *network = problem->network;
    bool by_sum = problem->request->objective == NP_OBJECTIVE_SUM;
    bool shares_links = network->is_tree && network->fabric->switch_count > 1;
    if ((shares_links && !by_sum) || scope->host_count > MAX_TABLE_HOSTS ||
        np_rules_zones(scope->rules) != NULL || np_incumbent_final(best) ||
        (packs_truly(scope) && network->odd_count == 0 && network->pair_delay == NULL))
        return 0;
    np_weights weights = np_pair_weights(scope);
    g_autofree float *owned = weights.values;
    np_deal_clusters(best, owned);
    if (np_incumbent_final(best))
        return 0;
    uint32_t pins = 0;
    for (uint32_t position = 0; position < problem->size; position++)
        pins += scope->rules->pinned[position] != NP_NONE;
    if (pins <= 1 && problem->size >= MIN_RING && np_problem_is_ring(problem)) {
        work *= by_sum ? 1 : 0.7;
        np_search_ring(best, weights, MAX(chains / 2, 1), work);
        return work;
    }
    if ((double)problem->size * scope->host_count > MAX_ASSIGNMENT_CELLS)
        return 0;
    work *= by_sum ? 1.4 : 0.25; /* its units run short, and for the sum nothing follows it */
    np_search_assignment(best, weights, chains, work);
    return work;
}

/* Whether the packer prices it exactly, and swaps are cheap enough for a short trial to tell. */
static bool suits_a_trial(const np_incumbent *best)
{
    const np_problem *problem = best->scope->problem;
    const np_traffic *traffic = problem->traffic;
    for (uint32_t p = 0; p < traffic->phase_count; p++)
        if (traffic->phases[p].mesh_count > 0 || traffic->phases[p].pattern == NP_ALL_TO_ALL)
            return false;
    return is_packed(best) && traffic->rail_count == 1 && !problem->network->has_latency;
}

/* A packing is mostly too tight for swaps to help. On balanced links they may ease many before the
 * fullest gains; on hashed ones, easing any shows in the cost at once. */
static bool is_worth_annealing(np_incumbent *best, const budget *b, double work)
{
    if (np_incumbent_final(best) || !suits_a_trial(best))
        return true;
    double packed = best->score.cost;
    double eased = np_anneal(best, b->chains, TRIAL_SHARE * work, b->rounds + 1);
    return best->score.cost < packed * (1 - PROMISING) ||
           (eased >= PROMISING && best->scope->problem->classes->len == 0);
}

/* A small job needs little work. So does a large one that tiles suit: its step waits for the
 * fullest of so many links that chance seldom improves on the best curves. */
static double work_for(const np_scope *scope, np_effort_level effort)
{
    double size = scope->problem->size;
    double share = fmin(1, fmax(size, scope->host_count / 4.0) / FULL_SIZE);
    if (effort == NP_EFFORT_LEVEL_DEFAULT && packs_truly(scope) &&
        scope->problem->network->level_count > 1 && np_problem_follows_the_grid(scope->problem))
        share = fmin(share, fmax(LARGE_SIZE / size, LEAST_SHARE));
    return share * budgets[effort].work;
}

void np_search(const np_scope *scope, np_effort_level effort, np_incumbent *best)
{
    const np_problem *problem = scope->problem;
    const budget *b = &budgets[effort];
    bool fast = effort == NP_EFFORT_LEVEL_FAST;
    double work = work_for(scope, effort);
    np_progress *progress = effort == NP_EFFORT_LEVEL_THOROUGH ? problem->request->progress : NULL;
    np_progress_step(progress, STAGE, 0);
    *best = np_incumbent_new(scope, fast ? np_lower_bound(scope, NULL) : np_sharing_bound(scope));
    if (problem->network->is_tree) {
        double share = fast ? 0 : fmin(0.7, problem->size / 1024.0 + 0.05);
        share *= packs_truly(scope) ? 1 : 0.3;
        np_pack(best, share * work);
        work -= share * work;
    }
    if (!best->proved)
        np_incumbent_offer(best, scope->hosts);
    if (fast && is_packed(best))
        return;
    work -= search_pairs(best, b->chains, work);
    if (effort == NP_EFFORT_LEVEL_DEFAULT && !is_worth_annealing(best, b, work))
        work = 0;
    for (uint32_t round = 1; round <= b->rounds && work > 0 && !np_incumbent_final(best); round++) {
        np_progress_step(progress, STAGE, (double)round / (b->rounds + 1));
        np_anneal(best, b->chains, work / b->rounds, round);
    }
    if (!fast && problem->size <= MAX_EXACT_HOSTS && !np_incumbent_final(best))
        np_solve_exactly(best, b->exact_work);
    np_progress_step(progress, STAGE, 1);
}
