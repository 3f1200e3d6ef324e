#include "agent/session.h"

#include "agent/host.h"
#include "agent/workers.h"
#include "engines/tcp/pinger.h"
#include "engines/tcp/tcp.h"
#include "prober/wire/system.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A coordinator can vanish without its connection closing. */
#define IDLE_PATIENCE_SECONDS 1800
#define STEP_PATIENCE_SECONDS 60
#define LOADED_PATIENCE_SECONDS 120

typedef struct {
    np_station *station;
    const char *wrap;
    np_message setup, round;
    bool sending;
} session;

static void set_up(session *self, np_message *message)
{
    np_station *station = self->station;
    if (self->setup.frame != NULL || message->setup.rail_count == 0) {
        np_control_fail("it was set up twice, or with no rail");
        return;
    }
    station->setup = message->setup;
    station->key = np_key_derive(station->token != NULL ? station->token : &(np_key){{0}},
                                 station->setup.seed, sizeof station->setup.seed);
    if (station->listener < 0)
        station->listener =
            np_listen(station->setup.port, station->setup.or_any_port, &station->port);
    if (station->listener < 0 || !np_tcp_start(station)) {
        np_control_fail("it cannot listen on port %u: %s", station->setup.port, strerror(errno));
        return;
    }
    self->setup = *message;
    *message = (np_message){0};
    np_facts facts = {0};
    np_facts_add(&facts, "", "port", "%u", station->port);
    if (np_pinger_start(station))
        np_facts_add(&facts, "", "udp", "yes");
    np_control_answer_facts(&facts);
}

static bool fits_setup(const np_assignment *round, const np_setup *setup)
{
    for (uint32_t i = 0; i < round->task_count; i++) {
        const np_task *task = &round->tasks[i];
        if (round->on_engine)
            continue;
        if (task->role == NP_ROLE_MEMBER || task->peer >= setup->host_count ||
            task->rail >= setup->rail_count || task->peer_rail >= setup->rail_count)
            return false;
    }
    return setup->rail_count > 0;
}

static void assign(session *self, np_message *message)
{
    if (!fits_setup(&message->round, &self->setup.setup)) {
        np_control_fail("its round names a host or a rail that the run does not have");
        return;
    }
    static const np_assignment nothing;
    np_tcp_assign(&nothing);
    np_message_clear(&self->round);
    self->round = *message;
    *message = (np_message){0};
    if (self->round.round.on_engine)
        np_workers_assign(&self->round.round);
    else
        np_tcp_assign(&self->round.round);
}

/* Each wait in a step has a bound of its own. This ends an agent that overruns them all. */
static void step_by_tcp(np_message_type type, const np_assignment *round, np_result *results)
{
    double seconds = STEP_PATIENCE_SECONDS + 2 * (round->min_seconds + round->max_seconds);
    bool bounded = round->iterations == 0;
    for (uint32_t i = 0; i < round->task_count; i++) {
        const np_task *task = &round->tasks[i];
        bounded &= task->bytes == 0 || round->max_seconds > 0;
        seconds += task->role == NP_ROLE_PING ? task->count * (round->rtt_seconds + 0.1) : 0;
    }
    if (bounded || type != NP_MSG_MEASURE)
        np_control_promise(seconds);
    np_tcp_step(type, results);
}

static void step(session *self, np_message_type type)
{
    const np_assignment *round = &self->round.round;
    np_message report = np_report_for(round);
    if (round->on_engine)
        np_workers_step(type, round, report.results);
    else
        step_by_tcp(type, round, report.results);
    np_control_answer(&report);
    np_message_clear(&report);
}

/* The line to an agent that was dialled is not encrypted, so such an agent runs only what its own
 * host has installed. */
static void start_engine(const session *self, np_engine_start start)
{
    bool dialled = self->station->token != NULL;
    const char *end = start.environment;
    while (strncmp(end, NP_USE, strlen(NP_USE)) == 0 && strchr(end, '\n') != NULL)
        end = strchr(end, '\n') + 1;
    char *choices = np_format("%.*s", (int)(end - start.environment), start.environment);
    if (dialled)
        start = (np_engine_start){.name = start.name,
                                  .wrap = self->wrap != NULL ? self->wrap : "",
                                  .environment = choices,
                                  .rail_count = start.rail_count,
                                  .gpu = start.gpu};
    np_workers_start(start, dialled);
    free(choices);
}

static void answer_with(void (*gather)(np_facts *facts))
{
    np_facts facts = {0};
    gather(&facts);
    np_control_answer_facts(&facts);
}

static void handle(session *self, np_message *message)
{
    if (message->type == NP_MSG_SETUP)
        set_up(self, message);
    else if (message->type == NP_MSG_INSPECT)
        answer_with(np_host_count);
    else if (message->type == NP_MSG_INSPECT_GPUS)
        answer_with(np_host_ask_gpus);
    else if (message->type == NP_MSG_WATCH)
        answer_with(np_host_watch);
    else if (message->type == NP_MSG_ENGINE)
        start_engine(self, message->engine);
    else if (message->type == NP_MSG_DESCRIBE_ENGINE)
        np_workers_describe();
    else if (message->type == NP_MSG_ATTACH)
        np_workers_attach();
    else if (message->type == NP_MSG_ROUND)
        assign(self, message);
    else if (message->type >= NP_MSG_OFFER)
        step(self, message->type);
    else
        np_control_fail("it was sent a message that only agents send");
}

static double patience(const session *self)
{
    const np_assignment *round = &self->round.round;
    for (uint32_t i = 0; self->sending && i < round->task_count; i++)
        if (round->tasks[i].role == NP_ROLE_SEND && round->tasks[i].bytes == 0)
            return LOADED_PATIENCE_SECONDS + round->min_seconds + round->max_seconds;
    return IDLE_PATIENCE_SECONDS + round->max_seconds;
}

void np_session_serve(int in, int out, np_station *station, const char *wrap)
{
    session self = {station, wrap};
    np_control_start(in, out);
    answer_with(np_host_describe);
    for (;;) {
        np_message message;
        np_control_receive(patience(&self), &message);
        if (message.type >= NP_MSG_ROUND)
            self.sending = message.type == NP_MSG_GO || message.type == NP_MSG_MEASURE;
        handle(&self, &message);
        np_message_clear(&message);
    }
}
