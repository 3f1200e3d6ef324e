#include "base/text.h"
#include "cli/remote.h"
#include "ops/place/diagnose.h"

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

static np_status draw(const np_call *call, GString *page, np_error *err)
{
    if (np_call_server(call) != NULL)
        return np_remote_report(call, page, err);
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_call_context(call, &context, err));
    return np_op_report(context, call->options, page, err);
}

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(GString) page = g_string_new(NULL);
    NP_TRY(draw(call, page, err));
    if (np_call_wants_json(call)) {
        g_autoptr(cJSON) json = cJSON_CreateObject();
        np_json_add_text(json, "html", page->str);
        g_autofree char *text = np_json_print(json, true);
        g_string_assign(page, text);
    }
    return np_text_write(np_options_text(call->options, "output"), page->str, page->len, err);
}

const np_command np_command_report = {
    .name = "report",
    .summary = "write one HTML page: findings, heat map, shared links, a job's traffic, history",
    .example = "netplace report --nodes 16 > report.html",
    .groups = (const np_option_group *const[]){&output_options, NP_DIAGNOSE_GROUPS, NULL},
    .run = run,
};
