#include "prober/launch/fleet.h"

#include "base/process.h"
#include "base/units.h"
#include "prober/launch/programs.h"
#include "prober/wire/system.h"
#include <elf.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define SILENCE_SECONDS 8 /* a working agent speaks every second */
#define REVIEW_SECONDS 0.02
#define FAREWELL_SECONDS 1
#define MAX_BANNER_BYTES (1 << 20)
#define ERRORS_TAG ((uint64_t)1 << 32)

np_fleet *np_fleet_new(np_progress *progress)
{
    np_allow_many_files();
    np_fleet *fleet = g_new0(np_fleet, 1);
    fleet->progress = progress;
    fleet->events = epoll_create1(EPOLL_CLOEXEC);
    return fleet;
}

void np_fleet_free(np_fleet *fleet)
{
    if (fleet == NULL)
        return;
    for (uint32_t host = 0; host < fleet->count; host++)
        np_child_hang_up(&fleet->agents[host].line);
    double now = np_clock();
    for (uint32_t host = 0; host < fleet->count; host++) {
        np_agent *agent = &fleet->agents[host];
        np_child_finish(&agent->line, agent->lost != NULL ? now : now + FAREWELL_SECONDS);
        np_message_clear(&agent->hello);
        np_message_clear(&agent->answer);
        g_byte_array_unref(agent->in);
        g_byte_array_unref(agent->out);
        g_free(agent->name);
        g_free(agent->lost);
    }
    close(fleet->events);
    g_clear_pointer(&fleet->program, g_bytes_unref);
    g_free(fleet->agents);
    g_free(fleet);
}

uint32_t np_fleet_add(np_fleet *fleet, const char *name)
{
    fleet->agents = g_renew(np_agent, fleet->agents, fleet->count + 1);
    fleet->agents[fleet->count] =
        (np_agent){g_strdup(name), NP_NO_CHILD, g_byte_array_new(), g_byte_array_new()};
    return fleet->count++;
}

static void set_awaited(np_fleet *fleet, np_agent *agent, bool awaited)
{
    fleet->awaited += (uint32_t)(awaited - agent->awaited);
    agent->awaited = awaited;
}

static bool watch(np_fleet *fleet, int operation, int fd, uint32_t events, uint64_t tag)
{
    return epoll_ctl(fleet->events, operation, fd, &(struct epoll_event){events, {.u64 = tag}}) ==
           0;
}

void np_fleet_attach(np_fleet *fleet, uint32_t host, np_child line, bool booting, double deadline)
{
    np_agent *agent = &fleet->agents[host];
    np_child_finish(&agent->line, np_clock());
    g_clear_pointer(&agent->lost, g_free);
    g_byte_array_set_size(agent->in, 0);
    g_byte_array_set_size(agent->out, 0);
    agent->line = line;
    agent->booting = booting;
    agent->deadline = deadline;
    set_awaited(fleet, agent, true);
    if (!watch(fleet, EPOLL_CTL_ADD, line.fd, EPOLLIN, host) ||
        (line.errors_fd >= 0 &&
         !watch(fleet, EPOLL_CTL_ADD, line.errors_fd, EPOLLIN, host | ERRORS_TAG)))
        np_fleet_lose(fleet, host, "the coordinator cannot wait for it: %s", g_strerror(errno));
}

void np_fleet_lose(np_fleet *fleet, uint32_t host, const char *format, ...)
{
    np_agent *agent = &fleet->agents[host];
    if (agent->lost != NULL)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    agent->lost = np_printable(cause, false);
    set_awaited(fleet, agent, false);
    np_message_clear(&agent->answer);
    watch(fleet, EPOLL_CTL_DEL, agent->line.fd, 0, 0);
    np_child_hang_up(&agent->line);
}

static void lose_with_last_words(np_fleet *fleet, uint32_t host, const char *what)
{
    np_agent *agent = &fleet->agents[host];
    g_autofree char *words = np_child_last_words(&agent->line);
    np_fleet_lose(fleet, host, "%s%s%s", what, words[0] != '\0' ? ": " : "", words);
}

