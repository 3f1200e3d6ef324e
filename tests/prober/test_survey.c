/* The planner and the inference together, on simulated fabrics whose wiring they are not told. */
#include "matrix/matrix.h"
#include "prober/plan/survey.h"
#include "prober/simulated.h"
#include "tests/support/hidden.h"
#include "tests/support/testing.h"
#include <math.h>
#include <string.h>

static const uint32_t four_racks[] = {6, 5, 7, 6, 0};
static const test_shape plain = {four_racks, .nic_gbit = 100, .rack_gbit = 100};
static const np_simulation quiet = {.seed = 1, .noise = 0.01, .level_latency = true};
static const np_simulation noisy = {
    .seed = 1, .noise = 0.05, .tenant_links = 0.1, .tenant_share = 0.3, .level_latency = true};

typedef struct {
    np_simulated *network;
    np_survey *survey;
    np_snapshot *snapshot;
    np_progress progress;
} trial;

static void trial_free(trial *self)
{
    np_survey_free(self->survey);
    np_engine_close(&self->network->engine);
    np_snapshot_unref(self->snapshot);
    g_free(self);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(trial, trial_free)

/* Takes the fabric over. */
static trial *prepare(np_fabric *fabric, np_simulation simulation, np_survey_settings settings)
{
    trial *self = g_new0(trial, 1);
    self->network = np_simulated_new(fabric, &simulation);
    settings.seed = simulation.seed;
    self->survey = np_survey_new(&self->network->engine, &settings, &self->progress);
    self->snapshot = test_bare_hosts(fabric->host_count);
    np_fabric_free(fabric);
    return self;
}

static trial *prepare_plain(void)
{
    return prepare(test_hidden_tree(&plain, 1), quiet, (np_survey_settings){0});
}

static void run(trial *self)
{
    assert_ok(np_survey_run(self->survey, &test_error));
    np_survey_report(self->survey, self->snapshot);
    assert_ok(np_fabric_check(self->snapshot->fabric, &test_error));
}

static void assert_wiring_found(const trial *self, uint32_t links)
{
    test_errors errors = test_compare_wiring(self->network->fabric, self->snapshot->fabric);
    assert_int_equal(errors.links, links);
    assert_int_equal(errors.missed, 0);
    assert_int_equal(errors.invented, 0);
    assert_true(errors.link_error < 0.05);
    assert_true(errors.port_error < 0.08);
}

static bool notes_hold(const trial *self, const char *words)
{
    for (guint i = 0; i < self->snapshot->notes->len; i++)
        if (strstr(self->snapshot->notes->pdata[i], words) != NULL)
            return true;
    return false;
}

static const np_host *host(const trial *self, uint32_t index)
{
    return np_snapshot_host(self->snapshot, index);
}

static uint32_t count_with(const trial *self, np_health health)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < self->snapshot->hosts->len; i++)
        count += host(self, i)->health == health;
    return count;
}

static np_cell cell(const trial *self, np_metric metric, uint32_t from, uint32_t to)
{
    g_autoptr(np_matrix) matrix = np_matrix_new(self->snapshot, NULL);
    return np_matrix_cell(matrix, metric, from, to);
}

static uint32_t other_host(const trial *self, uint32_t index, bool same_rack)
{
    const np_link *ports = self->network->fabric->ports;
    uint32_t other = 0;
    while (other == index || (ports[other].parent == ports[index].parent) != same_rack)
        other++;
    return other;
}

static void set_gbit(np_link *link, double gbit)
{
    link->gbit[NP_UP] = link->gbit[NP_DOWN] = gbit;
}

