/* The diagnosis as JSON, and its drawings for the web page. */
#include "ops/place/diagnose.h"
#include "report/page.h"
#include "server/handlers.h"

static np_status start(np_request *request, np_options **options, np_error *err)
{
    NP_TRY(np_request_body_options(request, options, err));
    return np_request_take_turn(request, err);
}

np_status np_post_diagnosis(np_request *request, np_error *err)
{
    g_autoptr(np_options) options = NULL;
    g_autoptr(np_diagnosis) diagnosis = NULL;
    NP_TRY(start(request, &options, err));
    NP_TRY(np_op_diagnose(request->context, options, &diagnosis, err));
    g_autoptr(GString) text = g_string_new(NULL);
    np_findings_to_text(diagnosis->findings, text);
    cJSON *json = np_findings_to_json(diagnosis->findings);
    cJSON_AddStringToObject(json, "explanation", text->str);
    return np_reply_json(request, json);
}

np_status np_post_traffic(np_request *request, np_error *err)
{
    g_autoptr(np_options) options = NULL;
    g_auto(np_current) current = {0};
    NP_TRY(start(request, &options, err));
    if (!np_current_given(options))
        return np_error_set(err, NP_EINVAL, "give the job's hosts as order_list");
    NP_TRY(np_current_load(request->context, options, &current, err));
    np_page_draw_traffic(request->reply, "Its hosts, in rank order", current.priced->placement,
                         false);
    request->media_type = "text/html; charset=utf-8";
    return NP_OK;
}

np_status np_post_report(np_request *request, np_error *err)
{
    g_autoptr(np_options) options = NULL;
    NP_TRY(start(request, &options, err));
    NP_TRY(np_op_report(request->context, options, request->reply, err));
    request->media_type = "text/html; charset=utf-8";
    return NP_OK;
}
