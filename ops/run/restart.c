#include "ops/run/restart.h"

#include "base/process.h"
#include "ops/place/repair.h"

#define ANSWER_TIMEOUT_S 15
#define CHECKS_AT_ONCE 8 /* a bastion's sshd drops connections when ten are starting */

/* Over the way that the plan takes to the host, whose last word is what runs there. */
static bool answers(char **command)
{
    guint length = g_strv_length(command);
    g_autofree const char **words = g_memdup2(command, (length + 1) * sizeof *words);
    words[length - 1] = "true";
    g_auto(np_process_result) result = {0};
    np_error silent;
    return np_process_run(words, NULL, ANSWER_TIMEOUT_S, &result, &silent) == NP_OK &&
           result.exit_code == 0;
}

/* Excludes the hosts that do not answer, and counts them. */
static np_status exclude_lost(const np_run_plan *plan, np_options *options, np_progress *progress,
                              uint32_t *lost, np_error *err)
{
    uint32_t count = plan->commands->len;
    g_autofree bool *alive = g_new0(bool, count);
#pragma omp parallel for schedule(dynamic) num_threads(CHECKS_AT_ONCE)
    for (uint32_t i = 0; i < count; i++)
        alive[i] = np_progress_cancelled(progress) || answers(plan->commands->pdata[i]);
    if (np_progress_cancelled(progress))
        return np_error_set(err, NP_EINTERRUPTED, "interrupted");
    for (uint32_t i = 0; i < count; i++) {
        if (alive[i])
            continue;
        np_progress_note(progress, "%s does not answer.", plan->roster->hosts[i].host->name);
        NP_TRY(np_options_set(options, "exclude", plan->roster->hosts[i].host->name, err));
        ++*lost;
    }
    if (*lost == count)
        return np_error_set(err, NP_EFAILED, "none of the job's hosts answers");
    return NP_OK;
}

static np_status replace_excluded(np_context *context, np_options *options, np_ranks *ranks,
                                  np_progress *progress, np_error *err)
{
    g_autoptr(GString) order = g_string_new(NULL);
    for (guint i = 0; i < ranks->hosts->len; i++)
        g_string_append_printf(
            order, "%s\n",
            np_snapshot_host(ranks->snapshot, g_array_index(ranks->hosts, uint32_t, i))->name);
    NP_TRY(np_options_set(options, "order-list", order->str, err));
    NP_TRY(np_options_set_count(options, "gpus-per-node", ranks->gpus_per_host, err));
    g_autoptr(np_job_request) request = NULL;
    g_autoptr(np_placed_job) repaired = NULL;
    NP_TRY(np_repair_request_for_order(context, options, &request, err));
    g_clear_pointer(&request->probe, np_snapshot_unref);
    request->search.constraints.spares = 0;
    NP_TRY(np_op_place(context, request, &repaired, err));
    g_autofree char *explanation = np_placed_job_explain(repaired);
    np_progress_note(progress, "%s", g_strchomp(explanation));
    np_ranks_clear(ranks);
    *ranks = np_placed_job_ranks(repaired);
    return NP_OK;
}

np_status np_op_run_job(np_context *context, const np_options *options, const char *const *words,
                        np_ranks *ranks, np_progress *progress, int *exit_code, np_error *err)
{
    uint32_t restarts = np_options_count(options, "restarts");
    g_autoptr(np_options) own = np_options_copy(options);
    for (uint32_t starts = 0;;) {
        g_autoptr(np_roster) roster = NULL;
        g_autoptr(np_run_plan) plan = NULL;
        NP_TRY(np_ranks_roster(ranks, options, progress, &roster, err));
        /* The last rank 0 may still be ending, with its port open. */
        roster->master_port = MIN(roster->master_port + starts, UINT16_MAX);
        NP_TRY(np_run_plan_new(roster, options, words, progress, &plan, err));
        uint32_t lost = 0;
        if (restarts > 0)
            NP_TRY(exclude_lost(plan, own, progress, &lost, err));
        if (lost > 0) {
            NP_TRY(replace_excluded(context, own, ranks, progress, err));
            continue;
        }
        np_progress_note(progress, "Starting %s once for each %s, through %s, with rank 0 on %s.",
                         words[0], plan->per_host ? "host" : "rank", plan->launcher,
                         roster->hosts[0].host->name);
        NP_TRY(np_op_run(plan, progress, exit_code, err));
        if (*exit_code == 0 || starts++ == restarts || np_progress_cancelled(progress))
            return NP_OK;
        np_progress_note(progress, "Restart %u of %u.", starts, restarts);
    }
}
