#include "cli/api.h"
#include "ops/place/records.h"

static np_status run(const np_call *call, np_error *err)
{
    np_api_request request = {"GET", "/v1/clusters/{cluster}/reservations", .any_cluster = true};
    return np_api_command(call, request, "id cluster tenant expires tags hosts spares", err);
}

const np_command np_command_reservation_list = {
    .name = "reservation list",
    .summary = "list the placements that hold hosts",
    .example = "netplace reservation list",
    .groups =
        (const np_option_group *const[]){&np_record_filter_options, &np_text_or_json_options, NULL},
    .run = run,
};