static void flush(np_fleet *fleet, uint32_t host, bool was_blocked)
{
    np_agent *agent = &fleet->agents[host];
    ssize_t sent =
        send(agent->line.fd, agent->out->data, agent->out->len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0) {
        g_byte_array_remove_range(agent->out, 0, (guint)sent);
        agent->deadline = MAX(agent->deadline, np_clock() + SILENCE_SECONDS);
    }
    if (was_blocked != (agent->out->len > 0))
        watch(fleet, EPOLL_CTL_MOD, agent->line.fd, was_blocked ? EPOLLIN : EPOLLIN | EPOLLOUT,
              host);
}

static void put(np_fleet *fleet, uint32_t host, const void *bytes, size_t size)
{
    bool blocked = fleet->agents[host].out->len > 0;
    g_byte_array_append(fleet->agents[host].out, bytes, (guint)size);
    flush(fleet, host, blocked);
}

void np_fleet_send(np_fleet *fleet, uint32_t host, const np_message *message)
{
    np_agent *agent = &fleet->agents[host];
    if (agent->lost != NULL)
        return;
    np_wire wire = {0};
    np_message_encode(message, &wire);
    np_message_clear(&agent->answer);
    agent->deadline = np_clock() + SILENCE_SECONDS;
    set_awaited(fleet, agent, message->type != NP_MSG_ROUND);
    if (wire.failed || wire.size > NP_WIRE_MAX_FRAME)
        np_fleet_lose(fleet, host, "its part of a round is past the protocol's limits");
    else
        put(fleet, host, wire.data, wire.size);
    free(wire.data);
}

/* Whether both are ELF files, for different processors. */
static bool differ_in_kind(const char *one, size_t one_size, const char *other, size_t other_size)
{
    size_t kind = offsetof(Elf64_Ehdr, e_machine);
    return MIN(one_size, other_size) >= sizeof(Elf64_Ehdr) && memcmp(one, other, SELFMAG) == 0 &&
           memcmp(one + kind, other + kind, sizeof(Elf64_Half)) != 0;
}

static const char *agent_for(const np_fleet *fleet, const char *machine, size_t *size)
{
    const char *built_in = np_shipped_program("agent", machine, size);
    if (fleet->program == NULL)
        return built_in;
    size_t given_size = 0;
    const char *given = g_bytes_get_data(fleet->program, &given_size);
    if (built_in != NULL && differ_in_kind(built_in, *size, given, given_size))
        return built_in;
    *size = given_size;
    return given;
}

static void ship_agent(np_fleet *fleet, uint32_t host, const char *machine)
{
    size_t size = 0;
    const char *program = agent_for(fleet, machine, &size);
    if (program == NULL) {
        np_fleet_lose(fleet, host, "this netplace has no agent for %s; build one and give --agent",
                      machine);
        return;
    }
    g_autofree char *header = g_strdup_printf("%zu\n", size);
    put(fleet, host, header, strlen(header));
    put(fleet, host, program, size);
}

/* Whatever a login script prints comes before the mark. */
static void read_boot_mark(np_fleet *fleet, uint32_t host)
{
    np_agent *agent = &fleet->agents[host];
    char *text = (char *)agent->in->data;
    char *mark = memmem(text, agent->in->len, "\n" NP_BOOT_MARK, sizeof NP_BOOT_MARK);
    char *end = mark != NULL ? memchr(mark + 1, '\n', text + agent->in->len - mark - 1) : NULL;
    if (end == NULL) {
        if (agent->in->len > MAX_BANNER_BYTES)
            np_fleet_lose(fleet, host, "its shell prints without end");
        return;
    }
    *end = '\0';
    agent->booting = false;
    ship_agent(fleet, host, mark + sizeof NP_BOOT_MARK);
    g_byte_array_remove_range(agent->in, 0, (guint)(end + 1 - text));
}

