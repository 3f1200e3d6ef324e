#include "base/text.h"
#include "cli/help.h"
#include <string.h>

static const char *const variables[][2] = {
    {"NETPLACE_DB, NETPLACE_SERVER, NETPLACE_CLUSTER", "stand in for --db, --server and --cluster"},
    {"NETPLACE_API_TOKEN, NETPLACE_CA_FILE", "the token for that server, and who signed for it"},
    {"NETPLACE_TOKEN", "the token of standing agents"},
    {"NETPLACE_WEBHOOK", "where a check sends its alarms"},
    {"NETPLACE_CONFIG", "the file of default options; by default ~/.config/netplace/config"},
    {"NO_COLOR", "turns colour off"},
};

/* Appends a line of text, on which no character can act as a request. */
static void append_line(GString *page, const char *request, const char *text)
{
    g_autoptr(GString) line = g_string_new(text);
    g_string_replace(line, "\\", "\\e", 0);
    g_string_replace(line, "-", "\\-", 0);
    g_string_replace(line, "'", "\\(aq", 0);
    g_string_replace(line, "\n", "\n\\&", 0);
    g_string_append_printf(page, "%s\n\\&%s\n", request, line->str);
}

static GString *start_page(const char *name, const char *summary, const char *usage)
{
    GString *page = g_string_new(NULL);
    g_string_printf(page, ".TH %s 1 \"\" \"netplace " NP_VERSION "\"\n", name);
    g_autofree char *headline = g_strconcat(name, " - ", summary, NULL);
    append_line(page, ".SH NAME", headline);
    append_line(page, ".SH SYNOPSIS", usage);
    return page;
}

static np_status save_page(const char *folder, const char *name, const GString *page, cJSON *paths,
                           np_error *err)
{
    g_autofree char *path = g_strdup_printf("%s/%s.1", folder, name);
    np_json_append_text(paths, path);
    return np_text_write(path, page->str, page->len, err);
}

static np_status save_command_page(const char *folder, const np_command *command, cJSON *paths,
                                   np_error *err)
{
    g_autofree char *name = g_strdelimit(g_strconcat("netplace ", command->name, NULL), " ", '-');
    g_autofree char *usage = np_help_usage(command);
    g_autoptr(GString) page = start_page(name, command->summary, usage);
    append_line(page, ".SH EXAMPLE", command->example);
    g_string_append(page, ".SH OPTIONS\n");
    g_autoptr(GArray) entries = np_help_entries(command);
    for (guint i = 0; i < entries->len; i++) {
        const np_help_entry *entry = &g_array_index(entries, np_help_entry, i);
        if (entry->heading != NULL)
            append_line(page, ".SS", entry->heading);
        append_line(page, ".TP\n.B", entry->term);
        append_line(page, ".", entry->meaning);
    }
    append_line(page, ".SH SEE ALSO", "netplace(1)");
    return save_page(folder, name, page, paths, err);
}

static np_status run(const np_call *call, np_error *err)
{
    const char *folder = NULL;
    NP_TRY(np_call_operand(call, "folder for the pages", &folder, err));
    g_autoptr(cJSON) paths = cJSON_CreateArray();
    g_mkdir_with_parents(folder, 0777);
    g_autoptr(GString) page = start_page("netplace", NP_TAGLINE, "netplace COMMAND [OPTION...]");
    append_line(page, ".SH COMMANDS", "Each has a page of its own, such as netplace-place(1).");
    g_autoptr(GArray) listed = np_help_topics();
    for (guint i = 0; i < listed->len; i++) {
        const np_help_topic_entry *entry = &g_array_index(listed, np_help_topic_entry, i);
        if (entry->heading != NULL)
            append_line(page, ".SS", entry->heading);
        append_line(page, ".TP\n.B", entry->command->name);
        append_line(page, ".", entry->command->summary);
        NP_TRY(save_command_page(folder, entry->command, paths, err));
    }
    append_line(page, ".SH EXIT STATUS",
                "0 done, 1 failed, 2 bad usage or input, 3 no placement fits, 4 check found a "
                "degradation, or accept a broken promise.");
    g_string_append(page, ".SH ENVIRONMENT\n");
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        append_line(page, ".TP\n.B", variables[i][0]);
        append_line(page, ".", variables[i][1]);
    }
    NP_TRY(save_page(folder, "netplace", page, paths, err));
    if (np_call_wants_json(call))
        np_print_json(paths);
    return NP_OK;
}

const np_command np_command_man_pages = {
    .name = "man-pages",
    .operands = "FOLDER",
    .summary = "write the man pages",
    .example = "netplace man-pages ~/.local/share/man/man1",
    .groups = (const np_option_group *const[]){&np_text_or_json_options, NULL},
    .run = run,
};
