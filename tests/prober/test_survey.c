/* What a survey does besides finding the wiring: faults, samples, declarations, stopping and going
 * on, and looking again. */
#include "tests/support/trial.h"
#include <math.h>

static const test_shape plain = {100, {{.gbit = 100}}, .racks = (const uint32_t[]){6, 5, 7, 6, 0}};
static const test_conditions quiet = {.noise = 0.01, .jitter_us = 0.1, .queue_us = 1000};
static const np_survey_settings usual = {.seed = 1};

static test_trial *prepare_plain(void)
{
    return test_trial_new(&plain, quiet, usual);
}

static double gbit(const test_trial *trial, uint32_t from, uint32_t to)
{
    return test_cell(trial, NP_BANDWIDTH, from, to).value;
}

TEST(never_stores_a_loaded_flow_as_alone)
{
    g_autoptr(test_trial) t = prepare_plain();
    test_trial_run(t);
    const np_run *stored = t->snapshot->runs->pdata[0];
    uint32_t alone = 0;
    uint32_t slowed = 0;
    for (guint i = 0; i < stored->series->len; i++) {
        const np_series *series = stored->series->pdata[i];
        for (guint k = 0; series->method.metric == NP_BANDWIDTH && k < series->samples->len; k++) {
            double value = g_array_index(series->samples, np_sample, k).value;
            slowed += value < 80;
            alone += !series->method.loaded;
            if (!series->method.loaded)
                assert_near(value, 100, 0.05);
        }
    }
    assert_true(alone >= 24 && slowed >= 24);
}

TEST(keeps_one_stream_apart_from_many)
{
    g_autoptr(test_trial) t = prepare_plain();
    t->network->conditions.stream_gbit = 30;
    test_trial_run(t);
    g_autoptr(np_matrix) single = np_matrix_new(t->snapshot, &(np_matrix_choice){.streams = 1});
    uint32_t found = 0;
    for (uint32_t from = 0; from < 24; from++) {
        const uint32_t *to = NULL;
        if (np_matrix_sampled(single, NP_BANDWIDTH, from, &to) == 0)
            continue;
        found++;
        assert_near(np_matrix_cell(single, NP_BANDWIDTH, from, to[0]).value, 30, 0.05);
        assert_near(gbit(t, from, to[0]), 100, 0.05);
    }
    assert_true(found > 0);
}

TEST(infers_the_latency_of_pairs_that_never_pinged)
{
    test_shape shape = plain;
    shape.tiers[0].us = 4;
    test_conditions conditions = quiet;
    conditions.offset_us = 3;
    g_autoptr(test_trial) t = test_trial_new(&shape, conditions, usual);
    test_trial_run(t);
    for (uint32_t to = 1; to < 24; to++) {
        np_probe_ping ping = {{0, to}, 5};
        np_round round = {.pings = &ping, .ping_count = 1};
        assert_ok(t->network->engine.ops->run(&t->network->engine, &round, &test_error));
        assert_near(test_cell(t, NP_LATENCY, 0, to).value, ping.p50_us, 0.15);
    }
}

static void cut_in_round(test_network *network, const np_round *round G_GNUC_UNUSED, void *number)
{
    test_port(network->clos, 7, 0)->dead = network->loaded_rounds >= *(uint32_t *)number;
}

/* The very last rounds need not have a flow of its own. */
TEST(names_a_host_that_dies_in_any_round)
{
    g_autoptr(test_trial) whole = prepare_plain();
    test_trial_run(whole);
    for (uint32_t round = 0; round + 2 < whole->network->loaded_rounds; round++) {
        g_autoptr(test_trial) t = prepare_plain();
        t->network->before_round = cut_in_round;
        t->network->data = &round;
        test_trial_run(t);
        assert_int_equal(np_snapshot_host(t->snapshot, 7)->health, NP_UNREACHABLE);
        assert_mapped(t);
    }
}

