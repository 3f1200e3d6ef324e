/* The placer against a plain cost model and brute force, on seeded random problems. */
#include "base/random.h"
#include "placer/search/search.h"
#include "tests/placer/example.h"
#include <math.h>
#include <omp.h>

#define MOST_HOSTS 96

static np_snapshot *bare_hosts(uint32_t count)
{
    np_snapshot *snapshot = test_racks(count, 0, 1, 1);
    np_snapshot_set_fabric(snapshot, NULL);
    return snapshot;
}

static np_link random_link(np_random *random, uint32_t parent, double gbit, bool timed)
{
    np_link link = np_link_to(parent, gbit, NP_LINK_MEASURED);
    link.gbit[np_random_below(random, 2)] /= 1 + np_random_below(random, 2);
    link.latency_us = timed ? (double)(1 + np_random_below(random, 20)) : NAN;
    return link;
}

/* An uneven tree for each rail, under one root or a root of its own. */
static np_snapshot *random_tree(np_random *random, uint32_t hosts, uint32_t rails)
{
    np_snapshot *snapshot = bare_hosts(hosts);
    np_fabric *fabric = np_fabric_new(NP_FABRIC_TREE, hosts, rails);
    bool timed = np_random_below(random, 2), rail_only = np_random_below(random, 2);
    uint32_t root = NP_NONE;
    for (uint32_t rail = 0; rail < rails; rail++) {
        if (rail == 0 || rail_only)
            root = np_fabric_add_switch(fabric, "root", np_link_to(NP_NONE, NAN, NP_LINK_ASSUMED));
        uint32_t switches[8] = {root}, count = 2 + np_random_below(random, 6);
        for (uint32_t i = 1; i < count; i++)
            switches[i] = np_fabric_add_switch(
                fabric, "switch",
                random_link(random, switches[np_random_below(random, i)], 150, timed));
        for (uint32_t host = 0; host < hosts; host++)
            fabric->ports[np_fabric_port(fabric, host, rail)] =
                random_link(random, switches[np_random_below(random, count)], 100, timed);
    }
    np_snapshot_set_fabric(snapshot, fabric);
    return snapshot;
}

static np_snapshot *random_matrix(np_random *random, uint32_t hosts)
{
    np_snapshot *snapshot = bare_hosts(hosts);
    np_run *run = test_add_run(snapshot, "tcp", 1000);
    for (uint32_t from = 0; from < hosts; from++) {
        for (uint32_t to = 0; to < hosts; to++) {
            if (from == to)
                continue;
            test_add_sample(run, (np_method){NP_BANDWIDTH}, from, to,
                            1 + np_random_below(random, 99));
            test_add_sample(run, (np_method){NP_LATENCY}, from, to,
                            1 + np_random_below(random, 99));
        }
    }
    return snapshot;
}

static bool is_above(const np_fabric *fabric, uint32_t link, uint32_t port)
{
    uint32_t ports = np_fabric_uplink(fabric, 0);
    return link < ports ? link == port : np_fabric_below(fabric, port, link - ports);
}

/* Link by link: a flow is on a link if just one of its ends is below it. */
static double plain_tree_phase(const np_fabric *fabric, const np_traffic_phase *phase,
                               const uint32_t *order, double *sum)
{
    g_autofree double *load = g_new0(double, 2 * np_fabric_link_count(fabric));
    double seconds = 0, round_trip = 0;
    for (size_t i = 0; i < phase->flow_count; i++) {
        np_job_flow flow = phase->flows[i];
        double latency = 0, slowest = INFINITY;
        for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++) {
            bool up = is_above(fabric, link, np_fabric_port(fabric, order[flow.from], flow.rail));
            if (up == is_above(fabric, link, np_fabric_port(fabric, order[flow.to], flow.rail)))
                continue;
            uint32_t directed_link = 2 * link + (up ? NP_UP : NP_DOWN);
            load[directed_link] += flow.bytes;
            seconds = fmax(seconds, load[directed_link] * 8e-9 /
                                        np_fabric_directed_link_gbit(fabric, directed_link));
            slowest = fmin(slowest, np_fabric_directed_link_gbit(fabric, directed_link));
            latency += np_fabric_link(fabric, link)->latency_us;
        }
        round_trip = fmax(round_trip, latency);
        *sum += flow.bytes * 8e-9 / slowest;
    }
    return seconds + phase->steps * round_trip / 2e6;
}

