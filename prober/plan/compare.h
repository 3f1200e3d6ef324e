/* Rounds that ask which ports are under one switch. Each gives NULL if nothing is left to ask. */
#pragma once

#include "prober/plan/planner.h"

/* Idle pings, at the highest switches that are in doubt. */
np_draft *np_plan_pings(np_planner *planner);

/* Permutation traffic inside the switches that have had too little to show a shared link. */
np_draft *np_plan_first_permutations(np_planner *planner);

/* More of it, where flows are slowed and the groups are still in doubt. */
np_draft *np_plan_more_permutations(np_planner *planner);
