#include "ops/place/repair.h"

#include "base/hostlist.h"
#include <string.h>

/* What was asked of an earlier repair, and its key, do not carry over. */
static np_status inherit(const np_record *record, np_options *options, np_error *err)
{
    static const char *const dropped[] = {"hosts",      "exclude", "idempotency_key",
                                          "migrations", "migrate", NULL};
    g_autoptr(cJSON) earlier = cJSON_Duplicate(record->options, true);
    for (size_t i = 0; dropped[i] != NULL; i++)
        cJSON_DeleteItemFromObjectCaseSensitive(earlier, dropped[i]);
    return np_options_fill(options, earlier, NP_FROM_REQUEST, err);
}

/* Adds the hosts of a recorded list, apart from those that have left the cluster since. */
static np_status add_remaining(const char *list, const np_snapshot *snapshot, GPtrArray *names,
                               np_error *err)
{
    guint before = names->len;
    NP_TRY(np_hostlist_expand(list, names, err));
    for (guint i = names->len; i-- > before;)
        if (np_snapshot_find_host(snapshot, names->pdata[i]) == NP_NONE)
            g_ptr_array_remove_index(names, i);
    return NP_OK;
}

/* Excluded hosts add up. */
static np_status exclude_again(const np_record *record, const np_snapshot *snapshot,
                               np_options *options, np_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    const cJSON *lists = np_json_get(record->options, "exclude");
    const cJSON *list;
    cJSON_ArrayForEach (list, lists)
        NP_TRY(add_remaining(list->valuestring, snapshot, names, err));
    for (guint i = 0; i < names->len; i++)
        NP_TRY(np_options_set(options, "exclude", names->pdata[i], err));
    return NP_OK;
}

/* A pin or a requirement ends with its host, or else the job could never be mended. */
static np_status drop_demands(const char *name, const np_snapshot *snapshot, GHashTable *excluded,
                              np_options *options, np_error *err)
{
    g_autoptr(GPtrArray) demands = g_ptr_array_new_with_free_func(g_free);
    for (const char *const *text = np_options_list(options, name); *text != NULL; text++)
        if (strchr(*text, '=') != NULL)
            g_ptr_array_add(demands, g_strdup(*text));
        else
            NP_TRY(np_hostlist_expand(*text, demands, err));
    np_options_unset(options, name);
    for (guint i = 0; i < demands->len; i++) {
        const char *sign = strchr(demands->pdata[i], '=');
        const char *host_name = sign != NULL ? sign + 1 : demands->pdata[i];
        uint32_t host = np_snapshot_find_host(snapshot, host_name);
        if (host != NP_NONE && np_host_usable(np_snapshot_host(snapshot, host)) &&
            !g_hash_table_contains(excluded, host_name))
            NP_TRY(np_options_set(options, name, demands->pdata[i], err));
    }
    return NP_OK;
}

static np_status drop_lost_demands(const np_snapshot *snapshot, np_options *options, np_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (const char *const *list = np_options_list(options, "exclude"); *list != NULL; list++)
        if (np_hostlist_expand(*list, names, err) != NP_OK)
            return np_error_prefix(err, "--exclude");
    g_autoptr(GHashTable) excluded = g_hash_table_new(np_host_name_hash, np_host_names_equal);
    for (guint i = 0; i < names->len; i++)
        g_hash_table_add(excluded, names->pdata[i]);
    NP_TRY(drop_demands("pin", snapshot, excluded, options, err));
    return drop_demands("require", snapshot, excluded, options, err);
}

/* The hosts that the job was first offered, unless others are listed now. */
static np_status offer_again(const np_record *record, np_job_request *request, np_error *err)
{
    const char *list = np_json_text(record->options, "hosts");
    if (np_options_given(request->options, "hosts"))
        return NP_OK;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    if (list != NULL)
        NP_TRY(add_remaining(list, np_network_snapshot(request->network), names, err));
    g_ptr_array_add(names, NULL);
    np_job_request_offer(request, list != NULL ? (const char *const *)names->pdata : NULL);
    return NP_OK;
}

np_status np_repair_request_for_record(np_context *context, const np_options *options, int64_t id,
                                       np_job_request **out, np_error *err)
{
    static const np_option_group *const groups[] = {NP_BOOKING_GROUPS, &np_repair_options, NULL};
    g_autoptr(np_options) given = np_options_copy(options);
    g_autoptr(np_options) whole = np_options_new(groups);
    g_autoptr(np_record) record = NULL;
    g_autoptr(np_network) network = NULL;
    g_autoptr(np_job_request) request = NULL;
    context->snapshot_id = 0;
    NP_TRY(np_op_record(context, id, &record, err));
    NP_TRY(np_options_inline_job(given, err));
    np_options_inherit(whole, given);
    NP_TRY(inherit(record, whole, err));
    NP_TRY(np_options_set(whole, "tenant", record->tenant, err));
    /* They may have come from a host file's slots, which a record does not keep. */
    if (!np_options_given(whole, "gpus-per-node"))
        NP_TRY(np_options_set_count(whole, "gpus-per-node",
                                    (uint32_t)np_json_number(record->answer, "gpus_per_node", 1),
                                    err));
    NP_TRY(np_place_load(context, whole, &network, err));
    NP_TRY(exclude_again(record, np_network_snapshot(network), whole, err));
    NP_TRY(drop_lost_demands(np_network_snapshot(network), whole, err));
    NP_TRY(np_job_request_read(context, whole, &request, err));
    request->network = g_steal_pointer(&network);
    np_job_request_follow(request, NP_PLACE_REPAIR, record);
    request->replaces = record->id;
    request->recorded = true;
    NP_TRY(offer_again(record, request, err));
    *out = g_steal_pointer(&request);
    return NP_OK;
}

np_status np_repair_request_for_order(np_context *context, const np_options *options,
                                      np_job_request **out, np_error *err)
{
    g_auto(np_current) current = {0};
    NP_TRY(np_current_read_order(options, &current, err));
    NP_TRY(np_current_request(context, &current, out, err));
    (*out)->mode = NP_PLACE_REPAIR;
    return NP_OK;
}
