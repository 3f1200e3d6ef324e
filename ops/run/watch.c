/* A shell on each host tries a connection to its two neighbours in the order, again and again, and
 * prints a line on how that went. A refusal counts as an answer.
 *
 * A firewall, a host with no bash or a name that only this machine knows looks like a cut. So a
 * host is blamed only if it reaches no neighbour and none reaches it, and if either one of those
 * reaches another host, or its own lines have stopped. */
#include "ops/run/watch.h"

#include "base/process.h"
#include "base/ssh.h"
#include "base/units.h"
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CUT_S 8 /* of silence; TCP and RDMA both outlast a shorter one */
#define LOGIN_TIMEOUT_S 60
#define MARK "netplace-watch "

/* $0 is the host's position, and the rest are its neighbours' addresses. The line ends with the
 * count of RDMA ports that are up. Port 9 is closed nearly everywhere, so nothing logs this. */
static const char script[] =
    "exec 2>/dev/null; while :; do line=$0; for peer; do\n"
    "  case $(LC_ALL=C timeout 1 bash -c ': </dev/tcp/$0/9 && echo open' \"$peer\" 2>&1) in\n"
    "  open | *refused*) line=\"$line 1\" ;; *) line=\"$line 0\" ;; esac; done\n"
    "echo " MARK "$line $(cat /sys/class/infiniband/*/ports/*/state | grep -c ACTIVE) || exit\n"
    "sleep 1; done";

enum { NEXT, PREVIOUS, SIDES };

typedef struct {
    double failed_since; /* NaN while it works */
    bool has_worked, reported_down;
} side;

typedef struct {
    pid_t login;  /* 0 once it has ended */
    double heard; /* 0 until it is */
    side sides[SIDES];
    uint32_t most_ports, ports;
    bool silent, cut_off;
} watched;

struct np_host_watch {
    const np_roster *roster;
    np_progress *progress;
    watched *hosts;
    int lines;
    GString *unread;
};

static const char *name_of(const np_host_watch *watch, uint32_t at)
{
    return watch->roster->hosts[at].host->name;
}

static uint32_t neighbour(const np_host_watch *watch, uint32_t at, int towards)
{
    uint32_t count = watch->roster->host_count;
    return (at + (towards == NEXT ? 1 : count - 1)) % count;
}

/* On the network that was probed. */
static char *quoted_address(const np_host_watch *watch, uint32_t at)
{
    const np_host *host = watch->roster->hosts[at].host;
    const char *address = host->nic_count > 0 ? host->nics[0].address : NULL;
    const char *user_end = strrchr(host->name, '@');
    return g_shell_quote(address ?: user_end != NULL ? user_end + 1 : host->name);
}

static np_status log_in(np_host_watch *watch, const np_run_plan *plan, uint32_t at, int output,
                        np_error *err)
{
    g_autofree char *quoted = g_shell_quote(script);
    g_autofree char *next = quoted_address(watch, neighbour(watch, at, NEXT));
    g_autofree char *previous = quoted_address(watch, neighbour(watch, at, PREVIOUS));
    g_autofree char *command =
        g_strdup_printf("exec sh -c %s %u %s %s", quoted, at, next, previous);
    g_auto(GStrv) argv = np_ssh_words(plan->logins->pdata[at], name_of(watch, at), command);
    /* Only the job's own way to the hosts has to work. */
    np_spawning how = {(const char *const *)argv,
                       {NP_NO_STREAM, output, plan->by_ssh ? STDERR_FILENO : NP_NO_STREAM},
                       NP_BOUND_TO_US};
    watch->hosts[at] = (watched){.sides = {{NAN}, {NAN}}};
    return np_spawn(&how, &watch->hosts[at].login, err);
}

np_status np_host_watch_start(const np_run_plan *plan, np_progress *progress, np_host_watch **out,
                              np_error *err)
{
    int ends[2];
    NP_TRY(np_pipe_open(ends, err));
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    g_autoptr(np_host_watch) watch = g_new(np_host_watch, 1);
    *watch = (np_host_watch){plan->roster, progress, g_new0(watched, plan->roster->host_count),
                             ends[0], g_string_new(NULL)};
    uint32_t at_once = np_run_plan_logins_at_once(plan);
    np_status status = NP_OK;
    for (uint32_t at = 0; at < plan->roster->host_count && status == NP_OK; at++) {
        if (at > 0 && at % at_once == 0)
            status = np_pause(NP_LOGIN_GAP_S, progress, err);
        status = status ?: log_in(watch, plan, at, ends[1], err);
    }
    close(ends[1]);
    NP_TRY(status);
    *out = g_steal_pointer(&watch);
    return NP_OK;
}

/* Each shell ends when it next prints. */
void np_host_watch_free(np_host_watch *watch)
{
    if (watch == NULL)
        return;
    close(watch->lines);
    for (const watched *host = watch->hosts; host < watch->hosts + watch->roster->host_count;
         host++)
        if (host->login != 0 && kill(host->login, SIGKILL) == 0)
            waitpid(host->login, NULL, 0);
    g_string_free(watch->unread, true);
    g_free(watch->hosts);
    g_free(watch);
}

