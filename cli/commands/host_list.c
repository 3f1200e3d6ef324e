#include "cli/api.h"

const np_command np_command_host_list = {
    .name = "host list",
    .summary = "list the hosts, each with its switch, rate, health and holder",
    .example = "netplace host list",
    .operation = "host list",
    .columns = "name switch gbit health held placement tenant",
    .run = np_run_table,
};
