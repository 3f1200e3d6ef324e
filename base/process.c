#include "base/process.h"

#include "base/units.h"
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_POLL_US 500

/* Gives an errno. */
static int start(const np_spawning *how, const char *program, const char *const *argv, pid_t *out)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (how->streams[fd] == NP_NO_STREAM)
            posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(&actions, how->streams[fd], fd);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    static const short flags[] = {
        [NP_IN_OWN_GROUP] = POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK,
        [NP_IN_OWN_SESSION] = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK,
    };
    posix_spawnattr_setflags(&attributes, flags[how->tie]);
    int failure = posix_spawnp(out, program, &actions, &attributes, (char *const *)argv,
                               how->environment ?: environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* A script without a "#!" line is the shell's, as it is to execvp. */
static int start_script(const np_spawning *how, const char *program, pid_t *out)
{
    g_autofree char *path = g_find_program_in_path(program);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "sh", path ?: program, NULL);
    g_strv_builder_addv(words, (const char **)how->argv + 1);
    g_auto(GStrv) argv = g_strv_builder_end(words);
    return start(how, "/bin/sh", (const char *const *)argv, out);
}

static void die_with_parent(void *unused G_GNUC_UNUSED)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

/* posix_spawn cannot ask for that signal, so this one forks. */
static np_status start_bound(const np_spawning *how, pid_t *out, np_error *err)
{
    g_assert(how->program == NULL);
    bool inherits = how->streams[0] == STDIN_FILENO;
    GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
                        (inherits ? G_SPAWN_CHILD_INHERITS_STDIN : 0) |
                        (how->streams[1] == NP_NO_STREAM ? G_SPAWN_STDOUT_TO_DEV_NULL : 0) |
                        (how->streams[2] == NP_NO_STREAM ? G_SPAWN_STDERR_TO_DEV_NULL : 0);
    int own[3]; /* -1 leaves it to those flags, or as it is */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        own[fd] = how->streams[fd] == fd ? -1 : how->streams[fd];
    g_autoptr(GError) failure = NULL;
    if (!g_spawn_async_with_fds(NULL, (char **)how->argv, how->environment, flags, die_with_parent,
                                NULL, out, own[0], own[1], own[2], &failure))
        return np_error_set(err, NP_EFAILED, "%s", failure->message);
    return NP_OK;
}

np_status np_pipe_open(int ends[2], np_error *err)
{
    if (pipe2(ends, O_CLOEXEC) != 0)
        return np_error_set(err, NP_EFAILED, "cannot make a pipe: %s", g_strerror(errno));
    return NP_OK;
}

