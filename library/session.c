/* Sessions, and the calls that answer with text. */
#include "api/operation.h"
#include "base/process.h"
#include "library/library.h"
#include "ops/check/check.h"
#include "ops/verify/collectives.h"
#include <string.h>

struct np_session {
    np_context *context;
    char *cluster; /* as the user named it */
    np_progress progress;
};

np_status np_session_open(const char *db, const char *cluster, np_session **out, np_error *err)
{
    NP_IN_C_LOCALE;
    g_autofree np_session *session = g_new0(np_session, 1);
    NP_TRY(np_context_open(db, cluster, 0, &session->progress, &session->context, err));
    session->cluster = g_strdup(session->context->cluster);
    *out = g_steal_pointer(&session);
    return NP_OK;
}

void np_session_close(np_session *session)
{
    if (session == NULL)
        return;
    np_context_free(session->context);
    g_free(session->cluster);
    g_free(session);
}

void np_session_observe(np_session *session,
                        void (*on_step)(void *user, const char *stage, double fraction),
                        void (*on_note)(void *user, const char *line), void *user)
{
    session->progress.step = on_step;
    session->progress.note = on_note;
    session->progress.self = user;
}

void np_session_cancel(np_session *session)
{
    session->progress.cancelled = true;
}

np_context *np_session_begin_call(np_session *session)
{
    g_free(session->context->cluster);
    session->context->cluster = g_strdup(session->cluster);
    session->context->snapshot_id = 0;
    session->context->allocation = np_environment("SLURM_JOB_NODELIST");
    return session->context;
}

void np_session_end_call(np_context **context)
{
    (*context)->progress->cancelled = false;
}

static np_status call(np_context *context, const char *name, const char *const *operands,
                      const char *options, char **out, np_error *err)
{
    const np_operation *operation = np_operation_named(name);
    if (operation == NULL)
        return np_error_set(err, NP_EINVAL, "there is no operation \"%.80s\"", name);
    if (operation->groups == NULL && *operation->method == 'P')
        return np_operation_run(context, &(np_ask){name, NULL, operands, options}, out, err);
    g_autofree const np_option_group **groups =
        np_groups_join(operation->groups, NP_GROUPS(&np_library_file_options));
    g_autoptr(np_options) read = NULL;
    np_status status = np_library_options(context, groups, options, &read, err);
    status = status ?: np_operation_run(context, &(np_ask){name, read, operands}, out, err);
    return np_library_outcome(groups, status, err);
}

np_status np_session_call(np_session *session, const char *operation, const char *const *operands,
                          const char *options, char **result, np_error *err)
{
    NP_BEGIN_CALL(session);
    g_autofree char *answer = NULL;
    NP_TRY(call(context, operation, operands, options, &answer, err));
    if (result != NULL)
        *result = g_steal_pointer(&answer);
    return NP_OK;
}

/* Gives its JSON as the command prints it. */
static np_status call_indented(np_session *session, const char *operation,
                               const char *const *operands, const char *options, char **result,
                               np_error *err)
{
    NP_BEGIN_CALL(session);
    g_autofree char *answer = NULL;
    NP_TRY(call(context, operation, operands, options, &answer, err));
    g_autoptr(cJSON) json = np_json_parse_own(answer);
    if (strcmp(operation, "verify") == 0)
        NP_TRY(np_collectives_check_values(np_json_get(json, "collectives"), err));
    return np_library_hand_over(g_steal_pointer(&json), result);
}

np_status np_session_import(np_session *session, const char *const *paths, const char *options,
                            char **result, np_error *err)
{
    return call_indented(session, "import", paths, options, result, err);
}

np_status np_session_probe(np_session *session, const char *options, char **result, np_error *err)
{
    return call_indented(session, "probe", NULL, options, result, err);
}

np_status np_session_verify(np_session *session, const char *options, char **result, np_error *err)
{
    return call_indented(session, "verify", NULL, options, result, err);
}

np_status np_session_diagnose(np_session *session, const char *options, char **result,
                              np_error *err)
{
    return call_indented(session, "diagnose", NULL, options, result, err);
}

np_status np_session_export(np_session *session, const char *options, char **result, np_error *err)
{
    return np_session_call(session, "export", NULL, options, result, err);
}

np_status np_session_reservations(np_session *session, char **result, np_error *err)
{
    return call_indented(session, "reservation list", NULL, NULL, result, err);
}

np_status np_session_check(np_session *session, const char *options, char **result, np_error *err)
{
    static const np_option_group *const groups[] = {NP_CHECK_GROUPS, &np_alarm_options,
                                                    &np_library_file_options, NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    g_autofree char *answer = NULL;
    np_status status = np_library_options(context, groups, options, &read, err);
    status = status ?: np_alarm_options_check(read, err);
    status = status ?: np_operation_run(context, &(np_ask){"check", read}, &answer, err);
    NP_TRY(np_library_outcome(groups, status, err));
    cJSON *report = np_json_parse_own(answer);
    status = np_check_raise_alarms(report, read, context->progress, err);
    np_library_hand_over(report, result);
    return status;
}
