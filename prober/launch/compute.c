#include "prober/launch/compute.h"

#include "base/units.h"
#include "prober/launch/cluster.h"
#include "prober/launch/exec.h"
#include <math.h>

#define GLANCE_SECONDS 0.1

static void result_clear(void *result)
{
    g_free(((np_compute_result *)result)->failure);
}

static double number_of(const np_message *answer, uint32_t gpu, const char *name)
{
    double value = g_ascii_strtod(np_rail_fact(answer, gpu, name) ?: "nan", NULL);
    return isfinite(value) && value >= 0 ? value : NAN;
}

/* `trouble` is the whole host's, and may be NULL. */
static void take_results(const np_cluster *cluster, uint32_t host, const char *trouble,
                         GArray *results)
{
    const np_agent *agent = &cluster->fleet->agents[host];
    for (uint32_t gpu = 0; gpu < np_snapshot_host(cluster->snapshot, host)->gpu_count; gpu++) {
        np_compute_result result = {host,
                                    gpu,
                                    number_of(&agent->answer, gpu, "teraflops"),
                                    number_of(&agent->answer, gpu, "wrong-values"),
                                    .loaded = np_rail_fact(&agent->answer, gpu, "loaded") != NULL,
                                    .lost = agent->lost != NULL};
        const char *failure = agent->lost ?: trouble ?: agent->answer.text;
        failure = failure ?: np_rail_fact(&agent->answer, gpu, "compute-failure");
        if (isnan(result.teraflops))
            result.failure = np_printable(failure ?: "its netplace-nccl is too old", false);
        g_array_append_val(results, result);
    }
}

static np_status run_test(np_cluster *cluster, double seconds, np_run *under_load, GArray *results,
                          np_error *err)
{
    np_fleet *fleet = cluster->fleet;
    g_autoptr(GArray) living = np_fleet_living(fleet);
    for (guint i = living->len; i-- > 0;)
        if (np_snapshot_host(cluster->snapshot, g_array_index(living, uint32_t, i))->gpu_count == 0)
            g_array_remove_index(living, i);
    const uint32_t *hosts = (const uint32_t *)living->data;
    NP_TRY(np_cluster_ship_engine(cluster, living, err));
    g_autoptr(GPtrArray) troubles = g_ptr_array_new_with_free_func(g_free);
    bool any_loaded = false;
    for (guint i = 0; i < living->len; i++) {
        g_ptr_array_add(troubles, np_cluster_why_not_started(cluster, hosts[i]));
        any_loaded |= np_message_fact(&fleet->agents[hosts[i]].answer, "", "loaded") != NULL;
    }
    for (double end = np_clock() + seconds;
         any_loaded && np_clock() < end && !np_progress_cancelled(fleet->progress);) {
        np_progress_step(fleet->progress, "loading the GPUs", 1 - (end - np_clock()) / seconds);
        np_fleet_pump(fleet, GLANCE_SECONDS);
    }
    NP_TRY(np_agents_inspect(&cluster->engine, true, under_load, err));
    for (guint i = 0; i < living->len; i++)
        np_fleet_send(fleet, hosts[i], &(np_message){NP_MSG_DESCRIBE_ENGINE});
    NP_TRY(np_fleet_gather(fleet, err));
    for (guint i = 0; i < living->len; i++)
        take_results(cluster, hosts[i], troubles->pdata[i], results);
    return NP_OK;
}

np_status np_agents_compute(np_engine *engine, double seconds, np_run *under_load, GArray **out,
                            np_error *err)
{
    *out = g_array_new(false, false, sizeof(np_compute_result));
    g_array_set_clear_func(*out, result_clear);
    if (np_engine_is_exec(engine))
        return NP_OK;
    np_cluster *cluster = (np_cluster *)engine;
    np_library library = cluster->library;
    cluster->library = NP_NCCL;
    cluster->computing = cluster->fleet->keeps_failures = true;
    np_status status = run_test(cluster, seconds, under_load, *out, err);
    cluster->computing = cluster->fleet->keeps_failures = false;
    cluster->library = library;
    if (library != NP_TCP && cluster->library_failure == NULL)
        cluster->library_failure = g_strdup("it made way for a compute test");
    return status;
}
