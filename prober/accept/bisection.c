/* Of many ways to halve the hosts along the tree's groups, takes the one with the narrowest cut.
 * Each host is then paired with the nearest of the other half, which loads that cut to the full. */
#include "prober/accept/load_test.h"

#include <math.h>

#define HALVINGS 200
#define TRIES 4
#define FEWEST_TRIES 2

enum { NEITHER = -1 };

typedef struct {
    uint32_t host;
    uint64_t keys[NP_MAX_DEPTH + 1]; /* drawn for the switches above it, from the top */
} ranked_host;

static int by_keys(const void *a, const void *b)
{
    const uint64_t *first = ((const ranked_host *)a)->keys,
                   *second = ((const ranked_host *)b)->keys;
    int depth = 0;
    while (depth < NP_MAX_DEPTH && first[depth] == second[depth])
        depth++;
    return (first[depth] > second[depth]) - (first[depth] < second[depth]);
}

/* Groups stay together in a random order, which is cut in the middle. */
static void draw_halves(np_load_test *test, const GArray *hosts, int *side)
{
    const np_tree *tree = test->tree;
    uint64_t seed = np_random_next(&test->random);
    g_autofree ranked_host *ranked = g_new0(ranked_host, hosts->len);
    for (guint i = 0; i < hosts->len; i++) {
        uint32_t host = ranked[i].host = g_array_index(hosts, uint32_t, i);
        uint32_t node = tree->fabric->ports[np_fabric_port(tree->fabric, host, 0)].parent;
        ranked[i].keys[tree->nodes[node].depth + 1] = np_random_next(&test->random);
        for (; node != NP_NONE; node = np_tree_above(tree, node))
            ranked[i].keys[tree->nodes[node].depth] = np_random_seeded(seed, node).state;
    }
    qsort(ranked, hosts->len, sizeof *ranked, by_keys);
    for (uint32_t host = 0; host < tree->fabric->host_count; host++)
        side[host] = NEITHER;
    for (guint i = 0; i < hosts->len; i++)
        side[ranked[i].host] = i >= hosts->len / 2;
}

/* The least capacity whose loss parts the halves. Each switch joins the half that costs less. */
static double cut_gbit(const np_load_test *test, const int *side)
{
    const np_fabric *fabric = test->tree->fabric;
    g_autofree double *cost = g_new0(double, 2 * (size_t)fabric->switch_count);
    for (uint32_t port = 0; port < test->tree->port_count; port++)
        if (side[port / fabric->rail_count] != NEITHER)
            cost[2 * fabric->ports[port].parent + !side[port / fabric->rail_count]] +=
                fmax(test->carried[2 * (size_t)port], test->carried[2 * (size_t)port + 1]);
    double total = 0;
    for (uint32_t node = fabric->switch_count; node-- > 0;) {
        const np_link *uplink = &fabric->switches[node].uplink;
        const double *own = &cost[2 * (size_t)node];
        double gbit = fmin(fmin(uplink->gbit[NP_UP], uplink->gbit[NP_DOWN]), INFINITY);
        if (uplink->parent == NP_NONE)
            total += fmin(own[0], own[1]);
        for (int half = 0; uplink->parent != NP_NONE && half < 2; half++)
            cost[2 * uplink->parent + half] += fmin(own[half], own[!half] + gbit);
    }
    return total;
}

static int *worst_halves(np_load_test *test, const GArray *hosts)
{
    int *worst = g_new0(int, test->engine.host_count);
    g_autofree int *side = g_new0(int, test->engine.host_count);
    double least = INFINITY;
    for (int i = 0; i < HALVINGS; i++) {
        draw_halves(test, hosts, side);
        double gbit = cut_gbit(test, side);
        for (uint32_t host = 0; gbit < least && host < test->engine.host_count; host++)
            worst[host] = side[host];
        least = fmin(least, gbit);
    }
    return worst;
}

