#include "cli/keeper.h"
#include "cli/placement.h"
#include "cli/remote.h"
#include "ops/place/current.h"
#include <stdio.h>

static const np_option_group output_options = {
    "Output",
    (const np_option[]){
        {"dry-run", NP_OPTION_FLAG, NULL, NULL, "print what would be started, and start nothing"},
        {"format", NP_OPTION_CHOICE, "text|json", "text", "how to print that"},
        {NULL},
    },
};

static const np_option_group record_options = {
    "A job that is on record",
    (const np_option[]){
        {"placement", NP_OPTION_COUNT, "ID", NULL,
         "run on this reservation's hosts, and renew it meanwhile"},
        {NULL},
    },
};

static void print_plan(const np_call *call, const np_run_plan *plan)
{
    if (np_call_wants_json(call)) {
        g_autoptr(cJSON) json = np_run_plan_to_json(plan);
        np_print_json(json);
        return;
    }
    g_autofree char *text = np_run_plan_to_text(plan);
    fputs(text, stdout);
}

static np_status launch(np_job_keeper *keeper, np_ranks *ranks, np_error *err)
{
    const np_call *call = keeper->call;
    if (!np_options_flag(call->options, "dry-run")) {
        np_host_keeper hooks = np_job_keeper_hooks(keeper);
        return np_op_run_job(&hooks, call->options, call->operands, ranks, call->progress,
                             call->exit_code, err);
    }
    g_autoptr(np_roster) roster = NULL;
    g_autoptr(np_run_plan) plan = NULL;
    NP_TRY(np_ranks_roster(ranks, call->options, call->progress, &roster, err));
    NP_TRY(np_run_plan_new(roster, call->options, call->operands, call->progress, &plan, err));
    plan->keeps_hostfile = true;
    if (plan->hostfile != NULL)
        np_progress_note(call->progress, "The command reads %s, which is left for it.",
                         plan->hostfile);
    print_plan(call, plan);
    return NP_OK;
}

/* The store adds addresses and wiring where it knows the hosts, but it need not. */
static np_status read_order(const np_call *call, np_current *current, np_snapshot **stored,
                            np_error *err)
{
    if (np_call_server(call) != NULL) {
        g_autofree char *cluster = NULL;
        NP_TRY(np_current_read_order(call->options, current, err));
        np_status status = np_remote_snapshot(call, stored, &cluster, err);
        bool named = np_options_given(call->options, "cluster") ||
                     np_options_given(call->options, "snapshot");
        return status == NP_ENOTFOUND && !named ? NP_OK : status;
    }
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(np_current_read(context, call->options, current, err));
    return context->cluster != NULL ? np_context_load(context, stored, err) : NP_OK;
}

static np_status run_in_given_order(const np_call *call, np_error *err)
{
    g_auto(np_current) current = {0};
    g_autoptr(np_snapshot) stored = NULL;
    NP_TRY(read_order(call, &current, &stored, err));
    g_auto(np_ranks) ranks =
        np_ranks_of(stored, (const char *const *)current.names, current.count, 0);
    const np_host *first =
        np_snapshot_host(ranks.snapshot, g_array_index(ranks.hosts, uint32_t, 0));
    g_autoptr(np_job) job = NULL;
    NP_TRY(np_job_from_options(current.options, first->gpu_count, &job, err));
    ranks.gpus_per_host = job->gpus_per_host;
    np_call recalled = *call;
    recalled.options = current.options;
    g_auto(np_job_keeper) keeper = np_job_keeper_of(&recalled, NULL);
    return launch(&keeper, &ranks, err);
}

static np_status run_on_record(const np_call *call, np_error *err)
{
    const char *id = np_options_text(call->options, "placement");
    g_autoptr(cJSON) record = NULL;
    g_auto(np_ranks) ranks = {0};
    NP_TRY(
        np_call_json(call, (np_ask){"reservation show", .operands = NP_OPERAND(id)}, &record, err));
    g_auto(np_job_keeper) keeper = np_job_keeper_of(call, record);
    if (!keeper.held)
        return np_error_set(err, NP_ECONFLICT, "placement %s holds no hosts: it is %s", id,
                            np_json_text(record, "state"));
    NP_TRY(np_call_record_ranks(call, record, &ranks, err));
    return launch(&keeper, &ranks, err);
}

static np_status check_source(const np_call *call, np_error *err)
{
    const np_options *options = call->options;
    bool ordered = np_current_given(options), reserves = np_options_flag(options, "reserve");
    if (ordered + reserves + np_options_given(options, "placement") > 1)
        return np_error_set(err, NP_EINVAL, "give only one of --order, --placement and --reserve");
    if (reserves && np_options_flag(options, "dry-run"))
        return np_error_set(err, NP_EINVAL, "a dry run holds no hosts, so leave --reserve out");
    if (ordered && np_call_server(call) != NULL && np_run_restarts(options) > 0)
        return np_error_set(err, NP_EINVAL,
                            "a server repairs only its own placements, so --restarts needs "
                            "--placement ID in place of --order");
    return NP_OK;
}

static np_status run(const np_call *call, np_error *err)
{
    if (call->operands[0] == NULL)
        return np_error_set(err, NP_EINVAL, "give the command to run after --");
    NP_TRY(check_source(call, err));
    if (np_options_given(call->options, "placement"))
        return run_on_record(call, err);
    if (np_current_given(call->options))
        return run_in_given_order(call, err);
    g_auto(np_placed_answer) answer = {0};
    g_auto(np_ranks) ranks = {0};
    NP_TRY(np_call_place(call, &answer, err));
    g_auto(np_job_keeper) keeper = np_job_keeper_of(call, answer.json);
    if (cJSON_GetArraySize(np_json_get(np_json_get(answer.json, "torus"), "circuits")) > 0)
        return np_error_set(err, NP_EINVAL,
                            "this job needs optical circuits set before it starts; use place "
                            "--circuits FILE.csv, set them, and then use run --order");
    if (answer.placed != NULL && answer.placed->placement != NULL)
        ranks = np_placed_job_ranks(answer.placed);
    else
        NP_TRY(np_call_record_ranks(call, answer.json, &ranks, err));
    if (!np_options_flag(call->options, "quiet"))
        np_print_explanation(&answer);
    return launch(&keeper, &ranks, err);
}

const np_command np_command_run = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "place a job, and start it with its ranks in that order",
    .example = "netplace run --nodes 16 -- torchrun train.py",
    .common = "order nodes hosts probe launcher reserve spares restarts dry-run",
    .groups =
        (const np_option_group *const[]){&np_run_options, &np_current_options, &record_options,
                                         &np_roster_options, NP_BOOKING_GROUPS, &output_options,
                                         NP_PROBE_FIRST_GROUPS, NULL},
    .winds_down = true,
    .run = run,
};
