#include "cli/api.h"
#include "cli/circuits.h"
#include "cli/placement.h"
#include <signal.h>

static np_status run(const np_call *call, np_error *err)
{
    g_auto(np_placed_answer) answer = {0};
    NP_TRY(np_call_place(call, &answer, err));
    double id = np_json_number(answer.json, "id", 0);
    bool held = g_strcmp0(np_json_text(answer.json, "state"), "held") == 0;
    if (held)
        signal(SIGPIPE, SIG_IGN);
    np_status status = np_progress_cancelled(call->progress)
                           ? np_error_set(err, NP_EINTERRUPTED, "interrupted")
                           : np_print_placement(call, &answer, err);
    /* A keyed hold may be that of a running job, and a retry finds it again. */
    if (status != NP_OK && held && !np_options_given(call->options, "idempotency-key"))
        np_take_back(call, "reservation release", id, "Placement", "released");
    return status;
}

const np_command np_command_place = {
    .name = "place",
    .summary = "choose a job's hosts and their rank order",
    .example = "netplace place --nodes 16 --pp 4 --allreduce-bytes 2GiB --pipeline-bytes 4GiB",
    .common = "nodes hosts probe gpus-per-node tp pp model global-batch seq-length trace exclude "
              "reserve format",
    .groups = (const np_option_group *const[]){NP_BOOKING_GROUPS, &np_launch_file_options,
                                               &np_circuit_options, &np_roster_options,
                                               NP_PROBE_FIRST_GROUPS, NULL},
    .winds_down = true,
    .run = run,
};
