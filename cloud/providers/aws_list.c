/* Amazon EC2: instances, their topology, and the volumes and NICs that they leave behind. */
#include "cloud/providers/aws.h"
#include "cloud/tree.h"
#include <string.h>

enum { PAGE_SIZE = 500, MAX_PAGES = 10000, TOPOLOGY_IDS_A_CALL = 100, TOPOLOGY_ATTEMPTS = 2 };

static void add_filter(cJSON *filters, const char *prefix, const char *key, const char *value)
{
    cJSON *filter = np_json_append_object(filters);
    g_autofree char *name = g_strconcat(prefix, key, NULL);
    /* These would be wildcards. */
    g_autoptr(GString) literal = g_string_new(value);
    g_string_replace(literal, "\\", "\\\\", 0);
    g_string_replace(literal, "*", "\\*", 0);
    g_string_replace(literal, "?", "\\?", 0);
    np_json_add_text(filter, "Name", name);
    np_tree_put_text(filter, "Values/0", literal->str);
}

/* Appends the elements of the list `set` on every page to `out`. */
static np_status describe(np_aws *aws, const char *action, const np_cloud_query *query,
                          const char *set, cJSON *out, np_error *err)
{
    g_autoptr(cJSON) parameters = cJSON_CreateObject();
    cJSON *filters = cJSON_AddArrayToObject(parameters, "Filters");
    for (size_t i = 0; query->tags != NULL && i < query->tags->count; i++)
        add_filter(filters, "tag:", query->tags->items[i].key, query->tags->items[i].value);
    if (query->tags == NULL && query->lease != NULL)
        add_filter(filters, "tag:", NP_TAG_LEASE, query->lease);
    else if (query->tags == NULL)
        add_filter(filters, "", "tag-key", NP_TAG_LEASE);
    cJSON_AddNumberToObject(parameters, "MaxResults", PAGE_SIZE);
    for (unsigned pages = 0; pages < MAX_PAGES; pages++) {
        g_autoptr(np_http_request) request = np_ec2_request(aws, action, parameters);
        g_autoptr(cJSON) page = NULL;
        NP_TRY(np_ec2_call(aws, request, &page, err));
        cJSON *items = np_tree_at(page, set);
        if (items == NULL)
            return np_error_set(err, NP_EFAILED, "the reply to %s has no %s", action, set);
        np_json_move_items(out, items);
        const char *token = np_json_text(page, "nextToken");
        if (token == NULL || *token == '\0')
            return NP_OK;
        np_tree_put_text(parameters, "NextToken", token);
    }
    return np_error_set(err, NP_EFAILED, "%s has more than %d pages", action, MAX_PAGES);
}

/* NULL if it has no ID. */
static np_instance *add_tagged(GPtrArray *out, const cJSON *item, const char *id_key)
{
    g_autoptr(cJSON) tags = np_tree_entries(np_json_get(item, "tagSet"), "key", "value");
    const char *id = np_json_text(item, id_key);
    return id != NULL ? np_instances_add(out, id, tags) : NULL;
}

static np_instance_state read_state(const char *name)
{
    if (g_strcmp0(name, "pending") == 0)
        return NP_STARTING;
    if (g_strcmp0(name, "running") == 0)
        return NP_RUNNING;
    return g_strcmp0(name, "shutting-down") == 0 ? NP_ENDING : NP_STOPPED;
}

/* The IDs of its volumes and NICs. */
static cJSON *parts_of(const cJSON *item)
{
    static const char *const kinds[][2] = {
        {"blockDeviceMapping", "ebs/volumeId"},
        {"networkInterfaceSet", "networkInterfaceId"},
    };
    cJSON *ids = cJSON_CreateArray();
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const cJSON *part = NULL;
        cJSON_ArrayForEach (part, np_json_get(item, kinds[i][0]))
            if (np_tree_text(part, kinds[i][1]) != NULL)
                np_json_append_text(ids, np_tree_text(part, kinds[i][1]));
    }
    return ids;
}

static void add_hint(np_instance *instance, const char *key, const char *value)
{
    if (value != NULL && *value != '\0')
        np_pairs_set(&instance->hints, key, value);
}

static void add_instance(const np_aws *aws, const cJSON *item, GPtrArray *out)
{
    if (np_tree_is(item, "instanceState/name", "terminated"))
        return;
    np_instance *instance = add_tagged(out, item, "instanceId");
    if (instance == NULL)
        return;
    bool public = aws->cloud.settings.host_address == NP_PUBLIC_ADDRESS;
    np_instance_set_host(instance, np_json_text(item, public ? "ipAddress" : "privateIpAddress"));
    instance->state = read_state(np_tree_text(item, "instanceState/name"));
    instance->prepaid = np_tree_is(item, "instanceLifecycle", "capacity-block");
    instance->detail = parts_of(item);
    add_hint(instance, "instance-type", np_json_text(item, "instanceType"));
    add_hint(instance, "zone", np_tree_text(item, "placement/availabilityZone"));
    add_hint(instance, "placement-group", np_tree_text(item, "placement/groupName"));
}