static void take_message(np_fleet *fleet, uint32_t host, np_message *message)
{
    np_agent *agent = &fleet->agents[host];
    agent->deadline = np_clock() + SILENCE_SECONDS;
    if (message->type == NP_MSG_FAILURE && !fleet->keeps_failures)
        lose_with_last_words(fleet, host, message->text);
    if (message->type == NP_MSG_WORKING || !agent->awaited) {
        np_message_clear(message);
        return;
    }
    *(agent->hello.frame == NULL ? &agent->hello : &agent->answer) = *message;
    set_awaited(fleet, agent, false);
}

static void read_frames(np_fleet *fleet, uint32_t host)
{
    np_agent *agent = &fleet->agents[host];
    while (agent->lost == NULL) {
        size_t length = np_frame_length(agent->in->data, agent->in->len);
        if (length == 0 || (length > agent->in->len && length <= NP_WIRE_MAX_FRAME))
            return;
        np_message message;
        if (length > agent->in->len || !np_message_decode(agent->in->data, length, &message)) {
            np_fleet_lose(fleet, host, "its agent does not speak protocol %d of netplace %s",
                          NP_WIRE_VERSION, NP_VERSION);
            return;
        }
        g_byte_array_remove_range(agent->in, 0, (guint)length);
        take_message(fleet, host, &message);
    }
}

static void receive(np_fleet *fleet, uint32_t host)
{
    np_agent *agent = &fleet->agents[host];
    uint8_t bytes[65536];
    ssize_t size = recv(agent->line.fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        lose_with_last_words(fleet, host,
                             agent->hello.frame == NULL ? "no agent started" : "its agent ended");
    if (size <= 0)
        return;
    g_byte_array_append(agent->in, bytes, (guint)size);
    if (agent->booting)
        read_boot_mark(fleet, host);
    if (!agent->booting)
        read_frames(fleet, host);
}

static void handle(np_fleet *fleet, const struct epoll_event *event)
{
    uint32_t host = (uint32_t)event->data.u64;
    np_agent *agent = &fleet->agents[host];
    if (event->data.u64 & ERRORS_TAG) {
        np_child_read_errors(&agent->line);
        return;
    }
    if (agent->lost == NULL && (event->events & EPOLLOUT))
        flush(fleet, host, true);
    if (agent->lost == NULL && (event->events & ~(uint32_t)EPOLLOUT))
        receive(fleet, host);
}

/* One whose line is ready has only waited for a coordinator that was held up. */
static bool is_overdue(const np_agent *agent, double now)
{
    struct pollfd line = {agent->line.fd, agent->out->len > 0 ? POLLIN | POLLOUT : POLLIN};
    return agent->awaited && now > agent->deadline && poll(&line, 1, 0) == 0;
}

void np_fleet_pump(np_fleet *fleet, double seconds)
{
    struct epoll_event events[256];
    int count = epoll_wait(fleet->events, events, G_N_ELEMENTS(events), (int)(seconds * 1000));
    for (int i = 0; i < count; i++)
        handle(fleet, &events[i]);
    double now = np_clock();
    if (now < fleet->reviewed_at + REVIEW_SECONDS)
        return;
    fleet->reviewed_at = now;
    for (uint32_t host = 0; host < fleet->count; host++)
        if (is_overdue(&fleet->agents[host], now))
            lose_with_last_words(fleet, host,
                                 fleet->agents[host].hello.frame == NULL
                                     ? "no answer within --connect-timeout"
                                     : "its agent stopped answering");
}

np_status np_fleet_gather(np_fleet *fleet, np_error *err)
{
    for (;;) {
        if (np_progress_cancelled(fleet->progress))
            return np_error_set(err, NP_EINTERRUPTED, "interrupted");
        if (fleet->awaited == 0)
            return NP_OK;
        np_fleet_pump(fleet, 0.02);
    }
}

np_status np_fleet_ask_all(np_fleet *fleet, np_message_type question, np_error *err)
{
    for (uint32_t host = 0; host < fleet->count; host++)
        np_fleet_send(fleet, host, &(np_message){question});
    return np_fleet_gather(fleet, err);
}

GArray *np_fleet_living(const np_fleet *fleet)
{
    GArray *living = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t host = 0; host < fleet->count; host++)
        if (fleet->agents[host].lost == NULL)
            g_array_append_val(living, host);
    return living;
}
