/* One job on one network, and what an order of hosts costs there. An order is a host for each of
 * the job's positions. */
#pragma once

#include "placer/hashing.h"
#include "placer/network_internal.h"
#include "placer/placement.h"
#include "placer/traffic.h"

/* The search for the least sum takes at most this many hosts, squared, and no meshes. */
#define NP_MAX_ASSIGNED_HOSTS 512

/* A flow or a mesh, seen from one of its positions. */
typedef struct {
    uint32_t other; /* the position at the far end, or the mesh's number in its phase */
    uint16_t phase;
    uint8_t rail;
    uint8_t kind;
    double bytes;
} np_edge;

enum { NP_EDGE_OUT, NP_EDGE_IN, NP_EDGE_MESH };

/* Steps this close are equal, and the order that crosses fewer uplinks is preferred. */
#define NP_EQUAL_STEPS 0.005

/* The hashed uplinks of one level that have as many members. */
typedef struct {
    uint32_t members, level;
    const np_collision_curve *alone; /* one link: no phase that loads it so is faster */
    const np_collision_curve
        *typical; /* all that the job may use, loaded alike: what searches follow */
} np_hashed_class;

/* Read-only while searches run. */
typedef struct {
    const np_network *network;
    const np_place_request *request;
    uint32_t size; /* positions */
    np_traffic *traffic;
    double *link_inverse_rate;        /* slowed by other jobs */
    GPtrArray *classes;               /* np_hashed_class */
    const np_hashed_class **class_of; /* by switch; NULL where its uplink is balanced */
    double balanced_weight; /* the share of the time lost to collisions that searches forgive */
    size_t *edge_start;     /* by position, and one more */
    np_edge *edges;

    /* By phase and direction: the most that any position puts on one port, and the least that
     * every position puts on some port. */
    double (*peak_bytes)[2], (*base_bytes)[2];
    double total_bytes; /* between hosts, in a step */
} np_problem;

NP_CHECKED np_status np_problem_new(const np_network *network, const np_place_request *request,
                                    np_problem **out, np_error *err);
void np_problem_free(np_problem *problem);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_problem, np_problem_free)

static inline const np_hashed_class *np_problem_hashed(const np_problem *problem,
                                                       uint32_t directed_link)
{
    uint32_t ports = problem->network->port_count;
    return directed_link / 2 < ports ? NULL : problem->class_of[directed_link / 2 - ports];
}

/* No phase that puts these bytes on a directed link is faster. */
static inline double np_least_seconds(const np_problem *problem, uint32_t phase,
                                      uint32_t directed_link, double bytes)
{
    const np_hashed_class *hashed = np_problem_hashed(problem, directed_link);
    if (hashed != NULL)
        bytes =
            np_collided_bytes(hashed->alone, problem->traffic->phases[phase].stream_bytes, bytes);
    return bytes * problem->link_inverse_rate[directed_link];
}

/* What searches count for a phase that takes so long. */
static inline double np_phase_cost(const np_problem *problem, uint32_t phase, double seconds)
{
    return np_exposed_seconds(&problem->traffic->phases[phase].exposure, seconds);
}

/* What searches multiply a step by, for the bytes that it sends up out of switches. */
static inline double np_crossing_factor(const np_problem *problem, double uplink_bytes)
{
    double most = problem->total_bytes * (problem->network->level_count - 1.0);
    return most > 0 ? 1 + NP_EQUAL_STEPS * uplink_bytes / most : 1;
}

/* Fewer unreachable pairs win, then fewer unknown ones, then the lower cost. */
typedef struct {
    uint32_t unreachable, unknown;
    double cost;  /* what searches lower: `plain`, with `balanced_weight` and the crossing */
    double plain; /* the objective, and the harm to other jobs; bounds are about this */
    bool by_pair; /* a pair, and not a link, sets the pace of some phase */
} np_score;

#define NP_WORST_SCORE ((np_score){UINT32_MAX, UINT32_MAX, INFINITY, INFINITY})
#define NP_SAME_COST 1e-7 /* relative */

static inline bool np_score_beats(np_score score, np_score other)
{
    if (score.unreachable != other.unreachable)
        return score.unreachable < other.unreachable;
    if (score.unknown != other.unknown)
        return score.unknown < other.unknown;
    return score.cost < other.cost * (1 - NP_SAME_COST);
}

static inline np_score np_score_plain(np_score score)
{
    score.cost = score.plain;
    return score;
}

/* The share by which costs may differ and be equal. */
double np_problem_tolerance(const np_problem *problem);

np_score np_problem_score(const np_problem *problem, const uint32_t *order);
void np_problem_price(const np_problem *problem, const uint32_t *order, np_price *out);
