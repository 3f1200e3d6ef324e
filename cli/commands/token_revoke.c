#include "cli/api.h"

const np_command np_command_token_revoke = {
    .name = "token revoke",
    .operands = "ID",
    .summary = "stop a token from working",
    .example = "netplace token revoke 3",
    .operation = "token revoke",
    .columns = "id tenant role revoked",
    .run = np_run_table,
};
