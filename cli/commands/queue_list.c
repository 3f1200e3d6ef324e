#include "cli/api.h"

const np_command np_command_queue_list = {
    .name = "queue list",
    .summary = "list the probes, checks and other measurements that servers were asked for",
    .example = "netplace queue list",
    .operation = "queue list",
    .columns = "id operation state created error",
    .run = np_run_table,
};
