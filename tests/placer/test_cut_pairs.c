#include "ops/place/repair.h"
#include "tests/support/racks.h"
#include "tests/support/testing.h"
#include <math.h>

TEST(the_one_host_at_both_cuts_is_replaced)
{
    g_autoptr(np_snapshot) snapshot = test_racks(5, 1, 100, 100);
    np_run *run = test_add_run(snapshot, "tcp", 1);
    np_method method = {.metric = NP_BANDWIDTH};
    test_add_sample(run, method, 3, 4, 100);
    np_series_add(np_run_series(run, &method),
                  (np_sample){0, 1, NAN, .flags = NP_SAMPLE_UNREACHABLE});
    np_series_add(np_run_series(run, &method),
                  (np_sample){1, 2, NAN, .flags = NP_SAMPLE_UNREACHABLE});
    g_autoptr(np_network) network = NULL;
    assert_ok(np_network_new(snapshot, NULL, &network, &test_error));

    static const np_option_group *const groups[] = {NP_PLACE_GROUPS, &np_current_options,
                                                    &np_repair_options, NULL};
    g_autoptr(np_options) options = np_options_new(groups);
    assert_ok(np_options_set(options, "nodes", "4", &test_error));
    np_context no_store = {0};
    g_autoptr(np_job_request) request = NULL;
    g_autoptr(np_placed_job) placed = NULL;
    assert_ok(np_options_set(options, "order-list", "h[0-3]", &test_error));
    assert_ok(np_repair_request_for_order(&no_store, options, &request, &test_error));
    request->network = np_network_ref(network);
    assert_ok(np_op_place(&no_store, request, &placed, &test_error));
    const np_repair *repair = placed->repair;
    assert_memory_equal(repair->placement->hosts, ((uint32_t[]){0, 4, 2, 3}), 4 * sizeof(uint32_t));
    assert_int_equal(repair->replacements->len, 1);
    assert_contains(g_array_index(repair->replacements, np_move, 0).reason, "cut off");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_one_host_at_both_cuts_is_replaced)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
