#include "placer/simulator/workload.h"

#include "base/random.h"
#include "base/units.h"
#include <math.h>

#define DRAWN_JOBS 10000
#define DRAWN_LOAD 0.8
#define SIZE_STEP 4 /* accelerators come four or more to a board */
#define MEAN_SIZE_SHARE 16
#define DURATION_SIGMA 1.8 /* as between the median and p90 of Microsoft's Philly trace */
#define LONGEST_DURATION_MEDIANS 500
#define MOST_STAGES 16
#define MOST_STRETCH 1e9

static double draw_exponential(np_random *random)
{
    return -log1p(-np_random_unit(random));
}

static double draw_duration(np_random *random, double median)
{
    double radius = sqrt(2 * draw_exponential(random));
    double normal = radius * cos(2 * G_PI * np_random_unit(random));
    return median * MIN(exp(DURATION_SIGMA * normal), LONGEST_DURATION_MEDIANS);
}

static double mean_size(const np_workload *workload, uint32_t nodes)
{
    return isnan(workload->mean_nodes) ? (double)nodes / MEAN_SIZE_SHARE : workload->mean_nodes;
}

/* Exponential, cut off at the cluster's size. */
static uint32_t draw_size(np_random *random, double mean, uint32_t nodes)
{
    double size = -mean * log1p(np_random_unit(random) * expm1(-(double)nodes / mean));
    return MIN(((uint32_t)size / SIZE_STEP + 1) * SIZE_STEP, nodes);
}

/* Evenly among the ordered ways to write the size with `axes` factors above 1. */
static bool draw_factors(np_random *random, uint32_t axes, np_workload_job *job)
{
    uint32_t seen = 0;
    for (uint32_t a = 2; a <= job->nodes; a++) {
        uint32_t rest = job->nodes / a;
        for (uint32_t b = 1; a * rest == job->nodes && b <= rest; b++) {
            uint32_t c = rest / b;
            bool fits = b * c == rest && (b > 1) == (axes > 1) && (c > 1) == (axes > 2);
            if (fits && np_random_below(random, ++seen) == 0) {
                job->shape[0] = a;
                job->shape[1] = b;
                job->shape[2] = c;
            }
        }
    }
    return seen > 0;
}

static void draw_shape(np_random *random, np_workload_job *job)
{
    job->shape[0] = job->shape[1] = job->shape[2] = 1;
    uint32_t axes = 1 + np_random_below(random, 3);
    while (axes > 0 && !draw_factors(random, axes, job))
        axes--;
}

/* Evenly among the depths that leave at least two replicas. */
static uint32_t draw_stages(np_random *random, uint32_t nodes)
{
    uint32_t stages = 1;
    uint32_t seen = 0;
    for (uint32_t depth = 2; depth <= MOST_STAGES && 2 * depth <= nodes; depth++)
        if (nodes % depth == 0 && np_random_below(random, ++seen) == 0)
            stages = depth;
    return stages;
}

/* With the arrivals `stretch` times as far apart. What would run on after the last arrival does
 * not count, or a few long jobs would make a short, idle stretch of a trace look busy. */
static double load_at(const GArray *jobs, uint32_t nodes, double stretch)
{
    const np_workload_job *job = &g_array_index(jobs, np_workload_job, 0);
    double span = job[jobs->len - 1].arrival;
    double work = 0;
    for (guint i = 0; i < jobs->len; i++)
        if (job[i].nodes <= nodes)
            work += fmin(job[i].duration / stretch, span - job[i].arrival) * job[i].nodes;
    return work / nodes / span;
}

double np_workload_load(const GArray *jobs, uint32_t nodes)
{
    return load_at(jobs, nodes, 1);
}

static bool draws_sizes(const np_workload *workload, const GArray *trace)
{
    return trace == NULL || workload->draw_sizes;
}

static uint32_t job_count(const np_workload *workload, const GArray *trace)
{
    uint32_t asked = workload->jobs;
    if (trace == NULL)
        return asked > 0 ? asked : DRAWN_JOBS;
    return asked > 0 ? MIN(asked, trace->len) : trace->len;
}

/* Jobs too few or too small to offer that load end up arriving all but at once. */
static void stretch_arrivals(GArray *jobs, uint32_t nodes, double load)
{
    double low = 1 / MOST_STRETCH;
    double high = MOST_STRETCH;
    for (int round = 0; round < 40; round++) {
        double middle = sqrt(low * high);
        *(load_at(jobs, nodes, middle) > load ? &low : &high) = middle;
    }
    for (guint i = 0; i < jobs->len; i++)
        g_array_index(jobs, np_workload_job, i).arrival *= high;
}

GArray *np_workload_new(const np_workload *workload, const GArray *trace, uint32_t nodes,
                        uint64_t seed)
{
    GArray *jobs = g_array_new(false, false, sizeof(np_workload_job));
    np_random random = np_random_seeded(seed, 0);
    double mean = mean_size(workload, nodes);
    bool draws = draws_sizes(workload, trace);
    double arrival = 0;
    for (uint32_t i = 0, count = job_count(workload, trace); i < count; i++) {
        np_workload_job job = {arrival, draw_duration(&random, workload->median_s)};
        arrival += draw_exponential(&random);
        if (trace != NULL)
            job = g_array_index(trace, np_workload_job, i);
        if (draws)
            job.nodes = draw_size(&random, mean, nodes);
        if (draws || job.shape[0] == 0)
            draw_shape(&random, &job);
        job.stages = draw_stages(&random, job.nodes);
        g_array_append_val(jobs, job);
    }
    if (!isnan(workload->load))
        stretch_arrivals(jobs, nodes, workload->load);
    else if (draws)
        stretch_arrivals(jobs, nodes, DRAWN_LOAD);
    return jobs;
}

char *np_workload_describe(const np_workload *workload, const GArray *trace, uint32_t nodes)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%u jobs; ", job_count(workload, trace));
    if (trace != NULL)
        g_string_append(text, "arrivals and durations from the trace; ");
    else
        g_string_append_printf(text,
                               "Poisson arrivals; log-normal durations (median %s, sigma %.1f); ",
                               np_quantity(workload->median_s, NP_DURATION).text, DURATION_SIGMA);
    if (draws_sizes(workload, trace))
        g_string_append_printf(text, "exponential sizes (mean %.0f nodes, in steps of %d)",
                               mean_size(workload, nodes), SIZE_STEP);
    else
        g_string_append(text, "sizes from the trace, in whole nodes");
    return g_string_free(text, false);
}