TEST(finds_racks_that_no_lone_pair_can_see)
{
    test_shape shape = plain;
    shape.slow = 2;
    for (np_simulation simulation = quiet; simulation.seed <= 10; simulation.seed++) {
        g_autoptr(trial) t =
            prepare(test_hidden_tree(&shape, simulation.seed), simulation, (np_survey_settings){0});
        run(t);
        assert_wiring_found(t, 4);
        assert_int_equal(count_with(t, NP_SLOW), 2);
        assert_contains(host(t, 0)->health_reason, "where most get");
        assert_near(cell(t, NP_BANDWIDTH, 5, 1).value, 25, 0.05);
    }
}

TEST(finds_the_racks_of_a_small_cluster)
{
    static const uint32_t racks[][3] = {{2, 3, 0}, {3, 3, 0}, {4, 4, 0}, {2, 6, 0}, {6, 6, 0}};
    uint32_t flat = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(racks); i++) {
        test_shape shape = {racks[i], .nic_gbit = 100, .rack_gbit = 100};
        for (np_simulation simulation = quiet; simulation.seed <= 200; simulation.seed++) {
            g_autoptr(trial) t = prepare(test_hidden_tree(&shape, simulation.seed), simulation,
                                         (np_survey_settings){0});
            run(t);
            flat += t->snapshot->fabric->switch_count == 1;
        }
    }
    assert_in_range(flat, 0, 20);
}

TEST(finds_two_levels_that_are_slower_than_a_nic)
{
    test_shape shape = {(const uint32_t[]){5, 6, 4, 5, 6, 6, 0}, 3, 0.05, 0.04, 0.025};
    for (np_simulation simulation = quiet; simulation.seed <= 10; simulation.seed++) {
        g_autoptr(trial) t =
            prepare(test_hidden_tree(&shape, simulation.seed), simulation, (np_survey_settings){0});
        run(t);
        assert_wiring_found(t, 9);
    }
}

TEST(invents_no_groups_on_a_flat_fabric)
{
    test_shape shape = {(const uint32_t[]){200, 0}, .nic_gbit = 3200, .rack_gbit = 1};
    g_autoptr(trial) t = prepare(test_hidden_tree(&shape, 1), noisy, (np_survey_settings){0});
    run(t);
    assert_int_equal(t->snapshot->fabric->switch_count, 1);
    assert_int_equal(count_with(t, NP_HEALTHY), 200);
    assert_true(t->network->loaded_rounds <= 12);
}

TEST(two_racks_share_one_link)
{
    test_shape shape = {(const uint32_t[]){6, 7, 0}, .nic_gbit = 100, .rack_gbit = 150};
    g_autoptr(trial) t = prepare(test_hidden_tree(&shape, 1), quiet, (np_survey_settings){0});
    run(t);
    assert_int_equal(t->snapshot->fabric->switch_count, 3);
    for (uint32_t i = 1; i < 3; i++)
        assert_near(t->snapshot->fabric->switches[i].uplink.gbit[NP_UP], 150, 0.05);
}

TEST(measures_each_direction_of_each_link)
{
    g_autoptr(trial) t = prepare_plain();
    t->network->fabric->switches[1].uplink.gbit[NP_UP] = 60;
    t->network->fabric->switches[2].uplink.gbit[NP_DOWN] = 170;
    t->network->fabric->ports[3].gbit[NP_DOWN] = 40;
    run(t);
    assert_wiring_found(t, 4);
    assert_contains(host(t, 3)->health_reason, "receives");
    assert_int_equal(count_with(t, NP_SLOW), 1);
}

TEST(never_stores_a_loaded_flow_as_alone)
{
    g_autoptr(trial) t = prepare_plain();
    run(t);
    const np_run *stored = t->snapshot->runs->pdata[0];
    uint32_t alone = 0;
    uint32_t slowed = 0;
    for (guint i = 0; i < stored->series->len; i++) {
        const np_series *series = stored->series->pdata[i];
        for (guint k = 0; series->method.metric == NP_BANDWIDTH && k < series->samples->len; k++) {
            double gbit = g_array_index(series->samples, np_sample, k).value;
            slowed += gbit < 80;
            alone += !series->method.loaded;
            if (!series->method.loaded)
                assert_near(gbit, 100, 0.05);
        }
    }
    assert_true(alone >= 24 && slowed >= 24);
}

