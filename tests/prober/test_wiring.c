/* What a survey finds on simulated fabrics whose wiring it is not told. */
#include "tests/support/trial.h"

#define RACKS(...)                                                                                 \
    .racks = (const uint32_t[])                                                                    \
    {                                                                                              \
        __VA_ARGS__, 0                                                                             \
    }

static const test_conditions deep_queues = {.noise = 0.01, .jitter_us = 0.1, .queue_us = 1000};
static const test_conditions rates_only = {.noise = 0.01, .jitter_us = 0.1};

/* The first `slow` hosts get a quarter of their rate. */
static test_trial *survey(const test_shape *shape, test_conditions conditions, uint32_t slow,
                          uint64_t seed)
{
    test_trial *trial = test_trial_new(shape, conditions, (np_survey_settings){.seed = seed});
    for (uint32_t host = 0; host < slow; host++)
        test_set_gbit(test_port(trial->clos, host, 0), shape->nic_gbit / 4);
    test_trial_run(trial);
    return trial;
}

/* For uplinks that their groups can fill. */
static void assert_measured(const test_trial *trial, uint32_t groups)
{
    assert_mapped(trial);
    test_score score = test_score_probe(trial->clos, trial->snapshot);
    assert_int_equal(score.groups, groups);
    assert_int_equal(score.measured, groups);
    assert_near(1 + score.uplink_error, 1, 0.05);
    assert_near(1 + score.port_error, 1, 0.08);
}

TEST(finds_racks_that_no_lone_pair_can_see)
{
    test_shape shape = {100, {{.gbit = 100}}, RACKS(6, 5, 7, 6)};
    for (uint64_t seed = 1; seed <= 10; seed++) {
        g_autoptr(test_trial) t = survey(&shape, deep_queues, 2, seed);
        assert_measured(t, 4);
        assert_int_equal(test_hosts_with(t, NP_SLOW), 2);
        assert_contains(np_snapshot_host(t->snapshot, 0)->health_reason, "where most get");
        assert_near(test_cell(t, NP_BANDWIDTH, 5, 1).value, 25, 0.05);
    }
}

TEST(finds_racks_whose_links_have_no_queues)
{
    test_shape shape = {100, {{.gbit = 100}}, RACKS(6, 5, 7, 6)};
    for (uint64_t seed = 1; seed <= 5; seed++) {
        g_autoptr(test_trial) t = survey(&shape, rates_only, 0, seed);
        assert_measured(t, 4);
    }
}