/* Each flow at its pair's rate, and each host's flows together at its best pair's. */
static double plain_matrix_phase(const example *e, const np_traffic_phase *phase,
                                 const uint32_t *order, double *sum)
{
    const np_matrix *matrix = np_network_matrix(e->network);
    double seconds = 0, round_trip = 0, sent[MOST_HOSTS] = {0}, received[MOST_HOSTS] = {0};
    for (size_t i = 0; i < phase->flow_count; i++) {
        uint32_t from = order[phase->flows[i].from], to = order[phase->flows[i].to];
        double gbits = phase->flows[i].bytes * 8e-9, best_out = 0, best_in = 0;
        for (uint32_t other = 0; other < e->snapshot->hosts->len; other++) {
            best_out = fmax(best_out, np_matrix_cell(matrix, NP_BANDWIDTH, from, other).value);
            best_in = fmax(best_in, np_matrix_cell(matrix, NP_BANDWIDTH, other, to).value);
        }
        double alone = gbits / np_matrix_cell(matrix, NP_BANDWIDTH, from, to).value;
        sent[from] += gbits;
        received[to] += gbits;
        seconds = fmax(fmax(seconds, alone), fmax(sent[from] / best_out, received[to] / best_in));
        round_trip = fmax(round_trip, np_matrix_cell(matrix, NP_LATENCY, from, to).value);
        *sum += alone;
    }
    return seconds + phase->steps * round_trip / 2e6;
}

static double plain_cost(const example *e, const uint32_t *order)
{
    double seconds = 0, sum = 0;
    for (uint32_t p = 0; p < e->traffic->phase_count; p++)
        seconds += e->snapshot->fabric != NULL
                       ? plain_tree_phase(e->snapshot->fabric, &e->traffic->phases[p], order, &sum)
                       : plain_matrix_phase(e, &e->traffic->phases[p], order, &sum);
    return e->request.objective == NP_OBJECTIVE_SUM ? sum : seconds;
}

static const char *const jobs[] = {
    "allreduce-bytes 64MiB",
    "allreduce-bytes 64KiB collective tree",
    "allreduce-bytes 3MiB collective halving-doubling",
    "allreduce-bytes 1MiB pipeline-bytes 5MiB pp 2",
    "allreduce-bytes 7MiB pipeline-bytes 2MiB alltoall-bytes 9MiB pp 2 ep 2 gpus-per-node 2",
    "allreduce-bytes 9MiB pipeline-bytes 2MiB pp 2 tp 2 gpus-per-node 2",
    /* These need a multiple of 16 hosts. */
    "allreduce-bytes 7MiB pipeline-bytes 2MiB alltoall-bytes 30MiB pp 2 ep 8",
    "allreduce-bytes 5MiB collective hierarchical",
};

static example random_example(uint64_t seed, uint32_t hosts, uint32_t nodes)
{
    np_random random = np_random_seeded(seed, 0);
    np_snapshot *snapshot = seed % 3 == 0
                                ? random_matrix(&random, hosts)
                                : random_tree(&random, hosts, 1 + np_random_below(&random, 2));
    example e = new_example(
        snapshot, nodes, jobs[np_random_below(&random, G_N_ELEMENTS(jobs) - (nodes % 16 ? 2 : 0))]);
    e.request.objective = np_random_below(&random, 3) == 0 ? NP_OBJECTIVE_SUM : NP_OBJECTIVE_TIME;
    e.request.seed = seed;
    return e;
}

TEST(prices_agree_with_a_plain_model)
{
    for (uint64_t seed = 0; seed < 150; seed++) {
        g_auto(example) e = random_example(seed, 70, 16 * (1 + seed % 4));
        uint32_t order[70];
        for (uint32_t i = 0; i < 70; i++)
            order[i] = i;
        np_random_shuffle(&(np_random){seed}, order, 70);
        g_auto(np_price) price = {0};
        assert_ok(np_place_price(e.network, &e.request, order, &price, &test_error));
        assert_near(price.cost, plain_cost(&e, order), 1e-6);
    }
}

