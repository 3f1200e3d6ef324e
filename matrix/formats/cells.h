/* What the two shapes of table share: square ones, and those with a row a pair. */
#pragma once

#include "base/table.h"
#include "matrix/formats/format.h"

/* Where the numbers of one column, or of a whole square, go. */
typedef struct {
    np_metric metric;
    double scale; /* to Gbit/s or us */
    np_series *series;
} np_cells;

/* Whether a heading such as "rtt (ms)" states a unit beyond doubt, and of which metric. */
bool np_heading_unit(const char *heading, np_metric *metric, double *scale);

/* Settles the metric and the unit from the options, or else from the heading. */
NP_CHECKED np_status np_cells_start(np_cells *cells, np_import *import, const char *heading,
                                    np_error *err);

/* Adds a field as a sample, unless it is zero or empty, or the pair is a host and itself. */
NP_CHECKED np_status np_cells_add(const np_cells *cells, np_table *table, const np_row *row,
                                  size_t column, uint32_t from, uint32_t to, np_error *err);

/* Finds or adds the host that a field names, and gives its number in the run. */
NP_CHECKED np_status np_cells_host(np_import *import, const np_row *row, size_t column,
                                   uint32_t *host, np_error *err);

/* Both give NP_ENOTFOUND for a table of another shape. */
NP_CHECKED np_status np_square_read(np_import *import, np_table *table, np_error *err);
NP_CHECKED np_status np_pair_rows_read(np_import *import, np_table *table, np_error *err);