TEST(keeps_one_stream_apart_from_many)
{
    np_simulation simulation = quiet;
    simulation.stream_gbit = 20;
    g_autoptr(trial) t = prepare(test_hidden_tree(&plain, 1), simulation, (np_survey_settings){0});
    run(t);
    g_autoptr(np_matrix) single = np_matrix_new(t->snapshot, &(np_matrix_choice){.streams = 1});
    uint32_t found = 0;
    for (uint32_t from = 0; from < 24; from++) {
        const uint32_t *to = NULL;
        if (np_matrix_sampled(single, NP_BANDWIDTH, from, &to) == 0)
            continue;
        found++;
        assert_near(np_matrix_cell(single, NP_BANDWIDTH, from, to[0]).value, 20, 0.05);
        assert_near(cell(t, NP_BANDWIDTH, from, to[0]).value, 100, 0.05);
    }
    assert_true(found > 0);
}

TEST(infers_the_latency_of_pairs_that_never_pinged)
{
    np_simulation simulation = quiet;
    simulation.level_latency = false;
    g_autoptr(trial) t = prepare(test_hidden_tree(&plain, 1), simulation, (np_survey_settings){0});
    run(t);
    for (uint32_t to = 1; to < 24; to++) {
        np_probe_ping ping = {{0, to}, 1};
        np_round round = {.pings = &ping, .ping_count = 1};
        assert_ok(t->network->engine.ops->run(&t->network->engine, &round, &test_error));
        assert_near(cell(t, NP_LATENCY, 0, to).value, ping.p50_us, 0.15);
    }
}

TEST(learns_what_a_shared_processor_can_carry)
{
    test_shape shape = {(const uint32_t[]){9, 7, 8, 10, 6, 8, 8, 8, 0}, 0, 40, 80, 0, 2};
    np_simulation simulation = quiet;
    simulation.shared_gbit = 700;
    for (int known = 0; known < 2; known++) {
        g_autoptr(trial) t = prepare(test_hidden_tree(&shape, 1), simulation,
                                     (np_survey_settings){.shared_machine = known});
        run(t);
        assert_wiring_found(t, 8);
        assert_true(known || notes_hold(t, "processors"));
    }
}

static void assert_nearly_mapped(const trial *self, uint32_t most_rounds)
{
    test_errors errors = test_compare_wiring(self->network->fabric, self->snapshot->fabric);
    assert_in_range(self->network->loaded_rounds, 1, most_rounds);
    assert_in_range(errors.missed + errors.invented, 0, errors.links / 50);
    assert_int_equal(count_with(self, NP_HEALTHY), self->network->fabric->host_count);
}

TEST(maps_a_thousand_noisy_hosts_in_sixty_rounds)
{
    for (np_simulation simulation = noisy; simulation.seed <= 6; simulation.seed++) {
        g_autoptr(trial) t =
            prepare(test_rented_tree(1024, simulation.seed), simulation, (np_survey_settings){0});
        run(t);
        assert_nearly_mapped(t, 60);
        assert_true(t->network->pings < 1024 * 1023 / 2);
    }
}

TEST(four_times_the_hosts_take_a_few_more_rounds)
{
    g_autoptr(trial) t = prepare(test_rented_tree(4096, 1), noisy, (np_survey_settings){0});
    run(t);
    assert_nearly_mapped(t, 72);
}

TEST(stray_pings_are_outvoted)
{
    np_simulation simulation = noisy;
    simulation.stray_pings = 0.02;
    g_autoptr(trial) t = prepare(test_rented_tree(1024, 1), simulation, (np_survey_settings){0});
    run(t);
    assert_nearly_mapped(t, 72);
}

