#include "engines/control.h"

#include "engines/timing.h"
#include "prober/wire/system.h"
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEARTBEAT_MS 1000

static struct {
    int in, out;
    np_monitor monitor;
    bool owes_answer;
    double promised; /* 0: nothing */
    void (*last_act)(void), (*explain)(void);
} control;

static _Noreturn void end(int status)
{
    if (control.last_act != NULL)
        control.last_act();
    _exit(status);
}

void np_control_before_end(void (*last_act)(void))
{
    control.last_act = last_act;
}

void np_control_on_hang(void (*explain)(void))
{
    control.explain = explain;
}

static void *watch(void *unused)
{
    for (;;) {
        if (poll(&(struct pollfd){control.in, POLLRDHUP}, 1, HEARTBEAT_MS) > 0)
            end(0);
        np_monitor_enter(&control.monitor);
        if (control.promised > 0 && np_now() > control.promised) {
            fputs("the engine hung\n", stderr);
            if (control.explain != NULL)
                control.explain();
            end(1);
        }
        if (control.owes_answer && !np_message_send(control.out, &(np_message){NP_MSG_WORKING}))
            end(0);
        np_monitor_leave(&control.monitor);
    }
    return unused;
}

void np_control_start(int in, int out)
{
    control.in = in;
    control.out = out;
    signal(SIGPIPE, SIG_IGN);
    np_monitor_init(&control.monitor);
    if (!np_thread_start(NULL, watch, NULL)) {
        fputs("cannot start a thread\n", stderr);
        _exit(1);
    }
}

void np_control_receive(double patience_seconds, np_message *out)
{
    struct timespec patience = np_timespec(patience_seconds);
    if (ppoll(&(struct pollfd){control.in, POLLIN}, 1, &patience, NULL) == 0 ||
        !np_message_receive(control.in, out))
        end(0);
    np_monitor_enter(&control.monitor);
    control.owes_answer = out->type != NP_MSG_ROUND;
    np_monitor_leave(&control.monitor);
}

bool np_control_has_message(void)
{
    return poll(&(struct pollfd){control.in, POLLIN}, 1, 0) > 0;
}

void np_control_promise(double seconds)
{
    np_monitor_enter(&control.monitor);
    control.promised = np_now() + seconds;
    np_monitor_leave(&control.monitor);
}

void np_control_answer(const np_message *message)
{
    np_monitor_enter(&control.monitor);
    control.owes_answer = false;
    control.promised = 0;
    if (!np_message_send(control.out, message))
        end(0);
    np_monitor_leave(&control.monitor);
}

void np_control_fail(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    np_control_answer(&(np_message){NP_MSG_FAILURE, .text = text});
}

void np_facts_add(np_facts *facts, const char *device, const char *name, const char *format, ...)
{
    char *value = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&value, format, arguments);
    va_end(arguments);
    facts->items = realloc(facts->items, (facts->count + 1) * sizeof *facts->items);
    if (length < 0 || facts->items == NULL)
        abort();
    facts->items[facts->count++] = (np_fact){np_format("%s", device), np_format("%s", name), value};
}

void np_control_answer_facts(np_facts *facts)
{
    np_control_answer(
        &(np_message){NP_MSG_FACTS, .facts = facts->items, .fact_count = facts->count});
    np_facts_clear(facts);
}

void np_facts_clear(np_facts *facts)
{
    for (uint32_t i = 0; i < facts->count; i++) {
        free((char *)facts->items[i].device);
        free((char *)facts->items[i].name);
        free((char *)facts->items[i].value);
    }
    free(facts->items);
    *facts = (np_facts){0};
}
