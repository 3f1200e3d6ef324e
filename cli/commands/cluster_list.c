#include "cli/api.h"

const np_command np_command_cluster_list = {
    .name = "cluster list",
    .summary = "list the clusters, the one that changed last first",
    .example = "netplace cluster list",
    .operation = "cluster list",
    .columns = "name host_count snapshot created baseline",
    .run = np_run_table,
};
