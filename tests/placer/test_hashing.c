/* Hashed uplinks: prices against streams that are really hashed, and the orders that follow. */
#include "base/random.h"
#include "placer/hashing.h"
#include "tests/placer/example.h"
#include <math.h>

#define PIPELINED "pp 4 allreduce-bytes 1GiB pipeline-bytes 4GiB"

static double drawn_fullest(np_random *random, uint32_t members, uint32_t streams, uint32_t links)
{
    enum { DRAWS = 1500 };
    double sum = 0;
    for (uint32_t draw = 0; draw < DRAWS; draw++) {
        uint32_t most = 0;
        for (uint32_t link = 0; link < links; link++) {
            uint32_t held[256] = {0};
            for (uint32_t stream = 0; stream < streams; stream++) {
                uint32_t count = ++held[np_random_below(random, members)];
                most = MAX(most, count);
            }
        }
        sum += most;
    }
    return sum / DRAWS;
}

TEST(the_fullest_member_agrees_with_random_draws)
{
    static const uint32_t members[] = {2, 4, 32, 256}, streams[] = {1, 2, 4, 9, 32, 600};
    np_random random = np_random_seeded(1, 0);
    for (size_t m = 0; m < G_N_ELEMENTS(members); m++) {
        for (size_t s = 0; s < G_N_ELEMENTS(streams); s++) {
            for (uint32_t links = 1; links <= 12; links += 11) {
                np_hashed_load loads[12];
                for (uint32_t i = 0; i < links; i++)
                    loads[i] = (np_hashed_load){members[m], streams[s], 1};
                assert_near(np_expected_finish(loads, links, 0),
                            drawn_fullest(&random, members[m], streams[s], links), 0.08);
            }
        }
    }
}

TEST(few_streams_are_priced_exactly)
{
    assert_near(np_expected_finish(&(np_hashed_load){4, 0.5, 8}, 1, 0), 4, 1e-9);
    assert_near(np_expected_finish(&(np_hashed_load){4, 2, 1}, 1, 0), 1.25, 1e-9);
    assert_near(np_expected_finish(&(np_hashed_load){4, 2, 1}, 1, 1.5), 1.625, 1e-9);

    /* The second link ends at 3 or 6, so only its own collision shows. */
    np_hashed_load unlike[] = {{4, 2, 1}, {2, 2, 3}};
    assert_near(np_expected_finish(unlike, 2, 0), 4.5, 1e-9);
    np_hashed_load alike[] = {{4, 2, 1}, {4, 2, 1}, {4, 2, 1}};
    assert_near(np_expected_finish(alike, 3, 0), 2 - pow(0.75, 3), 1e-9);
}

TEST(a_curve_rises_and_can_be_inverted)
{
    np_collision_curves *curves = np_collision_curves_new();
    const np_collision_curve *curve = np_collision_curves_get(curves, 8, 20, 0.5, 1000);
    double before = 0;
    for (uint32_t i = 0; i < 60; i++) {
        double streams = 0.3 * pow(1.2, i), value = np_collision_curve_at(curve, streams);
        assert_true(value > before && value >= streams);
        assert_near(np_collision_curve_inverse(curve, value), streams, 1e-9);
        before = value;
    }
    np_collision_curves_free(curves);
}

/* The mean step where each flow is so many streams, each hashed afresh at each uplink. */
static double drawn_step(const example *e, const uint32_t *order, uint32_t members,
                         uint32_t streams)
{
    enum { DRAWS = 400 };
    const np_fabric *fabric = e->snapshot->fabric;
    np_random random = np_random_seeded(2, 0);
    double total = 0;
    for (uint32_t i = 0; i < DRAWS * e->traffic->phase_count; i++) {
        const np_traffic_phase *phase = &e->traffic->phases[i % e->traffic->phase_count];
        g_autofree double *busy =
            g_new0(double, 2 * (size_t)np_fabric_link_count(fabric) * members);
        double slowest = 0;
        for (size_t at = 0; at < phase->flow_count * streams; at++) {
            np_job_flow flow = phase->flows[at / streams];
            uint32_t directed_links[NP_MAX_PATH];
            for (uint32_t hop =
                     np_fabric_path(fabric, order[flow.from], order[flow.to], directed_links);
                 hop-- > 0;) {
                uint32_t ways = directed_links[hop] / 2 < fabric->host_count ? 1 : members;
                double *seconds =
                    &busy[directed_links[hop] * members + np_random_below(&random, ways)];
                *seconds += flow.bytes / streams * 8e-9 * ways /
                            np_fabric_directed_link_gbit(fabric, directed_links[hop]);
                slowest = fmax(slowest, *seconds);
            }
        }
        total += slowest;
    }
    return total / DRAWS;
}

