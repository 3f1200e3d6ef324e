/* Sessions, and the calls that answer with text. */
#include "base/process.h"
#include "ops/check/check.h"
#include "ops/library/library.h"
#include "ops/place/diagnose.h"
#include "ops/probe/part.h"
#include "ops/snapshots/export.h"
#include "ops/snapshots/import.h"
#include "ops/verify/verify.h"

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
    session->context->allocation = np_environment("SLURM_JOB_NODELIST");
    return session->context;
}

void np_session_end_call(np_context **context)
{
    (*context)->progress->cancelled = false;
}

np_status np_session_import(np_session *session, const char *const *paths, const char *options,
                            char **result, np_error *err)
{
    static const np_option_group *const groups[] = {NP_IMPORT_GROUPS, &np_library_file_options,
                                                    NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_import_result) imported = NULL;
    NP_TRY(np_library_options(groups, options, &read, err));
    NP_TRY(np_op_import(context, read, paths, np_options_encoding(read), &imported, err));
    return np_library_hand_over(np_import_to_json(imported), result);
}

np_status np_session_probe(np_session *session, const char *options, char **result, np_error *err)
{
    static const np_option_group *const groups[] = {NP_PROBE_GROUPS, &np_library_file_options,
                                                    NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    cJSON *json = NULL;
    NP_TRY(np_library_options(groups, options, &read, err));
    NP_TRY(np_op_probe(context, read, NULL, NP_PROBED_SOME, &json, err));
    np_json_add_text(json, "cluster", context->cluster);
    return np_library_hand_over(json, result);
}

np_status np_session_verify(np_session *session, const char *options, char **result, np_error *err)
{
    static const np_option_group *const groups[] = {NP_VERIFY_GROUPS, &np_library_file_options,
                                                    NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_verification) verification = NULL;
    NP_TRY(np_library_options(groups, options, &read, err));
    NP_TRY(np_op_verify(context, read, &verification, err));
    NP_TRY(np_collectives_check_values(verification->sweep, err));
    return np_library_hand_over(np_verification_to_json(verification), result);
}

np_status np_session_export(np_session *session, const char *options, char **result, np_error *err)
{
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    NP_TRY(np_library_options(np_export_groups, options, &read, err));
    NP_TRY(np_op_export(context, read, text, NULL, err));
    if (result != NULL)
        *result = g_string_free(g_steal_pointer(&text), false);
    return NP_OK;
}

np_status np_session_diagnose(np_session *session, const char *options, char **result,
                              np_error *err)
{
    static const np_option_group *const groups[] = {NP_DIAGNOSE_GROUPS, &np_library_file_options,
                                                    NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_diagnosis) diagnosis = NULL;
    NP_TRY(np_library_options(groups, options, &read, err));
    NP_TRY(np_op_diagnose(context, read, &diagnosis, err));
    return np_library_hand_over(np_findings_to_json(diagnosis->findings), result);
}

np_status np_session_check(np_session *session, const char *options, char **result, np_error *err)
{
    static const np_option_group *const groups[] = {NP_CHECK_GROUPS, &np_library_file_options,
                                                    NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    cJSON *report = NULL;
    NP_TRY(np_library_options(groups, options, &read, err));
    NP_TRY(np_op_check(context, read, &report, err));
    np_status status = np_check_raise_alarms(report, read, context->progress, err);
    np_library_hand_over(report, result);
    return status;
}
