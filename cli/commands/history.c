#include "cli/api.h"
#include <stdio.h>

static void print_history(const cJSON *history)
{
    printf("Cluster %s", np_json_text(history, "cluster"));
    if (np_json_get(history, "pinned") != NULL)
        printf(", pinned to snapshot %.0f", np_json_number(history, "pinned", 0));
    if (np_json_number(history, "deleted", 0) > 0)
        printf("; deleted %.0f snapshots", np_json_number(history, "deleted", 0));
    printf("\n%8s  %-20s  %-6s  %s\n", "snapshot", "created", "by", "hosts");
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_json_get(history, "snapshots"))
        printf("%8.0f  %-20s  %-6s  %5.0f\n", np_json_number(item, "id", 0),
               np_json_text(item, "created"), np_json_text(item, "kind"),
               np_json_number(item, "hosts", 0));
}

/* A standing --keep is for a database of one's own, and must not take an administrator to list. */
static np_status list(const np_call *call, cJSON **history, np_error *err)
{
    bool (*asked)(const np_options *, const char *) =
        np_call_server(call) != NULL ? np_options_typed : np_options_given;
    bool sets = asked(call->options, "pin") || asked(call->options, "unpin") ||
                asked(call->options, "keep");
    if (!np_options_given(call->options, "limit"))
        NP_TRY(np_options_set(call->options, "limit", "20", err));
    return np_call_json(call, (np_ask){sets ? "history set" : "history", call->options}, history,
                        err);
}

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) history = NULL;
    NP_TRY(list(call, &history, err));
    if (np_call_wants_json(call))
        np_print_json(history);
    else
        print_history(history);
    return NP_OK;
}

const np_command np_command_history = {
    .name = "history",
    .summary = "list a cluster's snapshots, pin a baseline, or thin them out",
    .example = "netplace history --keep all:2d,1d:90d,1w:forever",
    .operation = "history set",
    .run = run,
};
