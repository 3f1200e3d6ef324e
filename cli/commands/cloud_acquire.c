#include "cli/context.h"
#include "cli/placement.h"
#include "cli/terminal.h"
#include "ops/cloud/acquire.h"
#include "ops/cloud/cost_report.h"
#include <stdio.h>
#include <unistd.h>

static np_status confirm(const np_call *call, np_error *err)
{
    if (np_options_flag(call->options, "yes"))
        return NP_OK;
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return np_error_set(err, NP_EINVAL,
                            "launching costs money: add --yes, or see the plan with --dry-run");
    char answer[16] = "";
    fputs("Launch them? [y/N] ", stderr);
    if (fgets(answer, sizeof answer, stdin) == NULL ||
        !g_regex_match_simple("^\\s*y(es)?\\s*$", answer, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return np_error_set(err, NP_EINTERRUPTED, "nothing was launched");
    return NP_OK;
}

static np_status print_launch_file(const np_call *call, np_acquisition *acquisition, np_error *err)
{
    g_autoptr(np_snapshot) snapshot = NULL;
    g_autoptr(GArray) order = NULL;
    g_autoptr(np_roster) roster = NULL;
    NP_TRY(np_acquisition_hosts(acquisition, &snapshot, &order, err));
    NP_TRY(np_roster_new(snapshot, (const uint32_t *)(void *)order->data, order->len,
                         acquisition->lease->gpus_per_host, acquisition->options, call->progress,
                         &roster, err));
    g_autofree char *file = np_launch_file(roster, np_options_text(call->options, "format"));
    fputs(file, stdout);
    if (acquisition->placed != NULL && !np_options_flag(call->options, "quiet")) {
        g_autofree char *decision = np_placement_explain(acquisition->placed->placement);
        fputs(decision, stderr);
    }
    return NP_OK;
}

static np_status print_outcome(const np_call *call, np_acquisition *acquisition, np_error *err)
{
    np_terminal_clear();
    np_status status = NP_OK;
    if (np_call_wants_json(call)) {
        g_autoptr(cJSON) json = np_cost_report_outcome_to_json(acquisition);
        np_print_json(json);
    } else {
        status = print_launch_file(call, acquisition, err);
    }
    g_autofree char *outcome = np_cost_report_outcome(acquisition);
    np_progress_note(call->progress, "%s", outcome);
    return status;
}

static np_status rehearse(const np_call *call, np_acquisition *acquisition, const char *plan,
                          np_error *err)
{
    NP_TRY(np_acquisition_rehearse(acquisition, err));
    g_autoptr(cJSON) json = np_cost_report_plan_to_json(acquisition);
    if (np_call_wants_json(call))
        np_print_json(json);
    else
        printf("Dry run: %s.\n", plan);
    return NP_OK;
}

static np_status run(const np_call *call, np_error *err)
{
    if (call->operands[0] != NULL && call->operands[1] != NULL)
        return np_error_set(err, NP_EINVAL, "only one lease can be resumed at a time");
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_acquisition) acquisition = NULL;
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(np_acquisition_prepare(context, call->options, call->operands[0], &acquisition, err));
    g_autofree char *plan = np_cost_report_plan(acquisition);
    if (np_options_flag(call->options, "dry-run"))
        return rehearse(call, acquisition, plan, err);
    np_progress_note(call->progress, "%s", plan);
    if (!acquisition->resumed) {
        NP_TRY(confirm(call, err));
        np_progress_note(call->progress, "the lease is %s", acquisition->lease->id);
    }
    np_status status = np_acquisition_run(acquisition, err);
    if (acquisition->lease->state == NP_LEASE_KEPT)
        NP_TRY(print_outcome(call, acquisition, err));
    return status;
}

const np_command np_command_cloud_acquire = {
    .name = "cloud acquire",
    .operands = "[LEASE]",
    .summary = "rent more instances than a job needs, keep the best, and print its launch file",
    .example = "netplace cloud acquire --provider aws --template gpu-nodes --nodes 16 --spare 8 "
               "--price 55 > hostfile",
    .common = "provider template launch-spec nodes spare price dry-run yes",
    .groups = (const np_option_group *const[]){&np_launch_file_options, NP_ACQUIRE_GROUPS,
                                               &np_roster_options, NULL},
    .winds_down = true,
    .run = run,
};
