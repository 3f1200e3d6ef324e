/* What a user should know of a placement: what it gave up, and how old its figures are. */
#pragma once

#include "placer/search/scope.h"

void np_placement_note(np_placement *placement, const char *format, ...) G_GNUC_PRINTF(2, 3);

void np_placement_add_notes(np_placement *placement, const np_place_request *request,
                            const np_rules *rules);
