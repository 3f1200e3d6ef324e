/* A cluster over time. */
#include "ops/snapshots/history.h"
#include "server/handlers.h"

#define QUICK_SNAPSHOTS 1000

np_status np_get_history(np_request *request, np_error *err)
{
    int64_t limit = 0;
    cJSON *history = NULL;
    NP_TRY(np_request_id(request, "limit", &limit, err));
    if (limit == 0 || limit > QUICK_SNAPSHOTS)
        NP_TRY(np_request_take_turn(request, err));
    NP_TRY(np_history_list(request->context, (uint32_t)MIN(limit, UINT32_MAX), &history, err));
    return np_reply_json(request, history);
}

np_status np_get_diff(np_request *request, np_error *err)
{
    int64_t against = 0;
    g_autoptr(np_options) options = NULL;
    cJSON *diff = NULL;
    NP_TRY(np_request_id(request, "against", &against, err));
    np_pairs_set(&request->query, "against", NULL);
    NP_TRY(np_request_options(request, NULL, &options, err));
    NP_TRY(np_request_take_turn(request, err));
    NP_TRY(np_op_diff(request->context, options, against, 0, &diff, err));
    return np_reply_json(request, diff);
}
