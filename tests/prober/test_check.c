/* Checks of a simulated fabric: four racks of eight hosts, with host i in rack i % 4. */
#include "base/units.h"
#include "matrix/history/baseline.h"
#include "matrix/history/match.h"
#include "matrix/readings.h"
#include "prober/check/check.h"
#include "tests/support/racks.h"
#include "tests/support/simulator.h"
#include "tests/support/testing.h"
#include <math.h>
#include <unistd.h>

enum { HOSTS = 32, RACKS = 4, NIC = 100, UPLINK = 200, HOUR = 3600 };

static struct {
    test_network *network;
    GPtrArray *history;
    uint64_t working;   /* a bit for each host whose NIC moves a job's traffic */
    uint64_t starts;    /* those whose job starts after the second round */
    uint64_t computing; /* those with a process on a GPU, whose job is between two steps */
    uint64_t reserved;
    uint64_t *started;     /* which of the three kinds `starts` joins */
    uint32_t rounds, harm; /* flows that shared a link with a job */
    double max_bytes;
    np_check check;
} lab;

/* Stands in for GLib's. A check watches its hosts for a second, and these jobs show at once. */
void g_usleep(gulong microseconds)
{
    usleep((useconds_t)(microseconds / 200));
}

static test_node *port(uint32_t host)
{
    return test_port(lab.network->clos, host, 0);
}

static np_status inspect(np_engine *engine, bool gpus, np_run *run, np_error *err G_GNUC_UNUSED)
{
    for (uint32_t host = 0; host < engine->host_count; host++) {
        const char *name = np_snapshot_host(lab.history->pdata[0], host)->name;
        np_run_add_reading(run, np_run_add_host(run, name, NULL), "eth0", NP_READING_SENT_BYTES,
                           (double)(lab.working >> host & 1) * 1e10 * np_clock(), 0);
        if (gpus)
            np_run_add_reading(run, host, "gpu0", NP_READING_GPU_PROCESSES,
                               (double)(lab.computing >> host & 1), 0);
    }
    return NP_OK;
}

static np_status mark_reserved(void *source G_GNUC_UNUSED, np_guard *guard,
                               np_error *err G_GNUC_UNUSED)
{
    for (uint32_t host = 0; host < HOSTS; host++)
        if ((lab.reserved >> host & 1) && guard->busy[host] == NULL)
            guard->busy[host] = g_strdup("it is reserved");
    return NP_OK;
}

static void watch(test_network *network G_GNUC_UNUSED, const np_round *round,
                  void *data G_GNUC_UNUSED)
{
    for (size_t i = 0; i < round->flow_count; i++) {
        np_route route = round->flows[i].route;
        for (uint32_t host = 0; host < HOSTS; host++) {
            bool leaves_its_rack =
                (route.from % RACKS == host % RACKS) != (route.to % RACKS == host % RACKS);
            lab.harm += ((lab.working | lab.computing | lab.reserved) >> host & 1) &&
                        (route.from == host || route.to == host || leaves_its_rack);
        }
    }
    if (round->flow_count > 0 && ++lab.rounds == 2)
        *lab.started |= lab.starts;
}

static int set_up(void **state G_GNUC_UNUSED)
{
    np_snapshot *probed = test_racks(HOSTS, RACKS, NIC, UPLINK);
    for (uint32_t link = 0; link < np_fabric_link_count(probed->fabric); link++) {
        np_fabric_link(probed->fabric, link)->origin = NP_LINK_MEASURED;
        np_fabric_link(probed->fabric, link)->measured_at = probed->created = HOUR;
    }
    memset(&lab, 0, sizeof lab);
    lab.network =
        test_network_new(&(test_shape){NIC, {{HOSTS / RACKS, HOSTS / RACKS, UPLINK}}, HOSTS},
                         &(test_conditions){.noise = 0.02, .jitter_us = 0.2, .queue_us = 100}, 1);
    for (uint32_t host = 0; host < HOSTS; host++)
        port(host)->above = HOSTS + host % RACKS;
    lab.network->before_round = watch;
    lab.history = g_ptr_array_new_with_free_func((GDestroyNotify)np_snapshot_unref);
    g_ptr_array_add(lab.history, probed);
    lab.max_bytes = INFINITY;
    lab.started = &lab.working;
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    np_check_clear(&lab.check);
    test_network_free(lab.network);
    g_ptr_array_unref(lab.history);
    return 0;
}