TEST(placements_lie_between_the_bound_and_the_baselines)
{
    for (uint64_t seed = 0; seed < 45; seed++) {
        g_auto(example) e = random_example(seed, 48 + seed % 5 * 10, 48);
        g_autoptr(np_placement) placement = place(&e);
        double cost = plain_cost(&e, placement->hosts);
        assert_near(placement->price.cost, cost, 1e-6);
        assert_true(placement->bound <= cost * (1 + 1e-6));
        assert_true(cost <= fmin(placement->given.cost, placement->sorted.cost) * (1 + 1e-6));
    }
}

/* With `ruled`, position 1 is on host 2, and host 5 is somewhere. */
static double brute_force(const example *e, uint32_t *order, uint32_t filled, unsigned used,
                          bool ruled)
{
    if (filled == e->job->host_count)
        return !ruled || (order[1] == 2 && (used >> 5 & 1)) ? plain_cost(e, order) : INFINITY;
    double best = INFINITY;
    for (uint32_t host = 0; host < e->snapshot->hosts->len; host++) {
        order[filled] = host;
        if (!(used >> host & 1))
            best = fmin(best, brute_force(e, order, filled + 1, used | 1U << host, ruled));
    }
    return best;
}

TEST(small_cases_are_proved_and_match_brute_force)
{
    for (uint64_t seed = 100; seed < 130; seed++) {
        g_auto(example) e = random_example(seed, 7, seed % 4 == 0 ? 6 : 4);
        bool ruled = seed % 5 < 2;
        const char *pins[] = {e.job->gpus_per_host == 1 ? "1=h2" : "3=h2", NULL};
        const char *required[] = {"h5", NULL};
        if (ruled)
            e.request.constraints = (np_constraints){.required = required, .pins = pins};
        uint32_t order[7] = {0};
        double best = brute_force(&e, order, 0, 0, ruled);
        e.request.effort = NP_EFFORT_LEVEL_DEFAULT;
        g_autoptr(np_placement) placement = place(&e);
        assert_true(placement->meets_bound);
        /* Among switches, steps that are as good as equal are told apart by what they cross. */
        bool crosses = e.snapshot->fabric != NULL && e.request.objective == NP_OBJECTIVE_TIME;
        assert_near(plain_cost(&e, placement->hosts), best, crosses ? 0.005 : 1e-6);

        /* The solver alone, from a poor start, gets there too. */
        g_autoptr(np_rules) rules = NULL;
        g_autoptr(np_problem) problem = NULL;
        assert_ok(np_rules_new(e.network, &e.request, &rules, &test_error));
        assert_ok(np_problem_new(e.network, &e.request, &problem, &test_error));
        np_scope scope = {problem, rules, e.network->sorted, 7};
        assert_true(np_lower_bound(&scope, NULL) <= best * (1 + 1e-6));
        g_auto(np_incumbent) exact = np_incumbent_new(&scope, 0);
        np_solve_exactly(&exact, 1e12);
        assert_near(exact.bound, best, 1e-6);
    }
}

TEST(threads_do_not_change_the_placement)
{
    for (uint64_t seed = 6; seed < 10; seed++) {
        g_auto(example) e = random_example(seed, 30, 12);
        e.request.effort = NP_EFFORT_LEVEL_DEFAULT;
        omp_set_num_threads(1);
        g_autoptr(np_placement) alone = place(&e);
        omp_set_num_threads(3);
        g_autoptr(np_placement) together = place(&e);
        assert_memory_equal(alone->hosts, together->hosts, 12 * sizeof(uint32_t));
    }
}

TEST(hosts_are_left_idle_to_keep_uplinks_from_filling)
{
    /* Only tiles of 4 x 4 keep both the rings and the pipelines to four flows on an uplink. */
    g_auto(example) e = new_example(test_set_members(test_racks(16 * 21, 16, 100, 400), 1), 256,
                                    "pp 16 allreduce-bytes 1GiB pipeline-bytes 2GiB");
    g_autoptr(np_placement) placement = place(&e);
    assert_true(placement->meets_bound);
    assert_near(placement->price.seconds, (2 * 2 + 2 * 15 / 16.0) * (1 << 30) * 8 / 100e9, 1e-6);
    assert_true(placement->sorted.seconds > 3 * placement->price.seconds);
}

