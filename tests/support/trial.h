/* One survey of a simulated cluster, and what tests ask of its result. */
#pragma once

#include "matrix/matrix.h"
#include "prober/plan/survey.h"
#include "tests/support/score.h"
#include "tests/support/simulator.h"
#include "tests/support/testing.h"

typedef struct {
    test_network *network;
    test_clos *clos; /* the network's */
    np_survey *survey;
    np_snapshot *snapshot;
    np_progress progress;
    uint64_t seed;
} test_trial;

/* Takes the network over. */
test_trial *test_trial_on(test_network *network, np_survey_settings settings);

/* The settings' seed draws the network too. */
test_trial *test_trial_new(const test_shape *shape, test_conditions conditions,
                           np_survey_settings settings);
void test_trial_free(test_trial *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(test_trial, test_trial_free)

/* Each makes a new snapshot. The first runs the survey before it. */
test_score test_trial_run(test_trial *trial);
test_score test_trial_report(test_trial *trial);

/* Every true group and no other, and every faulty host and no other. A failure names the seed. */
#define assert_mapped(trial) test_assert_mapped(trial, __FILE__, __LINE__)
void test_assert_mapped(const test_trial *trial, const char *file, int line);

bool test_notes_hold(const test_trial *trial, const char *words);
uint32_t test_hosts_with(const test_trial *trial, np_health health);
np_cell test_cell(const test_trial *trial, np_metric metric, uint32_t from, uint32_t to);

/* The first other host that is on this one's leaf, or is not. */
uint32_t test_other_host(const test_trial *trial, uint32_t host, bool same_leaf);
