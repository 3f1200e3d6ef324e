/* Loads a probed cluster to see whether it carries what was promised. Whatever a link has carried
 * it can carry, so one good test proves a rate, and only several bad ones refute it. */
#pragma once

#include "base/progress.h"
#include "prober/engine.h"
#include "prober/infer/tree.h"

typedef struct {
    double nic_gbit;         /* payload, each way */
    double oversubscription; /* NaN if none was promised */
    double tolerance;        /* the share by which a NIC may fall short */
} np_promise;

/* Streams that are hashed over parallel links never fill them evenly, and a ring waits for its
 * slowest flow, so these may fall shorter than a NIC. */
static inline double np_shared_tolerance(const np_promise *promise)
{
    return 1.5 * promise->tolerance;
}

static inline double np_ring_tolerance(const np_promise *promise)
{
    return 2 * promise->tolerance;
}

typedef enum {
    NP_RATE_UNKNOWN, /* it was not reached, and something else may have been the limit */
    NP_RATE_MET,
    NP_RATE_SHORT,
} np_rate_verdict;

typedef struct {
    np_rate_verdict verdict;
    double gbit, promised_gbit; /* NaN where there is none */
    uint32_t tests;             /* that the verdict rests on */
    bool cpu_bound;
    GArray *routes; /* np_route that show a shortfall when they run at once; may be NULL */
} np_rate_result;

void np_rate_result_clear(np_rate_result *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_rate_result, np_rate_result_clear)

typedef struct {
    np_engine engine; /* the inner one, with longer rounds whose flows count into `carried` */
    np_engine *inner;
    np_tree *tree;
    np_promise promise;
    bool shared_machine; /* so fewer flows at once may each be faster */
    np_random random;
    np_progress *progress;
    double *carried;       /* by each directed link, in any one round */
    np_rate_result *links; /* for each directed link */
} np_load_test;

/* Copies the fabric, which is a tree over the engine's hosts, and borrows the rest. */
np_load_test *np_load_test_new(np_engine *engine, const np_fabric *fabric,
                               const np_promise *promise, uint64_t seed, np_progress *progress);
void np_load_test_free(np_load_test *test);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_load_test, np_load_test_free)

/* Whether a port is attached, and its host still answers. */
bool np_load_test_has_port(const np_load_test *test, uint32_t port);

/* The hosts with all their ports so, in the tree's order, without those that `left_out` marks. It
 * may be NULL. */
GArray *np_load_test_hosts(const np_load_test *test, const bool *left_out);

/* Adds a np_probe_flow on each rail, with enough streams to spread over parallel links. */
void np_load_test_add_flows(const np_load_test *test, GArray *flows, uint32_t from, uint32_t to,
                            uint32_t attempt);
NP_CHECKED np_status np_load_test_run(np_load_test *test, GArray *flows, np_error *err);

/* Every port sends to its neighbour for this long. The result is the median flow's at the end. */
NP_CHECKED np_status np_load_test_soak(np_load_test *test, double seconds, np_rate_result *out,
                                       np_error *err);

/* The same ring over `hosts`, as an all-reduce uses it. The result is the slowest flow's. */
NP_CHECKED np_status np_load_test_ring(np_load_test *test, const GArray *hosts, np_rate_result *out,
                                       np_error *err);

/* ports.c: fills `links` for every port, both ways. */
NP_CHECKED np_status np_load_test_ports(np_load_test *test, np_error *err);

/* bisection.c: every port sends across the narrowest cut at once. The result is the slower way's.
 */
NP_CHECKED np_status np_load_test_bisection(np_load_test *test, np_rate_result *out, np_error *err);

/* uplinks.c: after the two above, fills `links` for every uplink that something was promised of. */
NP_CHECKED np_status np_load_test_uplinks(np_load_test *test, np_error *err);

/* What an uplink must carry each way, at the promised oversubscription. NaN without
 * one, and 0 if no rail crosses it. `rails` gets how many do. */
double np_load_test_uplink_promise(const np_load_test *test, uint32_t node, uint32_t *rails);
