#include "prober/launch/exec.h"

#include "base/process.h"
#include "base/units.h"
#include "prober/launch/child.h"
#include "prober/launch/exec_lines.h"
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#define GREETING_BYTES (1 << 20)
#define READ_BYTES (1 << 18)
#define FAREWELL_SECONDS 3
#define MOST_STREAMS 65536

typedef struct {
    np_engine engine;
    np_child child;
    np_progress *progress;
    char *program, *transport;
    double timeout_s;
    uint32_t asked_streams; /* --streams, or 0 */
    bool out_of_step;       /* a question went unanswered, so no later answer can be trusted */
} exec_engine;

/* One question and its answer. */
typedef struct {
    const GString *question;
    size_t sent;
    GString *answer;
    bool answered, ended;
} exchange;

/* Says which program failed, and what it last wrote to its standard error. */
static np_status blame(exec_engine *self, np_error *err)
{
    g_autofree char *words = np_child_last_words(&self->child);
    g_autofree char *cause = np_printable(err->message, false);
    np_status status = err->status == NP_ETIMEOUT ? NP_ETIMEOUT : NP_EFAILED;
    size_t length = strlen(words), room = sizeof err->message / 2;
    return np_error_set(err, status, "--engine-command %.80s: %s%s%s", self->program, cause,
                        length > 0 ? "; it said: " : "",
                        length > room ? g_utf8_find_next_char(words + length - room, NULL) : words);
}

static void send_some(int fd, exchange *talk)
{
    size_t left = talk->question->len - talk->sent;
    ssize_t size = send(fd, talk->question->str + talk->sent, left, MSG_DONTWAIT | MSG_NOSIGNAL);
    talk->sent += (size_t)MAX(size, 0);
    talk->ended = size < 0 && errno != EAGAIN && errno != EINTR;
}

static void receive_some(int fd, exchange *talk)
{
    size_t had = talk->answer->len;
    g_string_set_size(talk->answer, had + READ_BYTES);
    ssize_t size = recv(fd, talk->answer->str + had, READ_BYTES, MSG_DONTWAIT);
    talk->ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    g_string_truncate(talk->answer, had + (size_t)MAX(size, 0));
    talk->answered = memchr(talk->answer->str + had, '\n', talk->answer->len - had) != NULL;
}

/* Reads while it writes, so that a program that prints as it reads cannot block both sides. */
static np_status await_answer(exec_engine *self, exchange *talk, size_t limit, np_error *err)
{
    double deadline = np_clock() + self->timeout_s;
    while (!talk->answered) {
        if (np_progress_cancelled(self->progress))
            return np_error_set(err, NP_EINTERRUPTED, "interrupted");
        if (talk->ended)
            return np_error_set(err, NP_EFAILED, "it ended without answering");
        if (talk->answer->len > limit)
            return np_error_set(err, NP_EFAILED, "its answer does not end within %s",
                                np_quantity((double)limit, NP_BYTES).text);
        if (np_clock() > deadline)
            return np_error_set(err, NP_ETIMEOUT,
                                "no answer within %s; it must flush each line, and a slow one "
                                "needs a longer --engine-timeout",
                                np_quantity(self->timeout_s, NP_DURATION).text);
        struct pollfd fds[] = {
            {self->child.fd, talk->sent < talk->question->len ? POLLIN | POLLOUT : POLLIN},
            {self->child.errors_fd, POLLIN}};
        poll(fds, G_N_ELEMENTS(fds), (int)(1000 * NP_CANCEL_CHECK_S));
        if (fds[1].revents != 0)
            np_child_read_errors(&self->child);
        if (fds[0].revents & ~POLLOUT)
            receive_some(self->child.fd, talk);
        else if (fds[0].revents != 0)
            send_some(self->child.fd, talk);
    }
    return NP_OK;
}

static np_status ask(exec_engine *self, const GString *question, size_t limit, GString *answer,
                     np_error *err)
{
    if (self->out_of_step && !np_progress_cancelled(self->progress))
        return np_error_set(err, NP_EFAILED, "--engine-command %.80s has failed", self->program);
    exchange talk = {question, 0, answer};
    np_status status = await_answer(self, &talk, limit, err);
    if (status == NP_OK && talk.sent < question->len)
        status =
            np_error_set(err, NP_EFAILED, "it wrote \"%.40s\" before it was asked", answer->str);
    self->out_of_step = status != NP_OK;
    return status == NP_OK || status == NP_EINTERRUPTED ? status : blame(self, err);
}

