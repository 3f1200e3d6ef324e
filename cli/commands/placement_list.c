#include "cli/api.h"

const np_command np_command_placement_list = {
    .name = "placement list",
    .summary = "list a cluster's recorded placements, held or not",
    .example = "netplace placement list --tag job=llama",
    .operation = "placement list",
    .columns = "id tenant state created tags hosts",
    .run = np_run_table,
};