/* Points on a circle, shuffled and not quite symmetric: the shortest ring goes round it. */
TEST(the_shortest_ring_round_a_circle_is_found)
{
    enum { COUNT = 90 };
    np_snapshot *snapshot = bare_hosts(COUNT);
    np_run *run = test_add_run(snapshot, "tcp", 1000);
    for (uint32_t from = 0; from < COUNT; from++)
        for (uint32_t to = 0; to < COUNT; to++)
            if (to != from)
                test_add_sample(run, (np_method){NP_LATENCY}, from, to,
                                fabs(sin(G_PI * ((double)from - to) * 37 / COUNT)) *
                                    (1 + 1e-4 * (from % 3)));
    g_auto(example) e = new_example(snapshot, COUNT, "");
    for (np_objective objective = NP_OBJECTIVE_TIME; objective <= NP_OBJECTIVE_SUM; objective++) {
        e.request.objective = objective;
        g_autoptr(np_placement) placement = place(&e);
        for (uint32_t i = 0; i < COUNT; i++) {
            uint32_t turn = (placement->hosts[i] + COUNT - placement->hosts[(i + 1) % COUNT]) * 37;
            assert_true(turn % COUNT == 1 || turn % COUNT == COUNT - 1);
        }
    }
}

static void add_both_ways(np_run *run, uint32_t a, uint32_t b, double gbit, uint32_t flags)
{
    np_series *series = np_run_series(run, &(np_method){NP_BANDWIDTH});
    np_series_add(series, (np_sample){a, b, (float)gbit, .flags = flags});
    np_series_add(series, (np_sample){b, a, (float)gbit, .flags = flags});
}

TEST(single_bad_pairs_count_on_a_tree)
{
    np_snapshot *snapshot = test_racks(12, 2, 100, 100);
    np_run *run = test_add_run(snapshot, "tcp", 1000);
    add_both_ways(run, 0, 2, 40, 0);
    add_both_ways(run, 4, 6, NAN, NP_SAMPLE_FAILED);
    add_both_ways(run, 1, 3, NAN, NP_SAMPLE_UNREACHABLE);
    g_auto(example) e = new_example(snapshot, 12, "allreduce-bytes 1GB");
    g_autoptr(np_placement) placement = place(&e);
    assert_true(isinf(placement->sorted.seconds));
    assert_int_equal(placement->price.unknown_pairs, 0);
    assert_near(placement->price.seconds, 2 * 11 / 12.0 * 8 / 100, 1e-6);
}

TEST(a_pair_within_the_noise_of_its_links_does_not_count)
{
    for (int noisy = 0; noisy < 2; noisy++) {
        np_snapshot *snapshot = test_racks(2, 2, 100, 100);
        snapshot->fabric->residual = noisy ? 0.034 : 0.002;
        add_both_ways(test_add_run(snapshot, "tcp", 1000), 0, 1, 84, 0);
        g_auto(example) e = new_example(snapshot, 2, "allreduce-bytes 1GB");
        g_autoptr(np_placement) placement = place(&e);
        assert_near(placement->price.seconds, 8.0 / (noisy ? 100 : 84), 1e-6);
    }
}

TEST(unknown_pairs_are_a_last_resort_and_unreachable_ones_none)
{
    for (uint32_t flags = NP_SAMPLE_UNREACHABLE; flags <= NP_SAMPLE_FAILED; flags++) {
        np_snapshot *snapshot = bare_hosts(4);
        np_run *run = test_add_run(snapshot, "tcp", 1000);
        add_both_ways(run, 0, 1, 100, 0);
        add_both_ways(run, 1, 2, 1, 0);
        add_both_ways(run, 2, 3, 100, 0);
        add_both_ways(run, 0, 2, NAN, flags);
        add_both_ways(run, 0, 3, NAN, flags);
        add_both_ways(run, 1, 3, NAN, flags);
        g_auto(example) e = new_example(snapshot, 4, "");
        e.request.effort = NP_EFFORT_LEVEL_DEFAULT;
        g_autoptr(np_placement) placement = NULL;
        np_status status = np_place(e.network, &e.request, &placement, &test_error);
        if (flags == NP_SAMPLE_UNREACHABLE) {
            assert_refused(status, NP_ENOFIT, "cannot reach each other");
            continue;
        }
        assert_ok(status);
        assert_int_equal(placement->price.unknown_pairs, 1);
        assert_contains(placement->notes->pdata[0], "never measured");
    }
}

