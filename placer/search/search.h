/* The searches. Each offers orders to an incumbent, which keeps the best that obeys the rules.
 * Work is counted in rough nanoseconds of one core, never read from a clock. */
#pragma once

#include "base/random.h"
#include "placer/search/scope.h"

typedef struct {
    const np_scope *scope;
    uint32_t *order;
    np_score score;
    double bound; /* no order of the scope's hosts costs less */
    bool proved;  /* it meets the bound, or every order was weighed */
} np_incumbent;

/* The scope must admit an order. */
void np_search(const np_scope *scope, np_effort_level effort, np_incumbent *best);

/* Holds no order yet. */
np_incumbent np_incumbent_new(const np_scope *scope, double bound);
void np_incumbent_clear(np_incumbent *best);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_incumbent, np_incumbent_clear)

/* `order` holds distinct hosts of the scope. Ties go to the earlier offer. */
void np_incumbent_offer(np_incumbent *best, const uint32_t *order);

/* The same for an order that users compare with: it also wins if its plain cost is lower. */
void np_incumbent_offer_baseline(np_incumbent *best, const uint32_t *order);

/* Whether to stop: nothing better exists, or the user cancelled. */
bool np_incumbent_final(const np_incumbent *best);

/* No order costs less. `floors`, if not NULL, gets each phase's least time on links and pairs. */
double np_lower_bound(const np_scope *scope, double *floors);

/* A bound that also counts the flows that must share an uplink. It is slower, so fast searches do
 * not use it. */
double np_sharing_bound(const np_scope *scope);

/* The sets of positions that a phase's traffic ties together. */
typedef struct {
    uint32_t *first; /* by position: the lowest of its set; free with g_free */
    uint32_t smallest, largest;
    double lightest; /* the fewest bytes that cross any cut through a set */
} np_components;

np_components np_components_of(const np_problem *problem, const np_traffic_phase *phase);

/* Whether all orders of all the scope's hosts take about the `seconds` that one does. */
bool np_scope_is_flat(const np_scope *scope, double seconds);

/* Runs tasks side by side, each on its own copy of the incumbent and with its own random stream,
 * and merges them in order, so that the number of threads cannot matter. */
typedef void np_task(const void *shared, uint32_t number, np_random *random, np_incumbent *own);
void np_run_tasks(np_incumbent *best, uint32_t count, uint64_t round, np_task *task,
                  const void *shared);

/* Lays curves through the job along the switches of a tree. With no work to spare it tries the
 * most promising few, on the calling thread. */
void np_pack(np_incumbent *best, double work);

/* Offers the order with idle hosts in place of those that have a slow, failed or cut pair in it. */
void np_offer_without_odd_pairs(np_incumbent *best, const uint32_t *packed);

/* Improves the incumbent by simulated annealing, in `chains` runs that share the work. Returns the
 * most that one eased the links' loads, as a share, even if the fullest stayed as it was. */
double np_anneal(np_incumbent *best, uint32_t chains, double work, uint64_t round);

/* Branch and bound. If it ends within the work, the bound becomes the least cost. */
void np_solve_exactly(np_incumbent *best, double work);

/* A weight for each ordered pair of a scope's hosts; known pairs weigh at most 1. */
typedef struct {
    float *values; /* at from * host_count + to, by places in the scope */
    bool symmetric;
} np_weights;

np_weights np_pair_weights(const np_scope *scope);

/* Lays the job over the clusters that the weights show. */
void np_deal_clusters(np_incumbent *best, const float *weights);

/* Whether each position only ever sends to the next, and the last to the first. */
bool np_problem_is_ring(const np_problem *problem);

/* The lightest ring, or under the time objective the one whose heaviest edge is lightest. */
void np_search_ring(np_incumbent *best, np_weights weights, uint32_t chains, double work);

/* The least total of bytes times weights, for any traffic. */
void np_search_assignment(np_incumbent *best, np_weights pairs, uint32_t chains, double work);
