/* The web page: its files, which are built into the program, and the views that only it reads. */
#include "server/page.h"

#include "ops/snapshots/views.h"

np_status np_get_page_file(np_request *request, np_error *err)
{
    const char *name = np_pairs_get(&request->parameters, "file") ?: "index.html";
    const np_page_file *file = np_page_files;
    while (file->name != NULL && !g_str_equal(file->name, name))
        file++;
    if (file->name == NULL)
        return np_error_set(err, NP_ENOTFOUND, "the page has no file %.80s", name);
    request->media_type = g_str_has_suffix(name, ".css")  ? "text/css; charset=utf-8"
                          : g_str_has_suffix(name, ".js") ? "text/javascript; charset=utf-8"
                                                          : "text/html; charset=utf-8";
    g_string_append(request->reply, file->text);
    return NP_OK;
}

np_status np_get_caller(np_request *request, np_error *err G_GNUC_UNUSED)
{
    cJSON *json = cJSON_CreateObject();
    np_json_add_text(json, "role", np_role_names[request->caller.role]);
    np_json_add_text(json, "tenant", request->caller.tenant);
    return np_reply_json(request, json);
}

static np_status reply_view(np_request *request, np_view *view, np_error *err)
{
    cJSON *json = NULL;
    NP_TRY(view(request->context, request->options, &json, err));
    return np_reply_json(request, json);
}

np_status np_get_health_view(np_request *request, np_error *err)
{
    return reply_view(request, np_op_view_health, err);
}

np_status np_get_fabric_view(np_request *request, np_error *err)
{
    return reply_view(request, np_op_view_fabric, err);
}

np_status np_get_heat_view(np_request *request, np_error *err)
{
    return reply_view(request, np_op_view_heat_map, err);
}

np_status np_get_held_view(np_request *request, np_error *err)
{
    return reply_view(request, np_op_view_held, err);
}
