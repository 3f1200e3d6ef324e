/* Tokens and tenants. */
#include "api/handlers.h"

np_status np_get_tokens(np_request *request, np_error *err)
{
    cJSON *items = NULL;
    NP_TRY(np_op_tokens(request->context, &items, err));
    return np_reply_page_of(request, items, err);
}

np_status np_post_token(np_request *request, np_error *err)
{
    cJSON *record = NULL;
    NP_TRY(np_op_create_token(request->context, request->options, &record, err));
    return np_reply_json(request, record);
}

np_status np_delete_token(np_request *request, np_error *err)
{
    return np_reply_for_id(request, np_op_revoke_token, err);
}

np_status np_get_tenants(np_request *request, np_error *err)
{
    cJSON *items = NULL;
    NP_TRY(np_op_tenants(request->context, &items, err));
    return np_reply_page_of(request, items, err);
}

np_status np_get_tenant(np_request *request, np_error *err)
{
    const char *name = np_pairs_get(&request->parameters, "tenant");
    cJSON *tenant = NULL;
    NP_TRY(np_op_tenant(request->context, g_str_equal(name, "-") ? NULL : name, &tenant, err));
    return np_reply_json(request, tenant);
}

np_status np_put_tenant(np_request *request, np_error *err)
{
    cJSON *record = NULL;
    NP_TRY(np_op_set_tenant(request->context, request->options,
                            np_pairs_get(&request->parameters, "tenant"), &record, err));
    return np_reply_json(request, record);
}
