#include "cli/labels.h"

static np_status run(const np_call *call, np_error *err)
{
    return np_set_drained(call, NULL, err);
}

const np_command np_command_host_resume = {
    .name = "host resume",
    .operands = "HOST",
    .summary = "let jobs have a drained host again",
    .example = "netplace host resume gpu07",
    .groups = (const np_option_group *const[]){&np_text_or_json_options, NULL},
    .columns = "name health placement tenant",
    .run = run,
};