TEST(streams_that_collide_on_parallel_uplinks_make_and_hide_no_group)
{
    np_simulation simulation = quiet;
    simulation.ecmp_ways = 4;
    for (; simulation.seed <= 5; simulation.seed++) {
        for (uint32_t links = 0; links <= 4; links += 4) {
            test_shape shape = {(const uint32_t[]){16, 16, 16, 16, 0}, 0, 100,
                                links > 0 ? 400 : 1600};
            g_autoptr(trial) t = prepare(test_hidden_tree(&shape, simulation.seed), simulation,
                                         (np_survey_settings){0});
            run(t);
            assert_int_equal(t->snapshot->fabric->switch_count, 1 + links);
            assert_int_equal(count_with(t, NP_HEALTHY), 64);
        }
    }
}

TEST(ends_when_pings_are_all_but_random)
{
    np_simulation simulation = quiet;
    simulation.stray_pings = 0.4;
    g_autoptr(trial) t = prepare(test_hidden_tree(&plain, 1), simulation, (np_survey_settings){0});
    run(t);
    assert_true(notes_hold(t, "by rates alone"));
    assert_wiring_found(t, 4);
}

/* How many of a hundred seeds leave a link missed or invented. */
static uint32_t count_failures(const test_shape *shape, np_simulation simulation)
{
    uint32_t failures = 0;
    for (; simulation.seed <= 100; simulation.seed++) {
        g_autoptr(trial) t =
            prepare(test_hidden_tree(shape, simulation.seed), simulation,
                    (np_survey_settings){.shared_machine = simulation.shared_gbit > 0});
        run(t);
        test_errors errors = test_compare_wiring(t->network->fabric, t->snapshot->fabric);
        failures += errors.missed + errors.invented > 0;
    }
    return failures;
}

TEST(finds_awkward_shapes_on_nearly_every_seed)
{
    const test_shape *shapes[] = {
        &(test_shape){(const uint32_t[]){12, 2, 3, 2, 0}, 0, 100, 100},
        &(test_shape){(const uint32_t[]){5, 7, 6, 5, 7, 0}, 0, 100, 300, .slow = 1},
        &(test_shape){(const uint32_t[]){4, 8, 8, 4, 0}, 2, 100, 60, 30, 2},
        &(test_shape){(const uint32_t[]){4, 6, 6, 6, 6, 7, 0}, 3, 100, 120, 180, 1},
    };
    np_simulation shared = quiet;
    shared.shared_gbit = 2200;
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        assert_in_range(count_failures(shapes[i], quiet), 0, 3);
        assert_in_range(count_failures(shapes[i], shared), 0, 3);
    }
}

TEST(idle_latency_points_to_a_link_that_few_draws_fill)
{
    test_shape shape = {(const uint32_t[]){8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 0}, 2, 100, 400, 1600};
    np_simulation telling = quiet;
    telling.level_latency = false;
    assert_int_equal(count_failures(&shape, telling), 0);
}

TEST(names_the_one_degraded_nic_of_eight_rails)
{
    g_autoptr(np_fabric) rail = test_hidden_tree(&plain, 1);
    for (int joined = 0; joined < 2; joined++) {
        g_autoptr(trial) t =
            prepare(test_with_rails(rail, 8, joined), quiet, (np_survey_settings){0});
        set_gbit(&t->network->fabric->ports[np_fabric_port(t->network->fabric, 17, 5)], 50);
        run(t);
        assert_wiring_found(t, 32);
        assert_int_equal(count_with(t, NP_SLOW), 1);
        assert_contains(host(t, 17)->health_reason, "rail 5");
        assert_near(cell(t, NP_BANDWIDTH, 17, 3).value, 50, 0.05);
        assert_int_equal(notes_hold(t, "Rails do not reach"), !joined);
    }
}

static void cut_in_round(np_simulated *network, void *round)
{
    network->cut[7] = network->loaded_rounds >= *(uint32_t *)round;
}

