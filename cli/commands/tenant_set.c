#include "cli/api.h"

static const np_option_group reset_options = {
    "What is not given",
    (const np_option[]){
        {"reset", NP_OPTION_FLAG, NULL, NULL,
         "remove the quota or the pools, which otherwise stay"},
        {0},
    },
};

/* The operation replaces all of a tenant's settings, so it is given those that are to stay. */
static np_status add_standing(const np_call *call, const char *name, np_error *err)
{
    g_autoptr(cJSON) tenant = NULL;
    NP_TRY(np_call_json(call, (np_ask){"tenant show", NULL, NP_OPERAND(name)}, &tenant, err));
    cJSON_DeleteItemFromObjectCaseSensitive(tenant, "name");
    cJSON_DeleteItemFromObjectCaseSensitive(tenant, "held_hosts");
    return np_options_fill(call->options, tenant, NP_FROM_REQUEST, err);
}

static np_status run(const np_call *call, np_error *err)
{
    const char *name = NULL;
    NP_TRY(np_call_operand(call, "tenant", &name, err));
    if (!np_options_flag(call->options, "reset"))
        NP_TRY(add_standing(call, name, err));
    return np_run_table(call, err);
}

const np_command np_command_tenant_set = {
    .name = "tenant set",
    .operands = "NAME",
    .summary = "set a tenant's quota and pools",
    .example = "netplace tenant set vision --max-hosts 64 --pools h100",
    .operation = "tenant set",
    .groups = NP_GROUPS(&reset_options, &np_text_or_json_options),
    .columns = "name max_hosts pools",
    .run = run,
};
