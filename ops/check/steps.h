/* What the parts of the check operation share. */
#pragma once

#include "ops/context.h"
#include "prober/check/check.h"

/* hosts.c */

/* The snapshot that a check fills in: `last`, with the hosts as their agents describe them in
 * `live`. A host that is new, or is another machine now, has no place in the fabric. One that is
 * not listed stays, until it has gone unmeasured for `forget_after_s`. */
np_snapshot *np_check_extend(const np_snapshot *last, const np_snapshot *live,
                             double forget_after_s);

/* Marks the hosts that are listed by --busy, declared busy, or out of our sight, and has the guard
 * read the reservations at each look. */
NP_CHECKED np_status np_check_mark_busy(np_context *context, const GArray *listed, np_guard *guard,
                                        np_error *err);

/* history.c */

/* Fills `history` for np_baseline_rates: the pinned snapshot alone; or earlier probes, the one that
 * `last` extends, some since, and `last`. `origin_at` gets how many earlier probes there are. */
NP_CHECKED np_status np_check_history(np_context *context, np_snapshot *last, int64_t pinned,
                                      GPtrArray *history, guint *origin_at, np_error *err);

/* Says of each degradation since when it has lasted. The check's snapshot is stored. */
void np_check_date_changes(np_context *context, np_check *check);

/* report.c */

cJSON *np_check_report(const np_check *check, const char *cluster, int64_t pinned);
cJSON *np_first_check_report(const np_guard *guard, const np_snapshot *snapshot,
                             const char *cluster);
