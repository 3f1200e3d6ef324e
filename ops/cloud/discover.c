#include "ops/cloud/discover.h"

#include "base/text.h"

const np_option_group np_discover_options = {
    "Choosing",
    (const np_option[]){
        {"tag", NP_OPTION_LIST, "KEY=VALUE", NULL, "a tag or label that the instances carry"},
        {0},
    },
};

static np_status read_tags(const np_options *options, np_pairs *tags, np_error *err)
{
    for (const char *const *tag = np_options_list(options, "tag"); *tag != NULL; tag++) {
        g_auto(GStrv) parts = g_strsplit(*tag, "=", 2);
        if (g_strv_length(parts) != 2 || *parts[0] == '\0' || np_pairs_get(tags, parts[0]))
            return np_error_set(err, NP_EINVAL, "--tag %.80s: write KEY=VALUE, each key once",
                                *tag);
        np_pairs_set(tags, parts[0], parts[1]);
    }
    if (tags->count == 0)
        return np_error_set(err, NP_EINVAL, "choose the instances with --tag KEY=VALUE");
    return NP_OK;
}

/* Neighbours by the provider's word stand together. */
static int compare_places(const void *a, const void *b)
{
    const np_instance *pair[] = {*(np_instance *const *)a, *(np_instance *const *)b};
    g_autoptr(GString) first = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    for (size_t side = 0; side < 2; side++) {
        GString *place = side == 0 ? first : second;
        const np_pairs *hints = &pair[side]->hints;
        g_string_append(place, np_pairs_get(hints, "zone") ?: "");
        for (size_t i = 0; i < hints->count; i++)
            if (g_str_has_prefix(hints->items[i].key, "topology-"))
                g_string_append_printf(place, " %s", hints->items[i].value);
        g_string_append_printf(place, " %s", pair[side]->host ?: "");
    }
    return strverscmp(first->str, second->str);
}

np_status np_op_cloud_discover(const np_options *options, np_progress *progress, cJSON **out,
                               np_error *err)
{
    g_auto(np_pairs) tags = {0};
    g_autoptr(np_cloud) cloud = NULL;
    g_autoptr(GPtrArray) listed = NULL;
    NP_TRY(read_tags(options, &tags, err));
    NP_TRY(np_cloud_open(options, progress, &cloud, err));
    np_cloud_query query = {np_pairs_get(&tags, NP_TAG_LEASE), &tags, .hints = true};
    NP_TRY(np_cloud_list(cloud, &query, &listed, err));
    g_ptr_array_sort(listed, compare_places);
    g_autoptr(cJSON) result = cJSON_CreateObject();
    cJSON *hosts = cJSON_AddArrayToObject(result, "hosts");
    unsigned left_out = 0;
    for (guint i = 0; i < listed->len; i++) {
        np_instance *instance = listed->pdata[i];
        if (instance->state != NP_RUNNING || instance->host == NULL) {
            left_out += np_instance_live(instance);
            continue;
        }
        cJSON *host = np_json_append_object(hosts);
        np_json_add_text(host, "name", instance->host);
        np_pairs_set(&instance->hints, "instance-id", instance->id);
        cJSON_AddItemToObject(host, "labels", np_pairs_to_json(&instance->hints));
    }
    if (left_out > 0)
        np_progress_note(progress, "left out %u that are not running or have no %s address",
                         left_out, np_options_text(options, "host-address"));
    if (hosts->child == NULL)
        return np_error_set(err, NP_ENOTFOUND, "no running instance in %s has those tags",
                            cloud->scope);
    *out = g_steal_pointer(&result);
    return NP_OK;
}
