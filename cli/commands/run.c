#include "ops/run.h"
#include "cli/remote.h"
#include "ops/current.h"
#include "ops/place_probed.h"
#include "ops/records.h"
#include <stdio.h>

static const np_option_group output_options = {
    "Output",
    (const np_option[]){
        {"dry-run", NP_OPTION_FLAG, NULL, NULL, "print what would be started, and start nothing"},
        {"format", NP_OPTION_CHOICE, "text|json", "text", "how to print that"},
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
    for (guint i = 0; i < plan->commands->len; i++) {
        for (char **word = plan->commands->pdata[i]; *word != NULL; word++) {
            g_autofree char *quoted = g_shell_quote(*word);
            printf("%s%c", quoted, word[1] != NULL ? ' ' : '\n');
        }
    }
}

static np_status launch(const np_call *call, const np_snapshot *snapshot, const uint32_t *order,
                        uint32_t host_count, uint32_t gpus_per_host, np_error *err)
{
    g_autoptr(np_roster) roster = NULL;
    g_autoptr(np_run_plan) plan = NULL;
    NP_TRY(np_roster_new(snapshot, order, host_count, gpus_per_host, call->options, call->progress,
                         &roster, err));
    NP_TRY(np_run_plan_new(roster, call->options, call->operands, &plan, err));
    if (np_options_flag(call->options, "dry-run")) {
        plan->keeps_hostfile = true;
        if (plan->hostfile != NULL)
            np_progress_note(call->progress, "The command reads %s, which is left for it.",
                             plan->hostfile);
        print_plan(call, plan);
        return NP_OK;
    }
    np_progress_note(call->progress, "Starting %s once for each %s, through %s, with rank 0 on %s.",
                     call->operands[0], plan->per_host ? "host" : "rank", plan->launcher,
                     roster->hosts[0].host->name);
    return np_op_run(plan, call->progress, call->exit_code, err);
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
    g_autoptr(np_snapshot) snapshot = stored ? np_snapshot_extend(stored, 0) : np_snapshot_new(0);
    g_autofree uint32_t *order = g_new0(uint32_t, current.count);
    for (uint32_t i = 0; i < current.count; i++)
        order[i] = np_snapshot_add_host(snapshot, current.names[i]);
    g_autoptr(np_job) job = NULL;
    NP_TRY(np_job_new(current.options, np_snapshot_host(snapshot, order[0])->gpu_count, &job, err));
    return launch(call, snapshot, order, job->host_count, job->gpus_per_host, err);
}

/* Gives the placement as a server records it. */
static np_status place(const np_call *call, cJSON **record, np_snapshot **snapshot, np_error *err)
{
    if (np_call_server(call) != NULL)
        return np_remote_place_on(call, record, snapshot, err);
    g_autoptr(np_context) context = NULL;
    g_autoptr(np_placed_job) placed = NULL;
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(np_op_place_probed(context, call->options, &placed, err));
    g_autofree char *explanation = np_placement_explain(placed->placement);
    *record = np_placed_job_to_json(placed);
    np_json_add_text(*record, "explanation", explanation);
    *snapshot = np_snapshot_ref(np_network_snapshot(placed->placement->network));
    return NP_OK;
}

static np_status run(const np_call *call, np_error *err)
{
    if (call->operands[0] == NULL)
        return np_error_set(err, NP_EINVAL, "give the command to run after --");
    if (np_current_given(call->options))
        return run_in_given_order(call, err);
    g_autoptr(cJSON) record = NULL;
    g_autoptr(np_snapshot) snapshot = NULL;
    g_autoptr(GArray) hosts = NULL;
    NP_TRY(place(call, &record, &snapshot, err));
    if (cJSON_GetArraySize(np_json_get(np_json_get(record, "torus"), "circuits")) > 0)
        return np_error_set(err, NP_EINVAL,
                            "this job needs optical circuits set before it starts; use place "
                            "--circuits FILE.csv, set them, and then use run --order");
    NP_TRY(np_record_hosts(record, snapshot, &hosts, err));
    if (!np_options_flag(call->options, "quiet"))
        fputs(np_json_text(record, "explanation") ?: "", stderr);
    return launch(call, snapshot, (const uint32_t *)hosts->data, hosts->len,
                  (uint32_t)np_json_number(record, "gpus_per_node", 1), err);
}

const np_command np_command_run = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "place a job, and start it with its ranks in that order",
    .example = "netplace run --nodes 16 -- torchrun train.py",
    .groups = (const np_option_group *const[]){&np_run_options, &np_current_options,
                                               &np_roster_options, NP_PLACE_GROUPS, &output_options,
                                               NP_PROBE_FIRST_GROUPS, NULL},
    .winds_down = true,
    .run = run,
};
