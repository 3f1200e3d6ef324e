/* Probes a simulated cluster, and prints the cost and the errors as JSON. With a store, it saves
 * the true wiring as cluster "true", and what was found as "found". bench/probe.py runs it. */
#include "base/json.h"
#include "prober/plan/survey.h"
#include "sql/store.h"
#include "tests/support/kinds.h"
#include "tests/support/score.h"
#include <stdio.h>
#include <sys/resource.h>

static void print_figures(const test_network *network, const np_snapshot *found)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    test_score score = test_score_probe(network->clos, found);
    const struct {
        const char *key;
        double value;
    } figures[] = {
        {"rails", network->clos->rails},
        {"rounds", network->loaded_rounds},
        {"pings", (double)network->pings},
        {"paper_seconds", network->seconds},
        {"seconds", (double)usage.ru_utime.tv_sec + (double)usage.ru_utime.tv_usec * 1e-6},
        {"megabytes", (double)usage.ru_maxrss / 1024},
        {"groups", score.groups},
        {"missed", score.missed},
        {"invented", score.invented},
        {"measured", score.measured},
        {"wrong_members", score.wrong_members},
        {"no_members", score.no_members},
        {"uplink_error", score.uplink_error},
        {"port_error", score.port_error},
        {"blamed", score.blamed},
        {"overlooked", score.overlooked},
    };
    g_autoptr(cJSON) json = cJSON_CreateObject();
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        cJSON_AddNumberToObject(json, figures[i].key, figures[i].value);
    cJSON_AddItemToObject(json, "evidence", np_evidence_to_json(&found->evidence));
    g_autofree char *text = np_json_print(json, false);
    puts(text);
}

static np_status save(const char *db, const test_clos *clos, np_snapshot *found, np_error *err)
{
    g_autoptr(np_snapshot) truth = test_bare_hosts(clos->hosts);
    np_snapshot_set_fabric(truth, test_clos_declared(clos));
    for (uint32_t port = 0; port < clos->ports; port++)
        if (clos->nodes[port].dead)
            np_host_set_health(np_snapshot_host(truth, port / clos->rails), NP_UNHEALTHY,
                               "a port is dead");
    g_autoptr(np_store) store = NULL;
    NP_TRY(np_store_open(db, &store, err));
    NP_TRY(np_store_save(store, "true", truth, false, err));
    return np_store_save(store, "found", found, false, err);
}

static np_status run(char **argv, np_error *err)
{
    uint32_t hosts = (uint32_t)g_ascii_strtoull(argv[2], NULL, 10);
    uint64_t seed = g_ascii_strtoull(argv[3], NULL, 10);
    g_autoptr(test_network) network = hosts > 0 ? test_network_of_kind(argv[1], hosts, seed) : NULL;
    if (network == NULL)
        return np_error_set(err, NP_EINVAL, "tests/support/kinds.c has no %s of %u hosts", argv[1],
                            hosts);
    g_autoptr(np_snapshot) found = test_bare_hosts(hosts);
    g_autoptr(np_survey) survey =
        np_survey_new(&network->engine, &(np_survey_settings){.seed = seed}, NULL);
    NP_TRY(np_survey_run(survey, err));
    np_survey_report(survey, found);
    print_figures(network, found);
    return argv[4] != NULL ? save(argv[4], network->clos, found, err) : NP_OK;
}

int main(int argc, char **argv)
{
    np_error err = {.message = "usage: simulated_probe KIND HOSTS SEED [DB]"};
    if ((argc == 4 || argc == 5) && run(argv, &err) == NP_OK)
        return 0;
    fprintf(stderr, "simulated_probe: %s\n", err.message);
    return 1;
}
