#include "cli/api.h"

const np_command np_command_acceptance_list = {
    .name = "acceptance list",
    .summary = "list the verdicts of netplace accept",
    .example = "netplace acceptance list",
    .operation = "acceptance list",
    .columns = "id created snapshot verdict summary",
    .run = np_run_table,
};
