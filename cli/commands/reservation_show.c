#include "cli/api.h"
#include "cli/circuits.h"
#include "cli/placement.h"

static np_status run(const np_call *call, np_error *err)
{
    np_api_request request = {"GET", "/v1/clusters/{cluster}/placements/{id}", .any_cluster = true};
    g_autoptr(np_api) api = NULL;
    g_auto(np_placed_answer) answer = {0};
    NP_TRY(np_call_operand(call, "placement's id", &request.name, err));
    NP_TRY(np_api_open(call, &api, err));
    NP_TRY(np_api_json(api, &request, &answer.json, err));
    const char *state = np_json_text(answer.json, "state");
    if (g_strcmp0(state, "held") != 0)
        np_progress_note(call->progress, "Placement %s holds no hosts: it is %s.", request.name,
                         state ?: "unknown");
    return np_print_placement(call, &answer, err);
}

const np_command np_command_reservation_show = {
    .name = "reservation show",
    .operands = "ID",
    .summary = "print a recorded placement again, as place did",
    .example = "netplace reservation show 17 > hostfile",
    .groups = (const np_option_group *const[]){&np_launch_file_options, &np_circuit_options,
                                               &np_roster_options, NULL},
    .run = run,
};
