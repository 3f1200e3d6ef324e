#include "cli/api.h"

const np_command np_command_reservation_renew = {
    .name = "reservation renew",
    .operands = "ID",
    .summary = "hold a placement's hosts for longer",
    .example = "netplace reservation renew 17 --ttl 12h",
    .operation = "reservation renew",
    .columns = "id state expires",
    .run = np_run_table,
};
