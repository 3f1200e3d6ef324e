#include "cli/acceptance.h"
#include "cli/api.h"

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) answer = NULL;
    NP_TRY(np_acceptance_output_check(call, err));
    NP_TRY(np_call_own(call, &answer, err));
    NP_TRY(np_print_acceptance(call, answer, err));
    const char *verdict = np_json_text(answer, "verdict");
    if (g_strcmp0(verdict, "fail") == 0)
        return np_error_set(err, NP_EDEGRADED, "the cluster is not what was promised");
    if (g_strcmp0(verdict, "pass") != 0)
        return np_error_set(err, NP_EFAILED, "the promise could be neither proved nor refuted");
    return NP_OK;
}

const np_command np_command_accept = {
    .name = "accept",
    .summary = "test whether a cluster is what was paid for, and exit 4 if it is not",
    .example = "netplace accept --hosts 'gpu[01-16]' --nic-rate 400Gbit/s --oversubscription 1",
    .common = "hosts nic-rate oversubscription soak output",
    .operation = "accept",
    .groups = NP_GROUPS(&np_acceptance_output_options, &np_text_or_json_options),
    .winds_down = true,
    .run = run,
};
