#include "base/text.h"
#include "cli/api.h"
#include <string.h>

static const np_option_group output_options = {
    "Output",
    (const np_option[]){
        {"output", NP_OPTION_TEXT, "FILE", NULL, "where to write; by default standard output",
         .local = true},
        {"format", NP_OPTION_CHOICE, "html|json", "html",
         "the page, or JSON that holds it as html"},
        {0},
    },
};

static np_status run(const np_call *call, np_error *err)
{
    g_autofree char *page = NULL;
    NP_TRY(np_call_text(call, (np_ask){"report", call->options}, &page, err));
    g_autoptr(cJSON) json = cJSON_CreateObject();
    cJSON_AddItemToObject(json, "html", cJSON_CreateStringReference(page));
    g_autofree char *wrapped = np_call_wants_json(call) ? np_json_print(json, true) : NULL;
    return np_text_write(np_options_text(call->options, "output"), wrapped ?: page,
                         strlen(wrapped ?: page), err);
}

const np_command np_command_report = {
    .name = "report",
    .summary = "write one HTML page: findings, heat map, shared links, a job's traffic, history",
    .example = "netplace report --nodes 16 > report.html",
    .common = "output order phases",
    .operation = "report",
    .groups = NP_GROUPS(&output_options),
    .run = run,
};
