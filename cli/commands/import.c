#include "base/units.h"
#include "cli/api.h"
#include <stdio.h>

static void print_summary(const cJSON *summary, np_progress *progress)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_json_get(summary, "notes"))
        np_progress_note(progress, "%s", item->valuestring);
    printf("Read");
    cJSON_ArrayForEach (item, np_json_get(summary, "files"))
        printf(" %d %s file%s%s", item->valueint, item->string, item->valueint > 1 ? "s" : "",
               item->next != NULL ? "," : "");
    printf(" into snapshot %.0f of cluster %s", np_json_number(summary, "snapshot", 0),
           np_json_text(summary, "cluster"));
    static const char *const counts[][2] = {{"hosts", "host"},
                                            {"switches", "switch"},
                                            {"samples", "new sample"},
                                            {"groups", "group result"},
                                            {"readings", "reading"}};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        double count = np_json_number(summary, counts[i][0], 0);
        if (i == 0 || count > 0)
            printf("%s %s", i == 0 ? ":" : ",", np_counted(count, counts[i][1]).text);
    }
    int slow = cJSON_GetArraySize(np_json_get(summary, "slow_hosts"));
    if (slow > 0)
        printf(". %d host%s slow; see netplace show", slow, slow > 1 ? "s are" : " is");
    puts(".");
}

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) summary = NULL;
    NP_TRY(np_call_own(call, &summary, err));
    if (np_call_wants_json(call))
        np_print_json(summary);
    else
        print_summary(summary, call->progress);
    return NP_OK;
}

const np_command np_command_import = {
    .name = "import",
    .operands = "FILE|FOLDER...",
    .summary = "store measurements and wiring that you already have",
    .example = "netplace import pairs.csv --metric bandwidth --unit Gbit/s",
    .common = "metric unit names merge",
    .operation = "import",
    .run = run,
};
