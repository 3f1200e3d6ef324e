#include "library/library.h"
#include <math.h>

struct np_ranking {
    np_placed_job *placed;
    np_ranks ranks;
};

np_ranking *np_ranking_new(np_placed_job *placed, np_ranks ranks)
{
    return g_memdup2(&(np_ranking){placed, ranks}, sizeof(np_ranking));
}

void np_ranking_free(np_ranking *ranking)
{
    if (ranking == NULL)
        return;
    np_placed_job_free(ranking->placed);
    np_ranks_clear(&ranking->ranks);
    g_free(ranking);
}

int64_t np_ranking_id(const np_ranking *ranking)
{
    return ranking->placed->record != NULL ? ranking->placed->record->id : 0;
}

size_t np_ranking_host_count(const np_ranking *ranking)
{
    return ranking->ranks.hosts->len;
}

size_t np_ranking_ranks_per_host(const np_ranking *ranking)
{
    return ranking->ranks.gpus_per_host;
}

const char *np_ranking_host_name(const np_ranking *ranking, size_t position)
{
    const np_ranks *ranks = &ranking->ranks;
    if (position >= ranks->hosts->len)
        return NULL;
    return np_snapshot_host(ranks->snapshot, g_array_index(ranks->hosts, uint32_t, position))->name;
}

double np_ranking_step_seconds(const np_ranking *ranking)
{
    const np_placement *placement = ranking->placed->placement;
    if (placement != NULL)
        return placement->torus != NULL ? NAN : placement->price.seconds;
    const cJSON *answer = ranking->placed->record->answer;
    return np_json_get(answer, "torus") != NULL ? NAN : np_json_number(answer, "step_seconds", NAN);
}

char *np_ranking_json(const np_ranking *ranking)
{
    NP_IN_C_LOCALE;
    g_autoptr(cJSON) json = np_placed_job_to_json(ranking->placed);
    return np_json_print(json, true);
}

np_status np_ranking_launch_file(const np_ranking *ranking, const char *options, char **result,
                                 np_error *err)
{
    NP_IN_C_LOCALE;
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_roster) roster = NULL;
    NP_TRY(np_library_options(NULL, np_launch_file_groups, options, &read, err));
    NP_TRY(np_ranks_roster(&ranking->ranks, read, NULL, &roster, err));
    *result = np_launch_file(roster, np_options_text(read, "format"));
    return NP_OK;
}
