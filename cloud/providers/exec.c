/* Any cloud, through a program of the user's: create LEASE COUNT, list LEASE, delete ID... */
#include "base/hostlist.h"
#include "base/process.h"
#include "base/units.h"
#include "cloud/command.h"
#include "cloud/settings.h"
#include <string.h>

enum { CHANGE_TIMEOUT_S = 3600, LIST_TIMEOUT_S = 300, REPEATS = 3 };

/* With no idempotency token, only time shows that an interrupted `create` has had its effect. */
#define SETTLE_S 10.0
#define POLL_S 0.5

typedef struct {
    np_cloud cloud;
    char **command;
} exec_cloud;

/* The arguments may choose the account. */
static char *scope_of(const char *command)
{
    g_autofree char *shown = np_command_shown(command);
    if (!np_command_may_hold_secret(command))
        return g_steal_pointer(&shown);
    g_autofree char *digest = np_command_digest(command);
    return g_strjoin(" ", shown, digest, NULL);
}

static void replace_word(char **word, char *text)
{
    g_free(*word);
    *word = text;
}

/* Paths are made absolute, since `gc` runs it later from another folder. */
static np_status exec_open(np_cloud *cloud, np_error *err)
{
    exec_cloud *exec = (exec_cloud *)cloud;
    const char *command = cloud->settings.provider_command;
    if (command == NULL)
        return np_error_set(err, NP_EINVAL, "the provider exec needs --provider-command");
    g_autofree char *whole =
        g_file_test(command, G_FILE_TEST_IS_REGULAR) ? g_shell_quote(command) : g_strdup(command);
    NP_TRY(np_command_split(whole, &exec->command, err));
    g_autofree char *program = g_find_program_in_path(exec->command[0]);
    if (program == NULL)
        return np_error_set(err, NP_EINVAL, "--provider-command: there is no program %s",
                            exec->command[0]);
    replace_word(&exec->command[0], g_canonicalize_filename(program, NULL));
    for (char **word = exec->command + 1; *word != NULL; word++)
        if (g_file_test(*word, G_FILE_TEST_IS_REGULAR))
            replace_word(word, g_canonicalize_filename(*word, NULL));
    g_autofree char *absolute = np_command_join(exec->command);
    cloud->scope = scope_of(absolute);
    return np_cloud_set(cloud, "provider-command", absolute, err);
}

static void exec_close(np_cloud *cloud)
{
    g_strfreev(((exec_cloud *)cloud)->command);
}

static np_status exec_credentials(np_cloud *cloud, const char **source, np_error *err)
{
    (void)cloud;
    (void)err;
    *source = "the provider command's own";
    return NP_OK;
}

static np_status run(const exec_cloud *exec, const char *const *arguments, double timeout_s,
                     char **output, np_error *err)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)exec->command);
    g_strv_builder_addv(builder, (const char **)arguments);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    g_auto(np_process_result) result = {0};
    NP_TRY(np_process_run((const char *const *)argv, NULL, timeout_s, &result, err));
    g_autofree char *errors = np_command_redact(exec->command, result.errors);
    if (result.exit_code != 0)
        return np_error_set(err, NP_EFAILED, "the provider command's %s failed (status %d): %.400s",
                            arguments[0], result.exit_code, errors);
    if (output != NULL)
        *output = g_steal_pointer(&result.output);
    return NP_OK;
}

static np_status read_line(const exec_cloud *exec, char *line, const char *lease, GPtrArray *out,
                           np_error *err)
{
    if (*g_strstrip(line) == '\0' || *line == '#')
        return NP_OK;
    g_auto(GStrv) words = g_regex_split_simple("\\s+", line, 0, 0);
    /* These words become arguments of `delete`, so stray output must not pass for an instance. */
    bool hints = true;
    for (guint i = 2; i < g_strv_length(words); i++)
        hints &= words[i][0] != '=' && strchr(words[i], '=') != NULL;
    if (*line == '-' || !hints) {
        g_autofree char *shown = np_command_redact(exec->command, line);
        return np_error_set(err, NP_EFAILED,
                            "the provider command's list printed \"%.80s\", not ID HOST", shown);
    }
    g_autoptr(cJSON) tags = np_candidate_tags(lease, 0);
    np_instance *instance = np_instances_add(out, words[0], tags);
    np_instance_set_host(instance, words[1]);
    instance->state = instance->host != NULL ? NP_RUNNING : NP_STARTING;
    for (guint i = 2; i < g_strv_length(words); i++) {
        g_auto(GStrv) hint = g_strsplit(words[i], "=", 2);
        np_pairs_set(&instance->hints, hint[0], hint[1]);
    }
    return NP_OK;
}

