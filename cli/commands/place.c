#include "cli/circuits.h"
#include "cli/context.h"
#include "cli/launch_file.h"
#include "cli/remote.h"
#include "ops/place_probed.h"
#include "ops/reserve.h"

static np_status run(const np_call *call, np_error *err)
{
    if (np_call_server(call) != NULL || np_booking_asked(call->options))
        return np_remote_place(call, err);
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_call_context(call, &context, err));
    g_autoptr(np_placed_job) placed = NULL;
    NP_TRY(np_op_place_probed(context, call->options, &placed, err));
    if (np_progress_cancelled(call->progress))
        return np_error_set(err, NP_EINTERRUPTED, "interrupted");
    g_autoptr(cJSON) json = np_placed_job_to_json(placed);
    NP_TRY(np_save_circuits(call, json, err));
    if (!np_call_wants_json(call)) {
        g_autofree char *explanation = np_placement_explain(placed->placement);
        return np_print_launch_file(call, placed->placement, explanation, err);
    }
    np_print_json(json);
    return NP_OK;
}

const np_command np_command_place = {
    .name = "place",
    .summary = "choose a job's hosts and their rank order",
    .example = "netplace place --nodes 16 --pp 4 --allreduce-bytes 2GiB --pipeline-bytes 4GiB",
    .groups = (const np_option_group *const[]){NP_BOOKING_GROUPS, &np_launch_file_options,
                                               &np_circuit_options, &np_roster_options,
                                               NP_PROBE_FIRST_GROUPS, NULL},
    .winds_down = true,
    .run = run,
};
