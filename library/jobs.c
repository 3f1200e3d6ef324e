/* Placing, holding and mending jobs through a session. */
#include "library/library.h"
#include "ops/place/repair.h"
#include <inttypes.h>

/* A key that was used before gives its record as it is now, whose hosts others may have. */
static np_status ranks_on_record(np_context *context, const np_job_request *request,
                                 const np_record *record, np_ranks *out, np_error *err)
{
    if (request->reserve && record->state != NP_RECORD_HELD)
        return np_error_because(err, NP_ECONFLICT, NP_REASON_HOLD_ENDED,
                                "placement %" PRId64 " has this key, and its hold has ended",
                                record->id);
    g_autoptr(np_snapshot) newest = NULL;
    NP_TRY(np_context_load(context, &newest, err));
    return np_record_ranks(context, record, newest, out, err);
}

np_status np_library_place(np_context *context, const np_job_request *request, np_ranking **out,
                           np_error *err)
{
    g_autoptr(np_placed_job) placed = NULL;
    np_ranks ranks = {0};
    NP_TRY(np_op_place(context, request, &placed, err));
    const np_placement *placement = placed->placement;
    if (placement == NULL)
        NP_TRY(ranks_on_record(context, request, placed->record, &ranks, err));
    else
        ranks = np_placed_job_ranks(placed);
    for (guint i = 0; placement != NULL && i < placement->notes->len; i++)
        np_progress_note(context->progress, "%s", (const char *)placement->notes->pdata[i]);
    *out = np_ranking_new(g_steal_pointer(&placed), ranks);
    return NP_OK;
}

np_status np_session_place(np_session *session, const char *options, np_ranking **out,
                           np_error *err)
{
    static const np_option_group *const groups[] = {NP_BOOKING_GROUPS, NP_PROBE_FIRST_GROUPS,
                                                    &np_library_file_options, NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_job_request) request = NULL;
    np_status status = np_library_options(context, groups, options, &read, err);
    status = status ?: np_job_request_read(context, read, &request, err);
    status = status ?: np_library_place(context, request, out, err);
    return np_library_outcome(groups, status, err);
}

np_status np_session_repair(np_session *session, int64_t id, const char *options, np_ranking **out,
                            np_error *err)
{
    static const np_option_group *const of_order[] = {
        &np_current_options, &np_repair_options, NP_PLACE_GROUPS, &np_library_file_options, NULL};
    static const np_option_group *const of_record[] = {NP_BOOKING_GROUPS, &np_repair_options, NULL};
    const np_option_group *const *groups = id == 0 ? of_order : of_record;
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_job_request) request = NULL;
    np_status status = np_library_options(context, groups, options, &read, err);
    status = status
                 ?: (id == 0 ? np_repair_request_for_order(context, read, &request, err)
                             : np_repair_request_for_record(context, read, id, &request, err));
    status = status ?: np_library_place(context, request, out, err);
    return np_library_outcome(groups, status, err);
}

np_status np_session_renew(np_session *session, int64_t id, const char *options, np_error *err)
{
    static const np_option_group *const groups[] = {&np_hold_options, NULL};
    NP_BEGIN_CALL(session);
    g_autoptr(np_options) read = NULL;
    g_autoptr(np_record) record = NULL;
    np_status status = np_library_options(context, groups, options, &read, err);
    status = status ?: np_op_renew(context, read, id, &record, err);
    return np_library_outcome(groups, status, err);
}

np_status np_session_release(np_session *session, int64_t id, np_error *err)
{
    NP_BEGIN_CALL(session);
    g_autoptr(np_record) record = NULL;
    return np_op_release(context, id, &record, err);
}