/* Hosts wait at their switch for one of the other half, and else move up. */
static GArray *pair_across(np_load_test *test, const int *side, uint32_t attempt)
{
    const np_fabric *fabric = test->tree->fabric;
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (uint32_t i = 0; i < 2 * fabric->switch_count; i++)
        g_ptr_array_add(lists, g_array_new(false, false, sizeof(uint32_t)));
    GArray **waiting = (GArray **)lists->pdata;
    for (uint32_t host = 0; host < fabric->host_count; host++)
        if (side[host] != NEITHER)
            g_array_append_val(
                waiting[2 * fabric->ports[np_fabric_port(fabric, host, 0)].parent + side[host]],
                host);
    GArray *flows = g_array_new(false, false, sizeof(np_probe_flow));
    for (uint32_t node = fabric->switch_count; node-- > 0;) {
        GArray **own = &waiting[2 * (size_t)node];
        uint32_t parent = fabric->switches[node].uplink.parent;
        guint pairs = MIN(own[0]->len, own[1]->len);
        for (int half = 0; half < 2; half++)
            np_random_shuffle(&test->random, (uint32_t *)own[half]->data, own[half]->len);
        for (int half = 0; half < 2; half++) {
            for (guint i = 0; i < pairs; i++)
                np_load_test_add_flows(test, flows, g_array_index(own[half], uint32_t, i),
                                       g_array_index(own[!half], uint32_t, i), attempt);
            for (guint i = pairs; parent != NP_NONE && i < own[half]->len; i++)
                g_array_append_val(waiting[2 * parent + half],
                                   g_array_index(own[half], uint32_t, i));
        }
    }
    return flows;
}

/* `best` has the most that each half has sent. */
static void count_round(const GArray *flows, const int *side, double best[2], np_rate_result *out)
{
    double sent[2] = {0};
    guint waited = 0;
    for (guint i = 0; i < flows->len; i++) {
        const np_probe_flow *flow = &g_array_index(flows, np_probe_flow, i);
        sent[side[flow->route.from]] += fmax(flow->gbit, 0);
        waited += (flow->flags & NP_SAMPLE_CPU_BOUND) != 0;
    }
    for (int half = 0; half < 2; half++)
        best[half] = fmax(best[half], sent[half]);
    out->gbit = fmin(best[0], best[1]);
    out->cpu_bound = 3 * waited > flows->len;
    out->tests += !out->cpu_bound;
    np_rate_result_clear(out);
    out->routes = g_array_new(false, false, sizeof(np_route));
    for (guint i = 0; i < flows->len; i++)
        if (side[g_array_index(flows, np_probe_flow, i).route.from] == (best[1] < best[0]))
            g_array_append_val(out->routes, g_array_index(flows, np_probe_flow, i).route);
}

np_status np_load_test_bisection(np_load_test *test, np_rate_result *out, np_error *err)
{
    const np_promise *promise = &test->promise;
    g_autoptr(GArray) hosts = np_load_test_hosts(test, NULL);
    guint ports = hosts->len / 2 * test->engine.rail_count;
    *out = (np_rate_result){NP_RATE_UNKNOWN, NAN,
                            ports * promise->nic_gbit / promise->oversubscription};
    if (ports == 0)
        return NP_OK;
    np_progress_step(test->progress, "loading the bisection", NAN);
    g_autofree int *side = worst_halves(test, hosts);
    double best[2] = {0}, least = (1 - np_shared_tolerance(promise)) * out->promised_gbit;
    for (uint32_t attempt = 0; attempt < FEWEST_TRIES || (attempt < TRIES && out->gbit < least);
         attempt++) {
        g_autoptr(GArray) flows = pair_across(test, side, attempt);
        if (flows->len == 0)
            return NP_OK;
        NP_TRY(np_load_test_run(test, flows, err));
        count_round(flows, side, best, out);
    }
    if (out->gbit >= least)
        out->verdict = NP_RATE_MET;
    else if (out->gbit < least && out->tests > 1)
        out->verdict = NP_RATE_SHORT;
    return NP_OK;
}
