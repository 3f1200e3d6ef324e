/* An all-to-all is priced whole, together with the few pairs that its links do not explain. */
#include "tests/placer/example.h"
#include <math.h>

static np_snapshot *with_pair(uint32_t hosts, uint32_t racks, double gbit, uint32_t flags)
{
    np_snapshot *snapshot = test_set_members(test_racks(hosts, racks, 100, 1e6), 1);
    np_series *series =
        np_run_series(test_add_run(snapshot, "tcp", 1000), &(np_method){NP_BANDWIDTH});
    np_series_add(series, (np_sample){0, racks, (float)gbit, .flags = flags});
    np_series_add(series, (np_sample){racks, 0, (float)gbit, .flags = flags});
    return snapshot;
}

static uint32_t ends_used(const np_placement *placement, uint32_t racks)
{
    uint32_t ends = 0;
    for (uint32_t i = 0; i < placement->host_count; i++)
        ends += placement->hosts[i] == 0 || placement->hosts[i] == racks;
    return ends;
}

TEST(a_slow_pair_sets_the_pace_of_an_all_to_all)
{
    g_auto(example) e = new_example(with_pair(64, 4, 0.5, 0), 64, "ep 64 alltoall-bytes 64GB");
    g_autoptr(np_placement) placement = place(&e);
    assert_near(placement->price.seconds, 8 / 0.5, 1e-6);
    assert_int_equal(placement->price.phases[0].from + placement->price.phases[0].to, 4);
}

TEST(a_slow_or_cut_pair_is_avoided_where_a_host_is_spare)
{
    for (int cut = 0; cut < 2; cut++) {
        g_auto(example) e =
            new_example(with_pair(68, 4, cut ? NAN : 0.5, cut ? NP_SAMPLE_UNREACHABLE : 0), 64,
                        "ep 64 alltoall-bytes 64GB");
        g_autoptr(np_placement) placement = place(&e);
        assert_true(ends_used(placement, 4) < 2);
        assert_near(placement->price.seconds, 63 * 8 / 100.0, 1e-6);
    }
}

TEST(the_sum_counts_a_slow_pair_once_each_way)
{
    g_auto(example) e = new_example(with_pair(520, 4, 1, 0), 520, "ep 520 alltoall-bytes 520GB");
    e.request.objective = NP_OBJECTIVE_SUM;
    g_autoptr(np_placement) placement = place(&e);
    assert_near(placement->price.cost, (520 * 519 - 2) * 8 / 100.0 + 2 * 8, 1e-6);
}

TEST(a_slow_pair_does_not_make_an_all_to_all_too_large)
{
    /* Listed one by one, its flows would pass the limit. */
    enum { HOSTS = 4200 };
    g_auto(example) e = new_example(with_pair(HOSTS, 140, 40, 0), 2, "");
    np_job_free(e.job);
    e.request.job = e.job = new_job(HOSTS, "ep 4200 alltoall-bytes 4200MB");
    g_autoptr(np_placement) placement = NULL;
    assert_ok(np_place(e.network, &e.request, &placement, &test_error));
    assert_near(placement->price.seconds, (HOSTS - 1) * 8e-3 / 100, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_pair_sets_the_pace_of_an_all_to_all),
        cmocka_unit_test(a_slow_or_cut_pair_is_avoided_where_a_host_is_spare),
        cmocka_unit_test(the_sum_counts_a_slow_pair_once_each_way),
        cmocka_unit_test(a_slow_pair_does_not_make_an_all_to_all_too_large),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