static double seconds_of(const example *e, const uint32_t *order)
{
    g_auto(np_price) price = {0};
    assert_ok(np_place_price(e->network, &e->request, order, &price, &test_error));
    return price.seconds;
}

TEST(steps_agree_with_streams_that_are_hashed)
{
    static const char *const jobs[] = {"allreduce-bytes 1GB", PIPELINED,
                                       "ep 8 alltoall-bytes 4GB allreduce-bytes 1GB"};
    for (uint32_t seed = 0; seed < 12; seed++) {
        uint32_t members = seed % 2 ? 4 : 16, streams = seed < 6 ? 1 : 4, order[48];
        g_autofree char *flags =
            g_strdup_printf("%s connection-streams %u", jobs[seed % 3], streams);
        g_auto(example) e =
            new_example(test_set_members(test_racks(48, 6, 100, 800), members), 40, flags);
        for (uint32_t i = 0; i < 48; i++)
            order[i] = i;
        np_random_shuffle(&(np_random){seed}, order, 48);
        assert_near(seconds_of(&e, order), drawn_step(&e, order, members, streams), 0.06);
    }
}

TEST(unknown_members_are_as_fast_as_the_nics)
{
    uint32_t order[16];
    for (uint32_t i = 0; i < 16; i++)
        order[i] = i;
    double seconds[5];
    for (uint32_t members = 0; members < 5; members++) {
        g_auto(example) e = new_example(test_set_members(test_racks(16, 4, 50, 200), members), 16,
                                        "allreduce-bytes 1GB");
        seconds[members] = seconds_of(&e, order);
    }
    assert_near(seconds[1], 2 * 15 / 16.0 * 8 / 50, 1e-6);
    assert_near(seconds[0], seconds[4], 1e-9);
    assert_true(seconds[4] > 2.5 * seconds[1]);
}

TEST(ranks_that_share_a_nic_have_a_stream_each)
{
    double seconds[2];
    for (uint32_t i = 0; i < 2; i++) {
        g_auto(example) e = new_example(test_set_members(test_racks(4, 2, 100, 200), 4), 4,
                                        i == 0 ? "pp 4 pipeline-bytes 8GB connection-streams 8"
                                               : "pp 4 pipeline-bytes 1GB tp 8 gpus-per-node 8");
        seconds[i] = seconds_of(&e, (uint32_t[]){0, 1, 2, 3});
    }
    assert_near(seconds[1], seconds[0], 1e-6);
}

/* As a probe reports them: rates some percent apart, and a latency on each link. */
static np_snapshot *probed(np_snapshot *snapshot, uint64_t seed, np_link_origin uplinks)
{
    np_random random = np_random_seeded(seed, 1);
    np_fabric *fabric = snapshot->fabric;
    for (uint32_t i = 0; i < np_fabric_link_count(fabric); i++) {
        np_link *link = np_fabric_link(fabric, i);
        link->origin = i < fabric->host_count ? NP_LINK_MEASURED : uplinks;
        link->latency_us = 5 + 20 * np_random_unit(&random);
        for (np_direction way = NP_UP; way <= NP_DOWN; way++)
            link->gbit[way] *=
                1 - (link->origin == NP_LINK_AT_LEAST ? 0.6 : 0.05) * np_random_unit(&random);
    }
    return snapshot;
}

