#include "matrix/readings.h"
#include "report/diagnosis.h"
#include "report/phases.h"
#include "tests/support/racks.h"
#include "tests/support/testing.h"
#include <math.h>
#include <string.h>

static const np_method bandwidth = {.metric = NP_BANDWIDTH, .streams = 4};
static const np_method latency = {.metric = NP_LATENCY};
enum { HOSTS = 8, HOUR = 3600 };

/* A line for each piece of evidence: "KIND: TEXT". */
static char *diagnosed(np_snapshot *snapshot, const char *phases_text)
{
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, NULL);
    g_autoptr(GArray) phases = NULL;
    if (phases_text != NULL)
        assert_ok(np_phases_parse(phases_text, &phases, &test_error));
    g_autoptr(np_findings) findings =
        np_diagnose(&(np_case){matrix, snapshot->runs, .data_host = NP_NONE, .phases = phases,
                               .queued_s = NAN, .preempted_s = NAN});
    g_autoptr(cJSON) json = np_findings_to_json(findings);
    GString *lines = g_string_new(NULL);
    for (const cJSON *layer = np_json_get(json, "layers")->child; layer; layer = layer->next)
        for (const cJSON *item = np_json_get(layer, "findings")->child; item; item = item->next)
            for (const cJSON *line = np_json_get(item, "evidence")->child; line; line = line->next)
                g_string_append_printf(lines, "%s %s: %s\n", np_json_text(item, "verdict"),
                                       np_json_text(item, "kind"), line->valuestring);
    return g_string_free(lines, false);
}

static np_run *add_sweep(np_snapshot *snapshot, int64_t at,
                         double (*rtt)(uint32_t, uint32_t, int64_t))
{
    np_run *run = test_add_run(snapshot, "tcp", at);
    for (uint32_t from = 0; from < HOSTS; from++) {
        for (uint32_t to = 0; to < HOSTS; to++) {
            if (from == to)
                continue;
            test_add_sample(run, bandwidth, from, to, 100);
            test_add_sample(run, latency, from, to, rtt != NULL ? rtt(from, to, at) : 20);
        }
    }
    return run;
}

TEST(nothing_known_is_no_data_and_never_fine)
{
    g_autoptr(np_snapshot) snapshot = test_racks(HOSTS, 0, 100, 100);
    g_autofree char *text = diagnosed(snapshot, NULL);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    assert_true(g_strv_length(lines) >= 4);
    for (char **line = lines; *line != NULL; line++)
        assert_true(g_str_has_prefix(*line, "no data"));
}

TEST(a_host_just_above_the_limit_for_slow_ones_is_noticed)
{
    g_autoptr(np_snapshot) snapshot = test_racks(HOSTS, 2, 100, 400);
    snapshot->fabric->ports[3].gbit[NP_DOWN] = 78;
    g_autofree char *text = diagnosed(snapshot, NULL);
    assert_contains(text, "notice lagging-host: h3 gets 78 Gbit/s, 78% of what is usual");
}

TEST(a_healthy_cluster_raises_nothing)
{
    g_autoptr(np_snapshot) snapshot = test_racks(HOSTS, 2, 100, 400);
    for (int hour = 0; hour < 48; hour++) {
        np_run *run = add_sweep(snapshot, hour * HOUR, NULL);
        np_run_add_reading(run, 0, "gpu0", NP_READING_GPU_USE, 97, hour * HOUR);
        np_run_add_reading(run, 1, "gpu0", NP_READING_GPU_USE, hour % 2 * 97, hour * HOUR);
        np_run_add_reading(run, 1, "gpu0", NP_READING_GPU_PROCESSES, hour % 2, hour * HOUR);
        np_run_add_reading(run, 0, "gpu0", NP_READING_GPU_THROTTLE, 1, hour * HOUR);
        np_run_add_reading(run, 0, "gpu0", NP_READING_NVLINK_ERRORS, 3, hour * HOUR);
    }
    g_autofree char *text = diagnosed(snapshot, NULL);
    assert_contains(text, "fine network-fine");
    assert_contains(text, "fine gpus-fine");
    assert_null(strstr(text, "problem"));
    assert_null(strstr(text, "notice"));
}

TEST(gpus_are_blamed_by_name)
{
    g_autoptr(np_snapshot) snapshot = test_racks(HOSTS, 0, 100, 100);
    np_run *run = test_add_run(snapshot, "tcp", 0);
    for (int second = 0; second < 10; second++) {
        np_run_add_reading(run, 1, "gpu3", NP_READING_GPU_THROTTLE, second < 4 ? 0x40 : 0, second);
        np_run_add_reading(run, 2, "gpu0", NP_READING_NVLINK_ERRORS, second * 2, second);
        np_run_add_reading(run, 3, "gpu1", NP_READING_GPU_USE, second < 5 ? 0 : 90, second);
        np_run_add_reading(run, 3, "gpu1", NP_READING_GPU_MEMORY_USED, 79.5e9, second);
        np_run_add_reading(run, 3, "gpu1", NP_READING_GPU_MEMORY_TOTAL, 80e9, second);
    }
    for (uint32_t host = 0; host < HOSTS; host++)
        np_pairs_set(&np_snapshot_host(snapshot, host)->facts, NP_FACT_DRIVER,
                     host ? "580" : "535");
    g_autofree char *text = diagnosed(snapshot, "phase;start;end\nData;0;4,5\ncompute;4,5;10\n");
    assert_contains(text, "gpu-throttled: h1 gpu3 was slowed by heat (by the hardware) in 4 of 10");
    assert_contains(text, "nvlink-errors: h2 gpu0 counted 18");
    assert_contains(text, "gpu-waiting: h3 gpu1 was 45% busy");
    assert_contains(text, "gpu-memory-full: h3 gpu1");
    assert_contains(text, "mixed-drivers: h0 has driver-version 535");
    assert_contains(
        text, "data-loading: data takes 4.5 s, 45% of the running time, with the GPUs 0% busy");
}

