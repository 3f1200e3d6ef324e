#include "cli/api.h"

const np_command np_command_snapshot_list = {
    .name = "snapshot list",
    .summary = "list all of a cluster's snapshots",
    .example = "netplace snapshot list",
    .operation = "snapshot list",
    .columns = "id created kind host_count",
    .run = np_run_table,
};