TEST(a_ring_keeps_to_rack_order_and_the_fewest_racks)
{
    for (uint32_t seed = 0; seed < 24; seed++) {
        static const uint32_t members[] = {0, 1, 4};
        uint32_t racks = seed % 4 < 2 ? 4 : 2;
        np_snapshot *snapshot = test_set_members(test_racks(16, 4, 50, 200), members[seed % 3]);
        g_auto(example) e =
            new_example(probed(snapshot, seed, seed % 2 ? NP_LINK_AT_LEAST : NP_LINK_MEASURED),
                        4 * racks, "allreduce-bytes 2GiB");
        e.request.effort = seed < 12 ? NP_EFFORT_LEVEL_FAST : NP_EFFORT_LEVEL_DEFAULT;
        g_autoptr(np_placement) placement = place(&e);
        assert_near(placement->price.crossing[0], 1 / 4.0, 1e-9);
    }
}

TEST(pipelines_stay_in_their_racks_though_no_uplink_can_fill)
{
    for (uint32_t seed = 0; seed < 12; seed++) {
        static const uint32_t members[] = {0, 1, 32};
        np_snapshot *snapshot = test_set_members(test_racks(96, 6, 400, 12800), members[seed % 3]);
        g_auto(example) e = new_example(
            probed(snapshot, seed, seed % 2 ? NP_LINK_AT_LEAST : NP_LINK_MEASURED), 64, PIPELINED);
        g_autoptr(np_placement) placement = place(&e);
        for (uint32_t i = 16; i < 64; i++)
            assert_int_equal(placement->hosts[i] % 6, placement->hosts[i - 16] % 6);
    }
}

TEST(an_uplink_that_was_never_filled_is_as_fast_as_its_peers)
{
    np_snapshot *snapshot = test_set_members(test_racks(12, 3, 100, 200), 1);
    snapshot->fabric->switches[1].uplink = np_link_to(0, 100, NP_LINK_AT_LEAST);
    snapshot->fabric->switches[1].uplink.members = 1;
    g_auto(example) e = new_example(snapshot, 12, "allreduce-bytes 1GB");
    uint32_t order[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    assert_near(seconds_of(&e, order), 4 * 2 * 11 / 12.0 * 8 / 200, 1e-6);
}

static double least_seconds(const example *e, uint32_t *order, uint32_t filled, unsigned used)
{
    if (filled == e->job->host_count)
        return seconds_of(e, order);
    double least = INFINITY;
    for (uint32_t host = 0; host < e->snapshot->hosts->len; host++) {
        order[filled] = host;
        if (!(used >> host & 1))
            least = fmin(least, least_seconds(e, order, filled + 1, used | 1U << host));
    }
    return least;
}

TEST(no_order_beats_the_bound_under_hashing)
{
    static const char *const jobs[] = {"pp 2 pipeline-bytes 1GB allreduce-bytes 1GB",
                                       "pp 3 pipeline-bytes 2GB allreduce-bytes 1GB",
                                       "pp 2 pipeline-bytes 1GB ep 3 alltoall-bytes 2GB"};
    for (uint32_t seed = 0; seed < 12; seed++) {
        uint32_t order[6] = {0};
        g_auto(example) e =
            new_example(test_set_members(test_racks(6, 2 + seed % 2, 100, 200), 2 + seed / 6), 6,
                        jobs[seed % 3]);
        double least = least_seconds(&e, order, 0, 0);
        for (e.request.effort = 0; e.request.effort <= NP_EFFORT_LEVEL_DEFAULT;
             e.request.effort++) {
            g_autoptr(np_placement) placement = place(&e);
            assert_true(placement->bound <= least * 1.005);
            assert_true(placement->price.seconds <= placement->sorted.seconds * 1.005);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fullest_member_agrees_with_random_draws),
        cmocka_unit_test(few_streams_are_priced_exactly),
        cmocka_unit_test(a_curve_rises_and_can_be_inverted),
        cmocka_unit_test(steps_agree_with_streams_that_are_hashed),
        cmocka_unit_test(unknown_members_are_as_fast_as_the_nics),
        cmocka_unit_test(ranks_that_share_a_nic_have_a_stream_each),
        cmocka_unit_test(a_ring_keeps_to_rack_order_and_the_fewest_racks),
        cmocka_unit_test(pipelines_stay_in_their_racks_though_no_uplink_can_fill),
        cmocka_unit_test(an_uplink_that_was_never_filled_is_as_fast_as_its_peers),
        cmocka_unit_test(no_order_beats_the_bound_under_hashing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
