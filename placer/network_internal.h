/* The inside of np_network. An inverse rate is in seconds for each byte. A delay is one way, in
 * seconds. An odd pair is one that its links do not explain. */
#pragma once

#include "matrix/matrix.h"
#include "placer/hashing.h"
#include <math.h>

typedef struct {
    uint32_t to;
    float inverse_rate; /* INFINITY: unreachable */
} np_odd_pair;

/* The strongest evidence, on any uplink, that streams are hashed over its members. */
typedef enum {
    NP_HASHING_PRESUMED,  /* only a rate was stated */
    NP_HASHING_UNDECIDED, /* a probe loaded it with many streams, and could not tell */
    NP_HASHING_KNOWN,
} np_hashing_evidence;

typedef struct np_network np_network;

struct np_network {
    np_matrix *matrix;
    np_matrix_choice choice; /* as it was asked for; its text is interned */
    uint32_t host_count;
    bool has_bandwidth, has_latency;
    int64_t *measured_at; /* by host */

    /* The snapshot's tree, or else one switch over ports as fast as each host's best pair. */
    np_fabric *fabric;
    bool is_tree;
    uint32_t port_count, link_count;
    uint32_t *above;  /* by link: the link of its switch, or NP_NONE */
    uint32_t *levels; /* by switch */
    uint32_t level_count;
    uint32_t *sorted;          /* hosts, largest group first */
    double *link_inverse_rate; /* 0 for a switch that is not known to limit anything */
    uint32_t *members;         /* by link: how many a hash chooses among; 1 where it is balanced */
    np_hashing_evidence hashing;
    np_collision_curves *curves;
    double *link_delay; /* NULL where the links have no latency */

    /* At from * host_count + to, or NULL. NaN is unknown and INFINITY unreachable. A tree has no
     * table of inverse rates, but a sorted row for each sender of the pairs that it does not
     * explain. */
    float *pair_inverse_rate, *pair_delay;
    size_t *odd_start, odd_count;
    np_odd_pair *odd_pairs;
    double worst_inverse_rate, worst_delay; /* what an unknown pair is priced at */
};

/* Fills `link_inverse_rate` and `members` from figures that may be noisy, partial or missing, and
 * raises `worst_inverse_rate`. The links must be indexed. */
void np_network_settle_capacities(np_network *network);

/* Few enough that most orders meet none. */
static inline bool np_network_has_few_odd_pairs(const np_network *network)
{
    return network->odd_count <= network->host_count / 8;
}

/* What a pair allows, apart from the shared links on its way. */
typedef struct {
    double inverse_rate, delay;
    bool unknown, unreachable;
} np_pair_cost;

/* Also gives the directed links between the two ports. */
np_pair_cost np_network_route(const np_network *network, uint32_t from, uint32_t to, uint32_t rail,
                              uint32_t directed_links[NP_MAX_PATH], uint32_t *directed_link_count);

/* The weight of --objective sum: the lone pair's inverse rate, or its delay where only that is
 * known. */
double np_network_weight(const np_network *network, np_pair_cost pair,
                         const uint32_t *directed_links, uint32_t directed_link_count);

/* What the pair's own inverse rate adds to that weight, over the links alone. */
static inline double np_network_extra_weight(const np_network *network, np_pair_cost pair,
                                             const uint32_t *directed_links,
                                             uint32_t directed_link_count)
{
    return np_network_weight(network, pair, directed_links, directed_link_count) -
           np_network_weight(network, (np_pair_cost){.delay = pair.delay}, directed_links,
                             directed_link_count);
}

/* The highest switch of rail 0 above a host whose level is at most `level`; NP_NONE for none. */
uint32_t np_network_group(const np_network *network, uint32_t host, uint32_t level);

/* Smaller is nearer. Only comparisons mean anything; an unreachable host is at INFINITY. */
#define NP_UNKNOWN_DISTANCE (2 * NP_MAX_PATH) /* and more: no way is known */
double np_network_distance(const np_network *network, uint32_t from, uint32_t to);

static inline double np_inverse_rate(double gbit)
{
    return 8e-9 / gbit;
}
