#include "server/serve.h"
#include "cli/command.h"
#include "ops/probe/probe.h"
#include <stdio.h>

static void print_address(const char *url)
{
    g_autoptr(cJSON) json = cJSON_CreateObject();
    np_json_add_text(json, "url", url);
    np_print_json(json);
    fflush(stdout);
}

static np_status run(const np_call *call, np_error *err)
{
    return np_serve(np_options_text(call->options, "db"), call->options, call->progress,
                    np_call_wants_json(call) ? print_address : NULL, err);
}

const np_command np_command_serve = {
    .name = "serve",
    .summary = "offer placements and reservations over HTTP",
    .example = "netplace serve --db postgresql://netplace@db/netplace --listen 127.0.0.1:8470",
    .common = "listen tls-cert tls-key inventory",
    .groups = (const np_option_group *const[]){&np_serve_options, &np_launch_options,
                                               &np_text_or_json_options, NULL},
    .winds_down = true,
    .run = run,
};
