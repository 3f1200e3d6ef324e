/* The diagnosis as JSON, and as a page. */
#include "api/handlers.h"
#include "ops/place/diagnose.h"

np_status np_post_diagnosis(np_request *request, np_error *err)
{
    g_autoptr(np_diagnosis) diagnosis = NULL;
    NP_TRY(np_op_diagnose(request->context, request->options, &diagnosis, err));
    g_autoptr(GString) text = g_string_new(NULL);
    np_findings_to_text(diagnosis->findings, text);
    cJSON *json = np_findings_to_json(diagnosis->findings);
    cJSON_AddStringToObject(json, "explanation", text->str);
    return np_reply_json(request, json);
}

np_status np_post_report(np_request *request, np_error *err)
{
    NP_TRY(np_op_report(request->context, request->options, request->reply, err));
    request->media_type = "text/html; charset=utf-8";
    return NP_OK;
}
