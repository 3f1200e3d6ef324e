/* The shells' scripts in deploy/completions only ask this command, so they cannot go stale. */
#include "cli/help.h"
#include <stdio.h>
#include <string.h>

static void offer(cJSON *offers, const char *candidate, const char *typed)
{
    if (g_str_has_prefix(candidate, typed))
        np_json_append_text(offers, candidate);
}

static void offer_options(cJSON *offers, const np_command *command, const char *previous,
                          const char *typed)
{
    g_autoptr(GArray) entries = np_help_entries(command);
    for (guint i = 0; i < entries->len; i++) {
        const np_option *option = g_array_index(entries, np_help_entry, i).option;
        g_autofree char *flag = g_strconcat("--", option->name, NULL);
        if (*typed == '-')
            offer(offers, flag, typed);
        if (option->type != NP_OPTION_CHOICE || strcmp(flag, previous) != 0)
            continue;
        g_auto(GStrv) choices = g_strsplit(option->value_name, "|", -1);
        for (char **choice = choices; *choice != NULL; choice++)
            offer(offers, *choice, typed);
    }
}

static np_status run(const np_call *call, np_error *err G_GNUC_UNUSED)
{
    guint count = g_strv_length((char **)call->operands);
    const char *typed = count > 0 ? call->operands[count - 1] : "";
    g_autoptr(cJSON) offers = cJSON_CreateArray();
    g_autofree char *last_offered = NULL;
    for (const np_command *const *command = np_commands; *command != NULL; command++) {
        g_auto(GStrv) name = g_strsplit((*command)->name, " ", -1);
        guint same = 0;
        while (same + 1 < count && g_strcmp0(name[same], call->operands[same]) == 0)
            same++;
        if (name[same] == NULL) {
            offer_options(offers, *command, call->operands[count - 2], typed);
        } else if (same + 1 >= count && g_strcmp0(name[same], last_offered) != 0) {
            offer(offers, name[same], typed);
            g_free(last_offered);
            last_offered = g_strdup(name[same]);
        }
    }
    if (np_call_wants_json(call))
        np_print_json(offers);
    else
        for (const cJSON *word = offers->child; word != NULL; word = word->next)
            puts(word->valuestring);
    return NP_OK;
}

const np_command np_command_complete = {
    .name = "complete",
    .operands = "-- WORD...",
    .summary = "list what may stand for the last word of a command line, for shell completion",
    .example = "netplace complete -- place --eff",
    .groups = (const np_option_group *const[]){&np_text_or_json_options, NULL},
    .run = run,
};