static void read_topology(const cJSON *reply, GHashTable *by_id)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_json_get(reply, "instanceSet")) {
        np_instance *instance = g_hash_table_lookup(by_id, np_json_text(item, "instanceId") ?: "");
        if (instance == NULL)
            continue;
        const cJSON *node = NULL;
        cJSON_ArrayForEach (node, np_json_get(item, "networkNodeSet"))
            np_instance_add_tier(instance, cJSON_GetStringValue(node));
        /* Here, unlike in DescribeInstances, only an UltraServer's instances have one. */
        if (!np_tree_is(item, "capacityBlockId", "null"))
            add_hint(instance, "nvlink-domain", np_json_text(item, "capacityBlockId"));
    }
}

/* For the instances from `first` on. */
static np_http_request *ask_topology(const np_aws *aws, const GPtrArray *instances, guint first,
                                     const char *token)
{
    g_autoptr(cJSON) parameters = cJSON_CreateObject();
    cJSON *ids = cJSON_AddArrayToObject(parameters, "InstanceIds");
    for (guint i = first; i < MIN(first + TOPOLOGY_IDS_A_CALL, instances->len); i++)
        np_json_append_text(ids, ((np_instance *)instances->pdata[i])->id);
    np_tree_put_text(parameters, "NextToken", token);
    np_http_request *request = np_ec2_request(aws, "DescribeInstanceTopology", parameters);
    request->user = GUINT_TO_POINTER(TOPOLOGY_ATTEMPTS);
    return request;
}

/* Hints are only hints: a role without this permission still gets its hosts. */
static void add_topology(np_aws *aws, const GPtrArray *instances)
{
    g_autoptr(GPtrArray) requests = np_http_batch_new();
    for (guint first = 0; first < instances->len; first += TOPOLOGY_IDS_A_CALL)
        g_ptr_array_add(requests, ask_topology(aws, instances, first, NULL));
    np_error err;
    np_status status = np_http_send_all(aws->http, requests, &err);
    g_autoptr(GHashTable) by_id = np_instances_by_id(instances);
    for (guint i = 0; i < requests->len && status == NP_OK; i++) {
        g_autoptr(cJSON) reply = NULL;
        status = np_aws_reply(requests->pdata[i], &reply, &err);
        for (unsigned pages = 1; status == NP_OK; pages++) {
            read_topology(reply, by_id);
            const char *token = np_json_text(reply, "nextToken") ?: "";
            if (*token == '\0' || pages == TOPOLOGY_IDS_A_CALL)
                break;
            g_autoptr(np_http_request) next =
                ask_topology(aws, instances, i * TOPOLOGY_IDS_A_CALL, token);
            g_clear_pointer(&reply, cJSON_Delete);
            status = np_ec2_call(aws, next, &reply, &err);
        }
    }
    if (status != NP_OK)
        np_progress_note(aws->cloud.progress, "no topology hints: %s", err.message);
}

typedef struct {
    np_instance_kind kind;
    const char *action, *set, *id, *attachment;
} part_kind;

/* Those that are free, and those that an ending instance is about to leave. One that somebody has
 * attached to another instance is theirs. */
static np_status add_leftovers(np_aws *aws, const part_kind *kind, const np_cloud_query *query,
                               GHashTable *instances, GPtrArray *out, np_error *err)
{
    g_autoptr(cJSON) items = cJSON_CreateArray();
    NP_TRY(describe(aws, kind->action, query, kind->set, items, err));
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, items) {
        const cJSON *attachment = np_tree_at(item, kind->attachment);
        const np_instance *user =
            g_hash_table_lookup(instances, np_json_text(attachment, "instanceId") ?: "");
        bool free = np_tree_is(item, "status", "available");
        bool freeing = np_tree_is(attachment, "deleteOnTermination", "false") && user != NULL &&
                       user->state == NP_ENDING;
        np_instance *part = free || freeing ? add_tagged(out, item, kind->id) : NULL;
        if (part != NULL) {
            part->kind = kind->kind;
            part->state = free ? NP_STOPPED : NP_ENDING;
        }
    }
    return NP_OK;
}

np_status np_aws_list(np_cloud *cloud, const np_cloud_query *query, GPtrArray *out, np_error *err)
{
    static const part_kind parts[] = {
        {NP_CLOUD_DISK, "DescribeVolumes", "volumeSet", "volumeId", "attachmentSet/0"},
        {NP_CLOUD_NIC, "DescribeNetworkInterfaces", "networkInterfaceSet", "networkInterfaceId",
         "attachment"},
    };
    np_aws *aws = (np_aws *)cloud;
    g_autoptr(cJSON) reservations = cJSON_CreateArray();
    NP_TRY(describe(aws, "DescribeInstances", query, "reservationSet", reservations, err));
    const cJSON *reservation = NULL;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (reservation, reservations)
        cJSON_ArrayForEach (item, np_json_get(reservation, "instancesSet"))
            add_instance(aws, item, out);
    if (query->hints)
        add_topology(aws, out);
    g_autoptr(GHashTable) instances = np_instances_by_id(out);
    /* Failing over these would keep the instances, which cost far more, from being released. */
    for (size_t i = 0; query->leftovers && i < G_N_ELEMENTS(parts); i++)
        if (add_leftovers(aws, &parts[i], query, instances, out, err) != NP_OK)
            np_progress_note(cloud->progress, "cannot look for a %s left behind: %s",
                             np_instance_kind_names[parts[i].kind], err->message);
    return NP_OK;
}
