/* Rounds among given or random pairs. Each gives NULL if nothing is left to ask. */
#pragma once

#include "prober/plan/planner.h"

/* Pings from every port, and between rails while it is unknown whether those meet. */
np_draft *np_plan_liveness(np_planner *planner);

/* More pings for the ports whose last ones failed. */
np_draft *np_plan_quiet_ports(np_planner *planner);

/* Takes out of `waiting`, which holds np_port_pair, as many as can run at once: in a round of pairs
 * those that share no link, and otherwise those that the links have room for. */
np_draft *np_plan_listed_pairs(np_planner *planner, np_round_kind kind, GArray *waiting);

/* Pairs that fell short of their links, alone. */
np_draft *np_plan_doubted_pairs(np_planner *planner);

/* Random traffic at all depths, for the fit to predict. */
np_draft *np_plan_held_out(np_planner *planner);

/* Every port with the next of its rail in the tree, as np_port_pair. */
GArray *np_neighbour_pairs(const np_tree *tree);