TEST(names_a_host_that_dies_in_any_round)
{
    for (uint32_t round = 0; round < 16; round++) {
        g_autoptr(trial) t = prepare_plain();
        t->network->before_round = cut_in_round;
        t->network->data = &round;
        run(t);
        assert_int_equal(host(t, 7)->health, NP_UNREACHABLE);
        assert_int_equal(count_with(t, NP_HEALTHY), 23);
        assert_wiring_found(t, 4);
    }
}

TEST(tells_a_stalling_host_from_its_partners)
{
    g_autoptr(trial) t = prepare_plain();
    t->network->stalls[4] = true;
    run(t);
    assert_contains(host(t, 4)->health_reason, "MTU");
    assert_int_equal(count_with(t, NP_HEALTHY), 23);
    assert_wiring_found(t, 4);
}

TEST(lets_slow_pairs_win_and_blames_no_host)
{
    test_shape shape = {(const uint32_t[]){17, 0}, .nic_gbit = 100, .rack_gbit = 1};
    g_autoptr(trial) t = prepare(test_hidden_tree(&shape, 1), quiet, (np_survey_settings){0});
    for (uint32_t i = 0; i < 16; i++)
        np_simulated_limit_pair(t->network, i, i ^ 1, 40);
    run(t);
    assert_int_equal(count_with(t, NP_HEALTHY), 17);
    assert_int_equal(t->snapshot->fabric->switch_count, 1);
    for (uint32_t i = 0; i < 16; i++) {
        assert_near(cell(t, NP_BANDWIDTH, i, i ^ 1).value, 40, 0.05);
        assert_near(cell(t, NP_BANDWIDTH, i, i ^ 2).value, 100, 0.05);
    }
    assert_true(notes_hold(t, "do not explain 16 pairs (h0 to h1, h1 to h0,"));
}

TEST(measures_every_pair_of_a_mesh)
{
    test_shape shape = {(const uint32_t[]){12, 0}, .nic_gbit = 10, .rack_gbit = 1};
    g_autoptr(trial) t = prepare(test_hidden_tree(&shape, 1), quiet, (np_survey_settings){0});
    for (uint32_t pair = 0; pair < 144; pair++)
        np_simulated_limit_pair(t->network, pair / 12, pair % 12, 1 + pair * 7 % 9);
    run(t);
    for (uint32_t pair = 0; pair < 144; pair++)
        if (pair / 12 != pair % 12)
            assert_near(cell(t, NP_BANDWIDTH, pair / 12, pair % 12).value, 1 + pair * 7 % 9, 0.05);
}

TEST(an_exhaustive_probe_measures_every_pair_alone)
{
    g_autoptr(trial) t =
        prepare(test_hidden_tree(&plain, 1), quiet, (np_survey_settings){.exhaustive = true});
    np_simulated_limit_pair(t->network, 2, 9, 0);
    run(t);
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
    assert_int_equal(count_with(t, NP_HEALTHY), 24);
}

TEST(a_true_declaration_saves_rounds_and_names_the_groups)
{
    g_autoptr(trial) blind = prepare_plain();
    g_autoptr(trial) t = prepare_plain();
    np_survey_declare(t->survey, t->network->fabric);
    run(blind);
    run(t);
    assert_wiring_found(t, 4);
    assert_true(t->network->loaded_rounds < blind->network->loaded_rounds);
    assert_contains(t->snapshot->fabric->switches[1].name, "switch");
    assert_false(notes_hold(t, "declared"));
}

TEST(a_host_that_is_declared_in_the_wrong_rack_is_named)
{
    g_autoptr(trial) t = prepare_plain();
    g_autoptr(np_fabric) declared = np_fabric_copy(t->network->fabric);
    declared->ports[11].parent = declared->ports[other_host(t, 11, false)].parent;
    np_survey_declare(t->survey, declared);
    run(t);
    assert_wiring_found(t, 4);
    assert_true(notes_hold(t, "h11 measured outside it"));
    assert_true(notes_hold(t, "h11 measured inside it"));
}

