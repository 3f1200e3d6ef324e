#include "cli/acceptance.h"
#include "cli/api.h"

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) answer = NULL;
    NP_TRY(np_acceptance_output_check(call, err));
    NP_TRY(np_call_own(call, &answer, err));
    return np_print_acceptance(call, answer, err);
}

const np_command np_command_acceptance_show = {
    .name = "acceptance show",
    .operands = "ID",
    .summary = "show an earlier result of netplace accept",
    .example = "netplace acceptance show 1 --output evidence.csv",
    .operation = "acceptance show",
    .groups = NP_GROUPS(&np_acceptance_output_options, &np_text_or_json_options),
    .run = run,
};
