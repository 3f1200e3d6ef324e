/* The programs that are built into netplace, to be shipped to hosts. */
#pragma once

#include <stddef.h>

/* `name` is "agent", "rdma", "nccl" or "mpi", and `machine` is as `uname -m` prints it. NULL if
 * this build has none. */
const char *np_shipped_program(const char *name, const char *machine, size_t *size);
