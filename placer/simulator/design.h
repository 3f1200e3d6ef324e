/* Clusters that exist only on paper, and what one job would cost on each. */
#pragma once

#include "base/progress.h"
#include "matrix/snapshot.h"
#include "placer/job.h"

/* In the order of --fabric's words. */
typedef enum {
    NP_DESIGN_TREE, /* all of a host's NICs go to its rack's leaf */
    NP_DESIGN_RAIL, /* each rail has its own leaves, under common spines */
    NP_DESIGN_RAIL_ONLY,
    NP_DESIGN_TORUS,
    NP_DESIGN_STORED,
} np_design_kind;

typedef struct {
    int kind; /* np_design_kind */
    uint32_t hosts, rack_hosts;
    uint32_t nics; /* on each host, one a GPU */
    double nic_gbit, oversubscription;
    uint32_t size[3], cube;
    uint32_t switch_ports; /* of one switch, where designs are compared */
} np_design;

NP_CHECKED np_status np_design_check(const np_design *design, np_error *err);

/* Not for NP_DESIGN_STORED. */
np_snapshot *np_design_build(const np_design *design);

typedef struct {
    const char *name;
    double oversubscription;
    double switch_ports;
    /* A step's communication, with hosts and order chosen by netplace, by topology, or at random.
     */
    double placed_seconds, sorted_seconds, random_seconds;
    double leaving_leaf; /* the share of the bytes, as netplace placed the job */
} np_design_verdict;

/* Appends np_design_verdict elements for the job, alone on each cluster. The clusters have the
 * hosts and NICs of `design`; with no hosts there, just the job's. */
NP_CHECKED np_status np_designs_compare(np_design design, np_job_spec spec, uint32_t seed,
                                        np_progress *progress, GArray *verdicts, np_error *err);
