/* Clusters, their hosts, and the hosts' labels. */
#include "api/handlers.h"
#include "base/units.h"
#include "ops/snapshots/history.h"
#include "ops/snapshots/hosts.h"

static cJSON *cluster_to_json(const char *name, const np_cluster_entry *entry)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "name", name);
    cJSON_AddNumberToObject(json, "snapshot", (double)entry->newest);
    cJSON_AddStringToObject(json, "created", np_date(entry->created).text);
    cJSON_AddNumberToObject(json, "host_count", entry->host_count);
    if (entry->baseline != 0)
        cJSON_AddNumberToObject(json, "baseline", (double)entry->baseline);
    return json;
}

np_status np_get_clusters(np_request *request, np_error *err)
{
    g_autoptr(GArray) clusters = NULL;
    NP_TRY(np_op_clusters(request->context, &clusters, err));
    cJSON *items = cJSON_CreateArray();
    for (guint i = 0; i < clusters->len; i++) {
        const np_cluster_entry *entry = &g_array_index(clusters, np_cluster_entry, i);
        cJSON_AddItemToArray(items, cluster_to_json(entry->name, entry));
    }
    return np_reply_page_of(request, items, err);
}

np_status np_get_cluster(np_request *request, np_error *err)
{
    np_cluster_entry entry;
    NP_TRY(np_context_cluster(request->context, &entry, err));
    return np_reply_json(request, cluster_to_json(request->context->cluster, &entry));
}

np_status np_get_hosts(np_request *request, np_error *err)
{
    np_page page;
    g_autoptr(np_snapshot) snapshot = NULL;
    NP_TRY(np_request_page(request, &page, err));
    NP_TRY(np_request_snapshot(request, &snapshot, err));
    uint32_t first = (uint32_t)MIN(page.cursor, snapshot->hosts->len), next = first + page.limit;
    cJSON *items = NULL;
    NP_TRY(np_op_hosts(request->context, snapshot, first, page.limit, &items, err));
    return np_reply_page(request, items, next < snapshot->hosts->len ? next : 0);
}

static np_status reply_host(np_request *request, const np_snapshot *snapshot, np_error *err)
{
    const char *name = np_pairs_get(&request->parameters, "host");
    uint32_t host = np_snapshot_find_host(snapshot, name);
    if (host == NP_NONE)
        return np_error_set(err, NP_ENOTFOUND, "cluster %s has no host %.255s",
                            request->context->cluster, name);
    g_autoptr(cJSON) one = NULL;
    NP_TRY(np_op_hosts(request->context, snapshot, host, 1, &one, err));
    return np_reply_json(request, cJSON_DetachItemFromArray(one, 0));
}

np_status np_get_host(np_request *request, np_error *err)
{
    g_autoptr(np_snapshot) snapshot = NULL;
    NP_TRY(np_request_snapshot(request, &snapshot, err));
    return reply_host(request, snapshot, err);
}

np_status np_patch_labels(np_request *request, np_error *err)
{
    g_autoptr(cJSON) labels = NULL;
    g_autoptr(np_snapshot) last = NULL;
    g_autoptr(np_snapshot) labelled = NULL;
    request->context->snapshot_id = 0;
    NP_TRY(np_request_json(request, &labels, err));
    const char *host = np_pairs_get(&request->parameters, "host");
    NP_TRY(np_context_choose(request->context, &host, 1, err));
    NP_TRY(np_context_settle(request->context, err));
    NP_TRY(np_request_snapshot(request, &last, err));
    NP_TRY(np_op_label(request->context, host, labels, &labelled, err));
    return reply_host(request, labelled, err);
}
