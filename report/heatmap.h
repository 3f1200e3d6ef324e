#pragma once

#include "matrix/matrix.h"

/* Appends a whole <svg> element to `out`, and one for a phone to `narrow`, which may be NULL. */
void np_heatmap_draw(GString *out, GString *narrow, const np_matrix *matrix, np_metric metric);
