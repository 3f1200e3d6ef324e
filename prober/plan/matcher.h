/* Chooses who is compared with whom, among the ports of one switch. */
#pragma once

#include "prober/plan/planner.h"

#define NP_FIRST_PARTNERS 24 /* a group of a tenth of the ports then shows at nearly every port */
#define NP_FEW_PORTS 12
#define NP_AUDIT_ROUNDS 12 /* in focus, which give most ports two flows inside their blocks */

typedef struct np_matcher np_matcher;

/* With no `guess`, partners are random. `place` is scratch, with an entry for each port. */
np_matcher *np_matcher_new(np_draft *draft, uint32_t node, const np_partition *guess,
                           uint32_t *place);
void np_matcher_free(np_matcher *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_matcher, np_matcher_free)

/* Keeps the flows to those with one end in this turn's third of the blocks. */
void np_matcher_focus(np_matcher *self, uint32_t turn);

void np_matcher_add_pings(np_matcher *self);
void np_matcher_add_flows(np_matcher *self);
void np_matcher_add_loaded_pings(np_matcher *self);
void np_matcher_add_matched_flows(np_matcher *self);

bool np_lacks_first_pings(const np_division *division);
