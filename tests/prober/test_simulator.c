/* The simulator and its scorer against figures worked out by hand or published. */
#include "tests/support/kinds.h"
#include "tests/support/score.h"
#include "tests/support/testing.h"
#include <math.h>

static const test_shape three_racks = {
    100, {{.gbit = 150, .us = 2}}, .racks = (const uint32_t[]){4, 4, 4, 0}};

/* The `nth` host on the leaf of host 0, or off it. */
static uint32_t host_of(const test_clos *clos, bool near, uint32_t nth)
{
    uint32_t host = 0;
    while ((test_leaf(clos, host, 0) == test_leaf(clos, 0, 0)) != near || nth-- > 0)
        host++;
    return host;
}

static void run(test_network *network, np_round round)
{
    assert_ok(network->engine.ops->run(&network->engine, &round, &test_error));
}

TEST(what_a_held_flow_leaves_goes_to_the_others)
{
    g_autoptr(test_network) network = test_network_new(&three_racks, &(test_conditions){0}, 1);
    np_probe_flow flows[3];
    for (uint32_t i = 0; i < 3; i++)
        flows[i] =
            (np_probe_flow){{host_of(network->clos, true, i), host_of(network->clos, false, i)}};
    test_limit_pair(network, flows[0].route.from, flows[0].route.to, 30);
    flows[2].streams = 8;
    run(network, (np_round){flows, 3});
    assert_near(flows[0].gbit, 30, 1e-9);
    assert_near(flows[1].gbit, 40, 1e-9);
    assert_near(flows[2].gbit, 80, 1e-9);
    network->conditions.stream_gbit = 5;
    run(network, (np_round){flows, 3});
    assert_near(flows[1].gbit, 20, 1e-9);
}

/* Of 32 streams thrown at 32 members, the fullest gets 3.5 on average. */
TEST(streams_collide_on_a_non_blocking_fabric_unless_it_sprays)
{
    for (uint32_t members = 0; members <= 32; members += 32) {
        test_shape shape = {400, {{32, 32, 12800, members}}, 64};
        g_autoptr(test_network) network =
            test_network_new(&shape, &(test_conditions){.streams = 1}, 1);
        g_autofree np_probe_flow *flows = g_new0(np_probe_flow, 32);
        for (uint32_t i = 0; i < 32; i++)
            flows[i] = (np_probe_flow){
                {host_of(network->clos, true, i), host_of(network->clos, false, i)}};
        double slowdowns = 0;
        for (int round = 0; round < 300; round++) {
            run(network, (np_round){flows, 32});
            double least = INFINITY;
            for (uint32_t i = 0; i < 32; i++)
                least = fmin(least, flows[i].gbit);
            slowdowns += 400 / least;
        }
        assert_near(slowdowns / 300, members > 0 ? 3.53 : 1, 0.04);
    }
}

TEST(a_ping_waits_only_behind_a_full_link_that_has_a_queue)
{
    for (int queue_us = 0; queue_us <= 100; queue_us += 100) {
        g_autoptr(test_network) network =
            test_network_new(&three_racks, &(test_conditions){.queue_us = queue_us}, 1);
        const test_clos *clos = network->clos;
        np_probe_flow flows[] = {{{host_of(clos, true, 0), host_of(clos, false, 0)}},
                                 {{host_of(clos, true, 1), host_of(clos, false, 1)}}};
        np_probe_ping pings[] = {{{host_of(clos, true, 2), host_of(clos, true, 3)}, 5},
                                 {{host_of(clos, true, 2), host_of(clos, false, 0)}, 5}};
        run(network, (np_round){flows, 2, pings, 2});
        assert_near(pings[0].p50_us, 10, 1e-9);
        assert_in_range(pings[1].min_us, 13 + queue_us / 4, 14 + 5 * queue_us);
    }
}

TEST(rails_reach_each_other_unless_they_are_apart)
{
    static const uint32_t groups[] = {
        [TEST_RAILS_MEET] = 12, [TEST_RAILS_APART] = 16, [TEST_RAILS_SHARE_ALL] = 3};
    test_shape shape = three_racks;
    shape.rails = 4;
    for (size_t layout = 0; layout < G_N_ELEMENTS(groups); layout++) {
        shape.layout = layout;
        g_autoptr(test_network) network = test_network_new(&shape, &(test_conditions){0}, 1);
        np_probe_flow across = {{0, 1, 0, 3}};
        run(network, (np_round){&across, 1});
        assert_int_equal(across.flags, layout == TEST_RAILS_APART ? NP_SAMPLE_UNREACHABLE : 0);
        g_autoptr(np_snapshot) found = test_bare_hosts(12);
        np_snapshot_set_fabric(found, test_clos_declared(network->clos));
        test_score score = test_score_probe(network->clos, found);
        assert_int_equal(score.groups, groups[layout]);
        assert_int_equal(score.missed + score.invented + score.wrong_members, 0);
    }
}

TEST(the_scorer_counts_each_kind_of_mistake)
{
    g_autoptr(test_clos) clos = test_clos_new(&three_racks, 1);
    g_autoptr(np_snapshot) found = test_bare_hosts(12);
    np_snapshot_set_fabric(found, test_clos_declared(clos));
    np_link *ports = found->fabric->ports;
    np_link *uplink = &found->fabric->switches[ports[0].parent].uplink;
    uplink->gbit[NP_DOWN] = 75;
    assert_true(test_score_probe(clos, found).uplink_error == 0);
    uplink->origin = NP_LINK_MEASURED;
    uplink->members = 4;
    test_set_gbit(test_port(clos, 5, 0), 50);
    np_host_set_health(np_snapshot_host(found, 6), NP_SLOW, "by mistake");
    test_score score = test_score_probe(clos, found);
    assert_near(score.uplink_error, 0.5, 1e-9);
    assert_near(score.port_error, 1, 1e-9);
    assert_true(score.measured == 1 && score.wrong_members == 1);
    assert_true(score.blamed == 1 && score.overlooked == 1);

    ports[0].parent = ports[host_of(clos, false, 0)].parent;
    score = test_score_probe(clos, found);
    assert_true(score.groups == 3 && score.missed == 2 && score.invented == 2);
    for (uint32_t port = 0; port < 12; port++)
        ports[port].parent = port > 0 ? 0 : NP_NONE;
    score = test_score_probe(clos, found);
    assert_true(score.missed == 3 && score.invented == 0 && score.unplaced == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_held_flow_leaves_goes_to_the_others),
        cmocka_unit_test(streams_collide_on_a_non_blocking_fabric_unless_it_sprays),
        cmocka_unit_test(a_ping_waits_only_behind_a_full_link_that_has_a_queue),
        cmocka_unit_test(rails_reach_each_other_unless_they_are_apart),
        cmocka_unit_test(the_scorer_counts_each_kind_of_mistake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
