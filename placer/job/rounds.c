#include "placer/job/rounds.h"

#include "matrix/fabric.h"
#include <stdlib.h>
#include <string.h>

static void clear_mesh(void *mesh)
{
    g_free(((np_mesh *)mesh)->positions);
}

void np_round_init(np_round *round, const np_job *job, uint32_t rail_count)
{
    *round = (np_round){job, rail_count, g_array_new(false, false, sizeof(np_job_flow)),
                        g_array_new(false, false, sizeof(np_mesh))};
    g_array_set_clear_func(round->meshes, clear_mesh);
}

void np_round_clear(np_round *round)
{
    g_clear_pointer(&round->flows, g_array_unref);
    g_clear_pointer(&round->meshes, g_array_unref);
}

GArray *np_ranks_split(np_ranks group, uint32_t span)
{
    GArray *parts = g_array_new(false, false, sizeof(np_ranks));
    for (uint32_t at = 0; at < group.count;) {
        np_ranks part = {&group.ranks[at], 0};
        uint32_t end = (group.ranks[at] / span + 1) * span;
        for (; at < group.count && group.ranks[at] < end; at++)
            part.count++;
        g_array_append_val(parts, part);
    }
    return parts;
}

static void add_flow(np_round *round, np_job_flow flow)
{
    uint32_t domain = round->job->domain_hosts;
    if (flow.bytes <= 0 || flow.from / domain == flow.to / domain)
        return;
    if (round->flows->len == NP_MAX_TRAFFIC_FLOWS)
        round->overflowed = true;
    else
        g_array_append_val(round->flows, flow);
}

typedef struct {
    uint32_t first, count;
} rail_range;

/* GPUs and rails are dealt out in order, so several GPUs share a rail or one has several. */
static rail_range rails_of(const np_round *round, uint32_t rank)
{
    uint32_t gpus = round->job->gpus_per_host;
    uint32_t first = rank % gpus * round->rail_count / gpus;
    uint32_t end = (rank % gpus + 1) * round->rail_count / gpus;
    return (rail_range){first, MAX(end - first, 1)};
}

/* NCCL connects each pair of ranks once on each rail that they use. */
static void count_connections(np_round *round, double count, double bytes)
{
    round->bytes += count * bytes;
    round->squared_bytes += count * bytes * bytes;
}

/* NCCL moves data to the GPU on the receiver's rail before it leaves the host. */
void np_round_send(np_round *round, uint32_t from_rank, uint32_t to_rank, double bytes)
{
    uint32_t gpus = round->job->gpus_per_host;
    rail_range rails = rails_of(round, to_rank);
    uint32_t domain = gpus * round->job->domain_hosts;
    if (from_rank / domain != to_rank / domain)
        count_connections(round, rails.count, bytes / rails.count);
    for (uint32_t i = 0; i < rails.count; i++)
        add_flow(round, (np_job_flow){from_rank / gpus, to_rank / gpus, rails.first + i,
                                      bytes / rails.count});
}

/* How many of these ranks, which share a host, receive on each rail. */
static void share_rails(const np_round *round, np_ranks local, double shares[NP_MAX_RAILS])
{
    memset(shares, 0, round->rail_count * sizeof *shares);
    for (uint32_t i = 0; i < local.count; i++) {
        rail_range rails = rails_of(round, local.ranks[i]);
        for (uint32_t j = 0; j < rails.count; j++)
            shares[rails.first + j] += 1.0 / rails.count;
    }
}

/* Whether every pair of these hosts exchanges the same over the network. */
static bool is_even(const np_round *round, const np_ranks *hosts, uint32_t count)
{
    uint32_t domain = round->job->gpus_per_host * round->job->domain_hosts;
    double first[NP_MAX_RAILS];
    double other[NP_MAX_RAILS];
    share_rails(round, hosts[0], first);
    for (uint32_t i = 1; i < count; i++) {
        share_rails(round, hosts[i], other);
        if (hosts[i].ranks[0] / domain == hosts[i - 1].ranks[0] / domain ||
            memcmp(first, other, round->rail_count * sizeof *first) != 0)
            return false;
    }
    return true;
}

/* The groups that share a set of hosts follow one another, so only the last meshes can match. */
static void add_mesh(np_round *round, np_mesh mesh)
{
    size_t size = mesh.count * sizeof *mesh.positions;
    for (uint32_t back = 1; back <= MIN(round->meshes->len, round->rail_count); back++) {
        np_mesh *known = &g_array_index(round->meshes, np_mesh, round->meshes->len - back);
        if (known->rail == mesh.rail && known->count == mesh.count &&
            memcmp(known->positions, mesh.positions, size) == 0) {
            known->bytes += mesh.bytes;
            return;
        }
    }
    mesh.positions = g_memdup2(mesh.positions, size);
    g_array_append_val(round->meshes, mesh);
}

