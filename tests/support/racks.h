#pragma once

#include "matrix/snapshot.h"

/* Hosts h0, h1, ... dealt in turn to rack0, rack1, ... under one root. */
np_snapshot *test_racks(uint32_t host_count, uint32_t rack_count, double nic_gbit,
                        double uplink_gbit);

/* Adds an empty probe to the snapshot, which owns it. */
np_run *test_add_run(np_snapshot *snapshot, const char *transport, int64_t started);

/* Hosts are the snapshot's numbers, as in test_racks. */
void test_add_sample(np_run *run, np_method method, uint32_t from, uint32_t to, double value);

/* Of every uplink. Returns the snapshot. */
np_snapshot *test_set_members(np_snapshot *snapshot, uint32_t members);
