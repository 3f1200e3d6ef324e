/* The processes of the MPI or NCCL engine on this host, one for each rail. */
#pragma once

#include "prober/wire/message.h"

/* These two answer the coordinator themselves. With `installed`, the program is the one beside the
 * agent's own file. */
void np_workers_start(np_engine_start start, bool installed);
void np_workers_attach(void);

/* Answers with what the processes have learned. */
void np_workers_describe(void);

void np_workers_assign(const np_assignment *round);

/* The tasks of a process that has died or hangs fail. The results' text lasts until the next call.
 */
void np_workers_step(np_message_type step, const np_assignment *round, np_result *results);
