/* An answer claims no more than its snapshot can show, and says what it rests on. */
#include "tests/placer/example.h"
#include <string.h>

static const np_evidence conclusive = {
    .loaded = true, .held_out_flows = 40, .held_out_error = 0.021};

static np_snapshot *one_switch(np_evidence evidence)
{
    np_snapshot *snapshot = test_racks(8, 0, 100, 100);
    snapshot->evidence = evidence;
    return snapshot;
}

TEST(a_conclusive_probe_supports_flat_and_optimal)
{
    g_auto(example) e = new_example(one_switch(conclusive), 4, "allreduce-bytes 1GB");
    np_snapshot_note(e.snapshot, "A word from the probe.");
    g_autoptr(np_placement) placement = place(&e);
    assert_true(placement->flat && placement->optimal && !placement->relative);
    g_autofree char *text = np_placement_explain(placement);
    assert_contains(text, "This fabric is flat");
    assert_contains(text, "40 unseen flows with a median error of 2.1%");
    assert_contains(text, "A word from the probe.");
}

TEST(each_doubt_is_named_and_withholds_the_claims)
{
    const struct {
        np_evidence evidence;
        const char *words;
    } cases[] = {
        {{.loaded = false}, "does not record whether"},
        {{.loaded = true}, "not tested on unseen flows"},
        {{.loaded = true, .held_out_flows = 9, .cut_short = true}, "cut short"},
        {{.loaded = true, .held_out_flows = 9, .unexplained = true}, "unexplained"},
        {{.loaded = true, .held_out_flows = 9, .cpu_bound = true}, "CPU-bound"},
        {{.loaded = true, .held_out_flows = 9, .one_machine = true}, "one machine"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(example) e = new_example(one_switch(cases[i].evidence), 4, "allreduce-bytes 1GB");
        g_autoptr(np_placement) placement = place(&e);
        assert_true(placement->meets_bound && !placement->flat && !placement->optimal);
        g_autofree char *text = np_placement_explain(placement);
        assert_contains(text, cases[i].words);
        assert_null(strstr(text, "does better"));
    }
}

TEST(burst_credits_are_named)
{
    g_auto(example) e = new_example(one_switch(conclusive), 4, "");
    e.snapshot->evidence.burst_credits = true;
    g_autoptr(np_placement) placement = place(&e);
    assert_contains(placement->notes->pdata[0], "burst credits");
}

TEST(an_assumed_rate_counts_only_where_the_job_could_use_it)
{
    for (uint32_t offered = 7; offered <= 8; offered++) {
        g_auto(example) e = new_example(one_switch(conclusive), offered, "allreduce-bytes 1GB");
        e.snapshot->fabric->ports[7].origin = NP_LINK_ASSUMED;
        e.request.offered = (const uint32_t[]){0, 1, 2, 3, 4, 5, 6, 7};
        e.request.offered_count = offered;
        g_autoptr(np_placement) placement = place(&e);
        assert_int_equal(placement->relative, offered == 8);
        assert_int_equal(placement->optimal, offered == 7);
    }
}

TEST(two_distant_sites_are_flat_only_for_large_messages)
{
    for (int large = 0; large < 2; large++) {
        np_snapshot *snapshot = test_set_members(test_racks(16, 2, 100, 1600), 1);
        snapshot->evidence = conclusive;
        for (uint32_t link = 0; link < np_fabric_link_count(snapshot->fabric); link++)
            np_fabric_link(snapshot->fabric, link)->latency_us = link < 16 ? 5 : 500;
        g_auto(example) e =
            new_example(snapshot, 8, large ? "allreduce-bytes 16GiB" : "allreduce-bytes 16MiB");
        g_autoptr(np_placement) placement = place(&e);
        assert_int_equal(placement->flat, large);
        assert_true(placement->price.crossing[0] == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_conclusive_probe_supports_flat_and_optimal),
        cmocka_unit_test(each_doubt_is_named_and_withholds_the_claims),
        cmocka_unit_test(burst_credits_are_named),
        cmocka_unit_test(an_assumed_rate_counts_only_where_the_job_could_use_it),
        cmocka_unit_test(two_distant_sites_are_flat_only_for_large_messages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
