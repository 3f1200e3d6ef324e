#include "base/units.h"
#include "cli/probe_summary.h"
#include "cli/remote.h"
#include "ops/probe/part.h"

static np_status probe(const np_call *call, cJSON **json, np_error *err)
{
    if (np_call_server(call) != NULL)
        return np_remote_probe(call, json, err);
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_call_context(call, &context, err));
    NP_TRY(np_op_probe(context, call->options, NULL, NP_PROBED_SOME, json, err));
    np_json_add_text(*json, "cluster", context->cluster);
    return NP_OK;
}

static np_status run(const np_call *call, np_error *err)
{
    double start = np_clock();
    g_autoptr(cJSON) json = NULL;
    NP_TRY(probe(call, &json, err));
    return np_print_probe(call, json, "Probed", np_clock() - start, err);
}

const np_command np_command_probe = {
    .name = "probe",
    .summary = "measure the network between hosts, and find the links that they share",
    .example = "netplace probe --hosts 'gpu[01-16]'",
    .groups = (const np_option_group *const[]){NP_PROBE_GROUPS, &np_text_or_json_options, NULL},
    .winds_down = true,
    .run = run,
};
