#include "cli/labels.h"

#include "cli/api.h"

np_status np_label_host(const np_call *call, const char *host, const cJSON *labels, np_error *err)
{
    g_autofree char *body = np_json_print(labels, false);
    g_autoptr(cJSON) labelled = NULL;
    NP_TRY(
        np_call_json(call, (np_ask){"host label", NULL, NP_OPERAND(host), body}, &labelled, err));
    np_print_table(call, labelled);
    return NP_OK;
}

np_status np_set_drained(const np_call *call, const char *reason, np_error *err)
{
    g_autoptr(cJSON) labels = cJSON_CreateObject();
    cJSON_AddItemToObject(labels, NP_LABEL_DRAINED,
                          reason != NULL ? cJSON_CreateString(reason) : cJSON_CreateNull());
    const char *host = NULL;
    NP_TRY(np_call_operand(call, "host", &host, err));
    return np_label_host(call, host, labels, err);
}
