/* A ring on four racks of four hosts, with host i in rack i % 4, as its hosts would count it. All
 * of its transfers move the same bytes, and each waits for as long as its busiest link takes. */
#include "base/units.h"
#include "matrix/readings.h"
#include "prober/check/watch.h"
#include "tests/support/racks.h"
#include "tests/support/testing.h"
#include <math.h>

enum { HOSTS = 16, RACKS = 4, NIC = 100, UPLINK = 200, LINKS = HOSTS + 2 * RACKS };
#define SECONDS 2.5

typedef struct {
    bool by_rack;  /* else in the order of the hosts' numbers, so every step leaves its rack */
    bool rdma;     /* no connections are seen */
    bool averaged; /* bursts are too short for the counters */
    double stream; /* the most that one transfer gets; 0: no limit */
    double nics[HOSTS][2], racks[RACKS]; /* 0: as usual */
    double marks[HOSTS];
} ring;

static uint32_t host_at(const ring *job, uint32_t position)
{
    position %= HOSTS;
    return job->by_rack ? position % 4 * RACKS + position / 4 : position;
}

static double rate_of(const ring *job, uint32_t from, uint32_t to)
{
    double gbit = fmin(job->nics[from][NP_UP] ?: NIC, job->nics[to][NP_DOWN] ?: NIC);
    if (from % RACKS != to % RACKS)
        gbit =
            fmin(gbit, fmin(job->racks[from % RACKS] ?: UPLINK, job->racks[to % RACKS] ?: UPLINK) /
                           (job->by_rack ? 1 : HOSTS / RACKS));
    return fmin(gbit, job->stream ?: INFINITY);
}

/* Such as "h5 likely, rack2 possible, h1>h2"; empty if nothing is blamed. */
static void assert_blamed(ring job, const char *expected)
{
    g_autoptr(np_snapshot) snapshot = test_racks(HOSTS, RACKS, NIC, UPLINK);
    const np_fabric *fabric = snapshot->fabric;
    double pace = INFINITY, capacity[2 * LINKS], bytes[2 * HOSTS], peaks[2 * HOSTS];
    double none[HOSTS] = {0};
    bool answered[HOSTS];
    for (uint32_t i = 0; i < HOSTS; i++)
        pace = fmin(pace, rate_of(&job, host_at(&job, i), host_at(&job, i + 1)));
    for (uint32_t way = 0; way < 2 * np_fabric_link_count(fabric); way++)
        capacity[way] = np_fabric_directed_link_gbit(fabric, way);
    g_autoptr(GArray) transfers = g_array_new(false, false, sizeof(np_job_transfer));
    for (uint32_t i = 0; i < HOSTS; i++) {
        uint32_t from = host_at(&job, i), to = host_at(&job, i + 1);
        double gbit = rate_of(&job, from, to);
        np_job_transfer one = {from, to, pace * SECONDS * NP_BYTES_PER_GBIT, SECONDS * pace / gbit};
        g_array_append_vals(transfers, &one, !job.rdma);
        answered[i] = true;
        bytes[2 * from + NP_UP] = bytes[2 * to + NP_DOWN] = one.bytes;
        peaks[2 * from + NP_UP] = peaks[2 * to + NP_DOWN] = job.averaged ? pace : gbit;
    }
    np_job_window window = {
        fabric, SECONDS, answered, bytes, peaks, transfers, {none, none, job.marks, none}};
    g_auto(np_job_verdict) verdict = np_job_verdict_new(fabric);
    np_job_window_judge(&window, capacity, 0.25, &verdict);

    g_autoptr(GString) blamed = g_string_new(NULL);
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++)
        if (verdict.confidence[link] > 0)
            g_string_append_printf(blamed, "%s%u %s %.0f; ", link < HOSTS ? "h" : "rack",
                                   link < HOSTS ? link : link - HOSTS - fabric->ports[0].parent,
                                   verdict.confidence[link] == NP_WATCH_LIKELY ? "likely"
                                                                               : "possible",
                                   verdict.gbit[2 * (size_t)link]);
    for (guint i = 0; i < verdict.slow_pairs->len; i++) {
        const np_job_transfer *pair = &g_array_index(verdict.slow_pairs, np_job_transfer, i);
        g_string_append_printf(blamed, "h%u to h%u; ", pair->from, pair->to);
    }
    assert_string_equal(blamed->str, expected);
}

