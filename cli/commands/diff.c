#include "cli/api.h"
#include "cli/listing.h"
#include <stdio.h>

enum { MOST_LINES = 20, LIST_WIDTH = 400 };

static void print_diff(const cJSON *diff)
{
    const cJSON *before = np_json_get(diff, "before");
    const cJSON *after = np_json_get(diff, "after");
    printf("From snapshot %.0f (%s) to %.0f (%s)\n", np_json_number(before, "id", 0),
           np_json_text(before, "created"), np_json_number(after, "id", 0),
           np_json_text(after, "created"));
    static const char *const lists[][2] = {{"added", "New hosts"},
                                           {"removed", "Hosts that are gone"},
                                           {"regrouped", "Hosts in other groups"}};
    int count = cJSON_GetArraySize(np_json_get(diff, "degraded")) +
                cJSON_GetArraySize(np_json_get(diff, "improved"));
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_autofree char *names = np_listing_hosts(np_json_get(diff, lists[i][0]), LIST_WIDTH);
        count += *names != '\0';
        if (*names != '\0')
            printf("%s: %s\n", lists[i][1], names);
    }
    if (count == 0)
        puts("Nothing has changed.");
    np_listing_print("Worse", np_json_get(diff, "degraded"), MOST_LINES);
    np_listing_print("Better", np_json_get(diff, "improved"), MOST_LINES);
    if (np_json_number(diff, "more_pairs", 0) > 0)
        printf("\nAnother %.0f pairs changed.\n", np_json_number(diff, "more_pairs", 0));
    np_listing_print("Notes", np_json_get(diff, "notes"), MOST_LINES);
}

static np_status run(const np_call *call, np_error *err)
{
    for (size_t i = 0; call->operands[i] != NULL; i++) {
        if (i == 2 || !g_ascii_string_to_signed(call->operands[i], 10, 1, G_MAXINT64, NULL, NULL))
            return np_error_set(
                err, NP_EINVAL,
                "diff takes up to two snapshots' ids, which netplace history lists");
        NP_TRY(
            np_options_set(call->options, i == 0 ? "against" : "snapshot", call->operands[i], err));
    }
    g_autoptr(cJSON) diff = NULL;
    NP_TRY(np_call_json(call, (np_ask){"diff", call->options}, &diff, err));
    if (np_call_wants_json(call))
        np_print_json(diff);
    else
        print_diff(diff);
    return NP_OK;
}

const np_command np_command_diff = {
    .name = "diff",
    .operands = "[BEFORE [AFTER]]",
    .summary = "compare two snapshots; by default the newest and the one before it",
    .example = "netplace diff 12 40",
    .operation = "diff",
    .run = run,
};
