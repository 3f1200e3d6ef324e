#include "cli/api.h"

const np_command np_command_reservation_list = {
    .name = "reservation list",
    .summary = "list the placements that hold hosts",
    .example = "netplace reservation list",
    .operation = "reservation list",
    .columns = "id cluster tenant expires tags hosts spares",
    .run = np_run_table,
};