static np_status exec_list(np_cloud *cloud, const np_cloud_query *query, GPtrArray *out,
                           np_error *err)
{
    if (query->lease == NULL)
        return np_error_set(err, NP_EINVAL, "the provider exec has no tags to choose by");
    const char *arguments[] = {"list", query->lease, NULL};
    g_autofree char *output = NULL;
    for (int tries = 1; run((exec_cloud *)cloud, arguments, LIST_TIMEOUT_S, &output, err);
         tries++) {
        if (tries == REPEATS)
            return err->status;
        NP_TRY(np_pause(tries * POLL_S, NULL, err));
    }
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    for (char **line = lines; *line != NULL; line++)
        NP_TRY(read_line((exec_cloud *)cloud, *line, query->lease, out, err));
    return NP_OK;
}

/* Killing netplace leaves its child running. */
static bool create_is_running(const char *lease)
{
    g_autofree char *wanted = g_strdup_printf("%ccreate%c%s", '\0', '\0', lease);
    size_t wanted_length = sizeof "create" + 1 + strlen(lease) + 1;
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes != NULL && (name = g_dir_read_name(processes)) != NULL;) {
        g_autofree char *path = g_build_filename("/proc", name, "cmdline", NULL);
        g_autofree char *words = NULL;
        size_t length = 0;
        if (g_ascii_isdigit(*name) && g_file_get_contents(path, &words, &length, NULL) &&
            memmem(words, length, wanted, wanted_length) != NULL)
            return true;
    }
    return false;
}

/* How many a `create` made whose end we did not see. */
static np_status settle(np_cloud *cloud, const np_launch_order *order, uint32_t *made,
                        np_error *err)
{
    for (double changed = np_clock();;) {
        bool running = create_is_running(order->lease);
        uint32_t last = *made;
        NP_TRY(np_cloud_count_launched(cloud, order, made, err));
        changed = running || *made != last ? np_clock() : changed;
        if ((!running && *made >= order->most) || np_clock() - changed >= SETTLE_S)
            return NP_OK;
        NP_TRY(np_pause(POLL_S, cloud->progress, err));
    }
}

static np_status exec_launch(np_cloud *cloud, const np_launch_order *order, np_launched *out,
                             np_error *err)
{
    if (order->again)
        NP_TRY(settle(cloud, order, &out->count, err));
    if (order->dry_run || out->count >= order->least)
        return NP_OK;
    g_autofree char *count = g_strdup_printf("%u", order->most - out->count);
    const char *arguments[] = {"create", order->lease, count, NULL};
    np_error refusal = {0};
    /* A terminal's Ctrl-C ends the program too, and what it had ordered may be listed late. */
    if (run((exec_cloud *)cloud, arguments, CHANGE_TIMEOUT_S, NULL, &refusal) == NP_OK ||
        np_progress_cancelled(cloud->progress)) {
        /* It may have made fewer; the wait for them finds out. */
        out->count = order->most;
        return NP_OK;
    }
    NP_TRY(np_cloud_count_launched(cloud, order, &out->count, err));
    if (out->count < order->least)
        return np_error_set(err, NP_ENOFIT, "%s", refusal.message);
    np_progress_note(cloud->progress, "%s", refusal.message);
    return NP_OK;
}

static np_status delete_ids(const exec_cloud *exec, np_instance **instances, guint count,
                            np_error *err)
{
    g_autofree const char **arguments = g_new0(const char *, count + 2);
    arguments[0] = "delete";
    for (guint i = 0; i < count; i++)
        arguments[i + 1] = instances[i]->id;
    return run(exec, arguments, CHANGE_TIMEOUT_S, NULL, err);
}

/* A program that stops at its first bad ID must not shield the others. */
static np_status exec_release(np_cloud *cloud, const GPtrArray *instances, np_error *err)
{
    const exec_cloud *exec = (exec_cloud *)cloud;
    np_instance **all = (np_instance **)instances->pdata;
    if (delete_ids(exec, all, instances->len, err) == NP_OK)
        return NP_OK;
    g_autoptr(GPtrArray) listed = NULL;
    NP_TRY(np_cloud_list(cloud, &(np_cloud_query){.lease = all[0]->lease}, &listed, err));
    g_autoptr(GHashTable) left = np_instances_by_id(listed);
    np_error first = {0};
    for (guint i = 0; i < instances->len; i++)
        if (g_hash_table_contains(left, all[i]->id))
            np_error_keep_first(&first, delete_ids(exec, &all[i], 1, err), err);
    return np_error_pass(&first, err);
}

const np_provider np_provider_exec = {
    .name = "exec",
    .size = sizeof(exec_cloud),
    .reads = " provider-command ",
    .open = exec_open,
    .close = exec_close,
    .credentials = exec_credentials,
    .launch = exec_launch,
    .list = exec_list,
    .release = exec_release,
};
