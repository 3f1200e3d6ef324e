/* Tests each port of the engine against another host's on the same rail. The pairs of a round are
 * disjoint and share nothing, so a bad port can fail only its partner, who is then tried again. */
#pragma once

#include "prober/launch/cluster.h"

typedef struct {
    bool tried, passed;
    uint32_t strikes; /* failures beside partners that had passed */
    uint32_t partner; /* the last */
    double gbit;      /* the best, of the slower way; NaN if nothing passed */
    char *cause;      /* of its last failure, as its own engine gave it; may be NULL */
} np_port_verdict;

typedef struct {
    np_port_verdict *ports; /* by host, then rail */
    uint32_t host_count, rail_count;
    double usual_gbit;
} np_port_test;

void np_port_test_clear(np_port_test *test);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(np_port_test, np_port_test_clear)

/* Hosts that stand side by side in `hosts` are paired. With `timed`, a port must also be about as
 * fast as most; otherwise a few packets do. */
NP_CHECKED np_status np_cluster_test_ports(np_cluster *cluster, const GArray *hosts, bool timed,
                                           np_port_test *out, np_error *err);

static inline np_port_verdict *np_port_test_at(const np_port_test *test, uint32_t host,
                                               uint32_t rail)
{
    return &test->ports[(size_t)host * test->rail_count + rail];
}

static inline bool np_port_is_bad(const np_port_verdict *port)
{
    return !port->passed && port->strikes > 0;
}

/* If ports of the rail were tried and none passed, what one of them said; else NULL. */
const char *np_port_test_dead_rail(const np_port_test *test, uint32_t rail);
