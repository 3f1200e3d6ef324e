#include "base/statistics.h"

#include <math.h>
#include <stdlib.h>

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void np_sort(double *values, size_t count)
{
    if (count > 0)
        qsort(values, count, sizeof *values, ascending);
}

double np_quantile(double *values, size_t count, double fraction)
{
    np_sort(values, count);
    return np_quantile_of_sorted(values, count, fraction);
}

double np_quantile_of_sorted(const double *values, size_t count, double fraction)
{
    if (count == 0)
        return NAN;
    double position = fraction * (double)(count - 1);
    size_t below = (size_t)position;
    double share = position - (double)below;
    return share == 0 ? values[below] : values[below] * (1 - share) + values[below + 1] * share;
}

double np_median(double *values, size_t count)
{
    return np_quantile(values, count, 0.5);
}

double np_threshold(const double *sorted, size_t count, bool uneven)
{
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        sum += sorted[i];
        squares += sorted[i] * sorted[i];
    }
    double below = 0;
    double best = -INFINITY;
    double cut = -INFINITY;
    for (size_t n = 1; n < count; n++) {
        below += sorted[n - 1];
        double within = squares - below * below / n - (sum - below) * (sum - below) / (count - n);
        double share = (double)n / count;
        double merit = -log(fmax(within, 1e-12 * squares)) / 2 +
                       (uneven ? share * log(share) + (1 - share) * log(1 - share) : 0);
        if (merit > best && sorted[n - 1] < sorted[n]) {
            best = merit;
            cut = (sorted[n - 1] + sorted[n]) / 2;
        }
    }
    return cut;
}

/* Hoare's selection. */
double np_select(double *values, size_t count, size_t rank)
{
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        double pivot = values[rank];
        ptrdiff_t i = low;
        ptrdiff_t j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (pivot < values[j])
                j--;
            if (i > j)
                break;
            double held = values[i];
            values[i++] = values[j];
            values[j--] = held;
        }
        low = j < (ptrdiff_t)rank ? i : low;
        high = (ptrdiff_t)rank < i ? j : high;
    }
    return values[rank];
}
