#include "matrix/outliers.h"

#include "base/statistics.h"
#include "matrix/sampled.h"

enum { ROW_SAMPLE = 65, FEWEST_HOSTS = 4, RANKED = 10000 };

/* Latency varies more than bandwidth does on a healthy network. */
static const double slow_share[] = {[NP_BANDWIDTH] = NP_SLOW_SHARE, [NP_LATENCY] = 0.4};

/* Below 1 where `value` is the worse. */
static double share_of(np_metric metric, double value, double usual)
{
    return metric == NP_BANDWIDTH ? value / usual : usual / value;
}

static double worse(np_metric metric, double a, double b)
{
    return isnan(a) || (metric == NP_BANDWIDTH ? b < a : b > a) ? b : a;
}

static double row_median(const np_matrix *matrix, np_metric metric, uint32_t from)
{
    const uint32_t *receivers = NULL;
    size_t count = np_matrix_sampled(matrix, metric, from, &receivers);
    double values[ROW_SAMPLE];
    size_t known = 0;
    for (size_t i = 0, taken = MIN(count, ROW_SAMPLE); i < taken; i++) {
        values[known] = np_matrix_cell(matrix, metric, from, receivers[i * count / taken]).value;
        known += !isnan(values[known]);
    }
    return np_median(values, known);
}

static double *row_medians(const np_matrix *matrix, np_metric metric)
{
    uint32_t count = np_matrix_snapshot(matrix)->hosts->len;
    double *medians = g_new0(double, count);
    for (uint32_t host = 0; host < count; host++)
        medians[host] = row_median(matrix, metric, host);
    return medians;
}

static double median_of_known(const double *values, uint32_t count)
{
    g_autofree double *known = g_new(double, count);
    size_t length = 0;
    for (uint32_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            known[length++] = values[i];
    return np_median(known, length);
}

double np_usual_cell(const np_matrix *matrix, np_metric metric)
{
    g_autofree double *medians = row_medians(matrix, metric);
    return median_of_known(medians, np_matrix_snapshot(matrix)->hosts->len);
}

static double times_worse(const np_outlier *found)
{
    return MAX(found->value, found->usual) / MIN(found->value, found->usual);
}

static int worst_first(const void *first, const void *second, void *unused G_GNUC_UNUSED)
{
    double a = times_worse(first), b = times_worse(second);
    return (b > a) - (b < a);
}

/* A matrix of noise has millions of slow pairs, and only the worst are ever read. */
static void rank_the_worst(GArray *found)
{
    np_outlier *all = (np_outlier *)found->data;
    guint ranked = found->len;
    if (found->len > RANKED) {
        g_autofree double *sample = g_new(double, RANKED);
        for (size_t i = 0; i < RANKED; i++)
            sample[i] = times_worse(&all[i * found->len / RANKED]);
        double least = np_quantile(sample, RANKED, 1 - (double)RANKED / found->len);
        ranked = 0;
        for (guint i = 0; i < found->len; i++) {
            np_outlier one = all[i];
            if (times_worse(&one) >= least) {
                all[i] = all[ranked];
                all[ranked++] = one;
            }
        }
    }
    g_qsort_with_data(all, (int)ranked, sizeof *all, worst_first, NULL);
}

typedef struct {
    double best;
    uint32_t cells;
} side;

/* One slow cell may be the pair's fault, so a direction counts only from two cells on. */
static void find_best_cells(const np_matrix *matrix, np_metric metric, double *bests)
{
    uint32_t count = np_matrix_snapshot(matrix)->hosts->len;
    g_autofree side *sides = g_new0(side, 2 * (size_t)count);
    for (uint32_t from = 0; from < count; from++) {
        const uint32_t *receivers = NULL;
        for (size_t i = np_matrix_sampled(matrix, metric, from, &receivers); i-- > 0;) {
            double value = np_matrix_cell(matrix, metric, from, receivers[i]).value;
            side *ends[] = {&sides[from], &sides[count + receivers[i]]};
            for (size_t end = 0; end < 2 && !isnan(value); end++)
                if (ends[end]->cells++ == 0 || np_value_is_worse(metric, ends[end]->best, value))
                    ends[end]->best = value;
        }
    }
    for (uint32_t host = 0; host < count; host++)
        bests[host] = worse(metric, sides[host].cells > 1 ? sides[host].best : NAN,
                            sides[count + host].cells > 1 ? sides[count + host].best : NAN);
}

static double slowest_port(const np_fabric *fabric, uint32_t host)
{
    double gbit = NAN;
    for (uint32_t rail = 0; fabric != NULL && rail < fabric->rail_count; rail++) {
        const np_link *port = &fabric->ports[np_fabric_port(fabric, host, rail)];
        if (port->origin != NP_LINK_ASSUMED)
            gbit = fmin(gbit, fmin(port->gbit[NP_UP], port->gbit[NP_DOWN]));
    }
    return gbit;
}

GArray *np_slow_hosts(const np_matrix *matrix, np_metric metric)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    uint32_t count = snapshot->hosts->len;
    g_autofree double *bests = g_new0(double, count);
    find_best_cells(matrix, metric, bests);
    double usual = np_usual_cell(matrix, metric);
    g_autofree double *ports = g_new(double, count);
    for (uint32_t host = 0; host < count; host++)
        ports[host] = metric == NP_BANDWIDTH ? slowest_port(snapshot->fabric, host) : NAN;
    double usual_port = median_of_known(ports, count);
    GArray *slow = g_array_new(false, false, sizeof(np_outlier));
    for (uint32_t host = 0; count >= FEWEST_HOSTS && host < count; host++) {
        np_outlier found = {host, NP_NONE, bests[host], usual};
        if (isnan(found.value))
            found = (np_outlier){host, NP_NONE, ports[host], usual_port};
        if (share_of(metric, found.value, found.usual) < slow_share[metric])
            g_array_append_val(slow, found);
    }
    g_array_sort_with_data(slow, worst_first, NULL);
    return slow;
}

