#include "placer/simulator/tree_cluster.h"

#include "base/random.h"
#include "placer/place.h"
#include "placer/simulator/footprint.h"
#include <math.h>
#include <stdlib.h>

typedef enum { RANDOM, MOST_FREE_FIRST, SORTED, NETPLACE, NETPLACE_WAITING } tree_policy;

const char *const np_tree_policy_names[] = {
    "random", "most-free-first", "sorted", "netplace", "netplace-wait", NULL,
};

typedef struct {
    np_tree_setting setting;
    tree_policy policy;
    np_random random;
    const np_fabric *fabric;
    uint32_t *sorted_hosts;
    uint32_t usable_count, free_count;
    bool *taken;
    double *duty, *others_gbit; /* by directed link */
    GPtrArray *footprints;      /* by job, while it runs */
    np_job *job;                /* the one on offer */
    np_traffic *traffic;
} cluster;

static np_status describe_job(cluster *c, const np_workload_job *job, np_error *err)
{
    g_clear_pointer(&c->job, np_job_free);
    g_clear_pointer(&c->traffic, np_traffic_free);
    np_job_spec spec = c->setting.job;
    spec.hosts = job->nodes;
    spec.pp = job->stages;
    NP_TRY(np_job_new(&spec, &c->job, err));
    return np_traffic_new(c->job, c->fabric->rail_count, NP_NONE, &c->traffic, err);
}

static uint32_t rack_of(const cluster *c, uint32_t host)
{
    return c->fabric->ports[np_fabric_port(c->fabric, host, 0)].parent;
}

typedef struct {
    const cluster *cluster;
    const uint32_t *free_in_rack;
} rack_order;

static int compare_racks(const void *a, const void *b, void *context)
{
    const rack_order *order = context;
    uint32_t first = rack_of(order->cluster, *(const uint32_t *)a);
    uint32_t second = rack_of(order->cluster, *(const uint32_t *)b);
    int more_free = (int)order->free_in_rack[second] - (int)order->free_in_rack[first];
    return more_free != 0 ? more_free : (int)first - (int)second;
}

/* The free hosts, in the order in which a baseline hands them out. Free with g_free. */
static uint32_t *hand_out(cluster *c)
{
    uint32_t *hosts = g_new(uint32_t, c->fabric->host_count);
    g_autofree uint32_t *free_in_rack = g_new0(uint32_t, c->fabric->switch_count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < c->fabric->host_count; i++) {
        if (!c->taken[c->sorted_hosts[i]]) {
            hosts[count++] = c->sorted_hosts[i];
            free_in_rack[rack_of(c, c->sorted_hosts[i])]++;
        }
    }
    if (c->policy == RANDOM)
        np_random_shuffle(&c->random, hosts, count);
    if (c->policy == MOST_FREE_FIRST)
        g_qsort_with_data(hosts, (int)count, sizeof *hosts, compare_racks,
                          &(rack_order){c, free_in_rack});
    return hosts;
}

static np_status place_job(cluster *c, np_footprint **out, np_error *err)
{
    if (c->policy < NETPLACE) {
        g_autofree uint32_t *hosts = hand_out(c);
        *out = np_footprint_new(c->fabric, c->traffic, hosts, c->setting.compute_share);
        return NP_OK;
    }
    for (uint32_t directed_link = 2 * np_fabric_uplink(c->fabric, 0);
         directed_link < 2 * np_fabric_link_count(c->fabric); directed_link++)
        c->others_gbit[directed_link] =
            c->duty[directed_link] > 0
                ? c->duty[directed_link] * np_fabric_directed_link_gbit(c->fabric, directed_link)
                : 0;
    np_place_request request = {
        .job = c->job, .unavailable = c->taken, .others_gbit = c->others_gbit, .brief = true};
    g_autoptr(np_placement) placement = NULL;
    NP_TRY(np_place(c->setting.network, &request, &placement, err));
    *out = np_footprint_new(c->fabric, c->traffic, placement->hosts, c->setting.compute_share);
    return NP_OK;
}

/* Returns when the last of those jobs ends; NaN if none does by the deadline. */
static double apply_ending(cluster *c, const np_replay *replay, double deadline, int sign)
{
    double last = NAN;
    for (uint32_t slot = 0; slot < replay->running_count; slot++) {
        uint32_t job = replay->running[slot];
        if (replay->outcomes[job].end <= deadline) {
            np_footprint_apply(c->footprints->pdata[job], sign, c->duty, c->taken);
            last = fmax(last, replay->outcomes[job].end);
        }
    }
    return last;
}

