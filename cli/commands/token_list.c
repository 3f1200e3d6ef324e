#include "cli/api.h"

const np_command np_command_token_list = {
    .name = "token list",
    .summary = "list the tokens of the API",
    .example = "netplace token list",
    .operation = "token list",
    .columns = "id tenant role created expires revoked name",
    .run = np_run_table,
};
