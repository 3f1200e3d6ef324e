/* Topology that someone declared, held against what was measured. */
#pragma once

#include "matrix/snapshot.h"

/* A tree with a level for each label key, the widest first. Hosts that have none of the keys stay
 * unattached. NULL if no host has any. */
np_fabric *np_declared_from_labels(const np_snapshot *snapshot, const char *const *keys);

/* Gives a measured group the name of the declared one that has the same hosts, adds the declared
 * groups that no measurement speaks against, and notes the others in the snapshot, with each port
 * that is cabled to another leaf. Takes `measured` over. */
np_fabric *np_declared_reconcile(np_fabric *measured, const np_fabric *declared,
                                 np_snapshot *snapshot);