TEST(tells_a_stalling_host_from_its_partners)
{
    g_autoptr(test_trial) t = prepare_plain();
    test_port(t->clos, 4, 0)->stalls = true;
    test_trial_run(t);
    assert_contains(np_snapshot_host(t->snapshot, 4)->health_reason, "MTU");
    assert_mapped(t);
}

TEST(slow_pairs_make_no_group_and_get_no_host_blamed)
{
    for (int exhaustive = 0; exhaustive < 2; exhaustive++) {
        g_autoptr(test_trial) t =
            test_trial_new(&(test_shape){100, .hosts = 17}, quiet,
                           (np_survey_settings){.seed = 1, .exhaustive = exhaustive});
        for (uint32_t i = 0; i < 16; i++)
            test_limit_pair(t->network, i, i ^ 1, 40);
        test_trial_run(t);
        assert_mapped(t);
        uint32_t found = 0;
        for (uint32_t i = 0; i < 16; i++) {
            found += fabs(gbit(t, i, i ^ 1) / 40 - 1) < 0.05;
            assert_near(gbit(t, i, i ^ 2), 100, 0.05);
        }
        assert_in_range(found, exhaustive ? 16 : 1, 16);
    }
}

TEST(a_mesh_that_no_tree_explains_is_said_to_be_so)
{
    g_autoptr(test_trial) t = test_trial_new(&(test_shape){10, .hosts = 12}, quiet, usual);
    for (uint32_t pair = 0; pair < 144; pair++)
        test_limit_pair(t->network, pair / 12, pair % 12, 1 + pair * 7 % 9);
    test_trial_run(t);
    assert_true(t->snapshot->evidence.unexplained);
}

TEST(an_exhaustive_probe_measures_every_pair_alone)
{
    g_autoptr(test_trial) t =
        test_trial_new(&plain, quiet, (np_survey_settings){.seed = 1, .exhaustive = true});
    test_limit_pair(t->network, 2, 9, 0);
    test_trial_run(t);
    g_autoptr(np_matrix) matrix = np_matrix_new(t->snapshot, NULL);
    for (uint32_t pair = 0; pair < 24 * 24; pair++) {
        np_cell found = np_matrix_cell(matrix, NP_BANDWIDTH, pair / 24, pair % 24);
        if (pair == 2 * 24 + 9) {
            assert_int_equal(found.origin, NP_CELL_UNREACHABLE);
        } else if (pair / 24 != pair % 24) {
            assert_int_equal(found.origin, NP_CELL_MEASURED);
            assert_near(found.value, 100, 0.05);
        }
    }
    assert_mapped(t);
}

/* The truth, but for one host in another rack; NP_NONE for none. */
static void declare(test_trial *trial, uint32_t moved)
{
    g_autoptr(np_fabric) declared = test_clos_declared(trial->clos);
    if (moved != NP_NONE)
        declared->ports[moved].parent =
            declared->ports[test_other_host(trial, moved, false)].parent;
    np_survey_declare(trial->survey, declared);
}

TEST(a_true_declaration_names_the_groups)
{
    g_autoptr(test_trial) t = prepare_plain();
    declare(t, NP_NONE);
    test_trial_run(t);
    assert_mapped(t);
    assert_contains(t->snapshot->fabric->switches[1].name, "switch");
    assert_false(test_notes_hold(t, "declared"));
}

TEST(a_host_that_is_declared_in_the_wrong_rack_is_named)
{
    for (uint32_t rack_size = 3; rack_size <= 6; rack_size += 3) {
        test_shape shape = {100, {{rack_size, rack_size, 100}}, 4 * rack_size};
        g_autoptr(test_trial) t = test_trial_new(&shape, quiet, usual);
        declare(t, 11);
        test_trial_run(t);
        assert_mapped(t);
        assert_true(test_notes_hold(t, "h11 measured outside it"));
        assert_true(test_notes_hold(t, "h11 measured inside it"));
    }
}

