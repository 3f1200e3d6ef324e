/* Runs the planner's rounds: picks streams and message sizes, keeps within ARP tables, tries again
 * where a host was too busy, and has failures looked into. */
#include "base/units.h"
#include "prober/launch/cluster.h"
#include <math.h>

#define ONE_STREAM_GBIT 0.5 /* one stream surely fills a near path that is slower */
#define GBIT_PER_STREAM 6   /* clouds cap a connection at 5 to 10 Gbit/s */
#define FAR_SECONDS 2e-3
#define FEWEST_STREAMS 4
#define MOST_STREAMS 64
#define SMALLEST_MESSAGE 4096
#define GUESSED_MESSAGE (1 << 20)
#define MESSAGE_SECONDS 1e-3
#define STARVED_TRIES 3
#define MANY_STRANGERS 64

static uint32_t streams_for(const np_cluster *cluster, double one_stream_gbit)
{
    if (one_stream_gbit < ONE_STREAM_GBIT && cluster->rtt_seconds < FAR_SECONDS)
        return 1;
    double line = 0, cpus = 1;
    for (uint32_t index = 0; index < cluster->fleet->count; index++) {
        const np_host *host = np_snapshot_host(cluster->snapshot, index);
        line = host->nic_count > 0 ? fmax(line, host->nics[0].line_gbit) : line;
        cpus = fmax(cpus, g_ascii_strtod(np_cluster_fact(cluster, index, "", "cpus", "1"), NULL));
    }
    /* Virtual NICs state no rate, but clouds sell bandwidth in step with processors. */
    double wanted = line > 0 ? fmin(ceil(line / GBIT_PER_STREAM), cpus) : cpus / 4;
    return (uint32_t)CLAMP(wanted, FEWEST_STREAMS, MOST_STREAMS);
}

/* On routes that the caller is about to load anyway, since others may carry someone's job. */
static np_status choose_streams(np_cluster *cluster, const np_round *round, np_error *err)
{
    np_probe_flow flows[] = {{round->flows[0].route, 1},
                             {round->flows[round->flow_count / 2].route, 1}};
    uint8_t faults[G_N_ELEMENTS(flows)];
    np_round trial = {flows, MIN(round->flow_count, G_N_ELEMENTS(flows)), .max_seconds = 0.01};
    NP_TRY(np_cluster_run(cluster, &trial, NP_BY_TCP, faults, err));
    cluster->engine.streams = streams_for(cluster, fmax(flows[0].gbit, flows[1].gbit));
    return NP_OK;
}

/* Messages are small enough to be counted often, and large enough to fill the link. */
static np_status choose_message_size(np_cluster *cluster, const np_round *round, np_error *err)
{
    for (uint64_t bytes = SMALLEST_MESSAGE; bytes >= 4 * cluster->message_bytes;) {
        cluster->message_bytes = bytes;
        np_probe_flow flows[] = {{round->flows[0].route},
                                 {round->flows[round->flow_count / 2].route}};
        uint8_t faults[G_N_ELEMENTS(flows)];
        np_round trial = {flows, MIN(round->flow_count, G_N_ELEMENTS(flows)), .max_seconds = 0.01};
        NP_TRY(np_cluster_run(cluster, &trial, NP_BY_ENGINE, faults, err));
        if (cluster->library_failure != NULL || isnan(fmax(flows[0].gbit, flows[1].gbit))) {
            cluster->message_bytes = 0;
            return NP_OK;
        }
        /* The round trip is TCP's, which tells nothing of an RDMA fabric's. */
        double rtt = cluster->library == NP_RDMA ? 0 : cluster->rtt_seconds;
        double wanted =
            fmax(flows[0].gbit, flows[1].gbit) * NP_BYTES_PER_GBIT * fmax(MESSAGE_SECONDS, 2 * rtt);
        bytes = (uint64_t)fmin(fmax(wanted, SMALLEST_MESSAGE), NP_MAX_MESSAGE_BYTES);
        cluster->message_bytes =
            bytes < 4 * cluster->message_bytes ? bytes : cluster->message_bytes;
    }
    return NP_OK;
}

static np_status run_on_library(np_cluster *cluster, np_round *round, uint8_t *faults,
                                np_error *err)
{
    NP_TRY(np_cluster_mend_library(cluster, err));
    bool sizing = cluster->message_bytes == 0 && round->flow_count > 0;
    if (sizing)
        NP_TRY(choose_message_size(cluster, round, err));
    if (sizing && cluster->library == NP_MPI && cluster->message_bytes > 0)
        NP_TRY(np_cluster_check_mpi_network(cluster, err));
    if (cluster->library_failure != NULL)
        NP_TRY(np_cluster_test_reach(cluster, err));
    NP_TRY(np_cluster_mend_library(cluster, err));
    /* If the trial failed, a middling size does for this round and the next one tries again. */
    bool guessed = cluster->message_bytes == 0;
    cluster->message_bytes = guessed ? GUESSED_MESSAGE : cluster->message_bytes;
    NP_TRY(np_cluster_run(cluster, round, NP_BY_ENGINE, faults, err));
    cluster->message_bytes *= !guessed;
    /* One dead host can fail every rank's tasks, so TCP tells who it was. */
    return cluster->library_failure != NULL ? np_cluster_test_reach(cluster, err) : NP_OK;
}

