#include "base/process.h"

#include "base/units.h"
#include <gio/gio.h>
#include <string.h>

void np_process_result_clear(np_process_result *result)
{
    g_clear_pointer(&result->output, g_free);
    g_clear_pointer(&result->errors, g_free);
}

static void keep_result(GObject *process, GAsyncResult *result, void *slot)
{
    (void)process;
    *(GAsyncResult **)slot = g_object_ref(result);
}

static gboolean cancel(void *cancellable)
{
    g_cancellable_cancel(cancellable);
    return G_SOURCE_REMOVE;
}

static GAsyncResult *communicate(GSubprocess *process, GMainContext *context, const char *input,
                                 double timeout_s)
{
    g_autoptr(GCancellable) deadline = g_cancellable_new();
    g_autoptr(GSource) timer = g_timeout_source_new((guint)MIN(timeout_s * 1000, G_MAXINT));
    g_source_set_callback(timer, cancel, deadline, NULL);
    g_source_attach(timer, context);
    g_autoptr(GBytes) bytes = input != NULL ? g_bytes_new(input, strlen(input)) : NULL;
    GAsyncResult *result = NULL;
    g_main_context_push_thread_default(context);
    g_subprocess_communicate_async(process, bytes, deadline, keep_result, &result);
    while (result == NULL || g_main_context_pending(context))
        g_main_context_iteration(context, result == NULL);
    g_main_context_pop_thread_default(context);
    return result;
}

static char *as_text(GBytes *bytes)
{
    size_t length = 0;
    const char *data = g_bytes_get_data(bytes, &length);
    return g_utf8_make_valid(length > 0 ? data : "", (gssize)length);
}

np_status np_process_run(const char *const *argv, const char *input, double timeout_s,
                         np_process_result *out, np_error *err)
{
    return np_process_run_with(argv, NULL, input, timeout_s, out, err);
}

np_status np_process_run_with(const char *const *argv, char **environment, const char *input,
                              double timeout_s, np_process_result *out, np_error *err)
{
    g_autoptr(GSubprocessLauncher) launcher =
        g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_PIPE |
                                  (input != NULL ? G_SUBPROCESS_FLAGS_STDIN_PIPE : 0));
    if (environment != NULL)
        g_subprocess_launcher_set_environ(launcher, environment);
    g_autoptr(GError) failure = NULL;
    g_autoptr(GSubprocess) process = g_subprocess_launcher_spawnv(launcher, argv, &failure);
    if (process == NULL)
        return np_error_set(err, NP_EFAILED, "%s", failure->message);
    /* It must outlive the result, whose clean-up locks it: else one of GIO's threads could be
     * freeing it at that moment, and the lock would never be had. */
    g_autoptr(GMainContext) context = g_main_context_new();
    g_autoptr(GAsyncResult) result = communicate(process, context, input, timeout_s);
    g_autoptr(GBytes) output = NULL;
    g_autoptr(GBytes) errors = NULL;
    if (!g_subprocess_communicate_finish(process, result, &output, &errors, &failure)) {
        g_subprocess_force_exit(process);
        g_subprocess_wait(process, NULL, NULL);
        if (g_error_matches(failure, G_IO_ERROR, G_IO_ERROR_CANCELLED))
            return np_error_set(err, NP_ETIMEOUT, "%s did not end within %s", argv[0],
                                np_quantity(timeout_s, NP_DURATION).text);
        return np_error_set(err, NP_EFAILED, "%s: %s", argv[0], failure->message);
    }
    out->exit_code = g_subprocess_get_if_exited(process) ? g_subprocess_get_exit_status(process)
                                                         : 128 + g_subprocess_get_term_sig(process);
    out->output = as_text(output);
    out->errors = as_text(errors);
    return NP_OK;
}

np_status np_command_split(const char *command, char ***out, np_error *err)
{
    /* Only its start is quoted, since the rest may hold a secret. */
    command += strspn(command, " \t");
    int shown = (int)strcspn(command, " \t=");
    if (g_regex_match_simple("^[A-Za-z_]\\w*=", command, G_REGEX_RAW, 0))
        return np_error_set(err, NP_EINVAL,
                            "\"%.*s=...\" is not a command: no shell runs it, so put env before it",
                            shown, command);
    if (!g_shell_parse_argv(command, NULL, out, NULL))
        return np_error_set(err, NP_EINVAL,
                            "\"%.*s...\" is not a command: it is empty, or a quote is not closed",
                            shown, command);
    return NP_OK;
}

const char *np_environment(const char *name)
{
    const char *value = g_getenv(name);
    return value != NULL && *value != '\0' ? value : NULL;
}
