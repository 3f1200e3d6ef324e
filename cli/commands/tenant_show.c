#include "cli/api.h"

static np_status run(const np_call *call, np_error *err)
{
    np_call own = *call;
    const char *const callers[] = {"-", NULL};
    if (call->operands[0] == NULL)
        own.operands = callers;
    return np_run_table(&own, err);
}

const np_command np_command_tenant_show = {
    .name = "tenant show",
    .operands = "[NAME]",
    .summary = "show a tenant's quota, pools and held hosts; by default your own",
    .example = "netplace tenant show",
    .operation = "tenant show",
    .columns = "name held_hosts max_hosts pools",
    .run = run,
};
