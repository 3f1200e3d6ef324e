#pragma once

#include <stddef.h>

void np_sort(double *values, size_t count);

/* Both sort `values` in place, and give NaN for none. Quantiles interpolate. */
double np_quantile(double *values, size_t count, double fraction);
double np_median(double *values, size_t count);

double np_quantile_of_sorted(const double *values, size_t count, double fraction);
