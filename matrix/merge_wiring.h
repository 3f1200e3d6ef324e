/* Two accounts of one cluster's wiring. Both fabrics are over the same hosts. */
#pragma once

#include "matrix/fabric.h"

/* Whether `fabric` parts no two hosts that `other` has on one leaf, and says less than it. */
bool np_wiring_is_coarser(const np_fabric *fabric, const np_fabric *other);

/* A copy of `fabric` with what only `other` knows: the hosts that it leaves out, and the rates of
 * its ports. */
np_fabric *np_wiring_combine(const np_fabric *fabric, const np_fabric *other);