TEST(the_network_fault_is_told_by_its_kind)
{
    g_autoptr(np_snapshot) snapshot = test_racks(HOSTS, 4, 100, 400);
    add_sweep(snapshot, 0, NULL);
    snapshot->fabric->switches[2].uplink.gbit[NP_DOWN] = 100;
    np_run *run = test_add_run(snapshot, "tcp", 1);
    test_add_sample(run, bandwidth, 0, 2, 30);
    test_add_sample(run, bandwidth, 4, 5, NAN);
    np_series_add(np_run_series(run, &bandwidth),
                  (np_sample){3, 4, NAN, .flags = NP_SAMPLE_FAILED | NP_SAMPLE_STALLED});
    test_add_sample(run, (np_method){.streams = 1}, 6, 7, 25);
    test_add_sample(run, (np_method){.metric = NP_RETRANSMITS}, 6, 7, 0.04);
    np_pairs_set(&np_snapshot_host(snapshot, 7)->facts, NP_FACT_GPUDIRECT, "off");
    g_autofree char *text = diagnosed(snapshot, NULL);
    assert_contains(text, "uplink: The uplink of rack1 carries 100 Gbit/s, where 400 Gbit/s");
    assert_contains(text, "pair: h0 to h2 gets 30 Gbit/s");
    assert_contains(text, "mtu-black-hole: From h3 to h4");
    assert_contains(text, "failed-test: The test from h4 to h5");
    assert_null(strstr(text, "From h4 to h5"));
    assert_contains(text, "too-few-streams: One stream gets 25% of what 4");
    assert_contains(text, "retransmits: h6 sent 4.0%");
    assert_contains(text, "gpudirect-off: h7");
    assert_null(strstr(text, "problem host"));
}

static bool is_afternoon(int64_t at)
{
    return at / HOUR % 24 / 4 == 3;
}

static double busy_afternoons_and_a_long_way(uint32_t from, uint32_t to, int64_t at)
{
    return from == 1 && is_afternoon(at) ? 90 : from == 4 && to == 5 ? 200 : 20;
}

TEST(congestion_comes_and_goes_and_a_detour_stays)
{
    g_autoptr(np_snapshot) snapshot = test_racks(HOSTS, 0, 100, 100);
    double sent = 0;
    for (int64_t at = 0; at < 48 * HOUR; at += HOUR) {
        sent += is_afternoon(at) ? 1e12 : 1e9;
        np_run_add_reading(add_sweep(snapshot, at, busy_afternoons_and_a_long_way), 1, "eth0",
                           NP_READING_SENT_BYTES, sent, (double)at);
    }
    g_autofree char *text = diagnosed(snapshot, NULL);
    assert_contains(text,
                    "congestion: The latency from h1 rose, up to 4.5 times its least, in 8 of 48");
    assert_contains(text,
                    "own traffic (correlation 1.00); it follows the time of day (12 to 16 h UTC)");
    assert_contains(text, "detour: h4 to h5 took 200 us or more in all of 48 runs");
    assert_null(strstr(text, "latency from h4"));
    assert_null(strstr(text, "detour: h1"));
}

TEST(phases_overlap_once_and_bad_ones_name_their_line)
{
    g_autoptr(GArray) phases = NULL;
    assert_refused(np_phases_parse("phase,start,end\nnap,0,1\n", &phases, &test_error), NP_EINVAL,
                   "line 2");
    assert_refused(np_phases_parse("phase,start,end\ndata,2,1\n", &phases, &test_error), NP_EINVAL,
                   "line 2");
    assert_refused(np_phases_parse("phase,start\ndata,2\n", &phases, &test_error), NP_EINVAL,
                   "seconds");
    assert_ok(np_phases_parse(
        "phase,start,seconds\ndata,2027-01-01T00:00:01.5Z,2\ndata,2027-01-01 00:00:00,2\n", &phases,
        &test_error));
    assert_near(np_phases_covered(phases, NP_SPENT_DATA), 3.5, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_known_is_no_data_and_never_fine),
        cmocka_unit_test(a_host_just_above_the_limit_for_slow_ones_is_noticed),
        cmocka_unit_test(a_healthy_cluster_raises_nothing),
        cmocka_unit_test(gpus_are_blamed_by_name),
        cmocka_unit_test(the_network_fault_is_told_by_its_kind),
        cmocka_unit_test(congestion_comes_and_goes_and_a_detour_stays),
        cmocka_unit_test(phases_overlap_once_and_bad_ones_name_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
