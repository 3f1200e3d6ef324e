/* Follows the cost model in NCCL's src/graph/tuning.cc, for the protocol that large messages take:
 * a call costs a base latency, one for each hop, and its bytes over the bus bandwidth. */
#include "placer/job/nccl.h"

#include "placer/job/rounds.h"
#include <math.h>

#define CALL_SECONDS 8.4e-6
#define NVLINK_HOP_SECONDS 3.4e-6
#define NETWORK_HOP_SECONDS 14e-6
#define TREE_HOP_SECONDS 28e-6
#define TREE_SHARE_OF_RING 0.8 /* of the bandwidth, with NCCL's correction for middling sizes */
#define SHARE_OF_NVLINK 0.8    /* a ring of H100s reaches about 360 of 450 GB/s */
#define USUAL_NIC_BYTES_PER_S 50e9

/* Of the first group. A node is its ranks on one host, or in one NVLink domain. */
static double count_nodes(const np_job *job, const np_job_phase *phase)
{
    g_autoptr(GArray) nodes = np_ranks_split((np_ranks){phase->members, phase->group_size},
                                             job->gpus_per_host * job->domain_hosts);
    return nodes->len;
}

static double call_seconds(np_pattern pattern, double ranks, double nodes)
{
    if (pattern == NP_RING)
        return CALL_SECONDS +
               2 * ((ranks - nodes) * NVLINK_HOP_SECONDS + (nodes - 1) * NETWORK_HOP_SECONDS);
    if (pattern == NP_TREE || pattern == NP_HALVING_DOUBLING || pattern == NP_HIERARCHICAL)
        return CALL_SECONDS +
               2 * ((ranks / nodes - 1) * NVLINK_HOP_SECONDS + log2(nodes) * TREE_HOP_SECONDS);
    return CALL_SECONDS + (nodes > 1 ? NETWORK_HOP_SECONDS : NVLINK_HOP_SECONDS);
}

bool np_nccl_takes_tree(const np_job *job, const np_job_phase *phase)
{
    double ranks = phase->group_size, nodes = count_nodes(job, phase);
    double bus = fmin(ranks / nodes * USUAL_NIC_BYTES_PER_S,
                      ranks > nodes ? SHARE_OF_NVLINK * job->gpu->peer_gb_per_s * 1e9 : INFINITY);
    double transfer = 2 * phase->bytes / phase->calls / bus;
    /* Between two nodes the trees send what a ring does. */
    return nodes > 2 && call_seconds(NP_TREE, ranks, nodes) + transfer / TREE_SHARE_OF_RING <
                            call_seconds(NP_RING, ranks, nodes) + transfer * (ranks - 1) / ranks;
}

void np_nccl_time(const np_job *job, np_job_phase *phase)
{
    if (phase->pattern == NP_LISTED)
        return;
    double ranks = phase->group_size, nodes = count_nodes(job, phase);
    double sent = phase->pattern <= NP_DIRECT       ? 2 * (ranks - 1) / ranks
                  : phase->pattern == NP_ALL_TO_ALL ? 1 - nodes / ranks
                                                    : 1;
    phase->latency_seconds = phase->calls * call_seconds(phase->pattern, ranks, nodes);
    if (ranks > nodes)
        phase->inside_seconds =
            sent * phase->bytes / (SHARE_OF_NVLINK * job->gpu->peer_gb_per_s * 1e9);
}
