/* Failures are described where they are detected. Only cli/ and server/ print them. */
#pragma once

#include <glib.h>
#include <netplace/status.h>
#include <stdbool.h>

#define NP_TRY(call)                                                                               \
    do {                                                                                           \
        np_status np_tried = (call);                                                               \
        if (np_tried != NP_OK)                                                                     \
            return np_tried;                                                                       \
    } while (0)

/* Fills `err` and yields `status`. A macro, so that analysers see which status comes back. */
#define np_error_set(err, status, ...) (np_error_write(err, status, __VA_ARGS__), (status))

/* The same, for a failure that callers tell from others of its status. */
#define np_error_because(err, status, why, ...)                                                    \
    (np_error_write(err, status, __VA_ARGS__), (err)->reason = (why), (status))

void np_error_write(np_error *err, np_status status, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Puts "CONTEXT: " before the message, and returns its status. */
np_status np_error_prefix(np_error *err, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A status as requests' answers spell it, such as "no-fit", and back; NP_OK for no known failure.
 */
const char *np_status_code(np_status status);
np_status np_status_of_code(const char *code);
