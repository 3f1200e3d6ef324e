/* Keeps a set of processes together: the first to fail ends the others. */
#pragma once

#include "base/progress.h"
#include <stdint.h>

typedef struct {
    const GPtrArray *commands; /* each a GStrv */
    /* Not 0 if they log in to other hosts. So many then start at a time, and their input is a pipe
     * that stays silent until it closes, which tells those hosts to stop. */
    uint32_t logins;
    const char *const *output_labels, *const *error_labels; /* for each command; may be NULL */
    np_progress *progress;
    /* Told of the first failure; may be NULL. */
    void (*failed)(void *self, uint32_t command, int exit_code);
    /* Asked many times a second. False ends them all, with the status of a lost ssh connection. */
    bool (*goes_on)(void *self);
    void *self;
} np_supervised;

/* Runs them to their end, on this process's standard streams. `exit_code` is that of the first to
 * fail. Cancelling ends them too. */
NP_CHECKED np_status np_supervise(const np_supervised *set, int *exit_code, np_error *err);