static void send_all_evenly(np_round *round, const np_ranks *hosts, uint32_t count, double bytes)
{
    g_autofree uint32_t *positions = g_new(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        positions[i] = hosts[i].ranks[0] / round->job->gpus_per_host;
    double shares[NP_MAX_RAILS];
    share_rails(round, hosts[0], shares);
    for (uint32_t rail = 0; rail < round->rail_count; rail++)
        if (shares[rail] > 0)
            add_mesh(round,
                     (np_mesh){positions, count, rail, bytes * hosts[0].count * shares[rail]});
}

static void send_all_unevenly(np_round *round, const np_ranks *hosts, uint32_t count, double bytes)
{
    uint32_t gpus = round->job->gpus_per_host;
    for (const np_ranks *to = hosts; to < hosts + count && !round->overflowed; to++) {
        double shares[NP_MAX_RAILS];
        share_rails(round, *to, shares);
        for (uint32_t rail = 0; rail < round->rail_count; rail++)
            for (const np_ranks *from = hosts; shares[rail] > 0 && from < hosts + count; from++)
                add_flow(round, (np_job_flow){from->ranks[0] / gpus, to->ranks[0] / gpus, rail,
                                              bytes * from->count * shares[rail]});
    }
}

void np_round_send_all(np_round *round, np_ranks group, double bytes)
{
    g_autoptr(GArray) parts = np_ranks_split(group, round->job->gpus_per_host);
    const np_ranks *hosts = (const np_ranks *)parts->data;
    double rails = rails_of(round, group.ranks[0]).count;
    count_connections(round, rails * group.count * (group.count - hosts[0].count), bytes / rails);
    if (is_even(round, hosts, parts->len))
        send_all_evenly(round, hosts, parts->len, bytes);
    else
        send_all_unevenly(round, hosts, parts->len, bytes);
}

static void list_mesh(np_round *round, const np_mesh *mesh)
{
    if ((uint64_t)mesh->count * (mesh->count - 1) + round->flows->len > NP_MAX_TRAFFIC_FLOWS)
        round->overflowed = true;
    for (uint32_t from = 0; from < mesh->count && !round->overflowed; from++)
        for (uint32_t to = 0; to < mesh->count; to++)
            add_flow(round, (np_job_flow){mesh->positions[from], mesh->positions[to], mesh->rail,
                                          mesh->bytes});
}

static uint32_t sender_of(const np_job_flow *flow)
{
    return flow->from;
}

static uint32_t receiver_of(const np_job_flow *flow)
{
    return flow->to;
}

static uint32_t rail_of(const np_job_flow *flow)
{
    return flow->rail;
}

/* A counting sort, which keeps the order of equals. */
static void sort_by(uint32_t (*key)(const np_job_flow *), uint32_t bound, const np_job_flow *flows,
                    size_t count, np_job_flow *sorted)
{
    g_autofree uint32_t *next = g_new0(uint32_t, bound + 1);
    for (size_t i = 0; i < count; i++)
        next[key(&flows[i]) + 1]++;
    for (uint32_t i = 0; i < bound; i++)
        next[i + 1] += next[i];
    for (size_t i = 0; i < count; i++)
        sorted[next[key(&flows[i])]++] = flows[i];
}

static void merge_flows(const np_round *round, np_traffic_phase *phase)
{
    size_t count = round->flows->len;
    np_job_flow *gathered = (np_job_flow *)round->flows->data;
    np_job_flow *flows = g_new0(np_job_flow, count);
    sort_by(rail_of, round->rail_count, gathered, count, flows);
    sort_by(receiver_of, round->job->host_count, flows, count, gathered);
    sort_by(sender_of, round->job->host_count, gathered, count, flows);
    size_t kept = 0;
    for (const np_job_flow *flow = flows; flow < flows + count; flow++) {
        np_job_flow *last = &flows[kept - (kept > 0)];
        if (kept > 0 && last->from == flow->from && last->to == flow->to &&
            last->rail == flow->rail)
            last->bytes += flow->bytes;
        else
            flows[kept++] = *flow;
    }
    phase->flows = g_renew(np_job_flow, flows, kept);
    phase->flow_count = kept;
}

bool np_round_finish(np_round *round, uint32_t mesh_from, np_traffic_phase *phase)
{
    phase->stream_bytes = round->squared_bytes / round->bytes / round->job->connection_streams;
    phase->meshes = g_new(np_mesh, round->meshes->len);
    for (uint32_t i = 0; i < round->meshes->len; i++) {
        np_mesh *mesh = &g_array_index(round->meshes, np_mesh, i);
        if (mesh->count < mesh_from) {
            list_mesh(round, mesh);
        } else {
            phase->meshes[phase->mesh_count++] = *mesh;
            mesh->positions = NULL;
        }
    }
    if (!round->overflowed && round->flows->len > 0)
        merge_flows(round, phase);
    return !round->overflowed;
}
