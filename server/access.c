/* Tokens and tenants. */
#include "sql/access.h"
#include "base/units.h"
#include "server/handlers.h"
#include <microhttpd.h>

np_status np_get_tokens(np_request *request, np_error *err)
{
    cJSON *items = NULL;
    NP_TRY(np_store_tokens(request->context->store, &items, err));
    return np_reply_page_of(request, items, err);
}

np_status np_post_token(np_request *request, np_error *err)
{
    g_autoptr(np_options) options = NULL;
    cJSON *record = NULL;
    NP_TRY(np_request_body_options(request, &options, err));
    NP_TRY(np_op_create_token(request->context, options, &record, err));
    request->status = MHD_HTTP_CREATED;
    return np_reply_json(request, record);
}

np_status np_delete_token(np_request *request, np_error *err)
{
    int64_t id = 0;
    cJSON *record = NULL;
    NP_TRY(np_request_id(request, "id", &id, err));
    NP_TRY(np_store_revoke_token(request->context->store, id, np_date_now(), &record, err));
    return np_reply_json(request, record);
}

np_status np_get_tenants(np_request *request, np_error *err)
{
    g_autoptr(GPtrArray) tenants = NULL;
    NP_TRY(np_store_tenants(request->context->store, &tenants, err));
    cJSON *items = cJSON_CreateArray();
    for (guint i = 0; i < tenants->len; i++)
        cJSON_AddItemToArray(items, np_tenant_to_json(tenants->pdata[i]));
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
    g_autoptr(np_options) options = NULL;
    cJSON *record = NULL;
    NP_TRY(np_request_body_options(request, &options, err));
    NP_TRY(np_op_set_tenant(request->context, options, np_pairs_get(&request->parameters, "tenant"),
                            &record, err));
    return np_reply_json(request, record);
}