TEST(a_declaration_that_is_all_wrong_misleads_nothing)
{
    g_autoptr(test_trial) t = prepare_plain();
    g_autoptr(test_clos) other = test_clos_new(&plain, 2);
    g_autoptr(np_fabric) declared = test_clos_declared(other);
    np_survey_declare(t->survey, declared);
    test_trial_run(t);
    assert_mapped(t);
    assert_false(test_notes_hold(t, "and more measured inside it"));
}

TEST(declared_groups_stay_where_nothing_can_show_them)
{
    test_shape shape = plain;
    shape.tiers[0].gbit = 1000;
    g_autoptr(test_trial) t = test_trial_new(&shape, quiet, usual);
    declare(t, NP_NONE);
    test_trial_run(t);
    assert_mapped(t);
    assert_int_equal(t->snapshot->fabric->switches[1].uplink.origin, NP_LINK_DECLARED);
}

TEST(follows_a_declared_fabric_of_several_rails)
{
    test_shape shape = plain;
    shape.rails = 8;
    g_autoptr(test_trial) t = test_trial_new(&shape, quiet, usual);
    declare(t, NP_NONE);
    assert_int_equal(test_trial_run(t).measured, 32);
    assert_mapped(t);
}

TEST(says_what_is_missing_when_time_runs_out)
{
    g_autoptr(test_trial) t = test_trial_new(&plain, quiet, (np_survey_settings){.deadline = 1e-9});
    test_trial_run(t);
    assert_true(test_notes_hold(t, "ran out of time after 0 rounds: 24 NICs"));
    assert_int_equal(test_cell(t, NP_BANDWIDTH, 0, 1).origin, NP_CELL_UNKNOWN);
}

static void cancel_in_round_12(test_network *network, const np_round *round G_GNUC_UNUSED,
                               void *progress)
{
    ((np_progress *)progress)->cancelled = network->loaded_rounds >= 12;
}

TEST(resumes_where_it_was_interrupted)
{
    g_autoptr(test_trial) first = prepare_plain();
    first->network->before_round = cancel_in_round_12;
    first->network->data = &first->progress;
    test_trial_run(first);
    assert_true(np_survey_cut_short(first->survey));
    g_autoptr(np_run) kept = np_survey_unfinished(first->survey, first->snapshot);
    g_autoptr(test_trial) second = prepare_plain();
    g_autoptr(test_trial) afresh = prepare_plain();
    np_survey_resume(second->survey, kept, second->snapshot);
    test_trial_run(second);
    test_trial_run(afresh);
    assert_mapped(second);
    assert_true(second->network->loaded_rounds + 5 < afresh->network->loaded_rounds);
}

TEST(a_sustained_probe_outlasts_the_burst_credits_of_every_rail)
{
    const test_shape shapes[] = {plain, {100, .hosts = 8, .rails = 4}};
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        g_autoptr(test_trial) t = test_trial_new(
            &shapes[i], quiet, (np_survey_settings){.seed = 1, .sustain_seconds = 60});
        t->network->conditions.burst_seconds = 20;
        test_trial_run(t);
        assert_true(test_notes_hold(t, "burst credits"));
        assert_near(gbit(t, 5, 0), 25, 0.05);
        for (uint32_t port = 0; port < t->clos->ports; port++)
            assert_near(t->snapshot->fabric->ports[port].gbit[NP_UP], 25, 0.05);
    }
}

TEST(a_busy_processor_is_not_taken_for_spent_credits)
{
    g_autoptr(test_trial) t = test_trial_new(
        &(test_shape){100, .hosts = 64}, quiet,
        (np_survey_settings){.seed = 1, .sustain_seconds = 60, .shared_machine = true});
    t->network->conditions.shared_gbit = 2000;
    test_trial_run(t);
    assert_false(test_notes_hold(t, "burst credits"));
}

