#include "cli/api.h"

const np_command np_command_queue_show = {
    .name = "queue show",
    .operands = "ID",
    .summary = "show how far one of those has come",
    .example = "netplace queue show 3",
    .operation = "queue show",
    .columns = "id operation state stage fraction error",
    .run = np_run_table,
};
