#include "report/heat_grid.h"
#include "tests/support/racks.h"
#include "tests/support/testing.h"

TEST(one_slow_pair_and_one_slow_host_survive_shrinking)
{
    g_autoptr(np_snapshot) snapshot = test_racks(4096, 128, 100, 400);
    snapshot->fabric->ports[1000].gbit[NP_UP] = 25;
    test_add_sample(test_add_run(snapshot, "tcp", 1), (np_method){0}, 700, 3001, 10);
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, NULL);
    g_autoptr(np_heat_grid) grid = np_heat_grid_new(matrix, NP_BANDWIDTH, 256);
    assert_int_equal(grid->side, 256);
    unsigned sampled = 0;
    unsigned from_slow_host = 0;
    for (const np_heat_block *block = grid->blocks; block < grid->blocks + 256 * 256; block++) {
        sampled += block->sampled;
        from_slow_host += block->worst.value == 25 && block->from == 1000;
        if (block->sampled)
            assert_near(block->worst.value, 10, 0);
    }
    assert_int_equal(sampled, 1);
    assert_int_equal(from_slow_host, 256);
    assert_near(grid->highest, 100, 0);
    assert_int_equal(grid->order[1], 128); /* the second host of the first rack */
}

TEST(a_slow_uplink_in_the_middle_of_a_block_survives_shrinking)
{
    g_autoptr(np_snapshot) snapshot = test_racks(4096, 128, 100, 400);
    snapshot->fabric->switches[3].uplink.gbit[NP_UP] = 7;
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, NULL);
    g_autoptr(np_heat_grid) grid = np_heat_grid_new(matrix, NP_BANDWIDTH, 4);
    assert_near(grid->blocks[1].worst.value, 7, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_slow_pair_and_one_slow_host_survive_shrinking),
        cmocka_unit_test(a_slow_uplink_in_the_middle_of_a_block_survives_shrinking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
