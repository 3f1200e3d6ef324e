#include "cli/context.h"
#include "cli/released.h"
#include "ops/cloud/leases.h"

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(np_context) context = NULL;
    g_autoptr(cJSON) report = NULL;
    NP_TRY(np_call_context(call, &context, err));
    np_status status = np_op_cloud_release(context, call->options, call->operands, &report, err);
    np_print_released(call, report);
    return status;
}

const np_command np_command_cloud_release = {
    .name = "cloud release",
    .operands = "LEASE...",
    .summary = "release every instance of a lease, the kept ones too",
    .example = "netplace cloud release np-3f2a9c41d07b",
    .groups = (const np_option_group *const[]){&np_gc_options, &np_release_lease_options,
                                               &np_cloud_options, &np_text_or_json_options, NULL},
    .run = run,
};
