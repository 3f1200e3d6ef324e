#include "prober/launch/child.h"

#include "base/process.h"
#include "base/units.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT_ERROR_BYTES 600
#define TERMINATE_SECONDS 1.5

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

np_status np_child_spawn(const char *const *argv, char **environment, np_child *out, np_error *err)
{
    int talk[2] = {-1, -1}, errors[2] = {-1, -1};
    pid_t pid = 0;
    bool opened = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, talk) == 0 &&
                  pipe2(errors, O_CLOEXEC) == 0;
    np_spawning how = {argv, {talk[1], talk[1], errors[1]}, NP_IN_OWN_GROUP, environment};
    np_status status =
        opened ? np_spawn(&how, &pid, err)
               : np_error_set(err, NP_EFAILED, "cannot run %s: %s", argv[0], g_strerror(errno));
    close_once(&talk[1]);
    close_once(&errors[1]);
    if (status != NP_OK) {
        close_once(&talk[0]);
        close_once(&errors[0]);
        return status;
    }
    fcntl(errors[0], F_SETFL, O_NONBLOCK);
    *out = (np_child){pid, talk[0], errors[0], g_string_new(NULL)};
    return NP_OK;
}

void np_child_read_errors(np_child *child)
{
    char text[65536];
    ssize_t size = child->errors_fd >= 0 ? read(child->errors_fd, text, sizeof text) : -1;
    if (size == 0)
        close_once(&child->errors_fd);
    if (size <= 0)
        return;
    g_string_append_len(child->errors, text, size);
    if (child->errors->len > KEPT_ERROR_BYTES)
        g_string_erase(child->errors, 0, (gssize)(child->errors->len - KEPT_ERROR_BYTES));
}

char *np_printable(const char *text, bool keep_lines)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *clean = g_string_new(NULL);
    for (const char *at = valid; *at != '\0'; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        if (letter == '\033' && at[1] == '[' && at[2 + strspn(at + 2, "0123456789;")] == 'm')
            at += 2 + strspn(at + 2, "0123456789;");
        else if (!g_unichar_iscntrl(letter) || (keep_lines && (letter == '\n' || letter == '\t')))
            g_string_append_unichar(clean, letter);
        else if (clean->len > 0 && clean->str[clean->len - 1] != ' ')
            g_string_append_c(clean, ' ');
    }
    return g_strchomp(g_string_free(clean, false));
}

char *np_child_last_words(np_child *child)
{
    np_child_read_errors(child);
    return np_printable(child->errors != NULL ? child->errors->str : "", false);
}

void np_child_hang_up(np_child *child)
{
    close_once(&child->fd);
}

static bool has_ended(np_child *child, double deadline)
{
    siginfo_t end = {0};
    while (waitid(P_PID, (id_t)child->pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           end.si_pid == 0) {
        if (np_clock() > deadline)
            return false;
        np_child_read_errors(child);
        g_usleep(500);
    }
    return true;
}

void np_child_finish(np_child *child, double deadline)
{
    np_child_hang_up(child);
    if (child->pid > 0) {
        if (!has_ended(child, deadline)) {
            kill(-child->pid, SIGTERM);
            has_ended(child, deadline + TERMINATE_SECONDS);
            kill(-child->pid, SIGKILL);
        }
        /* One that belongs to root, such as sudo, cannot be killed. */
        has_ended(child, np_clock() + 0.1);
        waitpid(child->pid, NULL, WNOHANG);
    }
    close_once(&child->errors_fd);
    if (child->errors != NULL)
        g_string_free(child->errors, true);
    *child = NP_NO_CHILD;
}
