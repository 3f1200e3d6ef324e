#pragma once

#include <stdbool.h>
#include <stddef.h>

void np_sort(double *values, size_t count);

/* Both sort `values` in place, and give NaN for none. Quantiles interpolate. */
double np_quantile(double *values, size_t count, double fraction);
double np_median(double *values, size_t count);

double np_quantile_of_sorted(const double *values, size_t count, double fraction);

/* The value that best splits sorted values into two classes, by Otsu's method. With `uneven` it is
 * Kittler and Illingworth's, which also finds a small class beside a large one. Minus infinity if
 * all values are equal. */
double np_threshold(const double *sorted, size_t count, bool uneven);

/* The value of this rank, from 0, in linear time. Reorders `values`. */
double np_select(double *values, size_t count, size_t rank);