TEST(slow_hosts_are_used_only_when_nothing_else_fits)
{
    for (uint32_t nodes = 6; nodes <= 7; nodes++) {
        np_snapshot *snapshot = test_racks(8, 2, 100, 100);
        for (uint32_t host = 0; host < 2; host++) {
            np_host_set_health(np_snapshot_host(snapshot, host), NP_SLOW, "crawls");
            snapshot->fabric->ports[host].gbit[NP_UP] = 20 + 20 * host;
        }
        g_auto(example) e = new_example(snapshot, nodes, "");
        g_autoptr(np_placement) placement = place(&e);
        assert_int_equal(placement->left_out->len, 8 - nodes);
        assert_int_equal(g_array_index(placement->left_out, np_left_out, 0).host, 0);
        assert_string_equal(g_array_index(placement->left_out, np_left_out, 0).reason, "crawls");
        g_autofree char *text = np_placement_explain(placement);
        assert_int_equal(strstr(text, "h1 is slow, and is used") != NULL, nodes == 7);
        assert_contains(text, "is from leaving slow hosts out");
    }
}

TEST(a_gain_from_a_slow_port_is_said_to_be_so_though_no_probe_marked_it)
{
    for (int gbit = 20; gbit <= 80; gbit += 60) {
        np_snapshot *snapshot = test_racks(8, 2, 100, 100);
        snapshot->fabric->ports[0].gbit[NP_UP] = gbit;
        g_auto(example) e = new_example(snapshot, 6, "");
        g_autoptr(np_placement) placement = place(&e);
        g_autofree char *text = np_placement_explain(placement);
        assert_int_equal(strstr(text, "is from leaving slow hosts out") != NULL, gbit == 20);
    }
}

TEST(noise_in_measured_ports_does_not_scatter_a_job)
{
    np_snapshot *snapshot = test_racks(16, 4, 100, 400);
    for (uint32_t host = 0; host < 16; host++)
        snapshot->fabric->ports[host] =
            np_link_to(1 + host % 4, 100 - 0.1 * host, NP_LINK_MEASURED);
    g_auto(example) e = new_example(snapshot, 4, "");
    g_autoptr(np_placement) placement = place(&e);
    assert_true(placement->price.crossing[0] == 0);
}

TEST(hidden_clusters_each_get_whole_pipelines)
{
    np_snapshot *snapshot = bare_hosts(90);
    np_run *run = test_add_run(snapshot, "tcp", 1000);
    for (uint32_t a = 0; a < 90; a++)
        for (uint32_t b = 0; b < a; b++)
            add_both_ways(run, a, b, a % 9 == b % 9 ? 100 : 10, 0);
    g_auto(example) e = new_example(snapshot, 72, "pp 8 pipeline-bytes 1GB allreduce-bytes 1MB");
    g_autoptr(np_placement) placement = place(&e);
    for (uint32_t i = 9; i < 72; i++)
        assert_int_equal(placement->hosts[i] % 9, placement->hosts[i - 9] % 9);
}

TEST(a_narrow_uplink_that_must_be_crossed_raises_the_bound)
{
    g_auto(example) e = new_example(test_racks(64, 4, 100, 25), 40, "allreduce-bytes 1GB");
    g_autoptr(np_placement) placement = place(&e);
    assert_true(placement->meets_bound);
    assert_near(placement->bound, 2 * 39 / 40.0 * 8 / 25, 1e-6);
}

TEST(the_bound_counts_the_flows_that_share_an_uplink)
{
    g_auto(example) mesh = new_example(test_racks(64, 8, 100, 100), 64, "collective all-to-all");
    g_autoptr(np_placement) meshed = place(&mesh);
    assert_true(meshed->meets_bound);

    /* The least that the bound allows a rack: halves of two pipelines, and so four rings. */
    g_auto(example) grid =
        new_example(test_racks(64, 8, 100, 100), 64, "pp 8 pipeline-bytes 8GB allreduce-bytes 1GB");
    g_autoptr(np_placement) gridded = place(&grid);
    assert_near(gridded->bound, (2 * 8 + 4 * 1.75) * 8 / 100, 1e-6);
}

