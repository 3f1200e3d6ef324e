#include "cli/help.h"

#include <string.h>

enum { HELP_COLUMN = 30, PAGE_WIDTH = 100 };

static void append_entry(GString *page, const char *term, const char *meaning)
{
    g_string_append_printf(page, "  %s", term);
    size_t column = strlen(term) + 2;
    g_auto(GStrv) words = g_strsplit(meaning, " ", -1);
    for (char **word = words; *word != NULL; word++) {
        if (word == words ? column >= HELP_COLUMN : column + strlen(*word) >= PAGE_WIDTH) {
            g_string_append_c(page, '\n');
            column = 0;
        }
        int padding = column < HELP_COLUMN ? HELP_COLUMN - (int)column : 0;
        g_string_append_printf(page, "%*s %s", padding, "", *word);
        column += (size_t)padding + 1 + strlen(*word);
    }
    g_string_append_c(page, '\n');
}

static void entry_clear(void *element)
{
    np_help_entry *entry = element;
    g_free(entry->term);
    g_free(entry->meaning);
}

GArray *np_help_entries(const np_command *command)
{
    GArray *entries = g_array_new(false, false, sizeof(np_help_entry));
    g_array_set_clear_func(entries, entry_clear);
    g_autofree const np_option_group **groups = np_command_groups(command);
    g_autoptr(np_options) options = np_options_new(groups);
    for (size_t i = 0; groups[i] != NULL; i++) {
        const char *heading = groups[i]->title;
        for (const np_option *option = groups[i]->options; option->name != NULL; option++) {
            if (np_options_find(options, option->name) != option)
                continue;
            np_help_entry entry = {
                option,
                g_steal_pointer(&heading),
                g_strconcat("--", option->name, option->value_name ? " " : NULL, option->value_name,
                            NULL),
                g_strconcat(option->help, option->fallback ? " (default: " : NULL, option->fallback,
                            ")", NULL),
            };
            g_array_append_val(entries, entry);
        }
    }
    return entries;
}

char *np_help_usage(const np_command *command)
{
    return g_strjoin(" ", "netplace", command->name, "[OPTION...]", command->operands, NULL);
}

char *np_help_command(const np_command *command)
{
    GString *page = g_string_new(NULL);
    g_autofree char *usage = np_help_usage(command);
    g_string_printf(page, "Usage: %s\n\n%s\n\nExample:\n  %s\n", usage, command->summary,
                    command->example);
    g_autoptr(GArray) entries = np_help_entries(command);
    for (guint i = 0; i < entries->len; i++) {
        const np_help_entry *entry = &g_array_index(entries, np_help_entry, i);
        if (entry->heading != NULL)
            g_string_append_printf(page, "\n%s:\n", entry->heading);
        append_entry(page, entry->term, entry->meaning);
    }
    return g_string_free(page, false);
}

char *np_help_overview(const char *prefix)
{
    GString *page =
        g_string_new("netplace: " NP_TAGLINE "\n\nUsage: netplace COMMAND [OPTION...]\n\n");
    if (*prefix == '\0')
        g_string_append(page, "To begin:\n  netplace place --probe --hosts 'gpu[01-24]' --nodes 16 "
                              "> hostfile\n\nCommands:\n");
    for (const np_command *const *command = np_commands; *command != NULL; command++)
        if (g_str_has_prefix((*command)->name, prefix))
            append_entry(page, (*command)->name, (*command)->summary);
    g_string_append(page,
                    "\n\"netplace COMMAND --help\" has a command's options and an example.\n");
    return g_string_free(page, false);
}
