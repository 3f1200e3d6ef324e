#include "report/trend.h"

#include "report/plot.h"
#include "report/record.h"
#include <math.h>

static bool draw_metric(GString *out, const np_case *facts, np_metric metric)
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
        return false;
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
    bool bandwidth = metric == NP_BANDWIDTH;
    np_plot_draw(out, &(np_plot){bandwidth ? "Bandwidth in each run" : "Round trips in each run",
                                 NULL, bandwidth ? "Gbit/s" : "us", lines, G_N_ELEMENTS(lines),
                                 .x_is_date = true});
    return true;
}

bool np_trend_draw(GString *out, const np_case *facts)
{
    bool drawn = draw_metric(out, facts, NP_BANDWIDTH);
    return draw_metric(out, facts, NP_LATENCY) || drawn;
}
