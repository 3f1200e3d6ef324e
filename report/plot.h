/* A line plot with axes and a legend, as a whole <svg> element. */
#pragma once

#include "report/svg.h"

typedef struct {
    const char *name;
    const double *x, *y; /* a NaN in y leaves a gap */
    size_t count;
} np_plot_line;

typedef struct {
    const char *title, *x_label, *y_label;
    const np_plot_line *lines;
    size_t line_count;
    bool x_is_date; /* seconds since 1970 */
    bool x_is_log;
    bool narrow; /* for a phone, with the legend below */

    /* If not NULL, each tick has its unit, as everywhere else. */
    const np_metric *y_metric;
} np_plot;

#define NP_PLOT_WIDTH NP_WIDE
#define NP_PLOT_HEIGHT 300

/* The y axis starts at zero. */
void np_plot_draw(GString *out, const np_plot *plot);
