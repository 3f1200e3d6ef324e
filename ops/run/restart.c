#include "ops/run/restart.h"

#include "base/hostlist.h"
#include "base/supervisor.h"
#include "ops/run/watch.h"

typedef struct {
    const np_host_keeper *keeper;
    const np_options *options;
    const char *const *words;
    np_progress *progress;
    uint32_t starts, restarts;
    GPtrArray *faulty; /* names */
    int exit_code;

    /* During one start. */
    const np_roster *roster;
    np_host_watch *watch;
} running;

static void note_failure(void *self, uint32_t host, int exit_code)
{
    const running *job = self;
    np_progress_note(job->progress, "The job ended on %s with status %d.",
                     job->roster->hosts[host].host->name, exit_code);
}

/* The link may come back, so a job that cannot start again is left to wait for it. */
static bool may_go_on(void *self)
{
    const running *job = self;
    job->keeper->tend(job->keeper->self);
    return job->watch == NULL || !np_host_watch_poll(job->watch) || job->starts > job->restarts;
}

static np_status supervise(running *job, const np_run_plan *plan, np_error *err)
{
    const np_roster *roster = plan->roster;
    np_progress_note(job->progress, "Starting %s once for each %s, through %s, with rank 0 on %s.",
                     job->words[0], plan->per_host ? "host" : "rank", plan->launcher,
                     roster->hosts[0].host->name);
    g_autofree const char **names = g_new(const char *, roster->host_count);
    for (uint32_t i = 0; i < roster->host_count; i++)
        names[i] = roster->hosts[i].host->name;
    np_supervised set = {plan->commands, .progress = job->progress, .goes_on = may_go_on,
                         .self = job};
    if (plan->by_ssh) {
        set.logins = np_run_plan_logins_at_once(plan);
        set.output_labels = plan->labels_output ? names : NULL;
        set.error_labels = plan->labels_errors ? names : NULL;
        set.failed = note_failure;
    }
    job->roster = roster;
    job->starts++;
    return np_supervise(&set, &job->exit_code, err);
}

/* Starts nothing if a host is faulty already. mpirun has its own way to the hosts, and itself names
 * those that it cannot reach. */
static np_status try_once(running *job, const np_ranks *ranks, np_error *err)
{
    g_autoptr(np_roster) roster = NULL;
    g_autoptr(np_run_plan) plan = NULL;
    g_autoptr(np_host_watch) watch = NULL;
    NP_TRY(np_ranks_roster(ranks, job->options, job->progress, &roster, err));
    /* The last rank 0 may still be ending, with its port open. */
    roster->master_port = MIN(roster->master_port + job->starts, UINT16_MAX);
    NP_TRY(np_run_plan_new(roster, job->options, job->words, job->progress, &plan, err));
    if (plan->watched)
        NP_TRY(np_host_watch_start(plan, job->progress, &watch, err));
    if (watch != NULL && plan->by_ssh) {
        NP_TRY(np_host_watch_settle(watch, err));
        np_host_watch_add_faulty(watch, job->faulty);
    }
    if (job->faulty->len > 0)
        return NP_OK;
    job->watch = watch;
    np_status status = supervise(job, plan, err);
    job->watch = NULL;
    if (watch != NULL)
        np_host_watch_add_faulty(watch, job->faulty);
    return status;
}

static np_status replace_faulty(running *job, np_ranks *ranks, np_error *err)
{
    if (job->faulty->len == ranks->hosts->len && (ranks->hosts->len > 1 || job->starts == 0))
        return np_error_set(err, NP_EFAILED, "none of the job's hosts answers");
    g_autofree char *list =
        np_hostlist_compress((const char *const *)job->faulty->pdata, job->faulty->len);
    if (job->restarts == 0)
        return np_error_set(err, NP_EFAILED,
                            "the job was not started, because of %.200s; --exclude leaves hosts "
                            "out, --restarts replaces them, and --no-watch skips this check",
                            list);
    g_ptr_array_add(job->faulty, NULL);
    if (job->keeper->replace(job->keeper->self, (const char *const *)job->faulty->pdata, ranks,
                             err) != NP_OK)
        return np_error_prefix(err, "replacing %.200s", list);
    g_ptr_array_set_size(job->faulty, 0);
    return NP_OK;
}

np_status np_op_run_job(const np_host_keeper *keeper, const np_options *options,
                        const char *const *words, np_ranks *ranks, np_progress *progress,
                        int *exit_code, np_error *err)
{
    g_autoptr(GPtrArray) faulty = g_ptr_array_new_with_free_func(g_free);
    running job = {keeper,          options, words, progress, .restarts = np_run_restarts(options),
                   .faulty = faulty};
    for (;;) {
        uint32_t before = job.starts;
        NP_TRY(try_once(&job, ranks, err));
        if (job.starts > before) {
            if (job.exit_code == 0 || job.starts > job.restarts || np_progress_cancelled(progress))
                break;
            np_progress_note(progress, "Restart %u of %u.", job.starts, job.restarts);
        }
        if (faulty->len > 0)
            NP_TRY(replace_faulty(&job, ranks, err));
    }
    *exit_code = job.exit_code;
    return NP_OK;
}
