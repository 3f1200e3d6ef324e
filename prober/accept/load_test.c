#include "prober/accept/load_test.h"

#include "base/statistics.h"
#include <math.h>

#define ROUND_SECONDS 0.25 /* so that a shaper's burst adds about 1% to a rate */
#define SOAK_STEP_SECONDS 5.0
#define RING_TRIES 4
#define FAST_GBIT 10 /* on slower links each stream adds to the queue */
#define SLOW_STREAMS 4U
#define FAST_STREAMS 16U

void np_rate_result_clear(np_rate_result *result)
{
    g_clear_pointer(&result->routes, g_array_unref);
}

static size_t directed_links(const np_load_test *test)
{
    return 2 * (size_t)np_fabric_link_count(test->tree->fabric);
}

static np_status run_and_count(np_engine *engine, np_round *round, np_error *err)
{
    np_load_test *test = (np_load_test *)engine;
    const np_fabric *fabric = test->tree->fabric;
    if (round->flow_count > 0)
        round->min_seconds = fmax(round->min_seconds, ROUND_SECONDS);
    NP_TRY(test->inner->ops->run(test->inner, round, err));
    if (np_progress_cancelled(test->progress))
        return np_error_set(err, NP_EINTERRUPTED, "interrupted; nothing was stored");
    g_autofree double *load = g_new0(double, directed_links(test));
    for (size_t i = 0; i < round->flow_count; i++) {
        np_route route = round->flows[i].route;
        uint32_t path[NP_MAX_PATH];
        for (uint32_t k =
                 np_fabric_path(fabric, np_fabric_port(fabric, route.from, route.from_rail),
                                np_fabric_port(fabric, route.to, route.to_rail), path);
             k-- > 0;)
            load[path[k]] += fmax(round->flows[i].gbit, 0);
    }
    for (size_t link = 0; link < directed_links(test); link++)
        test->carried[link] = fmax(test->carried[link], load[link]);
    return NP_OK;
}

static const char *lost(const np_engine *engine, uint32_t host)
{
    const np_engine *inner = ((const np_load_test *)engine)->inner;
    return inner->ops->lost(inner, host);
}

np_load_test *np_load_test_new(np_engine *engine, const np_fabric *fabric,
                               const np_promise *promise, uint64_t seed, np_progress *progress)
{
    static const np_engine_ops ops = {run_and_count, lost};
    np_load_test *test = g_new(np_load_test, 1);
    *test = (np_load_test){*engine,  engine, np_tree_new(np_fabric_copy(fabric)),
                           *promise, false,  np_random_seeded(seed, 1),
                           progress};
    test->engine.ops = &ops;
    test->carried = g_new0(double, directed_links(test));
    test->links = g_new(np_rate_result, directed_links(test));
    for (size_t link = 0; link < directed_links(test); link++)
        test->links[link] = (np_rate_result){NP_RATE_UNKNOWN, NAN, NAN};
    return test;
}

void np_load_test_free(np_load_test *test)
{
    if (test == NULL)
        return;
    for (size_t link = 0; link < directed_links(test); link++)
        np_rate_result_clear(&test->links[link]);
    g_free(test->links);
    g_free(test->carried);
    np_tree_free(test->tree);
    g_free(test);
}

bool np_load_test_has_port(const np_load_test *test, uint32_t port)
{
    return test->tree->position[port] != NP_NONE &&
           lost(&test->engine, port / test->engine.rail_count) == NULL;
}

GArray *np_load_test_hosts(const np_load_test *test, const bool *left_out)
{
    const np_fabric *fabric = test->tree->fabric;
    g_autofree uint32_t *sorted = np_fabric_sorted_hosts(fabric);
    GArray *hosts = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = 0; i < fabric->host_count; i++) {
        bool whole = left_out == NULL || !left_out[sorted[i]];
        for (uint32_t rail = 0; whole && rail < fabric->rail_count; rail++)
            whole = np_load_test_has_port(test, np_fabric_port(fabric, sorted[i], rail));
        g_array_append_vals(hosts, &sorted[i], whole);
    }
    return hosts;
}

void np_load_test_add_flows(const np_load_test *test, GArray *flows, uint32_t from, uint32_t to,
                            uint32_t attempt)
{
    uint32_t spread = test->promise.nic_gbit > FAST_GBIT ? FAST_STREAMS << (attempt > 0)
                                                         : SLOW_STREAMS * (attempt % 2);
    uint32_t streams = test->engine.streams > 0 ? MAX(test->engine.streams, spread) : 0;
    for (uint32_t rail = 0; rail < test->engine.rail_count; rail++)
        g_array_append_vals(flows, &(np_probe_flow){{from, to, rail, rail}, streams}, 1);
}

np_status np_load_test_run(np_load_test *test, GArray *flows, np_error *err)
{
    np_round round = {(np_probe_flow *)flows->data, flows->len};
    return run_and_count(&test->engine, &round, err);
}

