#include "cli/api.h"

static np_status run(const np_call *call, np_error *err)
{
    np_api_request request = {"GET", "/v1/clusters/{cluster}/hosts"};
    return np_api_command(call, request, "name switch gbit health held placement tenant", err);
}

const np_command np_command_host_list = {
    .name = "host list",
    .summary = "list the hosts, each with its switch, rate, health and holder",
    .example = "netplace host list",
    .groups = (const np_option_group *const[]){&np_text_or_json_options, NULL},
    .run = run,
};
