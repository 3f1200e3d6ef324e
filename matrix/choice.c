#include "matrix/choice.h"

#include <math.h>
#include <string.h>

typedef struct {
    np_matrix_choice choice;
    double rail; /* NaN for each pair's slowest */
} asked_samples;

const np_option_group np_choice_options = {
    "Which samples to use",
    (const np_option[]){
        {"sample-transport", NP_OPTION_TEXT, "NAME", NULL,
         "such as tcp or rdma; by default that of the newest run",
         NP_INTO(asked_samples, choice.transport)},
        {"sample-gpus", NP_OPTION_COUNT, "N", NULL,
         "those taken with this many GPUs on each host; by default the most",
         NP_INTO(asked_samples, choice.gpus)},
        {"sample-streams", NP_OPTION_COUNT, "N", NULL,
         "those taken with this many streams; by default the most",
         NP_INTO(asked_samples, choice.streams)},
        {"sample-rail", NP_OPTION_COUNT, "N", NULL,
         "one rail, counted from 0; by default each pair's slowest", NP_INTO(asked_samples, rail)},
        {0},
    },
};

char *np_choice_describe(np_matrix_choice choice)
{
    GString *words = g_string_new(choice.transport);
    if (strcmp(words->str, "unknown") == 0)
        g_string_assign(words, "transport not stated");
    if (choice.gpus > 0)
        g_string_append_printf(words, ", %u GPU%s a host", choice.gpus, choice.gpus > 1 ? "s" : "");
    if (choice.streams > 0)
        g_string_append_printf(words, ", %u stream%s", choice.streams,
                               choice.streams > 1 ? "s" : "");
    return g_string_free(words, false);
}

/* As np_matrix_choice elements, with repeats. */
static GArray *sampled_ways(const np_snapshot *snapshot, np_metric metric)
{
    GArray *ways = g_array_new(false, false, sizeof(np_matrix_choice));
    for (guint i = 0; i < snapshot->runs->len; i++) {
        const np_run *run = snapshot->runs->pdata[i];
        for (guint j = 0; j < run->series->len; j++) {
            const np_series *series = run->series->pdata[j];
            np_matrix_choice way = {run->transport, series->method.gpus, series->method.streams};
            if (series->method.metric == metric && !series->method.loaded && series->samples->len)
                g_array_append_val(ways, way);
        }
    }
    return ways;
}

GPtrArray *np_choice_list(const np_snapshot *snapshot, np_metric metric)
{
    g_autoptr(GArray) ways = sampled_ways(snapshot, metric);
    GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < ways->len; i++) {
        g_autofree char *words = np_choice_describe(g_array_index(ways, np_matrix_choice, i));
        if (!g_ptr_array_find_with_equal_func(list, words, g_str_equal, NULL))
            g_ptr_array_add(list, g_steal_pointer(&words));
    }
    return list;
}

static bool has_samples(const np_snapshot *snapshot, np_metric metric, np_matrix_choice wanted)
{
    g_autoptr(GArray) ways = sampled_ways(snapshot, metric);
    for (guint i = 0; i < ways->len; i++) {
        np_matrix_choice way = g_array_index(ways, np_matrix_choice, i);
        if ((wanted.transport == NULL || strcmp(wanted.transport, way.transport) == 0) &&
            (wanted.gpus == 0 || wanted.gpus == way.gpus) &&
            (wanted.streams == 0 || wanted.streams == way.streams))
            return true;
    }
    return false;
}

np_status np_choice_read(const np_options *options, const np_snapshot *snapshot,
                         np_matrix_choice *out, np_error *err)
{
    asked_samples asked = {0};
    np_options_bind(options, &np_choice_options, &asked);
    *out = asked.choice;
    out->one_rail = !isnan(asked.rail);
    out->rail = out->one_rail ? (uint32_t)asked.rail : 0;
    uint32_t rails = snapshot->fabric != NULL ? snapshot->fabric->rail_count : 1;
    if (out->rail >= rails)
        return np_error_set(err, NP_EINVAL, "--sample-rail: the last rail is %u", rails - 1);
    if ((out->transport == NULL && out->gpus == 0 && out->streams == 0) ||
        has_samples(snapshot, NP_BANDWIDTH, *out) || has_samples(snapshot, NP_LATENCY, *out))
        return NP_OK;
    g_autoptr(GPtrArray) list = np_choice_list(snapshot, NP_BANDWIDTH);
    g_ptr_array_add(list, NULL);
    g_autofree char *ways = g_strjoinv("; ", (char **)list->pdata);
    return np_error_set(err, NP_EINVAL, "the snapshot has no such samples; of bandwidth it has: %s",
                        *ways != '\0' ? ways : "none");
}
