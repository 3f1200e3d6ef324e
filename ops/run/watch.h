/* Finds out whether a job's hosts are up and can reach each other, before it starts and while it
 * runs. A job that loses a host may otherwise wait in silence for half an hour. */
#pragma once

#include "ops/run/run.h"

typedef struct np_host_watch np_host_watch;

/* Logs in to each of the plan's hosts. It borrows the plan. */
NP_CHECKED np_status np_host_watch_start(const np_run_plan *plan, np_progress *progress,
                                         np_host_watch **out, np_error *err);
void np_host_watch_free(np_host_watch *watch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(np_host_watch, np_host_watch_free)

/* Waits until every host has been seen to work, or not to. Each that does not is noted. */
NP_CHECKED np_status np_host_watch_settle(np_host_watch *watch, np_error *err);

/* Notes what has changed, and says whether a host is cut off. It does not wait. */
bool np_host_watch_poll(np_host_watch *watch);

/* Adds the names of the hosts that never answered, are cut off or have lost an RDMA port. */
void np_host_watch_add_faulty(const np_host_watch *watch, GPtrArray *names);
