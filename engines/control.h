/* A process's line to whoever drives it. When that line closes the process ends at once, whatever
 * it is doing. One to a process. */
#pragma once

#include "prober/wire/message.h"

void np_control_start(int in, int out);

/* Call it before starting. `last_act` may run on any thread. */
void np_control_before_end(void (*last_act)(void));

/* `explain` prints more, on another thread, when a promise is broken. */
void np_control_on_hang(void (*explain)(void));

/* Never returns without a message. Until it is answered, the other side hears NP_MSG_WORKING. */
void np_control_receive(double patience_seconds, np_message *out);
bool np_control_has_message(void);

/* Ends the process unless this is called again, or an answer is given, in time. For calls into a
 * library that may never return. */
void np_control_promise(double seconds);

void np_control_answer(const np_message *message);
void np_control_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A growing NP_MSG_FACTS message. Zeroed is empty. */
typedef struct {
    np_fact *items;
    uint32_t count;
} np_facts;

void np_facts_add(np_facts *facts, const char *device, const char *name, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

void np_facts_clear(np_facts *facts);

/* Also clears them. */
void np_control_answer_facts(np_facts *facts);