/* A sender's few samples say little of what it usually gets, so then the fabric does. */
static double usual_for_pair(const np_matrix *matrix, np_metric metric, const double *medians,
                             size_t samples, uint32_t from, uint32_t to)
{
    double wired = samples < 3 ? np_matrix_fabric_cell(matrix, metric, from, to).value : NAN;
    return isnan(wired) ? worse(metric, medians[from], medians[to]) : wired;
}

static bool is_slow_pair(const np_matrix *matrix, np_metric metric, np_outlier pair)
{
    if (!(share_of(metric, pair.value, pair.usual) < slow_share[metric]))
        return false;
    double wired = np_matrix_fabric_cell(matrix, metric, pair.from, pair.to).value;
    if (share_of(metric, pair.value, wired) >= slow_share[metric])
        return false;
    np_cell back = np_matrix_cell(matrix, metric, pair.to, pair.from);
    if (back.origin <= NP_CELL_INFERRED)
        return true;
    return back.value == pair.value ? pair.from < pair.to
                                    : np_value_is_worse(metric, pair.value, back.value);
}

GArray *np_slow_pairs(const np_matrix *matrix, np_metric metric)
{
    uint32_t count = np_matrix_snapshot(matrix)->hosts->len;
    g_autofree double *medians = row_medians(matrix, metric);
    g_autofree bool *is_slow = g_new0(bool, count);
    g_autoptr(GArray) slow_hosts = np_slow_hosts(matrix, metric);
    for (guint i = 0; i < slow_hosts->len; i++)
        is_slow[g_array_index(slow_hosts, np_outlier, i).from] = true;
    GArray *slow = g_array_new(false, false, sizeof(np_outlier));
    for (uint32_t from = 0; from < count; from++) {
        const uint32_t *receivers = NULL;
        size_t length = is_slow[from] ? 0 : np_matrix_sampled(matrix, metric, from, &receivers);
        for (size_t i = 0; i < length; i++) {
            uint32_t to = receivers[i];
            np_outlier found = {from, to, np_matrix_cell(matrix, metric, from, to).value,
                                usual_for_pair(matrix, metric, medians, length, from, to)};
            if (!is_slow[to] && is_slow_pair(matrix, metric, found))
                g_array_append_val(slow, found);
        }
    }
    rank_the_worst(slow);
    return slow;
}
