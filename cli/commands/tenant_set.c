#include "cli/api.h"
#include "ops/access.h"
#include <math.h>

static const np_option_group reset_options = {
    "What is not given",
    (const np_option[]){
        {"reset", NP_OPTION_FLAG, NULL, NULL,
         "remove the quota or the pools, which otherwise stay"},
        {0},
    },
};

/* The route replaces all of a tenant's settings, so it is sent those that are to stay. */
static np_status add_standing(const np_call *call, const char *name, cJSON *members, np_error *err)
{
    g_autoptr(np_api) api = NULL;
    g_autoptr(cJSON) tenant = NULL;
    NP_TRY(np_api_open(call, &api, err));
    NP_TRY(np_api_json(api, &(np_api_request){"GET", "/v1/tenants/{tenant}", name}, &tenant, err));
    if (!np_options_given(call->options, "max-hosts"))
        np_json_add_known(members, "max_hosts", np_json_number(tenant, "max_hosts", NAN));
    if (!np_options_given(call->options, "pools"))
        cJSON_AddItemToObject(members, "pools", cJSON_DetachItemFromObject(tenant, "pools"));
    return NP_OK;
}

static np_status run(const np_call *call, np_error *err)
{
    const char *name = NULL;
    g_autoptr(cJSON) members = cJSON_CreateObject();
    NP_TRY(np_call_operand(call, "tenant's name", &name, err));
    if (!np_options_flag(call->options, "reset"))
        NP_TRY(add_standing(call, name, members, err));
    np_api_request request = {"PUT", "/v1/tenants/{tenant}", name, .members = members};
    return np_api_command(call, request, "name max_hosts pools", err);
}

const np_command np_command_tenant_set = {
    .name = "tenant set",
    .operands = "NAME",
    .summary = "set a tenant's quota and pools",
    .example = "netplace tenant set vision --max-hosts 64 --pools h100",
    .groups = (const np_option_group *const[]){&np_tenant_options, &reset_options,
                                               &np_text_or_json_options, NULL},
    .run = run,
};