static GArray *ring_flows(const np_load_test *test, const GArray *hosts, uint32_t attempt)
{
    GArray *flows = g_array_new(false, false, sizeof(np_probe_flow));
    for (guint i = 0; hosts->len > 1 && i < hosts->len; i++)
        np_load_test_add_flows(test, flows, g_array_index(hosts, uint32_t, i),
                               g_array_index(hosts, uint32_t, (i + 1) % hosts->len), attempt);
    return flows;
}

/* A ring in the tree's order crosses each uplink once on each rail. */
static double ring_promise(const np_load_test *test)
{
    double gbit = test->promise.nic_gbit;
    for (uint32_t node = 0; node < test->tree->fabric->switch_count; node++) {
        const np_link *uplink = &test->tree->fabric->switches[node].uplink;
        uint32_t rails = 0;
        double promised = np_load_test_uplink_promise(test, node, &rails);
        if (isnan(promised) && uplink->origin == NP_LINK_MEASURED)
            promised = fmin(uplink->gbit[NP_UP], uplink->gbit[NP_DOWN]);
        gbit = rails > 0 ? fmin(gbit, promised / rails) : gbit;
    }
    return gbit;
}

/* Takes the flow at a quantile of the rates into the result, if it is the best so far. */
static void judge_flows(const GArray *flows, double quantile, double tolerance, np_rate_result *out)
{
    const np_probe_flow *all = (const np_probe_flow *)flows->data;
    g_autofree double *rates = g_new(double, flows->len);
    for (guint i = 0; i < flows->len; i++)
        rates[i] = fmax(all[i].gbit, 0);
    double gbit = np_select(rates, flows->len, (size_t)(quantile * flows->len));
    const np_probe_flow *flow = all;
    while (fmax(flow->gbit, 0) != gbit)
        flow++;
    out->cpu_bound = flow->flags & NP_SAMPLE_CPU_BOUND;
    out->tests += !out->cpu_bound;
    out->gbit = fmax(out->gbit, gbit);
    out->verdict = out->gbit >= (1 - tolerance) * out->promised_gbit ? NP_RATE_MET
                   : out->tests > 1                                  ? NP_RATE_SHORT
                                                                     : NP_RATE_UNKNOWN;
    np_rate_result_clear(out);
    out->routes = g_array_append_val(g_array_new(false, false, sizeof(np_route)), flow->route);
}

np_status np_load_test_soak(np_load_test *test, double seconds, np_rate_result *out, np_error *err)
{
    enum { JUDGED_STEPS = 2 };
    *out = (np_rate_result){NP_RATE_UNKNOWN, NAN, ring_promise(test)};
    uint32_t steps = (uint32_t)fmax(2 * JUDGED_STEPS, ceil(seconds / SOAK_STEP_SECONDS));
    for (uint32_t step = 0; step < steps; step++) {
        np_progress_step(test->progress, "soaking", (double)step / steps);
        g_autoptr(GArray) hosts = np_load_test_hosts(test, NULL);
        g_autoptr(GArray) flows = ring_flows(test, hosts, 0);
        if (flows->len == 0)
            break;
        np_round round = {(np_probe_flow *)flows->data, flows->len, .min_seconds = seconds / steps,
                          .max_seconds = seconds / steps};
        NP_TRY(run_and_count(&test->engine, &round, err));
        if (step >= steps - JUDGED_STEPS)
            judge_flows(flows, 0.5, np_shared_tolerance(&test->promise), out);
    }

    /* What links carried before their burst credits ran out proves nothing. */
    for (size_t link = 0; link < directed_links(test); link++)
        test->carried[link] = 0;
    return NP_OK;
}

/* Among many flows some one is disturbed in every round, so each counts with its best. */
static void keep_best(GArray *best, const GArray *flows)
{
    for (guint i = 0; i < flows->len; i++) {
        np_probe_flow *kept = &g_array_index(best, np_probe_flow, i);
        const np_probe_flow *flow = &g_array_index(flows, np_probe_flow, i);
        kept->gbit = fmax(kept->gbit, flow->gbit);
        kept->flags = flow->flags;
    }
}

np_status np_load_test_ring(np_load_test *test, const GArray *hosts, np_rate_result *out,
                            np_error *err)
{
    *out = (np_rate_result){NP_RATE_UNKNOWN, NAN, ring_promise(test)};
    np_progress_step(test->progress, "loading a ring", NAN);
    g_autoptr(GArray) best = ring_flows(test, hosts, 0);
    for (uint32_t attempt = 0; hosts->len > 1 && attempt < 2 * RING_TRIES &&
                               out->tests < RING_TRIES && out->verdict != NP_RATE_MET;
         attempt++) {
        g_autoptr(GArray) flows = ring_flows(test, hosts, attempt);
        NP_TRY(np_load_test_run(test, flows, err));
        keep_best(best, flows);
        judge_flows(best, 0, np_ring_tolerance(&test->promise), out);
    }
    return NP_OK;
}