/* A silent port stops NCCL on every rank that deals with it, and so fails healthy ones' tasks. Once
 * it has been found and left out, the round is run again. */
static np_status run_on_nccl(np_cluster *cluster, np_round *round, uint8_t *faults, np_error *err)
{
    uint32_t ranks = 0;
    do {
        NP_TRY(run_on_library(cluster, round, faults, err));
        ranks = cluster->rank_count;
        NP_TRY(np_cluster_mend_library(cluster, err));
    } while (cluster->rank_count < ranks);
    return NP_OK;
}

static bool was_starved(const np_round *round)
{
    const uint32_t both = NP_SAMPLE_FAILED | NP_SAMPLE_CPU_BOUND;
    for (size_t i = 0; i < round->flow_count; i++)
        if ((round->flows[i].flags & both) == both)
            return true;
    return false;
}

/* A flow that never started, on a host too busy to run its agent, says nothing of the network. */
static np_status run_batch(np_cluster *cluster, np_round *batch, uint8_t *faults, np_error *err)
{
    int tries = 0;
    np_carrier carrier = cluster->pings_over_tcp ? NP_BY_TCP : NP_BY_UDP;
    do
        NP_TRY(cluster->library == NP_RDMA ? run_on_library(cluster, batch, faults, err)
                                           : np_cluster_run(cluster, batch, carrier, faults, err));
    while (was_starved(batch) && ++tries < STARVED_TRIES);
    return np_cluster_triage(cluster, batch, faults, err);
}

/* Each new pair starts with a broadcast. Many at once hold each other up, which under load would
 * pass for a queue, so they meet in an idle round whose times are not used. */
static np_status introduce(np_cluster *cluster, GArray *strangers, np_error *err)
{
    if (strangers->len < MANY_STRANGERS || cluster->pings_over_tcp || cluster->library != NP_TCP)
        return NP_OK;
    np_round idle = {.pings = (np_probe_ping *)strangers->data, .ping_count = strangers->len};
    g_autofree uint8_t *faults = g_new0(uint8_t, idle.ping_count);
    double rtt_seconds = cluster->rtt_seconds;
    np_status status = np_cluster_run(cluster, &idle, NP_BY_UDP, faults, err);
    cluster->rtt_seconds = rtt_seconds;
    return status;
}

/* Pings that would overflow an ARP table wait for a later batch, with the same flows. */
static np_status run_in_batches(np_cluster *cluster, np_round *round, uint8_t *faults,
                                np_error *err)
{
    NP_TRY(np_cluster_check_routes(cluster, round, cluster->engine.rail_count, err));
    g_autofree np_probe_ping *pings = g_new(np_probe_ping, round->ping_count);
    g_autofree size_t *places = g_new0(size_t, round->ping_count);
    g_autofree bool *admitted = g_new0(bool, round->ping_count);
    size_t left = round->ping_count;
    do {
        np_round batch = *round;
        batch.pings = pings;
        batch.ping_count = 0;
        double now = np_clock();
        g_autoptr(GArray) strangers = g_array_new(false, false, sizeof(np_probe_ping));
        for (size_t i = 0; i < round->ping_count; i++) {
            np_probe_ping greeting = {round->pings[i].route, 1};
            bool known = np_neighbours_know(cluster->neighbours, greeting.route, now);
            if (admitted[i] || !np_neighbours_admit(cluster->neighbours, greeting.route, now))
                continue;
            if (!known && round->flow_count > 0)
                g_array_append_val(strangers, greeting);
            admitted[i] = true;
            places[batch.ping_count] = i;
            pings[batch.ping_count++] = round->pings[i];
        }
        if (batch.ping_count == 0 && left > 0) {
            np_fleet_pump(cluster->fleet, 0.2);
            NP_TRY(np_fleet_gather(cluster->fleet, err));
            continue;
        }
        NP_TRY(introduce(cluster, strangers, err));
        NP_TRY(run_batch(cluster, &batch, faults, err));
        for (size_t i = 0; i < batch.ping_count; i++)
            round->pings[places[i]] = pings[i];
        left -= batch.ping_count;
    } while (left > 0);
    return NP_OK;
}

np_status np_cluster_dispatch(np_engine *engine, np_round *round, np_error *err)
{
    np_cluster *cluster = (np_cluster *)engine;
    g_autofree uint8_t *faults = g_new0(uint8_t, round->flow_count + round->ping_count + 1);
    /* This notices the agents that have ended while they had nothing to do. */
    np_fleet_pump(cluster->fleet, 0);
    if (cluster->library == NP_MPI)
        return run_on_library(cluster, round, faults, err);
    if (cluster->library == NP_NCCL)
        return run_on_nccl(cluster, round, faults, err);
    /* InfiniBand has no ARP tables to keep within. */
    if (cluster->library == NP_RDMA && !cluster->roce)
        return run_batch(cluster, round, faults, err);
    if (engine->streams == 0 && round->flow_count > 0)
        NP_TRY(choose_streams(cluster, round, err));
    return run_in_batches(cluster, round, faults, err);
}
