#include "tests/support/trial.h"

#include <string.h>

test_trial *test_trial_on(test_network *network, np_survey_settings settings)
{
    test_trial *trial = g_new(test_trial, 1);
    *trial = (test_trial){network, network->clos, .snapshot = test_bare_hosts(network->clos->hosts),
                          .seed = settings.seed};
    trial->survey = np_survey_new(&network->engine, &settings, &trial->progress);
    return trial;
}

test_trial *test_trial_new(const test_shape *shape, test_conditions conditions,
                           np_survey_settings settings)
{
    return test_trial_on(test_network_new(shape, &conditions, settings.seed), settings);
}

void test_trial_free(test_trial *trial)
{
    np_survey_free(trial->survey);
    test_network_free(trial->network);
    np_snapshot_unref(trial->snapshot);
    g_free(trial);
}

test_score test_trial_report(test_trial *trial)
{
    np_snapshot_unref(trial->snapshot);
    trial->snapshot = test_bare_hosts(trial->clos->hosts);
    np_survey_report(trial->survey, trial->snapshot);
    assert_ok(np_fabric_check(trial->snapshot->fabric, &test_error));
    return test_score_probe(trial->clos, trial->snapshot);
}

test_score test_trial_run(test_trial *trial)
{
    assert_ok(np_survey_run(trial->survey, &test_error));
    return test_trial_report(trial);
}

void test_assert_mapped(const test_trial *trial, const char *file, int line)
{
    test_score score = test_score_probe(trial->clos, trial->snapshot);
    if (score.missed + score.invented + score.unplaced + score.blamed + score.overlooked == 0)
        return;
    print_error("seed %" G_GUINT64_FORMAT ": of %u groups %u were missed and %u invented; %u ports "
                "are unplaced; %u hosts were blamed and %u overlooked\n",
                trial->seed, score.groups, score.missed, score.invented, score.unplaced,
                score.blamed, score.overlooked);
    _fail(file, line);
}

bool test_notes_hold(const test_trial *trial, const char *words)
{
    for (guint i = 0; i < trial->snapshot->notes->len; i++)
        if (strstr(trial->snapshot->notes->pdata[i], words) != NULL)
            return true;
    return false;
}

uint32_t test_hosts_with(const test_trial *trial, np_health health)
{
    uint32_t count = 0;
    for (uint32_t host = 0; host < trial->snapshot->hosts->len; host++)
        count += np_snapshot_host(trial->snapshot, host)->health == health;
    return count;
}

np_cell test_cell(const test_trial *trial, np_metric metric, uint32_t from, uint32_t to)
{
    g_autoptr(np_matrix) matrix = np_matrix_new(trial->snapshot, NULL);
    return np_matrix_cell(matrix, metric, from, to);
}

uint32_t test_other_host(const test_trial *trial, uint32_t host, bool same_leaf)
{
    uint32_t other = 0;
    while (other == host ||
           (test_leaf(trial->clos, other, 0) == test_leaf(trial->clos, host, 0)) != same_leaf)
        other++;
    return other;
}
