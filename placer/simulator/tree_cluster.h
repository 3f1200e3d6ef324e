/* A simulated tree or rail fabric, on which the real placer or a baseline decides.
 *
 * Every job is 3D-parallel: tensor-parallel inside each host, with its hosts divided into pipeline
 * stages and data-parallel replicas. */
#pragma once

#include "placer/job.h"
#include "placer/network.h"
#include "placer/simulator/replay.h"

/* Ends with NULL. */
extern const char *const np_tree_policy_names[];

/* Everything is borrowed, and is only read. */
typedef struct {
    np_network *network;
    const bool *usable; /* by host; all of these can reach each other */
    np_job_spec job;    /* but for its hosts and stages */
    double compute_share, wait_factor;
} np_tree_setting;

np_cluster np_tree_cluster(const np_tree_setting *setting, uint32_t policy, uint64_t seed);
