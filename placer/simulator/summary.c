#include "placer/simulator/summary.h"

#include "base/statistics.h"
#include <math.h>

const char *const np_figure_names[] = {
    "placed",           "utilisation",    "occupancy",        "wait_p50_s",
    "wait_p90_s",       "wait_p99_s",     "completion_p50_s", "completion_p90_s",
    "completion_p99_s", "slowdown",       "leaving_rack",     "open",
    "scattered",        "decision_p50_s", "decision_p99_s",   "decisions_total_s",
};

static double overlap(const np_outcome *outcome, double from, double to)
{
    return MAX(0, MIN(outcome->end, to) - MAX(outcome->start, from));
}

/* The drain after the last start says more about one long job than about a policy, so it is left
 * out, unless everything starts at once. */
static double measured_span(const GArray *jobs, const np_outcome *outcomes)
{
    double last_start = g_array_index(jobs, np_workload_job, jobs->len - 1).arrival;
    double last_end = 0;
    for (guint i = 0; i < jobs->len; i++) {
        last_start = fmax(last_start, outcomes[i].start);
        last_end = fmax(last_end, outcomes[i].end);
    }
    return last_start > 0 ? last_start : last_end;
}

static void summarise_use(const GArray *jobs, const np_outcome *outcomes, uint32_t nodes,
                          np_summary *summary)
{
    double span = measured_span(jobs, outcomes);
    double slice = span / NP_CURVE_POINTS;
    for (guint i = 0; i < jobs->len; i++) {
        const np_workload_job *job = &g_array_index(jobs, np_workload_job, i);
        const np_outcome *outcome = &outcomes[i];
        if (!(outcome->end > outcome->start))
            continue;
        double share = (double)job->nodes / nodes;
        double inverse_rate = job->duration / (outcome->end - outcome->start);
        summary->figures[NP_OCCUPANCY] += share * overlap(outcome, 0, span) / span;
        summary->figures[NP_UTILISATION] += share * inverse_rate * overlap(outcome, 0, span) / span;
        for (int point = (int)(outcome->start / slice);
             point < NP_CURVE_POINTS && point * slice < outcome->end; point++)
            summary->utilisation[point] +=
                share * inverse_rate * overlap(outcome, point * slice, (point + 1) * slice) / slice;
    }
    for (int point = 0; point < NP_CURVE_POINTS; point++)
        summary->time[point] = (point + 0.5) * slice;
}

static void fill_percentiles(double *values, size_t count, double *curve, double *figures)
{
    np_sort(values, count);
    for (int point = 0; point < NP_CURVE_POINTS; point++)
        curve[point] = np_quantile_of_sorted(values, count, point / 100.0);
    figures[0] = curve[50];
    figures[1] = curve[90];
    figures[2] = curve[99];
}

static void summarise_jobs(const GArray *jobs, const np_outcome *outcomes, np_summary *summary)
{
    g_autofree double *waits = g_new(double, jobs->len);
    g_autofree double *completions = g_new(double, jobs->len);
    double *figures = summary->figures;
    size_t placed = 0;
    double work = 0;
    double bytes = 0;
    for (guint i = 0; i < jobs->len; i++) {
        const np_workload_job *job = &g_array_index(jobs, np_workload_job, i);
        const np_outcome *outcome = &outcomes[i];
        if (isnan(outcome->start))
            continue;
        waits[placed] = outcome->start - job->arrival;
        completions[placed++] = outcome->end - job->arrival;
        work += job->duration * job->nodes;
        bytes += job->duration * outcome->bytes;
        figures[NP_SLOWDOWN] += (outcome->end - outcome->start) * job->nodes;
        figures[NP_LEAVING_RACK] += job->duration * outcome->bytes_leaving_rack;
        figures[NP_OPEN_SHARE] += outcome->open;
        figures[NP_SCATTERED_SHARE] += outcome->scattered;
    }
    figures[NP_PLACED] = (double)placed / jobs->len;
    figures[NP_SLOWDOWN] /= work;
    figures[NP_LEAVING_RACK] /= bytes;
    figures[NP_OPEN_SHARE] /= (double)placed;
    figures[NP_SCATTERED_SHARE] /= (double)placed;
    fill_percentiles(waits, placed, summary->wait, &figures[NP_WAIT_P50]);
    fill_percentiles(completions, placed, summary->completion, &figures[NP_COMPLETION_P50]);
}

void np_summarise(const GArray *jobs, const np_outcome *outcomes, uint32_t nodes,
                  GArray *decision_seconds, np_summary *summary)
{
    *summary = (np_summary){0};
    summarise_use(jobs, outcomes, nodes, summary);
    summarise_jobs(jobs, outcomes, summary);
    double *seconds = &g_array_index(decision_seconds, double, 0);
    summary->figures[NP_DECISION_P50] = np_median(seconds, decision_seconds->len);
    summary->figures[NP_DECISION_P99] = np_quantile_of_sorted(seconds, decision_seconds->len, 0.99);
    for (guint i = 0; i < decision_seconds->len; i++)
        summary->figures[NP_DECISIONS_TOTAL] += seconds[i];
}

void np_summary_mean(const np_summary *summaries, uint32_t count, np_summary *mean)
{
    *mean = (np_summary){0};
    for (const np_summary *one = summaries; one < summaries + count; one++) {
        for (int figure = 0; figure < NP_FIGURE_COUNT; figure++)
            mean->figures[figure] += one->figures[figure] / count;
        for (int point = 0; point < NP_CURVE_POINTS; point++) {
            mean->wait[point] += one->wait[point] / count;
            mean->completion[point] += one->completion[point] / count;
            mean->time[point] += one->time[point] / count;
            mean->utilisation[point] += one->utilisation[point] / count;
        }
    }
}
