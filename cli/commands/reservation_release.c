#include "cli/api.h"

const np_command np_command_reservation_release = {
    .name = "reservation release",
    .operands = "ID",
    .summary = "free a placement's hosts",
    .example = "netplace reservation release 17",
    .operation = "reservation release",
    .columns = "id state hosts",
    .run = np_run_table,
};
