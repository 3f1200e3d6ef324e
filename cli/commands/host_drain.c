#include "cli/labels.h"

static const np_option_group drain_options = {
    "Draining",
    (const np_option[]){
        {"reason", NP_OPTION_TEXT, "TEXT", "no reason given", "shown with the host's health"},
        {0},
    },
};

static np_status run(const np_call *call, np_error *err)
{
    return np_set_drained(call, np_options_text(call->options, "reason"), err);
}

const np_command np_command_host_drain = {
    .name = "host drain",
    .operands = "HOST",
    .summary = "mark a host bad, so that no job gets it and a repair replaces it",
    .example = "netplace host drain gpu07 --reason 'Xid 79'",
    .groups = (const np_option_group *const[]){&drain_options, &np_text_or_json_options, NULL},
    .columns = "name health placement tenant",
    .run = run,
};
