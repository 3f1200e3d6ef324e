/* Repairing a placement that is on record. */
#include "base/hostlist.h"
#include "ops/repair.h"
#include "ops/reserve.h"
#include <string.h>

/* What was asked of an earlier repair, and its key, do not carry over. */
np_status np_repair_inherit(const cJSON *record, np_options *options, np_error *err)
{
    static const char *const dropped[] = {"hosts",      "exclude", "idempotency_key",
                                          "migrations", "migrate", NULL};
    g_autoptr(cJSON) earlier = cJSON_Duplicate(np_json_get(record, "options"), true);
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
static np_status exclude_again(const cJSON *record, const np_snapshot *snapshot,
                               np_options *options, np_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    const cJSON *lists = np_json_get(np_json_get(record, "options"), "exclude");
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
    np_options_clear_list(options, name);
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

typedef struct {
    np_network *network;
    const np_options *options;
    const char *const *hosts;
} broken_job;

static np_status mend(void *self, const np_place_setting *setting, np_placed_job **out,
                      cJSON *details, np_error *err)
{
    const broken_job *job = self;
    g_autoptr(np_repair) repair = NULL;
    NP_TRY(np_op_repair_on(job->network, job->options, setting, job->hosts, &repair, err));
    NP_TRY(np_place_prepare(job->network, job->options, setting, out, err));
    np_occupancy_hide(repair->placement, setting->unavailable);
    g_autoptr(cJSON) json = np_repair_to_json(repair);
    for (const cJSON *member = json->child; member != NULL; member = member->next)
        cJSON_AddItemToObject(details, member->string, cJSON_Duplicate(member, true));
    g_autofree char *explanation = np_repair_explain(repair);
    cJSON_AddStringToObject(details, "explanation", explanation);
    (*out)->placement = g_steal_pointer(&repair->placement);
    return NP_OK;
}

np_status np_op_book_repair(np_context *context, np_network *network, const cJSON *record,
                            np_options *options, cJSON **out, np_error *err)
{
    NP_TRY(exclude_again(record, np_network_snapshot(network), options, err));
    NP_TRY(drop_lost_demands(np_network_snapshot(network), options, err));
    g_autoptr(GPtrArray) current = g_ptr_array_new();
    for (const cJSON *name = np_json_get(record, "hosts")->child; name; name = name->next)
        g_ptr_array_add(current, name->valuestring);
    g_ptr_array_add(current, NULL);

    g_autoptr(GPtrArray) offered = g_ptr_array_new_with_free_func(g_free);
    const char *list = np_json_text(np_json_get(record, "options"), "hosts");
    if (list != NULL)
        NP_TRY(add_remaining(list, np_network_snapshot(network), offered, err));
    g_ptr_array_add(offered, NULL);
    broken_job job = {network, options, (const char *const *)current->pdata};
    np_booking booking = {.network = network,
                          .options = options,
                          .tenant = np_json_text(record, "tenant"),
                          .offered = list != NULL ? (const char *const *)offered->pdata : NULL,
                          .replaces = (int64_t)np_json_number(record, "id", 0),
                          .place = mend,
                          .self = &job};
    return np_op_book(context, &booking, out, err);
}