/* Looks ahead a short way and a long way, within the longest wait that could pay. */
static np_status weigh_waiting(cluster *c, const np_replay *replay, double duration,
                               double slowdown, bool *wait, np_error *err)
{
    static const double horizons[] = {0.125, 0.5};
    double longest = (slowdown - 1) * duration / c->setting.wait_factor;
    for (size_t i = 0; i < G_N_ELEMENTS(horizons) && !*wait && slowdown > 1 + 1e-6; i++) {
        double deadline = replay->now + horizons[i] * longest;
        double until = apply_ending(c, replay, deadline, -1);
        if (isnan(until))
            continue;
        g_autoptr(np_footprint) later = NULL;
        NP_TRY(place_job(c, &later, err));
        double gain = (slowdown - np_footprint_slowdown(later, c->duty, false)) * duration;
        *wait = gain > c->setting.wait_factor * (until - replay->now);
        apply_ending(c, replay, deadline, 1);
    }
    return NP_OK;
}

static np_status admit(void *self, const np_replay *replay, uint32_t job, np_admission *admission,
                       np_error *err)
{
    cluster *c = self;
    const np_workload_job *asked = &replay->jobs[job];
    *admission = asked->nodes > c->usable_count ? NP_NEVER_FITS : NP_MUST_WAIT;
    if (asked->nodes > c->free_count)
        return NP_OK;
    g_autoptr(np_footprint) footprint = NULL;
    NP_TRY(describe_job(c, asked, err));
    NP_TRY(place_job(c, &footprint, err));
    np_outcome *outcome = &replay->outcomes[job];
    outcome->slowdown = np_footprint_slowdown(footprint, c->duty, false);
    bool wait = false;
    if (c->policy == NETPLACE_WAITING)
        NP_TRY(weigh_waiting(c, replay, asked->duration, outcome->slowdown, &wait, err));
    if (wait)
        return NP_OK;
    np_footprint_bytes(footprint, &outcome->bytes, &outcome->bytes_leaving_rack);
    np_footprint_apply(footprint, 1, c->duty, c->taken);
    c->free_count -= asked->nodes;
    g_ptr_array_set_size(c->footprints, (int)job);
    g_ptr_array_add(c->footprints, g_steal_pointer(&footprint));
    *admission = NP_STARTED;
    return NP_OK;
}

static void release(void *self, const np_replay *replay, uint32_t job)
{
    cluster *c = self;
    g_autoptr(np_footprint) footprint = g_steal_pointer(&c->footprints->pdata[job]);
    np_footprint_apply(footprint, -1, c->duty, c->taken);
    c->free_count += replay->jobs[job].nodes;
}

static double present_slowdown(void *self, uint32_t job)
{
    const cluster *c = self;
    return np_footprint_slowdown(c->footprints->pdata[job], c->duty, true);
}

static void cluster_free(void *self)
{
    cluster *c = self;
    g_free(c->sorted_hosts);
    g_free(c->taken);
    g_free(c->duty);
    g_free(c->others_gbit);
    g_ptr_array_unref(c->footprints);
    np_job_free(c->job);
    np_traffic_free(c->traffic);
    g_free(c);
}

np_cluster np_tree_cluster(const np_tree_setting *setting, uint32_t policy, uint64_t seed)
{
    const np_fabric *fabric = np_network_snapshot(setting->network)->fabric;
    cluster *c = g_new(cluster, 1);
    *c = (cluster){
        .setting = *setting,
        .policy = policy,
        .random = np_random_seeded(seed, 1),
        .fabric = fabric,
        .sorted_hosts = np_fabric_sorted_hosts(fabric),
        .taken = g_new(bool, fabric->host_count),
        .duty = g_new0(double, 2 * np_fabric_link_count(fabric)),
        .others_gbit = g_new0(double, 2 * np_fabric_link_count(fabric)),
        .footprints = g_ptr_array_new_with_free_func((GDestroyNotify)np_footprint_free),
    };
    for (uint32_t host = 0; host < fabric->host_count; host++) {
        c->taken[host] = !setting->usable[host];
        c->usable_count += setting->usable[host];
    }
    c->free_count = c->usable_count;
    return (np_cluster){c, admit, release, present_slowdown, cluster_free};
}
