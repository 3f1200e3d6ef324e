#include "report/trend.h"

#include "report/plot.h"
#include "report/record.h"
#include <math.h>

static void draw_both(GString *out, GString *narrow, np_plot plot)
{
    np_plot_draw(out, &plot);
    plot.narrow = true;
    np_plot_draw(narrow, &plot);
}

static void draw_links(GString *out, GString *narrow, const np_fault_log *log)
{
    size_t count = log->moments->len;
    g_autofree double *times = g_new(double, count);
    for (size_t i = 0; i < count; i++)
        times[i] = (double)g_array_index(log->moments, np_moment, i).created;
    np_trend_line **all = (np_trend_line **)log->lines->pdata;
    g_autofree np_plot_line *lines = g_new(np_plot_line, log->lines->len + 1);
    for (guint i = 0, first = 0; count > 1 && i < log->lines->len; i++) {
        const np_trend_line *line = all[i];
        lines[i] = (np_plot_line){line->name, times, (const double *)line->values->data, count};
        if (i + 1 < log->lines->len && g_str_equal(all[i + 1]->chart, line->chart))
            continue;
        if (!line->of_pairs)
            draw_both(out, narrow,
                      (np_plot){line->chart, .lines = &lines[first], i + 1 - first,
                                .x_is_date = true, .y_metric = &line->metric});
        first = i + 1;
    }
}

static void draw_pairs(GString *out, GString *narrow, const np_case *facts, np_metric metric)
{
    np_matrix_choice chosen = np_matrix_chosen(facts->matrix, metric);
    g_autoptr(GArray) samples =
        np_record_samples(np_matrix_snapshot(facts->matrix), facts->runs, metric, chosen);
    for (guint i = 0; i < samples->len; i++)
        if (g_array_index(samples, np_recorded_sample, i).streams != chosen.streams)
            g_array_index(samples, np_recorded_sample, i).value = NAN;
    g_autoptr(GArray) figures = np_record_by_run(samples);
    size_t runs = figures->len;
    if (runs < 2)
        return;
    g_autofree double *times = g_new(double, 3 * runs);
    double *medians = times + runs, *worsts = medians + runs;
    for (size_t i = 0; i < runs; i++) {
        np_run_figures run = g_array_index(figures, np_run_figures, i);
        times[i] = run.at;
        medians[i] = run.median;
        worsts[i] = metric == NP_BANDWIDTH ? run.least : run.most;
    }
    np_plot_line lines[] = {{"the median pair", times, medians, runs},
                            {"the worst pair", times, worsts, runs}};
    draw_both(
        out, narrow,
        (np_plot){metric == NP_BANDWIDTH ? "Bandwidth in each run" : "Round trips in each run",
                  .lines = lines, G_N_ELEMENTS(lines), .x_is_date = true, .y_metric = &metric});
}

void np_trend_draw(GString *out, GString *narrow, const np_case *facts, const np_fault_log *log)
{
    draw_links(out, narrow, log);
    draw_pairs(out, narrow, facts, NP_BANDWIDTH);
    draw_pairs(out, narrow, facts, NP_LATENCY);
}
