#include "cli/api.h"
#include "ops/place/records.h"

static np_status run(const np_call *call, np_error *err)
{
    const char *name = NULL;
    NP_TRY(np_call_operand(call, "placement's id", &name, err));
    np_api_request request = {"POST", "/v1/clusters/{cluster}/placements/{id}/renew", name,
                              .any_cluster = true};
    return np_api_command(call, request, "id state expires", err);
}

const np_command np_command_reservation_renew = {
    .name = "reservation renew",
    .operands = "ID",
    .summary = "hold a placement's hosts for longer",
    .example = "netplace reservation renew 17 --ttl 12h",
    .groups = (const np_option_group *const[]){&np_hold_options, &np_text_or_json_options, NULL},
    .run = run,
};