/* A login script may print too. */
static void read_line(np_host_watch *watch, char *line)
{
    char *rest = strstr(line, MARK);
    if (rest == NULL)
        return;
    uint64_t at = g_ascii_strtoull(rest + strlen(MARK), &rest, 10);
    if (at >= watch->roster->host_count)
        return;
    watched *host = &watch->hosts[at];
    host->heard = np_clock();
    for (side *way = host->sides; way < host->sides + SIDES; way++) {
        bool works = g_ascii_strtoull(rest, &rest, 10) == 1;
        way->failed_since = works ? NAN : fmin(way->failed_since, host->heard);
        way->has_worked |= works;
    }
    uint32_t ports = g_ascii_strtoull(rest, NULL, 10);
    if (ports < host->ports)
        np_progress_note(watch->progress, "%s has lost an RDMA port: %u of %u are up.",
                         name_of(watch, at), ports, host->most_ports);
    host->ports = ports;
    host->most_ports = MAX(host->most_ports, ports);
}

static void read_lines(np_host_watch *watch)
{
    char bytes[4096];
    for (ssize_t got; (got = read(watch->lines, bytes, sizeof bytes)) > 0;) {
        GString *unread = g_string_append_len(watch->unread, bytes, got);
        for (char *end; (end = memchr(unread->str, '\n', unread->len)) != NULL;) {
            *end = '\0';
            read_line(watch, unread->str);
            g_string_erase(unread, 0, end + 1 - unread->str);
        }
        if (unread->len > sizeof bytes)
            g_string_truncate(unread, 0);
    }
}

/* Both go by what the host has said, so a pause on this side blames nobody. */
static bool fails(const watched *host, int towards, double seconds)
{
    return host->heard - host->sides[towards].failed_since >= seconds;
}

static bool reaches(const watched *host, int towards)
{
    return np_clock() - host->heard < CUT_S && host->heard > 0 && !fails(host, towards, 0);
}

static bool is_cut_off(const np_host_watch *watch, uint32_t at, double seconds)
{
    const watched *host = &watch->hosts[at];
    bool witnessed = false;
    for (int towards = 0; towards < SIDES; towards++) {
        const watched *other = &watch->hosts[neighbour(watch, at, towards)];
        if (reaches(host, towards) || reaches(other, !towards))
            return false;
        bool fell_silent = host->heard > 0 && other->heard - host->heard >= CUT_S;
        witnessed |= fails(other, !towards, seconds) && (reaches(other, towards) || fell_silent);
    }
    return witnessed;
}

/* Such as between two racks, or between a job's only two hosts. */
static void note_break(np_host_watch *watch, uint32_t at)
{
    uint32_t next = neighbour(watch, at, NEXT);
    side *way = &watch->hosts[at].sides[NEXT];
    bool down = way->has_worked && fails(&watch->hosts[at], NEXT, CUT_S);
    bool is_news =
        down && !way->reported_down && !watch->hosts[at].cut_off && !watch->hosts[next].cut_off;
    if (is_news && (is_cut_off(watch, at, 0) || is_cut_off(watch, next, 0)))
        return; /* one of them is about to be named */
    if (is_news)
        np_progress_note(watch->progress, "%s can no longer reach %s.", name_of(watch, at),
                         name_of(watch, next));
    way->reported_down = down;
}

bool np_host_watch_poll(np_host_watch *watch)
{
    bool any = false;
    read_lines(watch);
    for (uint32_t at = 0; at < watch->roster->host_count; at++) {
        watched *host = &watch->hosts[at];
        bool cut_off = is_cut_off(watch, at, CUT_S);
        if (cut_off && !host->cut_off)
            np_progress_note(watch->progress,
                             "%s is down or cut off: its neighbours have not reached it for %d s.",
                             name_of(watch, at), CUT_S);
        bool reached = reaches(&watch->hosts[neighbour(watch, at, PREVIOUS)], NEXT);
        if (host->cut_off && reached)
            np_progress_note(watch->progress, "%s can be reached again.", name_of(watch, at));
        host->cut_off = cut_off || (host->cut_off && !reached);
        any |= host->cut_off;
        note_break(watch, at);
    }
    return any;
}

static bool is_settled(np_host_watch *watch, uint32_t at)
{
    watched *host = &watch->hosts[at];
    if (host->login != 0 && waitpid(host->login, NULL, WNOHANG) != 0)
        host->login = 0;
    return host->cut_off || host->login == 0 || (host->heard > 0 && !is_cut_off(watch, at, 0));
}

np_status np_host_watch_settle(np_host_watch *watch, np_error *err)
{
    uint32_t count = watch->roster->host_count, settled = 0;
    for (double end = np_clock() + LOGIN_TIMEOUT_S; settled < count && np_clock() < end;) {
        NP_TRY(np_pause(NP_CANCEL_CHECK_S, watch->progress, err));
        np_host_watch_poll(watch);
        for (settled = 0; settled < count && is_settled(watch, settled);)
            settled++;
    }
    read_lines(watch);
    for (uint32_t at = 0; at < count; at++) {
        watched *host = &watch->hosts[at];
        host->silent = host->heard == 0 && !host->cut_off;
        if (host->silent)
            np_progress_note(watch->progress, "%s does not answer.", name_of(watch, at));
    }
    return NP_OK;
}

void np_host_watch_add_faulty(const np_host_watch *watch, GPtrArray *names)
{
    for (uint32_t at = 0; at < watch->roster->host_count; at++) {
        const watched *host = &watch->hosts[at];
        if (host->silent || host->cut_off || host->ports < host->most_ports)
            g_ptr_array_add(names, g_strdup(name_of(watch, at)));
    }
}
