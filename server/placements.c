/* Placements, and the reservations among them. */
#include "ops/place/repair.h"
#include "server/handlers.h"
#include <string.h>

#define QUICK_BODY_BYTES 65536

static np_status list(np_request *request, bool only_held, np_error *err)
{
    np_page page;
    cJSON *items = NULL;
    NP_TRY(np_request_page(request, &page, err));
    g_autoptr(np_options) options = NULL;
    NP_TRY(np_request_options(request, NULL, &options, err));
    np_record_query query = {
        .only_held = only_held, .before = page.cursor, .limit = page.limit + 1};
    NP_TRY(
        np_op_list_records(request->context, query, np_options_text(options, "tag"), &items, err));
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

/* Sets the options that a body spells in a way of its own: tags as an object, and the key as a
 * header. */
static np_status read_booking_options(np_request *request, cJSON *body, np_options **out,
                                      np_error *err)
{
    g_autoptr(cJSON) object = cJSON_DetachItemFromObjectCaseSensitive(body, "tags");
    g_auto(np_pairs) tags = {0};
    g_autoptr(np_options) options = NULL;
    if (!cJSON_IsNull(object) && np_pairs_from_json(&tags, object, err) != NP_OK)
        return np_error_prefix(err, "tags");
    NP_TRY(np_request_options(request, body, &options, err));
    for (size_t i = 0; i < tags.count; i++) {
        if (strchr(tags.items[i].key, '=') != NULL)
            return np_error_set(err, NP_EINVAL, "tags: a key cannot hold \"=\"");
        g_autofree char *tag = g_strconcat(tags.items[i].key, "=", tags.items[i].value, NULL);
        NP_TRY(np_options_set(options, "tag", tag, err));
    }
    if (request->idempotency_key != NULL)
        NP_TRY(np_options_set(options, "idempotency-key", request->idempotency_key, err));
    *out = g_steal_pointer(&options);
    return NP_OK;
}

static np_status take_snapshot(np_request *request, cJSON *body, np_error *err)
{
    g_autoptr(cJSON) snapshot = cJSON_DetachItemFromObjectCaseSensitive(body, "snapshot");
    if (snapshot == NULL || cJSON_IsNull(snapshot))
        return NP_OK;
    if (snapshot->valueint < 1 || snapshot->valueint != snapshot->valuedouble)
        return np_error_set(err, NP_EINVAL, "snapshot takes a whole number above 0");
    request->context->snapshot_id = snapshot->valueint;
    return NP_OK;
}

static np_status place(np_request *request, const np_job_request *job, np_error *err)
{
    g_autoptr(np_placed_job) placed = NULL;
    if (request->body->len > QUICK_BODY_BYTES)
        NP_TRY(np_request_take_turn(request, err));
    NP_TRY(np_op_place(request->context, job, &placed, err));
    return np_reply_json(request, np_placed_job_to_json(placed));
}

np_status np_post_placement(np_request *request, np_error *err)
{
    g_autoptr(cJSON) body = NULL;
    g_auto(GStrv) offered = NULL;
    g_autoptr(np_options) options = NULL;
    g_autoptr(np_job_request) job = NULL;
    NP_TRY(np_request_json(request, &body, err));
    NP_TRY(np_request_take_hosts(body, &offered, err));
    NP_TRY(take_snapshot(request, body, err));
    NP_TRY(read_booking_options(request, body, &options, err));
    NP_TRY(np_job_request_read(request->context, options, &job, err));
    np_job_request_offer(job, (const char *const *)offered);
    job->recorded = true; /* so that its launch file can be fetched */
    return place(request, job, err);
}

np_status np_post_repair(np_request *request, np_error *err)
{
    int64_t id = 0;
    g_autoptr(cJSON) body = NULL;
    g_autoptr(np_options) options = NULL;
    g_autoptr(np_job_request) job = NULL;
    NP_TRY(np_request_id(request, "id", &id, err));
    NP_TRY(np_request_json(request, &body, err));
    NP_TRY(read_booking_options(request, body, &options, err));
    NP_TRY(np_repair_request_for_record(request->context, options, id, &job, err));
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
    g_autoptr(np_options) options = NULL;
    g_autoptr(np_record) record = NULL;
    g_autoptr(np_snapshot) snapshot = NULL;
    g_auto(np_ranks) ranks = {0};
    g_autoptr(np_roster) roster = NULL;
    NP_TRY(np_request_options(request, NULL, &options, err));
    NP_TRY(find_record(request, &record, err));
    NP_TRY(np_request_snapshot(request, &snapshot, err));
    NP_TRY(np_record_ranks(request->context, record, snapshot, &ranks, err));
    NP_TRY(np_ranks_roster(&ranks, options, NULL, &roster, err));
    g_autofree char *file = np_launch_file(roster, np_options_text(options, "format"));
    g_string_assign(request->reply, file);
    request->media_type = "text/plain; charset=utf-8";
    return NP_OK;
}

np_status np_post_renewal(np_request *request, np_error *err)
{
    int64_t id = 0;
    g_autoptr(np_options) options = NULL;
    g_autoptr(np_record) record = NULL;
    NP_TRY(np_request_id(request, "id", &id, err));
    NP_TRY(np_request_body_options(request, &options, err));
    NP_TRY(np_op_renew(request->context, options, id, &record, err));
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
