#include "report/record.h"

#include "base/statistics.h"
#include <math.h>
#include <string.h>

#define MEDIAN_OF_AT_MOST 50000 /* evenly spaced values of a run */

static int compare_devices(const np_recorded_reading *a, const np_recorded_reading *b)
{
    return a->host != b->host ? (int)a->host - (int)b->host : strverscmp(a->device, b->device);
}

static int reading_order(const void *first, const void *second)
{
    const np_recorded_reading *a = first;
    const np_recorded_reading *b = second;
    return compare_devices(a, b) ?: (a->at > b->at) - (a->at < b->at);
}

GArray *np_record_readings(const np_snapshot *snapshot, const GPtrArray *runs, const char *name)
{
    GArray *found = g_array_new(false, false, sizeof(np_recorded_reading));
    for (guint i = 0; i < runs->len; i++) {
        const np_run *run = runs->pdata[i];
        g_autofree uint32_t *host = np_snapshot_map_hosts(snapshot, run);
        for (guint j = 0; j < run->readings->len; j++) {
            const np_reading *reading = &g_array_index(run->readings, np_reading, j);
            np_recorded_reading entry = {host[reading->host], reading->device ?: "", reading->at,
                                         reading->value};
            if (entry.host != NP_NONE && strcmp(reading->name, name) == 0)
                g_array_append_val(found, entry);
        }
    }
    g_array_sort(found, reading_order);
    return found;
}

guint np_record_device_end(const GArray *readings, guint first)
{
    const np_recorded_reading *all = (const np_recorded_reading *)readings->data;
    guint end = first;
    while (end < readings->len && compare_devices(&all[first], &all[end]) == 0)
        end++;
    return end;
}

guint np_record_host_start(const GArray *readings, uint32_t host)
{
    guint low = 0;
    for (guint high = readings->len; low < high;) {
        guint middle = (low + high) / 2;
        if (g_array_index(readings, np_recorded_reading, middle).host < host)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int sample_order(const void *first, const void *second)
{
    const np_recorded_sample *a = first;
    const np_recorded_sample *b = second;
    return ((int)a->from - (int)b->from) ?: ((int)a->to - (int)b->to) ?: (a->at > b->at) - (a->at < b->at);
}

static void add_series(GArray *found, const np_series *series, const uint32_t *host, int64_t at)
{
    guint count = found->len;
    g_array_set_size(found, count + series->samples->len);
    for (guint i = 0; i < series->samples->len; i++) {
        const np_sample *sample = &g_array_index(series->samples, np_sample, i);
        np_recorded_sample entry = {host[sample->from], host[sample->to], at,
                                    sample->value,      sample->flags,    series->method.streams};
        if (entry.from != NP_NONE && entry.to != NP_NONE)
            g_array_index(found, np_recorded_sample, count++) = entry;
    }
    g_array_set_size(found, count);
}

GArray *np_record_samples(const np_snapshot *snapshot, const GPtrArray *runs, np_metric metric,
                          np_matrix_choice like)
{
    GArray *found = g_array_new(false, false, sizeof(np_recorded_sample));
    for (guint i = 0; i < runs->len; i++) {
        const np_run *run = runs->pdata[i];
        if (g_strcmp0(run->transport, like.transport) != 0)
            continue;
        g_autofree uint32_t *host = np_snapshot_map_hosts(snapshot, run);
        for (guint j = 0; j < run->series->len; j++) {
            const np_series *series = run->series->pdata[j];
            if (series->method.metric == metric && !series->method.loaded &&
                series->method.gpus == like.gpus &&
                series->method.from_rail == series->method.to_rail)
                add_series(found, series, host, run->started);
        }
    }
    return found;
}

/* A full matrix has millions of samples, and comes in this order already. */
GArray *np_record_by_pair(GArray *samples)
{
    const np_recorded_sample *all = (const np_recorded_sample *)samples->data;
    guint ordered = 1;
    while (ordered < samples->len && sample_order(&all[ordered - 1], &all[ordered]) <= 0)
        ordered++;
    if (ordered < samples->len)
        g_array_sort(samples, sample_order);
    return samples;
}

static int earlier_first(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static gboolean add_figures(void *at, void *run_values, void *figures)
{
    double *values = &g_array_index((GArray *)run_values, double, 0);
    size_t count = ((GArray *)run_values)->len, taken = MIN(count, MEDIAN_OF_AT_MOST);
    np_run_figures run = {(double)*(int64_t *)at, .least = INFINITY, .most = -INFINITY};
    for (size_t i = 0; i < count; i++) {
        run.least = MIN(run.least, values[i]);
        run.most = MAX(run.most, values[i]);
    }
    for (size_t i = 0; i < taken; i++)
        values[i] = values[i * count / taken];
    run.median = np_median(values, taken);
    g_array_append_val(figures, run);
    return false;
}

GArray *np_record_by_run(const GArray *samples)
{
    g_autoptr(GTree) runs =
        g_tree_new_full(earlier_first, NULL, NULL, (GDestroyNotify)g_array_unref);
    for (guint i = 0; i < samples->len; i++) {
        np_recorded_sample *sample = &g_array_index(samples, np_recorded_sample, i);
        double value = sample->value;
        if (isnan(value))
            continue;
        GArray *values = g_tree_lookup(runs, &sample->at);
        if (values == NULL) {
            values = g_array_new(false, false, sizeof value);
            g_tree_insert(runs, &sample->at, values);
        }
        g_array_append_val(values, value);
    }
    GArray *figures = g_array_new(false, false, sizeof(np_run_figures));
    g_tree_foreach(runs, add_figures, figures);
    return figures;
}
