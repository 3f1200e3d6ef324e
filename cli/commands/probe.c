#include "base/units.h"
#include "cli/api.h"
#include "cli/probe_summary.h"

static np_status run(const np_call *call, np_error *err)
{
    double start = np_clock();
    g_autoptr(cJSON) json = NULL;
    NP_TRY(np_call_own(call, &json, err));
    return np_print_probe(call, json, "Probed", np_clock() - start, err);
}

const np_command np_command_probe = {
    .name = "probe",
    .summary = "measure the network between hosts, and find the links that they share",
    .example = "netplace probe --hosts 'gpu[01-16]'",
    .common = "hosts engine interface max-time exhaustive",
    .operation = "probe",
    .winds_down = true,
    .run = run,
};
