/* One job on one network, and what an order of hosts costs there. An order is a host for each of
 * the job's positions. */
#pragma once

#include "placer/place.h"
#include "placer/search/wiring.h"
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

/* Read-only while searches run. */
typedef struct {
    const np_network *network;
    const np_place_request *request;
    uint32_t size; /* positions */
    np_traffic *traffic;
    double *lane_pace;  /* slowed by other jobs */
    size_t *edge_start; /* by position, and one more */
    np_edge *edges;

    /* By phase and direction: the most that any position puts on one port, and the least that
     * every position puts on some port. */
    double (*peak_bytes)[2], (*base_bytes)[2];
} np_problem;

NP_CHECKED np_status np_problem_new(const np_network *network, const np_place_request *request,
                                    np_problem **out, np_error *err);
void np_problem_free(np_problem *problem);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_problem, np_problem_free)

/* Fewer unreachable pairs win, then fewer unknown ones, then the lower cost. */
typedef struct {
    uint32_t unreachable, unknown;
    double cost;
} np_score;

#define NP_WORST_SCORE ((np_score){UINT32_MAX, UINT32_MAX, INFINITY})
#define NP_SAME_COST 1e-7 /* relative */

static inline bool np_score_beats(np_score score, np_score other)
{
    if (score.unreachable != other.unreachable)
        return score.unreachable < other.unreachable;
    if (score.unknown != other.unknown)
        return score.unknown < other.unknown;
    return score.cost < other.cost * (1 - NP_SAME_COST);
}

np_score np_problem_score(const np_problem *problem, const uint32_t *order);
void np_problem_price(const np_problem *problem, const uint32_t *order, np_price *out);
