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
