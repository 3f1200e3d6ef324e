#include "cli/api.h"
#include <stdio.h>

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) diagnosis = NULL;
    NP_TRY(np_call_own(call, &diagnosis, err));
    if (np_call_wants_json(call))
        np_print_json(diagnosis);
    else
        fputs(np_json_text(diagnosis, "explanation") ?: "", stdout);
    return NP_OK;
}

const np_command np_command_diagnose = {
    .name = "diagnose",
    .summary = "say why a job is slow: its GPUs, the network, its placement or its own code",
    .example = "netplace diagnose --order hostfile --allreduce-bytes 2GiB --phases phases.csv",
    .common = "order phases inspector",
    .operation = "diagnose",
    .run = run,
};
