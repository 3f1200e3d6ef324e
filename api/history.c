/* A cluster over time. */
#include "ops/snapshots/history.h"
#include "api/handlers.h"

#define QUICK_SNAPSHOTS 1000

static np_status reply_history(np_request *request, np_history_request asked, np_error *err)
{
    cJSON *history = NULL;
    asked.limit = np_options_count(request->options, "limit");
    if (asked.limit == 0 || asked.limit > QUICK_SNAPSHOTS)
        NP_TRY(np_context_await_turn(request->context, err));
    NP_TRY(np_op_history(request->context, &asked, &history, err));
    return np_reply_json(request, history);
}

np_status np_get_history(np_request *request, np_error *err)
{
    return reply_history(request, (np_history_request){0}, err);
}

np_status np_patch_history(np_request *request, np_error *err)
{
    np_history_request asked = {0};
    NP_TRY(np_history_changes_read(request->options, &asked, err));
    return reply_history(request, asked, err);
}

np_status np_get_diff(np_request *request, np_error *err)
{
    cJSON *diff = NULL;
    NP_TRY(np_op_diff(request->context, request->options, &diff, err));
    return np_reply_json(request, diff);
}
