#include "cli/api.h"

const np_command np_command_host_show = {
    .name = "host show",
    .operands = "HOST",
    .summary = "show a host's switch, rate, health, holder and labels",
    .example = "netplace host show gpu07",
    .operation = "host show",
    .columns = "name switch gbit health held placement tenant labels",
    .run = np_run_table,
};
