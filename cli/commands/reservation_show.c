#include "cli/api.h"
#include "cli/circuits.h"
#include "cli/placement.h"

static np_status run(const np_call *call, np_error *err)
{
    g_auto(np_placed_answer) answer = {0};
    NP_TRY(np_call_own(call, &answer.json, err));
    const char *state = np_json_text(answer.json, "state");
    if (g_strcmp0(state, "held") != 0)
        np_progress_note(call->progress, "Placement %s holds no hosts: it is %s.",
                         call->operands[0], state ?: "unknown");
    return np_print_placement(call, &answer, err);
}

const np_command np_command_reservation_show = {
    .name = "reservation show",
    .operands = "ID",
    .summary = "print a recorded placement again, as place did",
    .example = "netplace reservation show 17 > hostfile",
    .operation = "reservation show",
    .groups = (const np_option_group *const[]){&np_launch_file_options, &np_circuit_options,
                                               &np_roster_options, NULL},
    .run = run,
};
