/* The coordinator's lines to all agents, on one thread. Nothing here waits without a bound. */
#pragma once

#include "base/progress.h"
#include "prober/launch/child.h"
#include "prober/wire/message.h"

typedef struct {
    char *name;
    np_child line; /* ssh; or only `fd`, for an agent that was dialled */
    GByteArray *in, *out;
    bool booting;    /* the far shell has yet to ask for the program */
    bool awaited;    /* an answer is due */
    double deadline; /* for the next sign of life */
    char *lost;
    np_message hello, answer;
} np_agent;

typedef struct {
    np_agent *agents;
    uint32_t count, awaited;
    np_progress *progress;
    GBytes *program;     /* --agent, shipped to the hosts of its kind; or NULL */
    bool keeps_failures; /* NP_MSG_FAILURE is an answer, and does not lose its host */
    int events;
    double reviewed_at; /* when deadlines were last looked at */
} np_fleet;

np_fleet *np_fleet_new(np_progress *progress);

/* Stops every agent. */
void np_fleet_free(np_fleet *fleet);

/* Moves the agents in memory. */
uint32_t np_fleet_add(np_fleet *fleet, const char *name);

/* Takes over a line, in place of any before it, and awaits the agent's hello until `deadline`. */
void np_fleet_attach(np_fleet *fleet, uint32_t host, np_child line, bool booting, double deadline);

/* The first cause stands. */
void np_fleet_lose(np_fleet *fleet, uint32_t host, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Does nothing for a lost host. Its `answer` is empty until the next one comes. */
void np_fleet_send(np_fleet *fleet, uint32_t host, const np_message *message);

/* Handles what arrives within `seconds`, and loses the hosts that are overdue. */
void np_fleet_pump(np_fleet *fleet, double seconds);

/* Until every host that owes an answer has given it or is lost. Fails only when cancelled. */
NP_CHECKED np_status np_fleet_gather(np_fleet *fleet, np_error *err);
NP_CHECKED np_status np_fleet_ask_all(np_fleet *fleet, np_message_type question, np_error *err);

/* Of those that are not lost. Free with g_array_unref. */
GArray *np_fleet_living(const np_fleet *fleet);
