/* np_place on a torus, and what it adds to a placement's JSON and explanation. */
#pragma once

#include "placer/placement.h"

NP_CHECKED np_status np_place_on_torus(np_network *network, const np_place_request *request,
                                       np_placement **out, np_error *err);

cJSON *np_torus_answer_to_json(const np_placement *placement);
void np_torus_answer_explain(const np_placement *placement, GString *text);
