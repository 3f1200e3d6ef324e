#include "base/text.h"
#include "cli/config.h"
#include "cli/help.h"
#include "cli/piped.h"
#include "cli/terminal.h"
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int passed_exit_code;

static int exit_code(np_status status)
{
    switch (status) {
    case NP_OK:
        return passed_exit_code;
    case NP_EINVAL:
    case NP_ETOOBIG:
    case NP_ENOTFOUND:
        return 2;
    case NP_ENOFIT:
        return 3;
    case NP_EDEGRADED:
        return 4;
    default:
        return 1;
    }
}

static bool has_flag(char *const *words, const char *flag, const char *letter)
{
    for (; *words != NULL && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, flag) == 0 || strcmp(*words, letter) == 0)
            return true;
    return false;
}

static np_status print_page(char *page, np_error *err)
{
    g_autofree char *owned = page;
    return np_text_write(NULL, owned, strlen(owned), err);
}

/* Moves `words` past the command's name. */
static const np_command *find_command(char ***words)
{
    g_autofree char *two = g_strjoin(" ", (*words)[0], (*words)[1], NULL);
    for (const np_command *const *command = np_commands; *command != NULL; command++) {
        bool nested = strchr((*command)->name, ' ') != NULL;
        if (strcmp((*command)->name, nested ? two : (*words)[0]) == 0) {
            *words += nested ? 2 : 1;
            return *command;
        }
    }
    return NULL;
}

static np_status answer_unknown_command(char *const *words, bool help, np_error *err)
{
    g_autofree char *family = g_strconcat(words[0], " ", NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autofree char *member = g_strconcat(" ", words[0], NULL);
    const char *closest = NULL;
    bool nested = false;
    for (const np_command *const *command = np_commands; *command != NULL; command++) {
        g_ptr_array_add(names, (void *)(*command)->name);
        nested |= g_str_has_prefix((*command)->name, family);
        if (closest == NULL && g_str_has_suffix((*command)->name, member))
            closest = (*command)->name;
    }
    if (nested && (words[1] == NULL || help))
        return print_page(np_help_overview(family), err);
    g_autofree char *typed = g_strjoin(" ", words[0], nested ? words[1] : NULL, NULL);
    if (closest == NULL)
        closest = np_text_closest(typed, (const char *const *)names->pdata, names->len);
    if (closest != NULL)
        return np_error_set(err, NP_EINVAL, "there is no command \"%s\"; did you mean \"%s\"?",
                            typed, closest);
    return np_error_set(err, NP_EINVAL, "there is no command \"%s\"; see netplace --help", typed);
}

/* Reads --NAME, --NAME=VALUE or --NAME VALUE, and leaves `words` on the last word used. */
static np_status read_option(char ***words, np_options *options, np_error *err)
{
    g_auto(GStrv) parts = g_strsplit(**words + 2, "=", 2);
    const np_option *option = np_options_find(options, parts[0]);
    const char *value = parts[1];
    if (value == NULL)
        value = option == NULL || option->type == NP_OPTION_FLAG ? "true" : *++*words;
    if (value == NULL)
        return np_error_set(err, NP_EINVAL, "--%s needs a value", parts[0]);
    return np_options_set(options, parts[0], value, err);
}

static np_status read_arguments(const np_command *command, char **words, np_options *options,
                                GPtrArray *operands, np_error *err)
{
    for (bool options_ended = false; *words != NULL; words++) {
        if (!options_ended && strcmp(*words, "--") == 0)
            options_ended = true;
        else if (!options_ended && g_str_has_prefix(*words, "--"))
            NP_TRY(read_option(&words, options, err));
        else if (command->operands == NULL || (!options_ended && **words == '-' && (*words)[1]))
            return np_error_set(err, NP_EINVAL, "unexpected \"%s\"; see netplace %s --help", *words,
                                command->name);
        else
            g_ptr_array_add(operands, *words);
    }
    g_ptr_array_add(operands, NULL);
    return NP_OK;
}

static np_status run_command(const np_command *command, char **words, np_error *err)
{
    g_autofree const np_option_group **groups = np_command_groups(command);
    g_autoptr(np_options) options = np_options_new(groups);
    g_autoptr(GPtrArray) operands = g_ptr_array_new();
    NP_TRY(np_config_apply(command, options, err));
    NP_TRY(read_arguments(command, words, options, operands, err));
    NP_TRY(np_keep_piped_hosts(options, err));
    np_call call = {
        .command = command,
        .options = options,
        .operands = (const char *const *)operands->pdata,
        .progress = np_terminal_progress(np_options_flag(options, "quiet"), command->winds_down),
        .exit_code = &passed_exit_code,
    };
    np_status status = command->run(&call, err);
    np_terminal_clear();
    return status;
}

static np_status dispatch(char **words, np_error *err)
{
    bool help = has_flag(words, "--help", "-h");
    if (*words != NULL && strcmp(*words, "help") == 0) {
        help = true;
        words++;
    }
    if (*words == NULL || (help && **words == '-'))
        return print_page(np_help_overview(""), err);
    if (has_flag(words, "--version", "-V") || strcmp(*words, "version") == 0)
        return print_page(g_strdup("netplace " NP_VERSION "\n"), err);
    if (**words == '-')
        return np_error_set(
            err, NP_EINVAL,
            "the command comes first, as in: netplace show --db FILE; see netplace --help");
    const np_command *command = find_command(&words);
    if (command == NULL)
        return answer_unknown_command(words, help, err);
    return help ? print_page(np_help_command(command), err) : run_command(command, words, err);
}

/* GLib would abort, in words that mean nothing to a user. */
static void report_fatal(const char *domain, GLogLevelFlags level, const char *message, void *self)
{
    if (strstr(message, "failed to allocate") == NULL) {
        g_log_default_handler(domain, level, message, self);
        return;
    }
    fputs("netplace: out of memory\n", stderr);
    _exit(1);
}

int main(int argc, char **argv)
{
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, report_fatal, NULL);
    signal(SIGCHLD, SIG_DFL); /* if a parent left it ignored, children's statuses are lost */
    np_error err = {0};
    np_status status = dispatch(argv + (argc > 0), &err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == NP_OK)
        status = np_error_set(&err, NP_EFAILED, "cannot write the result: %s", g_strerror(errno));
    if (status != NP_OK)
        fprintf(stderr, "netplace: %s\n", err.message);
    return exit_code(status);
}