TEST(full_links_and_limits_on_streams_are_no_faults)
{
    for (int i = 0; i < 4; i++) {
        assert_blamed((ring){.by_rack = i & 1, .rdma = i & 2}, "");
        assert_blamed((ring){.by_rack = i & 1, .rdma = i & 2, .stream = 20}, "");
    }
}

TEST(a_slow_nic_is_named_without_its_neighbours_or_its_rack)
{
    for (uint32_t host = 0; host < HOSTS; host++)
        for (int by_rack = 0; by_rack < 2; by_rack++) {
            ring job = {by_rack};
            job.nics[host][NP_UP] = job.nics[host][NP_DOWN] = 30;
            g_autofree char *expected = g_strdup_printf("h%u likely 30; ", host);
            assert_blamed(job, expected);
        }
}

TEST(a_slow_uplink_is_named_without_its_hosts)
{
    assert_blamed((ring){.by_rack = true, .racks[2] = 60}, "rack2 likely 60; ");
    assert_blamed((ring){.racks[2] = 100}, "rack2 likely 100; ");
}

TEST(two_faults_are_both_named)
{
    assert_blamed((ring){.by_rack = true, .nics[4] = {40, 40}, .racks[2] = 30},
                  "h4 likely 40; rack2 likely 30; ");
}

TEST(a_fault_of_one_direction_leaves_both_ends_in_doubt)
{
    assert_blamed((ring){.by_rack = true, .nics[5][NP_DOWN] = 30}, "h1 to h5; ");
}

TEST(peaks_alone_make_a_fault_possible)
{
    assert_blamed((ring){.by_rack = true, .rdma = true, .nics[1] = {30, 30}}, "h1 possible 30; ");
    assert_blamed((ring){.by_rack = true, .rdma = true, .racks[2] = 30}, "rack2 possible 30; ");
    assert_blamed((ring){.by_rack = true, .rdma = true, .averaged = true, .nics[1] = {30, 30}}, "");
}

TEST(only_a_ports_own_marks_bear_it_out)
{
    ring job = {.by_rack = true, .rdma = true, .nics[1] = {30, 30}, .marks[2] = 5000};
    assert_blamed(job, "h1 possible 30; ");
    job.marks[1] = 5000;
    assert_blamed(job, "h1 likely 30; ");
    for (uint32_t host = 3; host < HOSTS; host++)
        job.marks[host] = 2000;
    assert_blamed(job, "h1 possible 30; ");
    assert_blamed((ring){.by_rack = true, .rdma = true, .marks[1] = 5000}, "");
}

TEST(a_few_bytes_of_tcp_beside_a_job_over_rdma_are_not_its_transfers)
{
    g_autoptr(np_snapshot) snapshot = np_snapshot_new(0);
    np_host_add_nic(np_snapshot_host(snapshot, np_snapshot_add_host(snapshot, "a")), "mlx5_0",
                    "192.0.2.1", NIC);
    np_host_add_nic(np_snapshot_host(snapshot, np_snapshot_add_host(snapshot, "b")), "mlx5_0",
                    "192.0.2.2", NIC);
    np_snapshot_set_fabric(snapshot, np_fabric_new(NP_FABRIC_TREE, 2, 1));
    for (int by_tcp = 0; by_tcp <= 1; by_tcp++) {
        g_autoptr(np_run) run = np_run_new(NP_RUN_CHECK, "", "", 0);
        uint32_t host = np_run_add_host(run, "a", NULL);
        np_run_add_reading(run, host, "mlx5_0", NP_READING_WATCHED_SENT, 1e10, 0);
        np_run_add_reading(run, host, "192.0.2.1 192.0.2.2", NP_READING_DELIVERED,
                           by_tcp ? 9e9 : 1e6, 0);
        np_run_add_reading(run, host, "192.0.2.1 192.0.2.2", NP_READING_WAITED, 1, 0);
        g_auto(np_job_window) window = np_job_window_read(snapshot, run);
        assert_int_equal(np_job_window_is_tcp(&window), by_tcp);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(full_links_and_limits_on_streams_are_no_faults),
        cmocka_unit_test(a_slow_nic_is_named_without_its_neighbours_or_its_rack),
        cmocka_unit_test(a_slow_uplink_is_named_without_its_hosts),
        cmocka_unit_test(two_faults_are_both_named),
        cmocka_unit_test(a_fault_of_one_direction_leaves_both_ends_in_doubt),
        cmocka_unit_test(peaks_alone_make_a_fault_possible),
        cmocka_unit_test(only_a_ports_own_marks_bear_it_out),
        cmocka_unit_test(a_few_bytes_of_tcp_beside_a_job_over_rdma_are_not_its_transfers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