TEST(the_rest_of_a_small_rack_is_no_level_of_its_own)
{
    test_shape shape = {(const uint32_t[]){3, 3, 3, 3, 0}, .nic_gbit = 100, .rack_gbit = 100};
    g_autoptr(trial) t = prepare(test_hidden_tree(&shape, 1), quiet, (np_survey_settings){0});
    g_autoptr(np_fabric) declared = np_fabric_copy(t->network->fabric);
    declared->ports[7].parent = declared->ports[other_host(t, 7, false)].parent;
    np_survey_declare(t->survey, declared);
    run(t);
    assert_int_equal(t->snapshot->fabric->switch_count, 5);
    assert_true(notes_hold(t, "h7 measured inside it"));
}

TEST(a_declaration_that_is_all_wrong_misleads_nothing)
{
    g_autoptr(trial) t = prepare_plain();
    g_autoptr(np_fabric) declared = test_hidden_tree(&plain, 2);
    np_survey_declare(t->survey, declared);
    run(t);
    assert_wiring_found(t, 4);
    assert_false(notes_hold(t, "and more measured inside it"));
}

TEST(declared_groups_stay_where_nothing_can_fill_their_links)
{
    test_shape shape = {four_racks, .nic_gbit = 100, .rack_gbit = 1000};
    g_autoptr(trial) t = prepare(test_hidden_tree(&shape, 1), quiet, (np_survey_settings){0});
    np_survey_declare(t->survey, t->network->fabric);
    run(t);
    assert_int_equal(t->snapshot->fabric->switch_count, 5);
    assert_int_equal(t->snapshot->fabric->switches[1].uplink.origin, NP_LINK_DECLARED);
}

TEST(finds_racks_whose_links_have_no_queues)
{
    np_simulation simulation = quiet;
    simulation.no_queues = true;
    for (; simulation.seed <= 5; simulation.seed++) {
        g_autoptr(trial) t =
            prepare(test_hidden_tree(&plain, simulation.seed), simulation, (np_survey_settings){0});
        run(t);
        assert_wiring_found(t, 4);
    }
}

TEST(says_what_is_missing_when_time_runs_out)
{
    g_autoptr(trial) t =
        prepare(test_hidden_tree(&plain, 1), quiet, (np_survey_settings){.deadline = 1e-9});
    run(t);
    assert_true(notes_hold(t, "ran out of time after 0 rounds: 24 NICs"));
    assert_int_equal(cell(t, NP_BANDWIDTH, 0, 1).origin, NP_CELL_UNKNOWN);
}

static void cancel_in_round_12(np_simulated *network, void *progress)
{
    ((np_progress *)progress)->cancelled = network->loaded_rounds >= 12;
}

TEST(resumes_where_it_was_interrupted)
{
    g_autoptr(trial) first = prepare_plain();
    first->network->before_round = cancel_in_round_12;
    first->network->data = &first->progress;
    run(first);
    assert_true(np_survey_cut_short(first->survey));
    g_autoptr(np_run) kept = np_survey_unfinished(first->survey, first->snapshot);
    g_autoptr(trial) second = prepare_plain();
    g_autoptr(trial) afresh = prepare_plain();
    np_survey_resume(second->survey, kept, second->snapshot);
    run(second);
    run(afresh);
    assert_wiring_found(second, 4);
    assert_true(second->network->loaded_rounds + 5 < afresh->network->loaded_rounds);
}

TEST(a_sustained_probe_outlasts_burst_credits)
{
    np_simulation simulation = quiet;
    simulation.burst_seconds = 20;
    g_autoptr(trial) t = prepare(test_hidden_tree(&plain, 1), simulation,
                                 (np_survey_settings){.sustain_seconds = 60});
    run(t);
    assert_true(notes_hold(t, "burst credits"));
    for (uint32_t from = 1; from < 24; from++)
        assert_near(cell(t, NP_BANDWIDTH, from, 0).value, 25, 0.05);
}

