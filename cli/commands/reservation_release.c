#include "cli/api.h"

static np_status run(const np_call *call, np_error *err)
{
    const char *name = NULL;
    NP_TRY(np_call_operand(call, "placement's id", &name, err));
    np_api_request request = {"DELETE", "/v1/clusters/{cluster}/placements/{id}", name,
                              .any_cluster = true};
    return np_api_command(call, request, "id state hosts", err);
}

const np_command np_command_reservation_release = {
    .name = "reservation release",
    .operands = "ID",
    .summary = "free a placement's hosts",
    .example = "netplace reservation release 17",
    .groups = (const np_option_group *const[]){&np_text_or_json_options, NULL},
    .run = run,
};
