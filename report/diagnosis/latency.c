/* Congestion makes latency come and go, with load and the time of day. A detour keeps it high. */
#include "base/statistics.h"
#include "base/units.h"
#include "matrix/readings.h"
#include "report/diagnosis/layers.h"
#include "report/record.h"
#include <math.h>

#define RAISED 2.0  /* times a pair's least latency, or its peers' */
#define STEADY 1.3  /* the most, over the least */
#define FOLLOWS 0.6 /* a correlation */
enum { RUNS_FOR_CONGESTION = 6, RUNS_FOR_DETOUR = 3, HOURS_A_BAND = 4, BANDS = 24 / HOURS_A_BAND };

static const np_finding_kind congestion = {
    NP_LAYER_NETWORK, NP_PROBLEM, "congestion",
    "Other traffic shares these paths: run at another time, or place the job away from it."};
static const np_finding_kind detour = {
    NP_LAYER_NETWORK, NP_PROBLEM, "detour",
    "The route is long, not full: compare traceroute with a good pair's."};
static const np_finding_kind no_history = {NP_LAYER_NETWORK, NP_NO_DATA, "no-latency-history",
                                           "Run netplace check from cron."};

/* The bytes a second that a host sent in the interval that ends nearest a time. */
static double load_near(const GArray *sent, uint32_t host, double at)
{
    double load = NAN;
    guint stop = np_record_host_start(sent, host + 1);
    for (guint first = np_record_host_start(sent, host), end = 0; first < stop; first = end) {
        end = np_record_device_end(sent, first);
        const np_recorded_reading *counter = &g_array_index(sent, np_recorded_reading, first);
        if (end - first < 2)
            continue;
        const np_recorded_reading *last = counter + (end - first) - 1;
        for (counter++; counter < last && fabs(counter[1].at - at) < fabs(counter->at - at);)
            counter++;
        load = fmax(load, (counter->value - counter[-1].value) /
                              fmax(counter->at - counter[-1].at, 1e-3));
    }
    return load;
}

static void describe_load(GString *text, const GArray *points, const GArray *sent, uint32_t host)
{
    double n = points->len;
    double x = 0, y = 0, xx = 0, yy = 0, xy = 0;
    for (guint i = 0; i < points->len; i++) {
        const np_run_figures *run = &g_array_index(points, np_run_figures, i);
        double load = load_near(sent, host, run->at);
        x += load;
        y += run->median;
        xx += load * load;
        yy += run->median * run->median;
        xy += load * run->median;
    }
    double correlation = (n * xy - x * y) / sqrt((n * xx - x * x) * (n * yy - y * y));
    if (correlation > FOLLOWS)
        g_string_append_printf(text, "; it follows the host's own traffic (correlation %.2f)",
                               correlation);
}

static void describe_hours(GString *text, const GArray *points)
{
    guint runs[BANDS] = {0};
    guint raised[BANDS] = {0};
    for (guint i = 0; i < points->len; i++) {
        const np_run_figures *run = &g_array_index(points, np_run_figures, i);
        uint64_t band = (uint64_t)fmax(run->at, 0) / 3600 % 24 / HOURS_A_BAND;
        runs[band]++;
        raised[band] += run->median >= RAISED;
    }
    g_autoptr(GString) hours = g_string_new(NULL);
    bool calm_band = false;
    for (int band = 0; band < BANDS; band++) {
        calm_band |= runs[band] >= 2 && raised[band] == 0;
        if (raised[band] >= 2 && 4 * raised[band] >= 3 * runs[band])
            g_string_append_printf(hours, "%s%02d to %02d h", hours->len > 0 ? ", " : "",
                                   band * HOURS_A_BAND, (band + 1) * HOURS_A_BAND);
    }
    if (calm_band && hours->len > 0)
        g_string_append_printf(text, "; it follows the time of day (%s UTC)", hours->str);
}

/* `points` are each run's figures of the host's rises. */
static void judge_congestion(const np_inquiry *inquiry, uint32_t host, const GArray *points,
                             const GArray *sent)
{
    guint raised = 0;
    double highest = 0;
    for (guint i = 0; i < points->len; i++) {
        raised += g_array_index(points, np_run_figures, i).median >= RAISED;
        highest = fmax(highest, g_array_index(points, np_run_figures, i).median);
    }
    if (raised < 2 || raised * 10 < points->len)
        return;
    g_autoptr(GString) causes = g_string_new(NULL);
    describe_load(causes, points, sent, host);
    describe_hours(causes, points);
    const char *name = np_inquiry_name(inquiry, host);
    np_findings_add(inquiry->findings, &congestion, NP_HOSTS(name),
                    "The latency from %s rose, up to %.1f times its least, in %u of %u runs%s.",
                    name, highest, raised, points->len, causes->str);
}

