/* How long work tells its caller what it is doing, and learns that it should stop. */
#pragma once

#include "base/error.h"
#include <stdatomic.h>

#define NP_CANCEL_CHECK_S 0.05 /* how often to look while waiting */

/* Either callback may be NULL, and so may the whole. */
typedef struct {
    void (*step)(void *self, const char *stage, double fraction); /* NaN: length unknown */
    void (*note)(void *self, const char *line);
    void *self;
    atomic_bool cancelled; /* set from a signal handler or another thread */
} np_progress;

void np_progress_step(np_progress *progress, const char *stage, double fraction);

/* A line that the user should read, such as a warning. */
void np_progress_note(np_progress *progress, const char *format, ...) G_GNUC_PRINTF(2, 3);

bool np_progress_cancelled(const np_progress *progress);

/* Sleeps, and fails as soon as `progress` is cancelled. */
NP_CHECKED np_status np_pause(double seconds, const np_progress *progress, np_error *err);
