#include "cli/api.h"

const np_command np_command_cluster_show = {
    .name = "cluster show",
    .summary = "show a cluster's size, newest snapshot and pinned baseline",
    .example = "netplace cluster show --cluster training",
    .operation = "cluster show",
    .columns = "name host_count snapshot created baseline",
    .run = np_run_table,
};
