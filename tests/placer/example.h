/* A job on a snapshot, ready to be placed. */
#pragma once

#include "ops/place/job.h"
#include "placer/place.h"
#include "placer/traffic.h"
#include "tests/support/racks.h"
#include "tests/support/testing.h"

typedef struct {
    np_snapshot *snapshot;
    np_network *network;
    np_job *job;
    np_traffic *traffic; /* with every flow listed */
    np_place_request request;
} example;

static inline void clear_example(example *e)
{
    np_snapshot_unref(e->snapshot);
    np_network_unref(e->network);
    np_job_free(e->job);
    np_traffic_free(e->traffic);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(example, clear_example)

/* `flags` is "name value name value ...". */
static inline np_job *new_job(uint32_t nodes, const char *flags)
{
    static const np_option_group *const groups[] = {&np_job_options, NULL};
    g_autoptr(np_options) options = np_options_new(groups);
    g_autofree char *all = g_strdup_printf("nodes %u %s", nodes, flags);
    g_auto(GStrv) words = g_strsplit(all, " ", -1);
    for (char **word = words; word[0] != NULL && word[1] != NULL; word += 2)
        assert_ok(np_options_set(options, word[0], word[1], &test_error));
    np_job *job = NULL;
    assert_ok(np_job_from_options(options, 0, &job, &test_error));
    return job;
}

/* Takes the snapshot over. */
static inline example new_example(np_snapshot *snapshot, uint32_t nodes, const char *flags)
{
    example e = {snapshot, .job = new_job(nodes, flags)};
    assert_ok(np_network_new(snapshot, NULL, &e.network, &test_error));
    uint32_t rails = snapshot->fabric != NULL ? snapshot->fabric->rail_count : 1;
    assert_ok(np_traffic_new(e.job, rails, NP_NONE, &e.traffic, &test_error));
    e.request.job = e.job;
    return e;
}

static inline np_placement *place(const example *e)
{
    np_placement *placement = NULL;
    assert_ok(np_place(e->network, &e->request, &placement, &test_error));
    bool used[4096] = {0};
    for (uint32_t i = 0; i < placement->host_count; i++) {
        assert_false(used[placement->hosts[i]]);
        used[placement->hosts[i]] = true;
    }
    return placement;
}
