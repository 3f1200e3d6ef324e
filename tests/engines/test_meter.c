#include "engines/meter.h"
#include "tests/support/testing.h"

#define BYTES_A_MS 1250 /* 10 Mbit/s */

/* Bytes arrive evenly, except that those of a pause come just after it. */
static double gbit_around_pause(int pause_from_ms, int pause_to_ms, bool held)
{
    np_meter meter = {0};
    for (int ms = 0; ms <= 80; ms++) {
        if (ms == pause_to_ms)
            np_meter_add(&meter, (ms - 0.5) * 1e-3, (pause_from_ms + 1) * BYTES_A_MS, held);
        if (ms <= pause_from_ms || ms >= pause_to_ms)
            np_meter_add(&meter, ms * 1e-3, ms * BYTES_A_MS, held);
    }
    return np_meter_gbit(&meter, 0.030, 0.055);
}

TEST(a_burst_after_a_hold_up_belongs_to_the_pause)
{
    for (int from = 10; from < 55; from++)
        assert_float_equal(gbit_around_pause(from, from + 13, true), 0.01, 1e-4);
}

TEST(the_networks_own_bursts_count_when_they_came)
{
    assert_true(gbit_around_pause(27, 40, false) > 0.013);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_after_a_hold_up_belongs_to_the_pause),
        cmocka_unit_test(the_networks_own_bursts_count_when_they_came),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
