#include "cli/api.h"

const np_command np_command_queue_cancel = {
    .name = "queue cancel",
    .operands = "ID",
    .summary = "stop a server's measurement, or keep it from starting",
    .example = "netplace queue cancel 3",
    .operation = "queue cancel",
    .columns = "id operation state created error",
    .run = np_run_table,
};