static np_status run_round(np_engine *engine, np_round *round, np_error *err)
{
    exec_engine *self = (exec_engine *)engine;
    for (size_t i = 0; i < round->flow_count; i++)
        if (round->flows[i].bytes > 0)
            return np_error_set(err, NP_EINVAL,
                                "--engine exec measures rates, and cannot time transfers of an "
                                "exact size; use tcp, mpi or nccl");
    if (round->flow_count + round->ping_count == 0)
        return NP_OK;
    g_autoptr(GString) question = g_string_new(NULL);
    g_autoptr(GString) answer = g_string_new(NULL);
    np_exec_write_round(round, self->asked_streams, question);
    NP_TRY(ask(self, question, np_exec_answer_limit(round), answer, err));
    if (np_exec_read_answer(answer->str, answer->len, round, err) != NP_OK)
        return blame(self, err);
    return NP_OK;
}

static np_status read_count(const cJSON *greeting, const char *key, uint32_t least, uint32_t most,
                            uint32_t *out, np_error *err)
{
    double count = np_json_get(greeting, key) != NULL ? np_json_number(greeting, key, NAN) : least;
    if (!(count >= least && count <= most) || count != floor(count))
        return np_error_set(err, NP_EFAILED, "\"%s\" must be a whole number from %u to %u", key,
                            least, most);
    *out = (uint32_t)count;
    return NP_OK;
}

static np_status read_greeting(exec_engine *self, const GString *line, np_error *err)
{
    g_autoptr(cJSON) greeting = NULL;
    NP_TRY(np_json_parse(line->str, line->len, &greeting, err));
    const char *transport = np_json_text(greeting, "transport");
    if (transport == NULL || !g_regex_match_simple("^[\\w.+-]{1,32}\\z", transport, G_REGEX_RAW, 0))
        return np_error_set(err, NP_EFAILED,
                            "its first line must give a \"transport\" of one word, such as rdma");
    self->engine.transport = self->transport = g_strdup(transport);
    NP_TRY(read_count(greeting, "rails", 1, NP_MAX_RAILS, &self->engine.rail_count, err));
    NP_TRY(read_count(greeting, "streams", 0, MOST_STREAMS, &self->engine.streams, err));
    self->engine.streams = self->asked_streams ?: self->engine.streams;
    return NP_OK;
}

static np_status greet(exec_engine *self, const np_snapshot *snapshot, np_error *err)
{
    g_autoptr(cJSON) json = cJSON_CreateObject();
    cJSON *names = cJSON_AddArrayToObject(json, "hosts");
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        np_json_append_text(names, np_snapshot_host(snapshot, host)->name);
    g_autofree char *text = np_json_print(json, false);
    g_autoptr(GString) question = g_string_append_c(g_string_new(text), '\n');
    g_autoptr(GString) answer = g_string_new(NULL);
    NP_TRY(ask(self, question, GREETING_BYTES, answer, err));
    return read_greeting(self, answer, err) == NP_OK ? NP_OK : blame(self, err);
}

/* The protocol knows only failed flows and pings; what they say of a host is the survey's to judge.
 */
static const char *lost(const np_engine *engine, uint32_t host)
{
    (void)engine, (void)host;
    return NULL;
}

static void close_engine(np_engine *engine)
{
    exec_engine *self = (exec_engine *)engine;
    np_child_finish(&self->child, np_clock() + (self->out_of_step ? 0 : FAREWELL_SECONDS));
    g_free(self->program);
    g_free(self->transport);
    g_free(self);
}

static const np_engine_ops ops = {run_round, lost, close_engine};

bool np_engine_is_exec(const np_engine *engine)
{
    return engine->ops == &ops;
}

np_status np_exec_start(np_snapshot *snapshot, const np_launch_settings *settings,
                        np_progress *progress, np_engine **out, np_error *err)
{
    if (settings->engine_command == NULL)
        return np_error_set(err, NP_EINVAL, "--engine exec needs --engine-command");
    if (settings->engine_timeout <= 0)
        return np_error_set(err, NP_EINVAL, "--engine-timeout is above 0");
    if (snapshot->hosts->len == 0)
        return np_error_set(err, NP_EINVAL, "no hosts: give --hosts, or run in a Slurm allocation");
    g_auto(GStrv) words = NULL;
    NP_TRY(np_command_split(settings->engine_command, &words, err));
    exec_engine *self = g_new(exec_engine, 1);
    *self = (exec_engine){.engine = {&ops, "exec", .host_count = snapshot->hosts->len},
                          .child = NP_NO_CHILD,
                          .progress = progress,
                          .program = g_strdup(words[0]),
                          .timeout_s = settings->engine_timeout,
                          .asked_streams = settings->streams};
    g_autoptr(np_engine) engine = &self->engine;
    NP_TRY(np_child_spawn((const char *const *)words, NULL, &self->child, err));
    NP_TRY(greet(self, snapshot, err));
    for (uint32_t index = 0; index < engine->host_count; index++) {
        np_host *host = np_snapshot_host(snapshot, index);
        np_host_forget_nics(host);
        for (uint32_t rail = 0; rail < engine->rail_count; rail++)
            np_host_add_nic(host, NULL, NULL, NAN);
    }
    *out = g_steal_pointer(&engine);
    return NP_OK;
}