typedef struct {
    guint end, runs;
    double least, most;
} pair_record;

static pair_record read_pair(const GArray *samples, guint first)
{
    const np_recorded_sample *all = (const np_recorded_sample *)samples->data;
    pair_record pair = {first, 0, NAN, NAN};
    for (; pair.end < samples->len && all[pair.end].from == all[first].from &&
           all[pair.end].to == all[first].to;
         pair.end++) {
        pair.runs += pair.end == first || all[pair.end].at != all[pair.end - 1].at;
        pair.least = fmin(pair.least, all[pair.end].value);
        pair.most = fmax(pair.most, all[pair.end].value);
    }
    return pair;
}

/* By host, the median over its peers of each pair's least latency. Free with g_free. */
static double *usual_latencies(const np_inquiry *inquiry, const GArray *samples)
{
    const np_recorded_sample *all = (const np_recorded_sample *)samples->data;
    double *usual = g_new0(double, inquiry->snapshot->hosts->len);
    g_autofree double *leasts = g_new0(double, inquiry->snapshot->hosts->len);
    for (guint first = 0, end = 0; first < samples->len; first = end) {
        size_t peers = 0;
        while (end < samples->len && all[end].from == all[first].from) {
            pair_record pair = read_pair(samples, end);
            if (!isnan(pair.least))
                leasts[peers++] = pair.least;
            end = pair.end;
        }
        usual[all[first].from] = np_median(leasts, peers);
    }
    return usual;
}

static void judge_detour(const np_inquiry *inquiry, const np_recorded_sample *sample,
                         pair_record pair, const double *usual)
{
    double expected = fmax(
        fmax(usual[sample->from], usual[sample->to]),
        np_matrix_fabric_cell(inquiry->facts->matrix, NP_LATENCY, sample->from, sample->to).value);
    const char *from = np_inquiry_name(inquiry, sample->from);
    const char *to = np_inquiry_name(inquiry, sample->to);
    if (pair.runs >= RUNS_FOR_DETOUR && pair.most <= STEADY * pair.least &&
        pair.least >= RAISED * expected)
        np_findings_add(inquiry->findings, &detour, NP_HOSTS(from, to),
                        "%s to %s took %s or more in all of %u runs, where %s is usual for them.",
                        from, to, np_metric_phrase(NP_LATENCY, pair.least).text, pair.runs,
                        np_metric_phrase(NP_LATENCY, expected).text);
}

/* Judges the pairs of the sender at `first`, and gathers its rises: its samples, each over the
 * least that its pair ever had. Returns where they end. */
static guint read_sender(const np_inquiry *inquiry, const GArray *samples, guint first,
                         const double *usual, GArray *rises)
{
    const np_recorded_sample *all = (const np_recorded_sample *)samples->data;
    guint at = first;
    while (at < samples->len && all[at].from == all[first].from) {
        pair_record pair = read_pair(samples, at);
        bool involved = inquiry->involved[all[at].from] && inquiry->involved[all[at].to];
        if (involved)
            judge_detour(inquiry, &all[at], pair, usual);
        for (; at < pair.end; at++) {
            np_recorded_sample rise = all[at];
            rise.value /= (float)pair.least;
            if (involved && pair.runs > 1 && isfinite(rise.value))
                g_array_append_val(rises, rise);
        }
    }
    return at;
}

void np_diagnose_latency(const np_inquiry *inquiry)
{
    const np_case *facts = inquiry->facts;
    g_autoptr(GArray) samples = np_record_by_pair(np_record_samples(
        inquiry->snapshot, facts->runs, NP_LATENCY, np_matrix_chosen(facts->matrix, NP_LATENCY)));
    g_autoptr(GArray) sent =
        np_record_readings(inquiry->snapshot, facts->runs, NP_READING_SENT_BYTES);
    g_autofree double *usual = usual_latencies(inquiry, samples);
    g_autoptr(GArray) rises = g_array_new(false, false, sizeof(np_recorded_sample));
    guint most_runs = 0;
    for (guint first = 0, end = 0; first < samples->len; first = end) {
        end = read_sender(inquiry, samples, first, usual, g_array_set_size(rises, 0));
        g_autoptr(GArray) points = np_record_by_run(rises);
        most_runs = MAX(most_runs, points->len);
        if (points->len >= RUNS_FOR_CONGESTION)
            judge_congestion(inquiry, g_array_index(samples, np_recorded_sample, first).from,
                             points, sent);
    }
    if (most_runs < RUNS_FOR_CONGESTION)
        np_findings_add(
            inquiry->findings, &no_history, NULL,
            "Telling congestion from a detour takes the same pairs' latency in %d runs.",
            RUNS_FOR_CONGESTION);
}