static bool confirm(test_trial *trial, np_route route)
{
    bool changed = false;
    assert_ok(np_survey_confirm(trial->survey, &route, 1, &changed, &test_error));
    test_trial_report(trial);
    return changed;
}

TEST(confirming_tells_a_link_from_a_host_from_a_pair)
{
    g_autoptr(test_trial) t = prepare_plain();
    test_trial_run(t);
    uint32_t far = test_other_host(t, 0, false);
    uint32_t near = test_other_host(t, 0, true);
    assert_false(confirm(t, (np_route){0, far}));

    test_set_gbit(test_leaf(t->clos, far, 0), 30);
    assert_true(confirm(t, (np_route){0, far}));
    assert_mapped(t);
    assert_near(gbit(t, 0, far), 30, 0.05);

    test_limit_pair(t->network, 0, near, 50);
    assert_true(confirm(t, (np_route){0, near}));
    assert_mapped(t);
    assert_near(gbit(t, 0, near), 50, 0.05);

    test_set_gbit(test_port(t->clos, near, 0), 20);
    assert_true(confirm(t, (np_route){near, 0}));
    assert_int_equal(np_snapshot_host(t->snapshot, near)->health, NP_SLOW);
    assert_mapped(t);
}

TEST(remeasures_the_links_of_a_known_fabric)
{
    g_autoptr(test_trial) t = prepare_plain();
    g_autoptr(np_fabric) then = test_clos_declared(t->clos);
    assert_ok(np_survey_adopt(t->survey, then, &test_error));
    test_set_gbit(test_port(t->clos, 3, 0), 45);
    test_set_gbit(test_leaf(t->clos, 0, 0), 60);
    g_autoptr(np_fabric) now = test_clos_declared(t->clos);
    const uint32_t links[] = {
        3, 4, np_fabric_uplink(now, now->ports[0].parent),
        np_fabric_uplink(now, now->ports[test_other_host(t, 0, false)].parent)};
    assert_ok(np_survey_remeasure(t->survey, links, G_N_ELEMENTS(links), &test_error));
    for (uint32_t i = 0; i < 2 * G_N_ELEMENTS(links); i++) {
        uint32_t directed_link = 2 * links[i / 2] + i % 2;
        assert_near(np_survey_directed_link_gbit(t->survey, directed_link),
                    np_fabric_directed_link_gbit(now, directed_link), 0.03);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(never_stores_a_loaded_flow_as_alone),
        cmocka_unit_test(keeps_one_stream_apart_from_many),
        cmocka_unit_test(infers_the_latency_of_pairs_that_never_pinged),
        cmocka_unit_test(names_a_host_that_dies_in_any_round),
        cmocka_unit_test(tells_a_stalling_host_from_its_partners),
        cmocka_unit_test(slow_pairs_make_no_group_and_get_no_host_blamed),
        cmocka_unit_test(a_mesh_that_no_tree_explains_is_said_to_be_so),
        cmocka_unit_test(an_exhaustive_probe_measures_every_pair_alone),
        cmocka_unit_test(a_true_declaration_names_the_groups),
        cmocka_unit_test(a_host_that_is_declared_in_the_wrong_rack_is_named),
        cmocka_unit_test(a_declaration_that_is_all_wrong_misleads_nothing),
        cmocka_unit_test(declared_groups_stay_where_nothing_can_show_them),
        cmocka_unit_test(follows_a_declared_fabric_of_several_rails),
        cmocka_unit_test(says_what_is_missing_when_time_runs_out),
        cmocka_unit_test(resumes_where_it_was_interrupted),
        cmocka_unit_test(a_sustained_probe_outlasts_the_burst_credits_of_every_rail),
        cmocka_unit_test(a_busy_processor_is_not_taken_for_spent_credits),
        cmocka_unit_test(confirming_tells_a_link_from_a_host_from_a_pair),
        cmocka_unit_test(remeasures_the_links_of_a_known_fabric),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
