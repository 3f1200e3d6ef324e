/* Placements, and the reservations among them. */
#include "sql/placements.h"
#include "base/units.h"
#include "ops/reserve.h"
#include "placer/launch.h"
#include "server/handlers.h"
#include <microhttpd.h>
#include <string.h>

#define QUICK_BODY_BYTES 65536

static np_status list(np_request *request, bool only_held, np_error *err)
{
    np_context *context = request->context;
    np_page page;
    cJSON *items = NULL;
    NP_TRY(np_request_page(request, &page, err));
    NP_TRY(np_store_cluster(context->store, context->cluster, &(np_cluster_entry){0}, err));
    NP_TRY(np_store_placements(context->store, context->cluster, np_request_tenant(request),
                               only_held, page.cursor, page.limit + 1, np_date_now(), &items, err));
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

/* Takes `snapshot` and `tenant` out of the body. */
static np_status read_subject(np_request *request, cJSON *body, np_error *err)
{
    g_autoptr(cJSON) snapshot = cJSON_DetachItemFromObjectCaseSensitive(body, "snapshot");
    g_autoptr(cJSON) tenant = cJSON_DetachItemFromObjectCaseSensitive(body, "tenant");
    if (snapshot != NULL && !cJSON_IsNull(snapshot)) {
        if (snapshot->valueint < 1 || snapshot->valueint != snapshot->valuedouble)
            return np_error_set(err, NP_EINVAL, "snapshot takes a whole number above 0");
        request->context->snapshot_id = snapshot->valueint;
    }
    if (tenant == NULL || cJSON_IsNull(tenant))
        return NP_OK;
    const char *name = cJSON_IsString(tenant) ? tenant->valuestring : "";
    NP_TRY(np_cluster_name_check(name, err));
    if (request->caller.role != NP_ROLE_ADMIN && strcmp(name, request->caller.tenant) != 0) {
        request->status = MHD_HTTP_FORBIDDEN;
        return np_error_set(err, NP_EFAILED, "only an administrator places for another tenant");
    }
    g_strlcpy(request->caller.tenant, name, sizeof request->caller.tenant);
    return NP_OK;
}

/* The cache has only the network of the default samples. */
static np_status load_network(np_request *request, const np_options *options, np_network **out,
                              np_error *err)
{
    if (!np_options_any_given(options, &np_choice_options))
        return np_request_network(request, out, err);
    g_autoptr(np_snapshot) snapshot = NULL;
    np_matrix_choice choice;
    NP_TRY(np_request_take_turn(request, err));
    NP_TRY(np_request_snapshot(request, &snapshot, err));
    NP_TRY(np_choice_read(options, snapshot, &choice, err));
    return np_network_new(snapshot, &choice, out, err);
}

np_status np_post_placement(np_request *request, np_error *err)
{
    g_autoptr(cJSON) body = NULL;
    g_auto(GStrv) offered = NULL;
    g_autoptr(np_options) options = NULL;
    NP_TRY(np_request_json(request, &body, err));
    NP_TRY(np_request_take_hosts(body, &offered, err));
    NP_TRY(read_subject(request, body, err));
    NP_TRY(read_booking_options(request, body, &options, err));

    /* An older snapshot's labels could put a host in a pool that it has left. */
    if (request->context->snapshot_id != 0 && request->caller.role != NP_ROLE_ADMIN &&
        np_options_flag(options, "reserve"))
        return np_error_set(err, NP_EINVAL, "a reservation is made on the newest snapshot");
    if (!np_booking_is_quick(options) || request->body->len > QUICK_BODY_BYTES)
        NP_TRY(np_request_take_turn(request, err));
    g_autoptr(np_network) network = NULL;
    NP_TRY(load_network(request, options, &network, err));
    np_booking booking = {network, options, request->caller.tenant, (const char *const *)offered};
    cJSON *record = NULL;
    NP_TRY(np_op_book(request->context, &booking, &record, err));
    return np_reply_json(request, record);
}

/* The record of the path's {id}, if the caller may see it. */
static np_status find_record(np_request *request, cJSON **out, np_error *err)
{
    int64_t id = 0;
    NP_TRY(np_request_id(request, "id", &id, err));
    return np_op_placement(request->context, np_request_tenant(request), id, out, err);
}

np_status np_get_placement(np_request *request, np_error *err)
{
    cJSON *record = NULL;
    NP_TRY(find_record(request, &record, err));
    return np_reply_json(request, record);
}

np_status np_post_repair(np_request *request, np_error *err)
{
    g_autoptr(cJSON) body = NULL;
    g_autoptr(np_options) options = NULL;
    g_autoptr(cJSON) broken = NULL;
    g_autoptr(np_network) network = NULL;
    cJSON *record = NULL;
    request->context->snapshot_id = 0;
    NP_TRY(np_request_json(request, &body, err));
    NP_TRY(read_booking_options(request, body, &options, err));
    NP_TRY(find_record(request, &broken, err));
    NP_TRY(np_repair_inherit(broken, options, err));
    NP_TRY(np_request_take_turn(request, err));
    NP_TRY(load_network(request, options, &network, err));
    NP_TRY(np_op_book_repair(request->context, network, broken, options, &record, err));
    return np_reply_json(request, record);
}

np_status np_get_launch_file(np_request *request, np_error *err)
{
    g_autoptr(np_options) options = NULL;
    g_autoptr(cJSON) record = NULL;
    g_autoptr(np_snapshot) snapshot = NULL;
    g_autoptr(GArray) hosts = NULL;
    g_autoptr(np_roster) roster = NULL;
    NP_TRY(np_request_options(request, NULL, &options, err));
    NP_TRY(find_record(request, &record, err));
    NP_TRY(np_request_snapshot(request, &snapshot, err));
    NP_TRY(np_record_hosts(record, snapshot, &hosts, err));
    NP_TRY(np_roster_new(snapshot, (const uint32_t *)hosts->data, hosts->len,
                         (uint32_t)np_json_number(record, "gpus_per_node", 1), options, NULL,
                         &roster, err));
    g_autofree char *file = np_launch_file(roster, np_options_text(options, "format"));
    g_string_assign(request->reply, file);
    request->media_type = "text/plain; charset=utf-8";
    return NP_OK;
}

np_status np_post_renewal(np_request *request, np_error *err)
{
    int64_t id = 0;
    g_autoptr(np_options) options = NULL;
    cJSON *record = NULL;
    NP_TRY(np_request_id(request, "id", &id, err));
    NP_TRY(np_request_body_options(request, &options, err));
    NP_TRY(np_op_renew(request->context, options, np_request_tenant(request), id, &record, err));
    return np_reply_json(request, record);
}

np_status np_delete_placement(np_request *request, np_error *err)
{
    int64_t id = 0;
    cJSON *record = NULL;
    NP_TRY(np_request_id(request, "id", &id, err));
    NP_TRY(np_op_release(request->context, np_request_tenant(request), id, &record, err));
    return np_reply_json(request, record);
}