TEST(the_sharing_bound_never_passes_the_best_order)
{
    const char *grids[] = {"pp 2 pipeline-bytes 1GB allreduce-bytes 1GB",
                           "pp 3 pipeline-bytes 2GB allreduce-bytes 1GB",
                           "pp 2 pipeline-bytes 1GB allreduce-bytes 1GB collective tree",
                           "pp 2 pipeline-bytes 1GB ep 3 alltoall-bytes 2GB"};
    uint32_t raised = 0;
    for (uint64_t seed = 0; seed < 48; seed++) {
        np_random random = np_random_seeded(seed, 2);
        uint32_t hosts = 6 + seed / 4 % 2, order[7] = {0};
        g_auto(example) e =
            new_example(seed < 32 ? test_racks(hosts, 2 + seed / 8 % 2, 100, 20 + seed)
                                  : random_tree(&random, hosts, 1),
                        6, grids[seed % 4]);
        g_autoptr(np_rules) rules = NULL;
        g_autoptr(np_problem) problem = NULL;
        assert_ok(np_rules_new(e.network, &e.request, &rules, &test_error));
        assert_ok(np_problem_new(e.network, &e.request, &problem, &test_error));
        np_scope scope = {problem, rules, e.network->sorted, hosts};
        double bound = np_sharing_bound(&scope);
        assert_true(bound <= brute_force(&e, order, 0, 0, false) * (1 + 1e-6));
        raised += bound > np_lower_bound(&scope, NULL) * 1.01;
    }
    assert_true(raised >= 8);
}

TEST(other_jobs_traffic_is_avoided)
{
    g_auto(example) e = new_example(test_racks(12, 3, 100, 100), 8, "");
    g_autofree double *others = g_new0(double, np_network_directed_link_count(e.network));
    others[2 * np_fabric_uplink(e.snapshot->fabric, 1) + NP_UP] = 50;
    e.request.others_gbit = others;
    g_autoptr(np_placement) placement = place(&e);
    for (uint32_t i = 0; i < 8; i++)
        assert_int_not_equal(placement->hosts[i] % 3, 0);
    assert_near(
        np_placement_directed_link_gbit(placement, 2 * np_fabric_uplink(e.snapshot->fabric, 2)),
        100, 1e-6);
    assert_near(placement->price.crossing[0], 2 / 8.0, 1e-9);
}

/* Six domains of five hosts, two to a zone; the last domain reaches into a fourth zone. */
static np_snapshot *zoned_tree(np_random *random)
{
    np_snapshot *snapshot = random_tree(random, 30, 1);
    for (uint32_t host = 0; host < 30; host++) {
        np_pairs *labels = &np_snapshot_host(snapshot, host)->labels;
        np_pairs_set(labels, "nvlink-domain", (char[]){(char)('a' + host / 5), 0});
        np_pairs_set(labels, "zone", (char[]){(char)('a' + host / 10 + (host == 29)), 0});
    }
    return snapshot;
}

TEST(nvlink_blocks_stay_in_their_domains_under_pins)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        np_random random = np_random_seeded(seed, 1);
        g_auto(example) e = new_example(zoned_tree(&random), 16 + seed % 4, "nvlink-hosts 4");
        e.request.constraints.pins = (const char *const[]){"5=h29", NULL};
        e.request.constraints.required = (const char *const[]){"h[3,4,12]", NULL};
        g_autoptr(np_placement) placement = place(&e);
        uint32_t required = 0;
        for (uint32_t i = 0; i < placement->host_count; i++) {
            uint32_t host = placement->hosts[i];
            assert_int_equal(host / 5, placement->hosts[i - i % 4] / 5);
            required += host == 3 || host == 4 || host == 12;
        }
        assert_int_equal(required, 3);
        assert_int_equal(placement->hosts[5], 29);
    }
}

static double slowest_directed_link(const np_fabric *fabric, uint32_t from, uint32_t to,
                                    uint32_t rail)
{
    uint32_t directed_links[NP_MAX_PATH];
    double gbit = INFINITY;
    for (uint32_t i = np_fabric_path(fabric, np_fabric_port(fabric, from, rail),
                                     np_fabric_port(fabric, to, rail), directed_links);
         i-- > 0;)
        gbit = fmin(gbit, np_fabric_directed_link_gbit(fabric, directed_links[i]));
    return gbit;
}

