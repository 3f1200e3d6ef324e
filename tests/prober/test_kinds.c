/* Surveys of the kinds of cluster that people rent, each with slow and dead ports. */
#include "tests/support/kinds.h"
#include "tests/support/trial.h"

#define SEEDS 3

typedef struct {
    const char *kind;
    uint32_t hosts;
    uint32_t most_rounds; /* under load */
} cluster;

static void maps_it_and_predicts_unseen_traffic(void **state)
{
    const cluster *given = *state;
    for (uint64_t seed = 1; seed <= (given->hosts < 1000 ? SEEDS : 1); seed++) {
        g_autoptr(test_trial) t =
            test_trial_on(test_network_of_kind(given->kind, given->hosts, seed),
                          (np_survey_settings){.seed = seed});
        test_score score = test_trial_run(t);
        assert_mapped(t);
        assert_int_equal(score.wrong_members, 0);
        assert_near(1 + score.uplink_error, 1, 0.3);
        assert_in_range(t->network->loaded_rounds, 1, given->most_rounds);
        assert_true(np_evidence_is_conclusive(&t->snapshot->evidence));
    }
}

int main(void)
{
#define KIND(kind, hosts, most_rounds)                                                             \
    {                                                                                              \
        kind " of " #hosts, maps_it_and_predicts_unseen_traffic, .initial_state = &(cluster)       \
        {                                                                                          \
            kind, hosts, most_rounds                                                               \
        }                                                                                          \
    }
    const struct CMUnitTest tests[] = {
        KIND("roce", 128, 120),         KIND("rail-only", 64, 120), KIND("infiniband", 128, 120),
        KIND("top-of-rack", 64, 120),   KIND("cloud", 128, 120),    KIND("rates-only", 128, 240),
        KIND("deep-queues", 1024, 120), KIND("regions", 96, 120),   KIND("flat", 200, 40),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
