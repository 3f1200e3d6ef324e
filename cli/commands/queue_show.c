#include "cli/api.h"

const np_command np_command_queue_show = {
    .name = "queue show",
    .operands = "ID",
    .summary = "show the progress or the result of a server's measurement",
    .example = "netplace queue show 3",
    .operation = "queue show",
    .columns = "id operation state stage fraction error",
    .run = np_run_table,
};
