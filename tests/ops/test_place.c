#include "ops/place/place.h"
#include "tests/support/racks.h"
#include "tests/support/testing.h"

enum { RACKS = 8, HOSTS = 80, GPUS = 1000 };

static np_status refuse_turn(void *self G_GNUC_UNUSED, np_error *err)
{
    return np_error_set(err, NP_ETIMEOUT, "no turn");
}

/* Through a server that has no turn at long work to give. */
static np_status place(const char *nodes, const char *effort)
{
    static const np_option_group *const groups[] = {NP_PLACE_GROUPS, NULL};
    g_autoptr(np_snapshot) snapshot = test_racks(HOSTS, RACKS, 100, 100);
    for (uint32_t host = 0; host < HOSTS; host++)
        np_host_pad_gpus(np_snapshot_host(snapshot, host), GPUS, NULL);
    np_context context = {.server = &(np_server_hooks){.await_turn = refuse_turn}};
    g_autoptr(np_options) options = np_options_new(groups);
    g_autoptr(np_job_request) request = NULL;
    g_autoptr(np_placed_job) placed = NULL;
    assert_ok(np_options_set(options, "nodes", nodes, &test_error));
    assert_ok(np_options_set(options, "effort", effort, &test_error));
    assert_ok(np_job_request_read(&context, options, &request, &test_error));
    assert_ok(np_network_new(snapshot, NULL, &request->network, &test_error));
    return np_op_place(&context, request, &placed, &test_error);
}

TEST(long_work_waits_for_a_turn_even_if_only_the_hosts_tell_its_ranks)
{
    assert_int_equal(place("2", "fast"), NP_OK);
    assert_refused(place("2", "default"), NP_ETIMEOUT, "no turn");
    assert_refused(place("80", "fast"), NP_ETIMEOUT, "no turn");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_work_waits_for_a_turn_even_if_only_the_hosts_tell_its_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