static np_snapshot *newest(void)
{
    return lab.history->pdata[lab.history->len - 1];
}

/* Returns how many links it checked. */
static uint32_t check(void)
{
    np_snapshot *snapshot = np_snapshot_extend(newest(), newest()->created + HOUR);
    g_autofree uint32_t *same = np_same_hosts(snapshot, snapshot);
    g_autoptr(np_guard) guard = np_guard_new(&lab.network->engine, inspect, snapshot, same);
    guard->max_bytes = lab.max_bytes;
    guard->consult = mark_reserved;
    g_autofree double *baseline = np_baseline_rates(snapshot, lab.history, 0.25);
    g_autoptr(np_matrix) reference = np_matrix_new(lab.history->pdata[0], NULL);
    np_check_clear(&lab.check);
    lab.check = (np_check){guard, snapshot, baseline, reference, 0.25, lab.history->len};
    g_ptr_array_add(lab.history, snapshot);
    assert_ok(np_check_run(&lab.check, &test_error));
    uint32_t checked = 0;
    for (uint32_t link = 0; link < np_fabric_link_count(snapshot->fabric); link++)
        checked += lab.check.links[link] == NP_LINK_CHECKED;
    return checked;
}

static const np_change *only_change(np_change_kind kind, bool worse)
{
    assert_int_equal(lab.check.changes->len, 1);
    const np_change *change = &g_array_index(lab.check.changes, np_change, 0);
    assert_true(change->kind == kind && change->worse == worse);
    return change;
}

static double cell(uint32_t from, uint32_t to)
{
    g_autoptr(np_matrix) matrix = np_matrix_new(newest(), NULL);
    return np_matrix_cell(matrix, NP_BANDWIDTH, from, to).value;
}

static void add_probed_cell(uint32_t from, uint32_t to, double gbit)
{
    const np_engine *engine = &lab.network->engine;
    test_add_sample(test_add_run(newest(), engine->transport, HOUR),
                    (np_method){NP_BANDWIDTH, .streams = engine->streams}, from, to, gbit);
}

TEST(a_calm_fabric_raises_nothing_and_piles_up_no_runs)
{
    for (int i = 0; i < 5; i++) {
        assert_int_equal(check(), HOSTS + RACKS);
        assert_int_equal(lab.check.changes->len, 0);
        assert_in_range(newest()->runs->len, 1, 2);
    }
}

TEST(a_slow_nic_alarms_until_it_recovers)
{
    add_probed_cell(5, 6, NIC);
    test_set_gbit(port(5), NIC / 2.0);
    for (int i = 0; i < 3; i++) {
        check();
        const np_change *change = only_change(NP_CHANGE_HOST, true);
        assert_string_equal(change->hosts->pdata[0], "h5");
        assert_near(change->before, NIC, 0.01);
        assert_near(cell(5, 6), NIC / 2.0, 0.08);
    }
    assert_int_equal(np_snapshot_host(newest(), 5)->health, NP_SLOW);
    test_set_gbit(port(5), NIC);
    check();
    assert_near(only_change(NP_CHANGE_HOST, false)->after, NIC, 0.08);
}

TEST(a_slow_uplink_names_its_rack)
{
    test_set_gbit(test_leaf(lab.network->clos, 2, 0), UPLINK / 2.0);
    check();
    const np_change *change = only_change(NP_CHANGE_UPLINK, true);
    assert_int_equal(change->hosts->len, HOSTS / RACKS);
    assert_string_equal(change->hosts->pdata[1], "h6");
    test_set_gbit(test_leaf(lab.network->clos, 2, 0), UPLINK);
    assert_int_equal(check(), HOSTS + RACKS);
    assert_near(only_change(NP_CHANGE_UPLINK, false)->after, UPLINK, 0.08);
}

static void pass_in_two_rounds(test_network *network, const np_round *round, void *data)
{
    watch(network, round, data);
    test_set_gbit(port(5), lab.rounds <= 2 ? NIC / 2.0 : NIC);
}

TEST(a_passing_dip_is_no_alarm)
{
    lab.network->before_round = pass_in_two_rounds;
    check();
    assert_int_equal(lab.check.changes->len, 0);
    assert_near(newest()->fabric->ports[5].gbit[NP_UP], NIC, 0.08);
}

TEST(a_probe_that_overshot_is_no_alarm)
{
    newest()->fabric->ports[3].gbit[NP_DOWN] = 1.6 * NIC;
    for (int i = 0; i < 2; i++) {
        check();
        assert_int_equal(lab.check.changes->len, 0);
    }
}

