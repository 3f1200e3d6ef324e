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

static void add_option(GArray *entries, const np_option *option, const char *heading)
{
    np_help_entry entry = {
        option,
        heading,
        g_strconcat("--", option->name, option->value_name ? " " : NULL, option->value_name, NULL),
        g_strconcat(option->help, option->fallback ? " (default: " : NULL, option->fallback, ")",
                    NULL),
    };
    g_array_append_val(entries, entry);
}

GArray *np_help_entries(const np_command *command)
{
    GArray *entries = g_array_new(false, false, sizeof(np_help_entry));
    g_array_set_clear_func(entries, entry_clear);
    g_autofree const np_option_group **groups = np_command_groups(command);
    g_autoptr(np_options) options = np_options_new(groups);
    g_auto(GStrv) common = g_strsplit(command->common ?: "", " ", -1);
    for (char **name = common; *name != NULL; name++) {
        const np_option *option = np_options_find(options, *name);
        g_assert(option != NULL);
        add_option(entries, option, name == common ? "Common options" : NULL);
    }
    for (size_t i = 0; groups[i] != NULL; i++) {
        const char *heading = groups[i]->title;
        for (const np_option *option = groups[i]->options; option->name != NULL; option++)
            if (np_options_find(options, option->name) == option &&
                !g_strv_contains((const char *const *)common, option->name))
                add_option(entries, option, g_steal_pointer(&heading));
    }
    return entries;
}

/* Commands, or families of them, by what a user wants. Any that is not named comes last. */
static const struct {
    const char *title, *names;
} topics[] = {
    {"Start here", "probe show place run doctor"},
    {"Plan a job, and keep it running", "plan verify repair diagnose"},
    {"Test and watch a cluster", "accept check report history diff acceptance"},
    {"Bring in or hand on measurements", "import export replay kubernetes"},
    {"Rent instances", "cloud"},
    {"Share a cluster", "serve reservation placement host tenant token queue"},
};

static bool is_or_belongs_to(const np_command *command, const char *family)
{
    size_t length = strcspn(command->name, " ");
    return strlen(family) == length && strncmp(command->name, family, length) == 0;
}

GArray *np_help_topics(void)
{
    GArray *listed = g_array_new(false, false, sizeof(np_help_topic_entry));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(topics); i++) {
        const char *heading = topics[i].title;
        g_auto(GStrv) names = g_strsplit(topics[i].names, " ", -1);
        for (char **name = names; *name != NULL; name++)
            for (const np_command *const *command = np_commands; *command != NULL; command++)
                if (is_or_belongs_to(*command, *name) && g_hash_table_add(seen, (void *)*command))
                    g_array_append_vals(
                        listed, &(np_help_topic_entry){*command, g_steal_pointer(&heading)}, 1);
    }
    const char *heading = "Other commands";
    for (const np_command *const *command = np_commands; *command != NULL; command++)
        if (!g_hash_table_contains(seen, *command))
            g_array_append_vals(listed, &(np_help_topic_entry){*command, g_steal_pointer(&heading)},
                                1);
    return listed;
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
    bool whole = *prefix == '\0';
    if (whole)
        g_string_append(page,
                        "To begin:\n"
                        "  netplace place --probe --hosts 'gpu[01-24]' --nodes 16 > hostfile\n"
                        "  netplace run --order hostfile -- torchrun train.py\n");
    g_autoptr(GArray) listed = np_help_topics();
    for (guint i = 0; i < listed->len; i++) {
        const np_help_topic_entry *entry = &g_array_index(listed, np_help_topic_entry, i);
        if (whole && entry->heading != NULL)
            g_string_append_printf(page, "\n%s:\n", entry->heading);
        if (g_str_has_prefix(entry->command->name, prefix))
            append_entry(page, entry->command->name, entry->command->summary);
    }
    g_string_append(page,
                    "\n\"netplace COMMAND --help\" has a command's options and an example.\n");
    return g_string_free(page, false);
}
