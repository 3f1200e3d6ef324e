#include "cli/config.h"

#include "base/process.h"
#include "base/text.h"
#include <string.h>

#define EVERY_COMMAND "all"
enum { MAX_CONFIG_BYTES = 1 << 20 };

static bool is_command(const char *name)
{
    for (const np_command *const *command = np_commands; *command != NULL; command++)
        if (strcmp((*command)->name, name) == 0)
            return true;
    return false;
}

static bool some_command_takes(const char *name)
{
    for (const np_command *const *command = np_commands; *command != NULL; command++) {
        g_autofree const np_option_group **groups = np_command_groups(*command);
        g_autoptr(np_options) options = np_options_new(groups);
        if (np_options_find(options, name) != NULL)
            return true;
    }
    return false;
}

static np_status apply_section(GKeyFile *file, const char *section, np_options *options,
                               np_error *err)
{
    g_auto(GStrv) keys = g_key_file_get_keys(file, section, NULL, NULL);
    for (char **key = keys; key != NULL && *key != NULL; key++) {
        const np_option *option = np_options_find(options, *key);
        if (option == NULL && strcmp(section, EVERY_COMMAND) == 0 && some_command_takes(*key))
            continue;
        g_autofree char *value = g_key_file_get_value(file, section, *key, NULL);
        g_auto(GStrv) items =
            g_strsplit(value, ";", option && option->type == NP_OPTION_LIST ? -1 : 1);
        for (char **item = items; *item != NULL; item++)
            if (np_options_set(options, *key, g_strstrip(*item), err) != NP_OK)
                return np_error_prefix(err, "[%s]", section);
    }
    np_options_yield(options);
    return NP_OK;
}

/* GLib keeps the last of them, which would silently drop an earlier `exclude`. */
static np_status refuse_repeated_lists(const char *text, const np_command *command,
                                       const np_options *options, np_error *err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *section = g_strdup("");
    for (np_lines lines = {text}; *lines.rest != '\0';) {
        g_autofree char *line = g_strstrip(np_lines_next(&lines));
        line[strcspn(line, "=]")] = '\0';
        if (*line == '[') {
            g_free(section);
            section = g_strdup(line + 1);
        }
        const np_option *option = np_options_find(options, g_strchomp(line));
        if (option != NULL && option->type == NP_OPTION_LIST &&
            (strcmp(section, EVERY_COMMAND) == 0 || strcmp(section, command->name) == 0) &&
            !g_hash_table_add(seen, g_strconcat(section, "]", line, NULL)))
            return np_error_set(err, NP_EINVAL,
                                "line %zu: %s is set twice in [%s]; separate its values with \";\"",
                                lines.number, line, section);
    }
    return NP_OK;
}

static np_status apply_text(const char *text, const np_command *command, np_options *options,
                            np_error *err)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    if (!g_key_file_load_from_data(file, text, strlen(text), G_KEY_FILE_NONE, NULL))
        /* GLib's message would quote the line, which may hold a password. */
        return np_error_set(err, NP_EINVAL,
                            "expected OPTION = VALUE lines below [" EVERY_COMMAND "] or [COMMAND]");
    g_auto(GStrv) sections = g_key_file_get_groups(file, NULL);
    for (char **section = sections; *section != NULL; section++)
        if (strcmp(*section, EVERY_COMMAND) != 0 && !is_command(*section))
            return np_error_set(err, NP_EINVAL, "[%s] is neither [" EVERY_COMMAND "] nor a command",
                                *section);
    NP_TRY(refuse_repeated_lists(text, command, options, err));
    NP_TRY(apply_section(file, EVERY_COMMAND, options, err));
    return apply_section(file, command->name, options, err);
}

static np_status yield_to_variable(np_options *options, const char *name, const char *variable,
                                   np_error *err)
{
    if (np_options_given(options, name) && np_environment(variable) != NULL)
        NP_TRY(np_options_set(options, name, np_environment(variable), err));
    np_options_yield(options);
    return NP_OK;
}

np_status np_config_apply(const np_command *command, np_options *options, np_error *err)
{
    const char *named = np_environment("NETPLACE_CONFIG");
    g_autofree char *path =
        named != NULL ? g_strdup(named)
                      : g_build_filename(g_get_user_config_dir(), "netplace", "config", NULL);
    if (named == NULL && !g_file_test(path, G_FILE_TEST_EXISTS))
        return NP_OK;
    g_autofree char *text = NULL;
    NP_TRY(np_text_read(path, NULL, MAX_CONFIG_BYTES, &text, err));
    if (apply_text(text, command, options, err) != NP_OK)
        return np_error_prefix(err, "%s", path);
    NP_TRY(yield_to_variable(options, "db", "NETPLACE_DB", err));
    return yield_to_variable(options, "cluster", "NETPLACE_CLUSTER", err);
}
