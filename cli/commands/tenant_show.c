#include "cli/api.h"

static np_status run(const np_call *call, np_error *err)
{
    np_api_request request = {"GET", "/v1/tenants/{tenant}", "-"};
    if (call->operands[0] != NULL)
        NP_TRY(np_call_operand(call, "tenant's name", &request.name, err));
    return np_api_command(call, request, "name held_hosts max_hosts pools", err);
}

const np_command np_command_tenant_show = {
    .name = "tenant show",
    .operands = "[NAME]",
    .summary = "show a tenant's quota, pools and held hosts; by default your own",
    .example = "netplace tenant show",
    .groups = (const np_option_group *const[]){&np_text_or_json_options, NULL},
    .run = run,
};
