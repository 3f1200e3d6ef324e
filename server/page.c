/* The web page: three files built into the program. */
#include "report/page.h"
#include "ops/place/current.h"
#include "server/handlers.h"

extern const char np_web_html[], np_web_script[];

np_status np_get_page_file(np_request *request, np_error *err G_GNUC_UNUSED)
{
    bool style = g_str_has_suffix(request->route->path, ".css");
    bool script = g_str_has_suffix(request->route->path, ".js");
    request->media_type = style    ? "text/css"
                          : script ? "text/javascript"
                                   : "text/html; charset=utf-8";
    g_string_append(request->reply, style ? np_page_css : script ? np_web_script : np_web_html);
    return NP_OK;
}

np_status np_post_traffic(np_request *request, np_error *err)
{

    g_auto(np_current) current = {0};

    if (!np_current_given(request->options))
        return np_error_set(err, NP_EINVAL, "give the job's hosts as order_list");
    NP_TRY(np_current_load(request->context, request->options, &current, err));
    np_page_draw_traffic(request->reply, "Its hosts, in rank order", current.priced->placement,
                         false);
    request->media_type = "text/html; charset=utf-8";
    return NP_OK;
}
