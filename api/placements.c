/* Placements, and the reservations among them. */
#include "api/handlers.h"
#include "ops/place/repair.h"

#define QUICK_BODY_BYTES 65536

static np_status list(np_request *request, bool only_held, np_error *err)
{
    np_page page;
    cJSON *items = NULL;
    NP_TRY(np_request_page(request, &page, err));
    np_record_query query = {
        .only_held = only_held, .before = page.cursor, .limit = page.limit + 1};
    NP_TRY(np_op_list_records(request->context, query, np_options_text(request->options, "tag"),
                              &items, err));
    return np_reply_page_by_id(request, page, items);
}

np_status np_get_placements(np_request *request, np_error *err)
{
    return list(request, false, err);
}

np_status np_get_reservations(np_request *request, np_error *err)
{
    return list(request, true, err);
}

static np_status place(np_request *request, const np_job_request *job, np_error *err)
{
    g_autoptr(np_placed_job) placed = NULL;
    if (request->body->len > QUICK_BODY_BYTES)
        NP_TRY(np_context_await_turn(request->context, err));
    NP_TRY(np_op_place(request->context, job, &placed, err));
    if (placed->record == NULL)
        return np_reply_json(request, np_placed_job_to_json(placed));
    g_autofree char *text = np_record_print(placed->record);
    return np_reply_json(request, cJSON_CreateRaw(text));
}

np_status np_post_plan(np_request *request, np_error *err)
{
    g_autoptr(np_job_request) job = NULL;
    cJSON *plan = NULL;
    NP_TRY(np_job_request_read(request->context, request->options, &job, err));
    NP_TRY(np_context_await_turn(request->context, err));
    NP_TRY(np_op_plan(request->context, job, &plan, err));
    return np_reply_json(request, plan);
}

np_status np_post_placement(np_request *request, np_error *err)
{
    g_autoptr(np_job_request) job = NULL;
    NP_TRY(np_job_request_read(request->context, request->options, &job, err));
    job->recorded |= request->service != NULL; /* so that its launch file can be fetched */
    return place(request, job, err);
}

np_status np_post_repair(np_request *request, np_error *err)
{
    int64_t id = 0;
    g_autoptr(np_job_request) job = NULL;
    NP_TRY(np_request_id(request, "id", &id, err));
    NP_TRY(np_repair_request_for_record(request->context, request->options, id, &job, err));
    return place(request, job, err);
}

/* The record of the path's {id}, if the caller may see it. */
static np_status find_record(np_request *request, np_record **out, np_error *err)
{
    int64_t id = 0;
    NP_TRY(np_request_id(request, "id", &id, err));
    return np_op_record(request->context, id, out, err);
}

np_status np_get_placement(np_request *request, np_error *err)
{
    g_autoptr(np_record) record = NULL;
    NP_TRY(find_record(request, &record, err));
    return np_reply_json(request, np_record_to_json(record));
}

np_status np_get_launch_file(np_request *request, np_error *err)
{
    g_autoptr(np_record) record = NULL;
    g_autoptr(np_snapshot) snapshot = NULL;
    g_auto(np_ranks) ranks = {0};
    g_autoptr(np_roster) roster = NULL;
    NP_TRY(find_record(request, &record, err));
    NP_TRY(np_request_snapshot(request, &snapshot, err));
    NP_TRY(np_record_ranks(request->context, record, snapshot, &ranks, err));
    NP_TRY(np_ranks_roster(&ranks, request->options, NULL, &roster, err));
    g_autofree char *file = np_launch_file(roster, np_options_text(request->options, "format"));
    g_string_assign(request->reply, file);
    request->media_type = "text/plain; charset=utf-8";
    return NP_OK;
}

np_status np_post_renewal(np_request *request, np_error *err)
{
    int64_t id = 0;
    g_autoptr(np_record) record = NULL;
    NP_TRY(np_request_id(request, "id", &id, err));
    NP_TRY(np_op_renew(request->context, request->options, id, &record, err));
    return np_reply_json(request, np_record_to_json(record));
}

np_status np_delete_placement(np_request *request, np_error *err)
{
    int64_t id = 0;
    g_autoptr(np_record) record = NULL;
    NP_TRY(np_request_id(request, "id", &id, err));
    NP_TRY(np_op_release(request->context, id, &record, err));
    return np_reply_json(request, np_record_to_json(record));
}
