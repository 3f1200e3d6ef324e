#include "ops/place/diagnose.h"
#include "cli/context.h"
#include "cli/remote.h"
#include <stdio.h>

static np_status run(const np_call *call, np_error *err)
{
    if (np_call_server(call) != NULL)
        return np_remote_diagnose(call, err);
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_call_context(call, &context, err));
    g_autoptr(np_diagnosis) diagnosis = NULL;
    NP_TRY(np_op_diagnose(context, call->options, &diagnosis, err));
    if (np_call_wants_json(call)) {
        g_autoptr(cJSON) json = np_findings_to_json(diagnosis->findings);
        np_print_json(json);
    } else {
        g_autoptr(GString) text = g_string_new(NULL);
        np_findings_to_text(diagnosis->findings, text);
        fputs(text->str, stdout);
    }
    return NP_OK;
}

const np_command np_command_diagnose = {
    .name = "diagnose",
    .summary = "say why a job is slow: its GPUs, the network, its placement or its own code",
    .example = "netplace diagnose --order hostfile --allreduce-bytes 2GiB --phases phases.csv",
    .groups = (const np_option_group *const[]){NP_DIAGNOSE_GROUPS, &np_text_or_json_options, NULL},
    .run = run,
};
