#include "prober/launch/neighbours.h"
#include "tests/support/testing.h"

TEST(a_full_table_makes_room_as_entries_age)
{
    np_neighbours *tables = np_neighbours_new((uint32_t[]){4, 1024, 1024, 1024}, 4);
    assert_true(np_neighbours_admit(tables, (np_route){1, 0}, 0));
    assert_true(np_neighbours_know(tables, (np_route){0, 1}, 1));
    assert_false(np_neighbours_know(tables, (np_route){0, 2}, 1));
    assert_true(np_neighbours_admit(tables, (np_route){0, 2}, 1));
    assert_false(np_neighbours_admit(tables, (np_route){3, 0}, 2));
    assert_true(np_neighbours_admit(tables, (np_route){3, 1}, 2));
    /* A known neighbour takes no more room, either way round, and stays longer. */
    assert_true(np_neighbours_admit(tables, (np_route){0, 1}, 6));
    assert_false(np_neighbours_admit(tables, (np_route){3, 0}, 7.5));
    assert_true(np_neighbours_admit(tables, (np_route){3, 0}, 8.5));
    assert_false(np_neighbours_admit(tables, (np_route){2, 0}, 8.5));
    np_neighbours_free(tables);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_full_table_makes_room_as_entries_age)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
