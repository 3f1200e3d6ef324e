#include "ops/verify/collectives.h"

#include "base/units.h"

enum { SIZE_FACTOR = 4 };

typedef struct {
    const char *collectives;
    double min_bytes;
    double max_bytes;
    uint32_t warm_ups;
    uint32_t iterations;
} collectives_settings;

const np_option_group np_collectives_options = {
    "A sweep of collectives, on the chosen order",
    (const np_option[]){
        {"collectives", NP_OPTION_TEXT, "NAME,...", NULL,
         "all, or some of all-reduce, all-gather, reduce-scatter, all-to-all and send-receive",
         NP_INTO(collectives_settings, collectives)},
        {"min-bytes", NP_OPTION_BYTES, "SIZE", "1KiB", "the first size; each next is 4 times that",
         NP_INTO(collectives_settings, min_bytes)},
        {"max-bytes", NP_OPTION_BYTES, "SIZE", "1GiB",
         "the last, unless --step-limit ends it sooner", NP_INTO(collectives_settings, max_bytes)},
        {"warm-ups", NP_OPTION_COUNT, "N", "5", "untimed runs of each size",
         NP_INTO(collectives_settings, warm_ups)},
        {"iterations", NP_OPTION_COUNT, "N", "20", "timed runs of each size",
         NP_INTO(collectives_settings, iterations)},
        {0},
    },
};

static np_status read_kinds(const char *list, bool *wanted, np_error *err)
{
    g_auto(GStrv) names = g_strsplit(list ?: "", ",", -1);
    for (char **name = names; *name != NULL; name++) {
        bool known = false;
        for (int kind = 0; kind < NP_COLLECTIVE_KINDS; kind++)
            if (g_ascii_strcasecmp(g_strstrip(*name), "all") == 0 ||
                g_ascii_strcasecmp(*name, np_collective_kind_names[kind]) == 0)
                known = wanted[kind] = true;
        if (!known)
            return np_error_set(err, NP_EINVAL, "--collectives: \"%.40s\" is unknown; give %s",
                                *name, np_collectives_options.options->help);
    }
    return NP_OK;
}

np_status np_collectives_plan(const np_options *options, GArray **out, np_error *err)
{
    collectives_settings asked;
    np_options_bind(options, &np_collectives_options, &asked);
    bool wanted[NP_COLLECTIVE_KINDS] = {0};
    NP_TRY(read_kinds(asked.collectives, wanted, err));
    uint64_t least = (uint64_t)asked.min_bytes;
    uint64_t most = (uint64_t)asked.max_bytes;
    np_collective_trial trial = {.warm_ups = asked.warm_ups, .iterations = asked.iterations};
    if (least < 1 || least > most || most > NP_MAX_COLLECTIVE_BYTES)
        return np_error_set(err, NP_EINVAL,
                            "--min-bytes and --max-bytes rise from 1 B to at most %s",
                            np_quantity(NP_MAX_COLLECTIVE_BYTES, NP_BYTES).text);
    if (trial.iterations < 1 ||
        MAX(trial.iterations, trial.warm_ups) > NP_MAX_COLLECTIVE_ITERATIONS)
        return np_error_set(err, NP_EINVAL,
                            "--iterations is at least 1, and like --warm-ups at most %d",
                            NP_MAX_COLLECTIVE_ITERATIONS);
    *out = g_array_new(false, false, sizeof trial);
    for (trial.kind = 0; trial.kind < NP_COLLECTIVE_KINDS; trial.kind++)
        for (trial.bytes = least; wanted[trial.kind] && trial.bytes <= most;
             trial.bytes *= SIZE_FACTOR)
            g_array_append_val(*out, trial);
    return NP_OK;
}

/* A size that takes this many times --step-limit has stalled. The spare time is for connecting, and
 * for making and checking the values. */
enum { PATIENCE = 10, SPARE_SECONDS = 60 };

np_status np_collectives_run(GArray *trials, np_engine *engine, const uint32_t *hosts,
                             uint32_t host_count, double limit_s, np_progress *progress,
                             np_error *err)
{
    np_collective_trial *all = (np_collective_trial *)trials->data;
    guint done = 0;
    np_collective_kind ended = NP_COLLECTIVE_KINDS;
    for (guint i = 0; i < trials->len; i++) {
        np_collective_trial trial = all[i];
        const char *name = np_collective_kind_names[trial.kind];
        if (trial.kind == ended)
            continue;
        np_progress_step(progress, name, (double)i / trials->len);
        trial.hosts = hosts;
        trial.host_count = host_count;
        trial.max_seconds = SPARE_SECONDS + PATIENCE * limit_s;
        NP_TRY(np_agents_collective(engine, &trial, err));
        trial.hosts = NULL;
        all[done++] = trial;
        double next_s = SIZE_FACTOR * trial.mean_us / 1e6 * (trial.warm_ups + trial.iterations);
        if (next_s > limit_s && i + 1 < trials->len && all[i + 1].kind == trial.kind) {
            ended = trial.kind;
            np_progress_note(progress, "%s stops at %s: a larger size could pass --step-limit.",
                             name, np_quantity((double)trial.bytes, NP_BYTES).text);
        }
    }
    g_array_set_size(trials, done);
    np_progress_step(progress, "collectives", 1);
    return NP_OK;
}

np_status np_collectives_check_values(const cJSON *rows, np_error *err)
{
    const cJSON *row;
    cJSON_ArrayForEach (row, rows)
        if (np_json_number(row, "wrong_values", 0) > 0)
            return np_error_set(err, NP_EFAILED, "%.0f values arrived wrong in the %s of %s",
                                np_json_number(row, "wrong_values", 0),
                                np_json_text(row, "collective"),
                                np_quantity(np_json_number(row, "bytes", 0), NP_BYTES).text);
    return NP_OK;
}

cJSON *np_collectives_to_json(const GArray *trials)
{
    cJSON *rows = cJSON_CreateArray();
    for (guint i = 0; i < trials->len; i++) {
        const np_collective_trial *trial = &g_array_index(trials, np_collective_trial, i);
        cJSON *row = np_json_append_object(rows);
        np_json_add_text(row, "collective", np_collective_kind_names[trial->kind]);
        cJSON_AddNumberToObject(row, "ranks", trial->ranks);
        cJSON_AddNumberToObject(row, "bytes", (double)trial->bytes);
        cJSON_AddNumberToObject(row, "mean_us", trial->mean_us);
        cJSON_AddNumberToObject(row, "p50_us", trial->p50_us);
        cJSON_AddNumberToObject(row, "p95_us", trial->p95_us);
        cJSON_AddNumberToObject(row, "p99_us", trial->p99_us);
        cJSON_AddNumberToObject(row, "algorithm_gbit", trial->algorithm_gbit);
        cJSON_AddNumberToObject(row, "bus_gbit", trial->bus_gbit);
        cJSON_AddNumberToObject(row, "wrong_values", (double)trial->wrong_values);
    }
    return rows;
}