TEST(the_sum_of_a_large_all_to_all_agrees_with_its_pairs)
{
    enum { HOSTS = 530, NODES = 520 };
    for (uint64_t seed = 0; seed < 4; seed++) {
        np_random random = np_random_seeded(seed, 3);
        g_auto(example) e =
            new_example(random_tree(&random, HOSTS, 1 + seed % 2), NODES, "collective all-to-all");
        e.request.objective = NP_OBJECTIVE_SUM;
        g_autoptr(np_placement) placement = place(&e);
        double sum = 0;
        for (const np_traffic_phase *phase = e.traffic->phases;
             phase < e.traffic->phases + e.traffic->phase_count; phase++) {
            for (const np_job_flow *flow = phase->flows; flow < phase->flows + phase->flow_count;
                 flow++) {
                sum += flow->bytes * 8e-9 /
                       slowest_directed_link(e.snapshot->fabric, placement->hosts[flow->from],
                                             placement->hosts[flow->to], flow->rail);
            }
        }
        assert_near(placement->price.cost, sum, 1e-6);
        assert_true(placement->bound > 0 && placement->bound <= sum * (1 + 1e-6));
    }
}

TEST(replicas_are_spread_with_their_nvlink_blocks_whole)
{
    /* Runs of two hosts tie pairs of replicas together, each with a host in both stages. */
    for (uint64_t seed = 0; seed < 20; seed++) {
        np_random random = np_random_seeded(seed, 4);
        uint32_t width = seed % 2 ? 12 : 6, in_zone[3] = {0}, required = 0;
        g_auto(example) e =
            new_example(zoned_tree(&random), 2 * width, "nvlink-hosts 2 pp 2 pipeline-bytes 1GB");
        e.request.constraints = (np_constraints){.spread = "zone",
                                                 .pins = (const char *const[]){"1=h27", NULL},
                                                 .required = (const char *const[]){"h[3,7]", NULL}};
        g_autoptr(np_placement) placement = place(&e);
        const uint32_t *hosts = placement->hosts;
        for (uint32_t i = 0; i < 2 * width; i++) {
            assert_int_not_equal(hosts[i], 29);
            assert_int_equal(hosts[i] / 5, hosts[i ^ 1] / 5);
            assert_int_equal(hosts[i] / 10, hosts[i % width] / 10);
            in_zone[hosts[i] / 10]++;
            required += hosts[i] == 3 || hosts[i] == 7;
        }
        for (uint32_t zone = 0; zone < 3; zone++)
            assert_int_equal(in_zone[zone], 2 * width / 3);
        assert_int_equal(required, 2);
        assert_int_equal(hosts[1], 27);
    }

    /* Each zone has ten hosts or nine, but its domains hold only four runs. */
    g_auto(example) e = new_example(zoned_tree(&(np_random){0}), 26, "nvlink-hosts 2");
    e.request.constraints.spread = "zone";
    np_placement *none = NULL;
    assert_refused(np_place(e.network, &e.request, &none, &test_error), NP_ENOFIT, "--spread zone");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prices_agree_with_a_plain_model),
        cmocka_unit_test(placements_lie_between_the_bound_and_the_baselines),
        cmocka_unit_test(small_cases_are_proved_and_match_brute_force),
        cmocka_unit_test(threads_do_not_change_the_placement),
        cmocka_unit_test(hosts_are_left_idle_to_keep_uplinks_from_filling),
        cmocka_unit_test(the_shortest_ring_round_a_circle_is_found),
        cmocka_unit_test(single_bad_pairs_count_on_a_tree),
        cmocka_unit_test(a_pair_within_the_noise_of_its_links_does_not_count),
        cmocka_unit_test(unknown_pairs_are_a_last_resort_and_unreachable_ones_none),
        cmocka_unit_test(slow_hosts_are_used_only_when_nothing_else_fits),
        cmocka_unit_test(a_gain_from_a_slow_port_is_said_to_be_so_though_no_probe_marked_it),
        cmocka_unit_test(noise_in_measured_ports_does_not_scatter_a_job),
        cmocka_unit_test(hidden_clusters_each_get_whole_pipelines),
        cmocka_unit_test(a_narrow_uplink_that_must_be_crossed_raises_the_bound),
        cmocka_unit_test(the_bound_counts_the_flows_that_share_an_uplink),
        cmocka_unit_test(the_sharing_bound_never_passes_the_best_order),
        cmocka_unit_test(other_jobs_traffic_is_avoided),
        cmocka_unit_test(nvlink_blocks_stay_in_their_domains_under_pins),
        cmocka_unit_test(the_sum_of_a_large_all_to_all_agrees_with_its_pairs),
        cmocka_unit_test(replicas_are_spread_with_their_nvlink_blocks_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
