#include "cli/api.h"

const np_command np_command_tenant_list = {
    .name = "tenant list",
    .summary = "list the quotas and pools of tenants",
    .example = "netplace tenant list",
    .operation = "tenant list",
    .columns = "name max_hosts pools",
    .run = np_run_table,
};
