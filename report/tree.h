#pragma once

#include "report/faults.h"

/* A job's traffic, to draw over the tree. */
typedef struct {
    const uint32_t *hosts; /* in rank order */
    uint32_t host_count;
    const double
        *directed_link_seconds; /* how long each directed link of the fabric is busy in one step */
} np_tree_traffic;

/* Appends a whole <svg> element: a column a level, and a box for each switch and port, as tall as
 * what is below it. The snapshot's fabric is a tree. `traffic` may be NULL. */
void np_tree_draw(GString *out, const np_snapshot *snapshot, const np_fault_log *faults,
                  const np_tree_traffic *traffic, int width);

/* Appends an HTML table with a row a level, for fabrics whose boxes are too small to label. */
void np_tree_tabulate(GString *out, const np_fabric *fabric);
