/* Probes, checks, verifications and acceptances. A server queues them, and any other caller waits
 * for them. */
#include "api/handlers.h"
#include "ops/accept/accept.h"
#include "ops/check/check.h"
#include "ops/probe/part.h"
#include "ops/queue.h"
#include "ops/verify/verify.h"

static np_status enqueue(np_request *request, np_queued_kind kind, np_error *err)
{
    np_context *context = request->context;
    cJSON *entry = NULL;
    NP_TRY(np_context_settle(context, err));
    NP_TRY(np_op_enqueue(context, context->server->queue, kind, request->options, &entry, err));
    return np_reply_json(request, entry);
}

np_status np_post_probe(np_request *request, np_error *err)
{
    if (request->service != NULL)
        return enqueue(request, NP_QUEUED_PROBE, err);
    np_probe_request asked = np_probe_request_read(request->options);
    g_autoptr(np_snapshot) hosts = NULL;
    cJSON *result = NULL;
    NP_TRY(np_probe_listed_hosts(request->options, &hosts, err));
    NP_TRY(np_op_probe(request->context, &asked, hosts, NP_PROBED_SOME, &result, err));
    return np_reply_json(request, result);
}

np_status np_post_check(np_request *request, np_error *err)
{
    g_auto(np_check_request) asked = {0};
    cJSON *report = NULL;
    NP_TRY(np_check_request_read(request->options, &asked, err));
    if (request->service != NULL)
        return enqueue(request, NP_QUEUED_CHECK, err);
    NP_TRY(np_op_check(request->context, &asked, &report, err));
    return np_reply_json(request, report);
}

np_status np_post_verification(np_request *request, np_error *err)
{
    if (request->service != NULL)
        return enqueue(request, NP_QUEUED_VERIFY, err);
    cJSON *result = NULL;
    NP_TRY(np_op_verify(request->context, request->options, NULL, &result, err));
    return np_reply_json(request, result);
}

np_status np_post_acceptance(np_request *request, np_error *err)
{
    np_accept_request asked;
    NP_TRY(np_accept_request_read(request->options, &asked, err));
    if (request->service != NULL)
        return enqueue(request, NP_QUEUED_ACCEPT, err);
    g_autoptr(np_snapshot) hosts = NULL;
    cJSON *result = NULL;
    NP_TRY(np_probe_listed_hosts(request->options, &hosts, err));
    NP_TRY(np_op_accept(request->context, &asked, hosts, &result, err));
    return np_reply_json(request, result);
}

np_status np_get_acceptances(np_request *request, np_error *err)
{
    np_page page;
    cJSON *items = NULL;
    NP_TRY(np_request_page(request, &page, err));
    NP_TRY(np_op_acceptances(request->context, page.cursor, page.limit + 1, &items, err));
    return np_reply_page_by_id(request, page, items);
}

np_status np_get_acceptance(np_request *request, np_error *err)
{
    return np_reply_for_id(request, np_op_acceptance, err);
}

np_status np_get_probes(np_request *request, np_error *err)
{
    np_page page;
    cJSON *items = NULL;
    NP_TRY(np_request_page(request, &page, err));
    NP_TRY(np_op_list_queued(request->context, page.cursor, page.limit + 1, &items, err));
    return np_reply_page_by_id(request, page, items);
}

np_status np_get_probe(np_request *request, np_error *err)
{
    return np_reply_for_id(request, np_op_queued, err);
}

np_status np_delete_probe(np_request *request, np_error *err)
{
    return np_reply_for_id(request, np_op_cancel_queued, err);
}
