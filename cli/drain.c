#include "cli/drain.h"

#include "cli/api.h"

np_status np_set_drained(const np_call *call, const char *reason, np_error *err)
{
    g_autoptr(cJSON) labels = cJSON_CreateObject();
    cJSON_AddItemToObject(labels, NP_LABEL_DRAINED,
                          reason != NULL ? cJSON_CreateString(reason) : cJSON_CreateNull());
    g_autofree char *body = np_json_print(labels, false);
    np_api_request request = {"PATCH", "/v1/clusters/{cluster}/hosts/{host}/labels", .upload = body,
                              .any_cluster = true};
    NP_TRY(np_call_operand(call, "host", &request.name, err));
    return np_api_command(call, request, "name health placement tenant", err);
}