TEST(sustains_every_rail_and_no_more_than_the_processors_carry)
{
    np_fabric *fabric = np_fabric_new(NP_FABRIC_TREE, 8, 4);
    np_fabric_add_switch(fabric, "one", np_link_to(NP_NONE, NAN, NP_LINK_DECLARED));
    for (uint32_t port = 0; port < 32; port++)
        fabric->ports[port] = np_link_to(0, 100, NP_LINK_DECLARED);
    np_simulation simulation = quiet;
    simulation.burst_seconds = 20;
    g_autoptr(trial) rails =
        prepare(fabric, simulation, (np_survey_settings){.sustain_seconds = 60});
    run(rails);
    for (uint32_t port = 0; port < 32; port++)
        assert_near(rails->snapshot->fabric->ports[port].gbit[NP_UP], 25, 0.05);

    test_shape shape = {(const uint32_t[]){64, 0}, .nic_gbit = 100, .rack_gbit = 1};
    simulation = quiet;
    simulation.shared_gbit = 2000;
    g_autoptr(trial) shared =
        prepare(test_hidden_tree(&shape, 1), simulation,
                (np_survey_settings){.sustain_seconds = 60, .shared_machine = true});
    run(shared);
    assert_false(notes_hold(shared, "burst credits"));
}

TEST(follows_a_declared_fabric_of_several_rails)
{
    g_autoptr(np_fabric) rail = test_hidden_tree(&plain, 1);
    g_autoptr(trial) t = prepare(test_with_rails(rail, 8, true), quiet, (np_survey_settings){0});
    np_survey_declare(t->survey, t->network->fabric);
    run(t);
    assert_wiring_found(t, 32);
}

static bool confirm(trial *self, np_route route)
{
    bool changed = false;
    assert_ok(np_survey_confirm(self->survey, &route, 1, &changed, &test_error));
    np_survey_report(self->survey, self->snapshot);
    return changed;
}

TEST(confirming_tells_a_link_from_a_host_from_a_pair)
{
    g_autoptr(trial) t = prepare_plain();
    run(t);
    np_fabric *truth = t->network->fabric;
    uint32_t far = other_host(t, 0, false);
    uint32_t near = other_host(t, 0, true);
    assert_false(confirm(t, (np_route){0, far}));

    set_gbit(&truth->switches[truth->ports[far].parent].uplink, 30);
    assert_true(confirm(t, (np_route){0, far}));
    assert_wiring_found(t, 4);
    assert_int_equal(count_with(t, NP_HEALTHY), 24);
    assert_near(cell(t, NP_BANDWIDTH, 0, far).value, 30, 0.05);

    np_simulated_limit_pair(t->network, 0, near, 50);
    assert_true(confirm(t, (np_route){0, near}));
    assert_int_equal(count_with(t, NP_HEALTHY), 24);
    assert_near(cell(t, NP_BANDWIDTH, 0, near).value, 50, 0.05);

    set_gbit(&truth->ports[near], 20);
    assert_true(confirm(t, (np_route){near, 0}));
    assert_int_equal(host(t, near)->health, NP_SLOW);
    assert_int_equal(count_with(t, NP_SLOW), 1);
}

TEST(remeasures_the_links_of_a_known_fabric)
{
    g_autoptr(trial) t = prepare_plain();
    np_fabric *truth = t->network->fabric;
    assert_ok(np_survey_adopt(t->survey, truth, &test_error));
    set_gbit(&truth->ports[3], 45);
    set_gbit(&truth->switches[2].uplink, 60);
    const uint32_t links[] = {3, 4, np_fabric_uplink(truth, 1), np_fabric_uplink(truth, 2)};
    assert_ok(np_survey_remeasure(t->survey, links, G_N_ELEMENTS(links), &test_error));
    for (uint32_t i = 0; i < 2 * G_N_ELEMENTS(links); i++) {
        uint32_t lane = 2 * links[i / 2] + i % 2;
        assert_near(np_survey_lane_gbit(t->survey, lane), np_fabric_lane_gbit(truth, lane), 0.03);
    }
}

