/* Rounds that ask what links carry. Each gives NULL if nothing is left to ask. */
#pragma once

#include "prober/plan/planner.h"

/* Whether a directed link has been measured since it came into doubt. */
bool np_link_is_settled(const np_planner *planner, uint32_t link);

/* Lone flows, for the ports that have not shown their rate. */
np_draft *np_plan_ports(np_planner *planner);

/* The same, but only if they are so few that links which are still unknown can carry them all. */
np_draft *np_plan_few_ports(np_planner *planner);

/* Offers uplinks more than they are known to carry, over links that have the room. */
np_draft *np_plan_saturation(np_planner *planner);

/* Single streams across the uplinks of one depth, which show whether those are hashed. */
np_draft *np_plan_one_stream(np_planner *planner);

/* The pairs of the last round with many streams, if it had single ones and lost anything. */
np_draft *np_plan_control(np_planner *planner);
