#include "base/supervisor.h"

#include "base/process.h"
#include "base/relay.h"
#include "base/ssh.h"
#include "base/units.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_S 0.02
#define GRACE_S 60 /* for a launcher to end its job, before it is killed */
#define LOST_STATUS 255

typedef struct {
    const np_supervised *set;
    GPid *children; /* 0 before it starts and once it has ended */
    np_relay *relay;
    uint32_t running;
    int exit_code;
} job;

static np_status start(job *j, uint32_t index, int input, np_error *err)
{
    np_spawning how = {
        j->set->commands->pdata[index], {input, STDOUT_FILENO, STDERR_FILENO}, NP_BOUND_TO_US};
    const char *const *labels[] = {NULL, j->set->output_labels, j->set->error_labels};
    np_status status = NP_OK;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && status == NP_OK; fd++)
        if (labels[fd] != NULL)
            status = np_relay_open(j->relay, labels[fd][index], fd, &how.streams[fd], err);
    status = status ?: np_spawn(&how, &j->children[index], err);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (how.streams[fd] != fd)
            close(how.streams[fd]);
    j->running += status == NP_OK;
    return status;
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
        np_relay_pump(j->relay, 0);
        if (j->set->failed != NULL)
            j->set->failed(j->set->self, i, j->exit_code);
    }
}

static bool goes_on(job *j)
{
    reap(j);
    if (j->exit_code == 0 && np_progress_cancelled(j->set->progress))
        j->exit_code = 128 + SIGINT;
    if (j->exit_code == 0 && !j->set->goes_on(j->set->self))
        j->exit_code = LOST_STATUS;
    return j->exit_code == 0;
}

static void stop(job *j, int signal)
{
    for (uint32_t i = 0; i < j->set->commands->len; i++)
        if (j->children[i] != 0)
            kill(j->children[i], signal);
    for (double end = np_clock() + GRACE_S; j->running > 0 && np_clock() < end; reap(j))
        np_relay_pump(j->relay, POLL_S);
}

np_status np_supervise(const np_supervised *set, int *exit_code, np_error *err)
{
    int lifeline[2];
    NP_TRY(np_pipe_open(lifeline, err));
    g_autofree GPid *children = g_new0(GPid, set->commands->len);
    g_autoptr(np_relay) relay = np_relay_new();
    job j = {set, children, relay};
    if (set->commands->len > 1)
        np_allow_many_files();
    np_status status = NP_OK;
    for (uint32_t i = 0; i < set->commands->len && status == NP_OK && goes_on(&j); i++) {
        if (i > 0 && set->logins > 0 && i % set->logins == 0)
            g_usleep((gulong)(NP_LOGIN_GAP_S * G_USEC_PER_SEC));
        status = start(&j, i, set->logins > 0 ? lifeline[0] : STDIN_FILENO, err);
    }
    while (status == NP_OK && goes_on(&j) && j.running > 0)
        np_relay_pump(j.relay, POLL_S);
    close(lifeline[0]);
    close(lifeline[1]);
    stop(&j, SIGTERM);
    stop(&j, SIGKILL);
    *exit_code = j.exit_code;
    return status;
}