TEST(finds_the_two_racks_of_a_small_cluster)
{
    static const uint32_t racks[][3] = {{2, 3, 0}, {3, 3, 0}, {4, 4, 0}, {2, 6, 0}, {6, 6, 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(racks); i++)
        for (uint64_t seed = 1; seed <= 20; seed++) {
            test_shape shape = {100, {{.gbit = 100}}, .racks = racks[i]};
            g_autoptr(test_trial) t = survey(&shape, deep_queues, 0, seed);
            assert_measured(t, 1);
        }
}

TEST(finds_two_levels_that_are_slower_than_a_nic)
{
    test_shape shape = {0.05, {{.gbit = 0.04}, {2, 2, 0.025}}, RACKS(5, 6, 4, 5, 6, 6)};
    for (uint64_t seed = 1; seed <= 10; seed++) {
        g_autoptr(test_trial) t = survey(&shape, deep_queues, 0, seed);
        assert_measured(t, 9);
    }
}

TEST(finds_awkward_shapes)
{
    const struct {
        test_shape shape;
        uint32_t slow;
    } cases[] = {
        {{100, {{.gbit = 100}}, RACKS(12, 2, 3, 2)}, 0},
        {{100, {{.gbit = 300}}, RACKS(5, 7, 6, 5, 7)}, 1},
        {{100, {{.gbit = 60}, {2, 2, 30}}, RACKS(4, 8, 8, 4)}, 2},
        {{100, {{.gbit = 120}, {2, 2, 180}}, RACKS(4, 6, 6, 6, 6, 7)}, 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        for (uint64_t seed = 1; seed <= 10; seed++) {
            g_autoptr(test_trial) t = survey(&cases[i].shape, deep_queues, cases[i].slow, seed);
            assert_mapped(t);
        }
}

TEST(places_a_host_that_is_slow_on_every_rail_by_rates_alone)
{
    for (uint32_t rails = 2; rails <= 8; rails *= 4)
        for (uint64_t seed = 1; seed <= 20 / rails; seed++) {
            test_shape shape = {
                100, {{.gbit = 75}}, RACKS(3, 3), .rails = rails, .layout = TEST_RAILS_SHARE_ALL};
            g_autoptr(test_trial) t =
                test_trial_new(&shape, rates_only, (np_survey_settings){.seed = seed});
            for (uint32_t rail = 0; rail < rails; rail++)
                test_set_gbit(test_port(t->clos, 0, rail), 25);
            test_trial_run(t);
            assert_mapped(t);
        }
}

TEST(measures_each_direction_of_each_link)
{
    test_shape shape = {100, {{.gbit = 100}}, RACKS(6, 5, 7, 6)};
    g_autoptr(test_trial) t = test_trial_new(&shape, deep_queues, (np_survey_settings){.seed = 1});
    t->clos->nodes[t->clos->ports].gbit[TEST_UP] = 60;
    t->clos->nodes[t->clos->ports + 1].gbit[TEST_DOWN] = 170;
    test_port(t->clos, 3, 0)->gbit[TEST_DOWN] = 40;
    test_trial_run(t);
    assert_measured(t, 4);
    assert_contains(np_snapshot_host(t->snapshot, 3)->health_reason, "receives");
}

TEST(names_the_one_degraded_nic_of_eight_rails)
{
    for (test_rail_layout layout = TEST_RAILS_MEET; layout <= TEST_RAILS_APART; layout++) {
        test_shape shape = {100, {{.gbit = 100}}, RACKS(6, 5, 7, 6), .rails = 8, .layout = layout};
        g_autoptr(test_trial) t =
            test_trial_new(&shape, deep_queues, (np_survey_settings){.seed = 1});
        test_set_gbit(test_port(t->clos, 17, 5), 50);
        assert_int_equal(test_trial_run(t).measured, 32);
        assert_mapped(t);
        assert_contains(np_snapshot_host(t->snapshot, 17)->health_reason, "rail 5");
        assert_near(test_cell(t, NP_BANDWIDTH, 17, 3).value, 50, 0.05);
        assert_int_equal(test_notes_hold(t, "Rails do not reach"), layout == TEST_RAILS_APART);
    }
}

TEST(learns_what_a_shared_processor_can_carry)
{
    test_shape shape = {40, {{.gbit = 80}}, RACKS(9, 7, 8, 10, 6, 8, 8, 8)};
    test_conditions crowded = deep_queues;
    crowded.shared_gbit = 700;
    for (int known = 0; known < 2; known++) {
        g_autoptr(test_trial) t = test_trial_new(
            &shape, crowded, (np_survey_settings){.seed = 1, .shared_machine = known});
        test_trial_run(t);
        assert_measured(t, 8);
    }
}

TEST(one_two_or_three_hosts_are_enough)
{
    for (uint32_t count = 1; count <= 3; count++) {
        g_autoptr(test_trial) t = survey(&(test_shape){10, .hosts = count}, deep_queues, 0, 1);
        assert_int_equal(test_hosts_with(t, NP_HEALTHY), count);
        if (count > 1)
            assert_near(test_cell(t, NP_BANDWIDTH, 1, 0).value, 10, 0.05);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_racks_that_no_lone_pair_can_see),
        cmocka_unit_test(finds_racks_whose_links_have_no_queues),
        cmocka_unit_test(finds_the_two_racks_of_a_small_cluster),
        cmocka_unit_test(finds_two_levels_that_are_slower_than_a_nic),
        cmocka_unit_test(finds_awkward_shapes),
        cmocka_unit_test(places_a_host_that_is_slow_on_every_rail_by_rates_alone),
        cmocka_unit_test(measures_each_direction_of_each_link),
        cmocka_unit_test(names_the_one_degraded_nic_of_eight_rails),
        cmocka_unit_test(learns_what_a_shared_processor_can_carry),
        cmocka_unit_test(one_two_or_three_hosts_are_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