void np_allow_many_files(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

np_status np_spawn(const np_spawning *how, pid_t *out, np_error *err)
{
    if (how->tie == NP_BOUND_TO_US)
        return start_bound(how, out, err);
    const char *program = how->program ?: how->argv[0];
    int failure = start(how, program, how->argv, out);
    if (failure == ENOEXEC)
        failure = start_script(how, program, out);
    if (failure != 0)
        return np_error_set(err, NP_EFAILED, "cannot run %s: %s", how->argv[0],
                            g_strerror(failure));
    return NP_OK;
}

int np_exit_code(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* A run's descriptors, each -1 once it is closed. */
typedef struct {
    int input;
    int pipes[2][2]; /* for its output, and for its errors */
    GString *printed[2];
} run_streams;

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void run_streams_clear(run_streams *self)
{
    close_once(&self->input);
    for (int i = 0; i < 2; i++) {
        close_once(&self->pipes[i][0]);
        close_once(&self->pipes[i][1]);
        g_string_free(self->printed[i], true);
    }
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(run_streams, run_streams_clear)

/* The input is a file, so that a program that does not read it raises no SIGPIPE here. */
static bool open_streams(run_streams *self, const char *input)
{
    self->input = input != NULL ? memfd_create("input", MFD_CLOEXEC) : NP_NO_STREAM;
    return (input == NULL ||
            pwrite(self->input, input, strlen(input), 0) == (ssize_t)strlen(input)) &&
           pipe2(self->pipes[0], O_CLOEXEC) == 0 && pipe2(self->pipes[1], O_CLOEXEC) == 0;
}

/* Reads both pipes to their ends, and then waits. False if the deadline passes first. */
static bool collect(run_streams *self, pid_t pid, double deadline, int *status)
{
    close_once(&self->pipes[0][1]);
    close_once(&self->pipes[1][1]);
    while (np_clock() < deadline) {
        struct pollfd ends[] = {{self->pipes[0][0], POLLIN}, {self->pipes[1][0], POLLIN}};
        if (ends[0].fd >= 0 || ends[1].fd >= 0)
            poll(ends, 2, (int)ceil(1000 * CLAMP(deadline - np_clock(), 0, 60)));
        else if (waitpid(pid, status, WNOHANG) != 0)
            return true;
        else
            g_usleep(EXIT_POLL_US);
        for (int i = 0; i < 2; i++) {
            char bytes[16384];
            ssize_t count = ends[i].revents != 0 ? read(ends[i].fd, bytes, sizeof bytes) : -1;
            if (count > 0)
                g_string_append_len(self->printed[i], bytes, count);
            else if (count == 0)
                close_once(&self->pipes[i][0]);
        }
    }
    return false;
}

void np_process_result_clear(np_process_result *result)
{
    g_clear_pointer(&result->output, g_free);
    g_clear_pointer(&result->errors, g_free);
}

np_status np_process_run(const char *const *argv, const char *input, double timeout_s,
                         np_process_result *out, np_error *err)
{
    return np_process_run_with(argv, NULL, input, timeout_s, out, err);
}

np_status np_process_run_with(const char *const *argv, char **environment, const char *input,
                              double timeout_s, np_process_result *out, np_error *err)
{
    g_auto(run_streams)
        streams = {-1, {{-1, -1}, {-1, -1}}, {g_string_new(NULL), g_string_new(NULL)}};
    if (!open_streams(&streams, input))
        return np_error_set(err, NP_EFAILED, "cannot run %s: %s", argv[0], g_strerror(errno));
    np_spawning how = {argv,
                       {streams.input, streams.pipes[0][1], streams.pipes[1][1]},
                       .environment = environment};
    pid_t pid = 0;
    NP_TRY(np_spawn(&how, &pid, err));
    int status = W_EXITCODE(1, 0); /* a child that cannot be waited for has not succeeded */
    if (!collect(&streams, pid, np_clock() + timeout_s, &status)) {
        if (kill(pid, SIGKILL) == 0)
            waitpid(pid, NULL, 0);
        return np_error_set(err, NP_ETIMEOUT, "%s did not end within %s", argv[0],
                            np_quantity(timeout_s, NP_DURATION).text);
    }
    out->exit_code = np_exit_code(status);
    out->output = g_utf8_make_valid(streams.printed[0]->str, (gssize)streams.printed[0]->len);
    out->errors = g_utf8_make_valid(streams.printed[1]->str, (gssize)streams.printed[1]->len);
    return NP_OK;
}

np_status np_command_split(const char *command, char ***out, np_error *err)
{
    /* Only its start is quoted, since the rest may hold a secret. */
    command += strspn(command, " \t");
    int shown = (int)strcspn(command, " \t=");
    if (g_regex_match_simple("^[A-Za-z_]\\w*=", command, G_REGEX_RAW, 0))
        return np_error_set(err, NP_EINVAL,
                            "\"%.*s=...\" is not a command: no shell runs it, so put env before it",
                            shown, command);
    if (!g_shell_parse_argv(command, NULL, out, NULL))
        return np_error_set(err, NP_EINVAL,
                            "\"%.*s...\" is not a command: it is empty, or a quote is not closed",
                            shown, command);
    return NP_OK;
}

const char *np_environment(const char *name)
{
    const char *value = g_getenv(name);
    return value != NULL && *value != '\0' ? value : NULL;
}
