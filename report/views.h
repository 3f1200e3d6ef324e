/* A snapshot as the web page draws it. Lists are columns, so that large clusters stay small. */
#pragma once

#include "base/json.h"
#include "report/heat_grid.h"

/* Its size, what is known of it, and how far that can be trusted. */
void np_view_add_summary(cJSON *json, const np_matrix *matrix);

/* Each host's name, group, rate and labels, and the switches or the torus that join them. */
cJSON *np_view_fabric(const np_matrix *matrix);

/* A host's link on each rail. */
cJSON *np_view_rails(const np_snapshot *snapshot, uint32_t host);

cJSON *np_view_heat_map(const np_matrix *matrix, np_metric metric, np_heat_window window);
