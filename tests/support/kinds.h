/* Kinds of cluster that people rent, with figures from what their operators have published. */
#pragma once

#include "tests/support/simulator.h"

/* NULL past the last. */
const char *test_kind_name(size_t index);

/* A cluster of that kind, in which one port in 500 is slow, and at least one. From 100 ports on one
 * is dead as well. NULL for an unknown kind. */
test_network *test_network_of_kind(const char *name, uint32_t hosts, uint64_t seed);
