/* What an answer rests on, so that it claims no more than its snapshot can show. */
#pragma once

#include "placer/placement.h"

/* Of a choice among these hosts. */
np_basis np_basis_of(const np_network *network, const uint32_t *hosts, uint32_t count);

/* Whether an order uses a rate that nobody measured or stated. */
bool np_price_is_assumed(const np_network *network, const np_price *price);

/* Says how the figures were got, and passes the snapshot's own notes on. */
void np_placement_note_basis(np_placement *placement);