TEST(a_known_slow_pair_is_retested_and_stays_healed)
{
    add_probed_cell(1, 2, 40);
    test_limit_pair(lab.network, 1, 2, 20);
    check();
    assert_near(only_change(NP_CHANGE_PAIR, true)->after, 20, 0.08);
    test_limit_pair(lab.network, 1, 2, NIC);
    for (int i = 0; i < 3; i++) {
        check();
        assert_near(cell(1, 2), NIC, 0.08);
    }
}

TEST(no_flow_shares_a_link_with_a_job)
{
    lab.working = 1 << 0 | 1 << 4;
    lab.starts = 1 << 1;
    assert_in_range(check(), HOSTS - 3, HOSTS - 2 + RACKS - 1);
    assert_int_equal(lab.harm, 0);
    assert_int_equal(newest()->fabric->ports[0].measured_at, HOUR);
    lab.working = UINT32_MAX;
    assert_int_equal(check(), 0);
    assert_int_equal(lab.harm, 0);
}

TEST(a_reservation_made_during_a_check_is_heeded)
{
    lab.computing = 1 << 2;
    lab.starts = 1 << 1;
    lab.started = &lab.reserved;
    assert_in_range(check(), HOSTS - 2, HOSTS + RACKS - 2);
    assert_true(lab.rounds > 2);
    assert_int_equal(lab.harm, 0);
}

/* All of the first rack but h0 and h4, which then have only each other to send to. */
static void fill_most_of_a_rack(void)
{
    for (uint32_t host = 2 * RACKS; host < HOSTS; host += RACKS)
        lab.reserved |= (uint64_t)1 << host;
}

TEST(a_slow_partner_gets_no_host_blamed)
{
    test_set_gbit(port(4), NIC / 4.0);
    newest()->fabric->ports[4].gbit[NP_UP] = newest()->fabric->ports[4].gbit[NP_DOWN] = NIC / 4.0;
    fill_most_of_a_rack();
    for (int i = 0; i < 4; i++) {
        check();
        assert_int_equal(lab.check.changes->len, 0);
        assert_near(newest()->fabric->ports[0].gbit[NP_UP], NIC, 0.08);
    }
}

TEST(a_fault_alarms_on_while_jobs_hide_it)
{
    test_set_gbit(port(4), NIC / 4.0);
    for (int i = 0; i < 6; i++) {
        check();
        assert_string_equal(only_change(NP_CHANGE_HOST, true)->hosts->pdata[0], "h4");
        fill_most_of_a_rack();
        lab.reserved |= (uint64_t)(i >= 3) << 4;
    }
}

TEST(two_hosts_that_cannot_be_told_apart_both_alarm_until_they_can)
{
    test_set_gbit(port(4), NIC / 4.0);
    fill_most_of_a_rack();
    for (int i = 0; i < 4; i++) {
        check();
        assert_int_equal(lab.check.changes->len, 2);
    }
    lab.reserved = 0;
    check();
    check();
    assert_string_equal(only_change(NP_CHANGE_HOST, true)->hosts->pdata[0], "h4");
}

TEST(a_small_budget_goes_to_the_stalest_links)
{
    newest()->fabric->ports[7].measured_at = 1;
    lab.max_bytes = 2.5 * NIC * NP_BYTES_PER_GBIT * 0.1;
    assert_in_range(check(), 1, 4);
    assert_int_equal(lab.check.links[7], NP_LINK_CHECKED);
}

int main(void)
{
#define IN_LAB(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        IN_LAB(a_calm_fabric_raises_nothing_and_piles_up_no_runs),
        IN_LAB(a_slow_nic_alarms_until_it_recovers),
        IN_LAB(a_slow_uplink_names_its_rack),
        IN_LAB(a_passing_dip_is_no_alarm),
        IN_LAB(a_probe_that_overshot_is_no_alarm),
        IN_LAB(a_known_slow_pair_is_retested_and_stays_healed),
        IN_LAB(no_flow_shares_a_link_with_a_job),
        IN_LAB(a_reservation_made_during_a_check_is_heeded),
        IN_LAB(a_slow_partner_gets_no_host_blamed),
        IN_LAB(a_fault_alarms_on_while_jobs_hide_it),
        IN_LAB(two_hosts_that_cannot_be_told_apart_both_alarm_until_they_can),
        IN_LAB(a_small_budget_goes_to_the_stalest_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
