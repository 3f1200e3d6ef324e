#include "cli/context.h"
#include "cli/released.h"
#include "ops/cloud/leases.h"
#include "ops/cloud/watchdog.h"

static np_status run(const np_call *call, np_error *err)
{
    if (np_options_given(call->options, "watch"))
        return np_watchdog_run(np_options_text(call->options, "watch"), call->progress, err);
    g_autoptr(np_context) context = NULL;
    g_autoptr(cJSON) report = NULL;
    NP_TRY(np_call_context(call, &context, err));
    np_status status = np_op_cloud_gc(context, call->options, &report, err);
    np_print_released(call, report);
    return status;
}

const np_command np_command_cloud_gc = {
    .name = "cloud gc",
    .summary = "release whatever is past its deadline, and neither kept nor in use",
    .example = "netplace cloud gc --provider aws --region us-east-1",
    .groups = (const np_option_group *const[]){&np_gc_options, &np_watchdog_options,
                                               &np_cloud_options, &np_text_or_json_options, NULL},
    .run = run,
};
