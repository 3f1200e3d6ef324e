#include "ops/library/library.h"
#include "ops/reserve.h"
#include "placer/launch.h"
#include <math.h>

struct np_ranking {
    np_network *network;
    GArray *hosts; /* the snapshot's uint32_t */
    uint32_t ranks_per_host;
    double step_seconds;

    /* Either a job, whose JSON is made only if it is asked for, or else JSON. */
    np_placed_job *placed;
    np_options *options;
    cJSON *json;
};

np_ranking *np_ranking_of_job(np_placed_job *placed, np_options *options)
{
    const np_placement *placement = placed->placement;
    np_ranking *ranking = g_new(np_ranking, 1);
    *ranking = (np_ranking){
        .network = np_network_ref(placement->network),
        .hosts = g_array_new(false, false, sizeof(uint32_t)),
        .ranks_per_host = placement->gpus_per_host,
        .step_seconds = placement->torus != NULL ? NAN : placement->price.seconds,
        .placed = placed,
        .options = options,
    };
    g_array_append_vals(ranking->hosts, placement->hosts, placement->host_count);
    return ranking;
}

np_status np_ranking_of_json(cJSON *json, np_network *network, np_ranking **out, np_error *err)
{
    g_autoptr(cJSON) owned = json;
    GArray *hosts = NULL;
    NP_TRY(np_record_hosts(json, np_network_snapshot(network), &hosts, err));
    *out = g_new(np_ranking, 1);
    **out = (np_ranking){
        .network = np_network_ref(network),
        .hosts = hosts,
        .ranks_per_host = (uint32_t)np_json_number(json, "gpus_per_node", 1),
        .step_seconds =
            np_json_get(json, "torus") != NULL ? NAN : np_json_number(json, "step_seconds", NAN),
        .json = g_steal_pointer(&owned),
    };
    return NP_OK;
}

void np_ranking_free(np_ranking *ranking)
{
    if (ranking == NULL)
        return;
    np_placed_job_free(ranking->placed);
    np_options_free(ranking->options);
    cJSON_Delete(ranking->json);
    g_array_unref(ranking->hosts);
    np_network_unref(ranking->network);
    g_free(ranking);
}

int64_t np_ranking_id(const np_ranking *ranking)
{
    return (int64_t)np_json_number(ranking->json, "id", 0);
}

size_t np_ranking_host_count(const np_ranking *ranking)
{
    return ranking->hosts->len;
}

size_t np_ranking_ranks_per_host(const np_ranking *ranking)
{
    return ranking->ranks_per_host;
}

const char *np_ranking_host_name(const np_ranking *ranking, size_t position)
{
    if (position >= ranking->hosts->len)
        return NULL;
    uint32_t host = g_array_index(ranking->hosts, uint32_t, position);
    return np_snapshot_host(np_network_snapshot(ranking->network), host)->name;
}

double np_ranking_step_seconds(const np_ranking *ranking)
{
    return ranking->step_seconds;
}

char *np_ranking_json(const np_ranking *ranking)
{
    NP_IN_C_LOCALE;
    g_autoptr(cJSON) made = ranking->placed != NULL ? np_placed_job_to_json(ranking->placed) : NULL;
    return np_json_print(made != NULL ? made : ranking->json, true);
}

np_status np_ranking_launch_file(const np_ranking *ranking, const char *options, char **result,
                                 np_error *err)
{
    NP_IN_C_LOCALE;
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_roster) roster = NULL;
    NP_TRY(np_library_options(np_launch_file_groups, options, &read, err));
    NP_TRY(np_roster_new(np_network_snapshot(ranking->network),
                         (const uint32_t *)(void *)ranking->hosts->data, ranking->hosts->len,
                         ranking->ranks_per_host, read, NULL, &roster, err));
    *result = np_launch_file(roster, np_options_text(read, "format"));
    return NP_OK;
}
