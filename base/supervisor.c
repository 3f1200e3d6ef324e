#include "base/supervisor.h"

#include "base/process.h"
#include "base/units.h"
#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <sys/wait.h>

#define POLL_US 20000
#define GRACE_S 60 /* for a launcher to end its job, before it is killed */
#define SSH_GAP_US 500000

typedef struct {
    const np_supervised *set;
    GPid *children; /* 0 before it starts and once it has ended */
    uint32_t running;
    int exit_code;
} job;

static np_status start(job *j, uint32_t index, int input, np_error *err)
{
    np_spawning how = {
        j->set->commands->pdata[index], {input, STDOUT_FILENO, STDERR_FILENO}, NP_BOUND_TO_US};
    NP_TRY(np_spawn(&how, &j->children[index], err));
    j->running++;
    return NP_OK;
}

static void reap(job *j)
{
    for (uint32_t i = 0; i < j->set->commands->len; i++) {
        int status = W_EXITCODE(1, 0); /* a child that cannot be waited for has not succeeded */
        if (j->children[i] == 0 || waitpid(j->children[i], &status, WNOHANG) == 0)
            continue;
        j->children[i] = 0;
        j->running--;
        if (status == 0 || j->exit_code != 0)
            continue;
        j->exit_code = np_exit_code(status);
        if (j->set->failed != NULL)
            j->set->failed(j->set->self, i, j->exit_code);
    }
}

static bool goes_on(job *j)
{
    reap(j);
    if (j->exit_code == 0 && np_progress_cancelled(j->set->progress))
        j->exit_code = 128 + SIGINT;
    return j->exit_code == 0;
}

static void stop(job *j, int signal)
{
    for (uint32_t i = 0; i < j->set->commands->len; i++)
        if (j->children[i] != 0)
            kill(j->children[i], signal);
    for (double end = np_clock() + GRACE_S; j->running > 0 && np_clock() < end; reap(j))
        g_usleep(POLL_US);
}

np_status np_supervise(const np_supervised *set, int *exit_code, np_error *err)
{
    int lifeline[2];
    g_autoptr(GError) failure = NULL;
    if (!g_unix_open_pipe(lifeline, FD_CLOEXEC, &failure))
        return np_error_set(err, NP_EFAILED, "%s", failure->message);
    g_autofree GPid *children = g_new0(GPid, set->commands->len);
    job j = {set, children};
    np_status status = NP_OK;
    for (uint32_t i = 0; i < set->commands->len && status == NP_OK && goes_on(&j); i++) {
        if (i > 0 && set->logins > 0 && i % set->logins == 0)
            g_usleep(SSH_GAP_US);
        status = start(&j, i, set->logins > 0 ? lifeline[0] : STDIN_FILENO, err);
    }
    while (status == NP_OK && goes_on(&j) && j.running > 0)
        g_usleep(POLL_US);
    close(lifeline[0]);
    close(lifeline[1]);
    stop(&j, SIGTERM);
    stop(&j, SIGKILL);
    *exit_code = j.exit_code;
    return status;
}