TEST(one_two_or_three_hosts_are_enough)
{
    for (uint32_t count = 1; count <= 3; count++) {
        test_shape shape = {(const uint32_t[]){count, 0}, .nic_gbit = 10, .rack_gbit = 1};
        g_autoptr(trial) t = prepare(test_hidden_tree(&shape, 1), quiet, (np_survey_settings){0});
        run(t);
        assert_int_equal(count_with(t, NP_HEALTHY), count);
        if (count > 1)
            assert_near(cell(t, NP_BANDWIDTH, 1, 0).value, 10, 0.05);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_racks_that_no_lone_pair_can_see),
        cmocka_unit_test(finds_the_racks_of_a_small_cluster),
        cmocka_unit_test(finds_two_levels_that_are_slower_than_a_nic),
        cmocka_unit_test(invents_no_groups_on_a_flat_fabric),
        cmocka_unit_test(two_racks_share_one_link),
        cmocka_unit_test(measures_each_direction_of_each_link),
        cmocka_unit_test(never_stores_a_loaded_flow_as_alone),
        cmocka_unit_test(keeps_one_stream_apart_from_many),
        cmocka_unit_test(infers_the_latency_of_pairs_that_never_pinged),
        cmocka_unit_test(learns_what_a_shared_processor_can_carry),
        cmocka_unit_test(maps_a_thousand_noisy_hosts_in_sixty_rounds),
        cmocka_unit_test(four_times_the_hosts_take_a_few_more_rounds),
        cmocka_unit_test(stray_pings_are_outvoted),
        cmocka_unit_test(streams_that_collide_on_parallel_uplinks_make_and_hide_no_group),
        cmocka_unit_test(ends_when_pings_are_all_but_random),
        cmocka_unit_test(finds_awkward_shapes_on_nearly_every_seed),
        cmocka_unit_test(idle_latency_points_to_a_link_that_few_draws_fill),
        cmocka_unit_test(names_the_one_degraded_nic_of_eight_rails),
        cmocka_unit_test(names_a_host_that_dies_in_any_round),
        cmocka_unit_test(tells_a_stalling_host_from_its_partners),
        cmocka_unit_test(lets_slow_pairs_win_and_blames_no_host),
        cmocka_unit_test(measures_every_pair_of_a_mesh),
        cmocka_unit_test(an_exhaustive_probe_measures_every_pair_alone),
        cmocka_unit_test(a_true_declaration_saves_rounds_and_names_the_groups),
        cmocka_unit_test(a_host_that_is_declared_in_the_wrong_rack_is_named),
        cmocka_unit_test(the_rest_of_a_small_rack_is_no_level_of_its_own),
        cmocka_unit_test(a_declaration_that_is_all_wrong_misleads_nothing),
        cmocka_unit_test(declared_groups_stay_where_nothing_can_fill_their_links),
        cmocka_unit_test(finds_racks_whose_links_have_no_queues),
        cmocka_unit_test(says_what_is_missing_when_time_runs_out),
        cmocka_unit_test(resumes_where_it_was_interrupted),
        cmocka_unit_test(a_sustained_probe_outlasts_burst_credits),
        cmocka_unit_test(sustains_every_rail_and_no_more_than_the_processors_carry),
        cmocka_unit_test(follows_a_declared_fabric_of_several_rails),
        cmocka_unit_test(confirming_tells_a_link_from_a_host_from_a_pair),
        cmocka_unit_test(remeasures_the_links_of_a_known_fabric),
        cmocka_unit_test(one_two_or_three_hosts_are_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
