/* Azure scale sets: the connection, operations, listing, tagging and releasing.
 *
 * Members share their set's tags, so NP_TAG_KEPT holds for all but those that the spares tags name.
 * Naming the spares, and not the kept, keeps whatever the user adds to the set later. Azure gives
 * instance IDs out again, so a spare's mark is made from its VM's unique ID. */
#include "cloud/providers/azure.h"

#include "base/units.h"
#include "cloud/tree.h"
#include <math.h>
#include <string.h>

/* A tag holds 256 characters. A merge cannot delete one, so another says how many are in use. */
enum { MARK_LENGTH = 10, MARKS_A_TAG = 23, MOST_TAGS = 50, OPERATION_TIMEOUT_S = 3600 };
#define MARKS_TAG "netplace-spare-vms-%u"
#define MARKS_COUNT_TAG "netplace-spare-tags"
#define FIRST_POLL_S 0.1
#define MAX_POLL_S 10.0

static np_status azure_open(np_cloud *cloud, np_error *err)
{
    static const char *const transient[] = {"AnotherOperationInProgress", "Conflict", NULL};
    np_rest *rest = (np_rest *)cloud;
    g_autofree char *subscription = np_azure_default_subscription();
    NP_TRY(np_cloud_settle(cloud, "subscription", subscription, "AZURE_SUBSCRIPTION_ID", err));
    NP_TRY(np_cloud_settle(cloud, "resource-group", np_environment("AZURE_DEFAULTS_GROUP"),
                           "AZURE_DEFAULTS_GROUP", err));
    rest->find_token = np_azure_find_token;
    rest->transient_codes = transient;
    NP_TRY(np_rest_open(
        rest, np_environment("AZURE_RESOURCE_MANAGER_URL") ?: "https://management.azure.com",
        np_environment("REQUESTS_CA_BUNDLE"), err));
    g_autofree char *group = g_uri_escape_string(cloud->settings.resource_group, NULL, false);
    rest->base = g_strdup_printf("%s/subscriptions/%s/resourceGroups/%s", rest->endpoint,
                                 cloud->settings.subscription, group);
    cloud->scope = g_strdup(rest->base);
    return NP_OK;
}

/* Quota refusals share their code with others, and differ only in their words. */
static np_status classify(const cJSON *reply, np_status status, np_error *err)
{
    static const char *const no_room[] = {"AllocationFailed",
                                          "ZonalAllocationFailed",
                                          "OverconstrainedAllocationRequest",
                                          "OverconstrainedZonalAllocationRequest",
                                          "QuotaExceeded",
                                          "SkuNotAvailable",
                                          NULL};
    if (np_rest_error_has(np_json_get(reply, "error"), no_room) ||
        (np_tree_is(reply, "error/code", "OperationNotAllowed") &&
         strcasestr(err->message, "quota")))
        return err->status = NP_ENOFIT;
    return status;
}

static np_status poll_operation(np_rest *rest, const char *url, bool by_status, double wait_s,
                                np_error *err)
{
    double give_up = np_clock() + OPERATION_TIMEOUT_S;
    for (unsigned polls = 0; np_clock() < give_up; polls++) {
        NP_TRY(np_pause(wait_s, NULL, err));
        g_autoptr(np_http_request) poll = np_http_request_new("GET", url, NULL, NULL);
        g_autoptr(cJSON) reply = NULL;
        np_status status = np_rest_call(rest, poll, &reply, err);
        if (status != NP_OK)
            return classify(reply, status == NP_ENOTFOUND ? err->status = NP_EFAILED : status, err);
        if (by_status ? np_tree_is(reply, "status", "Succeeded") : poll->status != 202)
            return NP_OK;
        if (np_tree_is(reply, "status", "Failed") || np_tree_is(reply, "status", "Canceled"))
            return classify(reply, np_rest_describe(np_json_get(reply, "error"), err), err);
        wait_s = np_http_retry_after(poll) ?: fmin(FIRST_POLL_S * exp2(polls), MAX_POLL_S);
    }
    return np_error_set(err, NP_ETIMEOUT, "azure's operation did not end within an hour");
}

np_status np_azure_operate(np_rest *rest, np_http_request *request, np_error *err)
{
    g_autoptr(cJSON) reply = NULL;
    np_status status = np_rest_call(rest, request, &reply, err);
    if (status != NP_OK)
        return classify(reply, status, err);
    const char *operation = np_pairs_get(&request->reply_headers, "azure-asyncoperation");
    const char *location = np_pairs_get(&request->reply_headers, "location");
    if (operation == NULL && (location == NULL || request->status != 202))
        return NP_OK;
    return poll_operation(rest, operation ?: location, operation != NULL,
                          np_http_retry_after(request), err);
}

/* A set that was deleted meanwhile has nothing in it. */
static np_status list_in_set(np_rest *rest, const char *set, const char *what, cJSON *out,
                             np_error *err)
{
    g_autofree char *url = g_strdup_printf("%s" NP_AZURE_SETS "/%s/%s", rest->base, set, what);
    np_status status = np_rest_list(rest, url, out, err);
    return status == NP_ENOTFOUND ? NP_OK : status;
}

static const cJSON *primary(const cJSON *configurations)
{
    const cJSON *configuration = NULL;
    cJSON_ArrayForEach (configuration, configurations)
        if (cJSON_IsTrue(np_tree_at(configuration, "properties/primary")))
            return configuration;
    return cJSON_GetArrayItem(configurations, 0);
}

/* By instance ID. */
static np_status list_addresses(np_rest *rest, const char *set, np_pairs *out, np_error *err)
{
    bool public = rest->cloud.settings.host_address == NP_PUBLIC_ADDRESS;
    g_autoptr(cJSON) items = cJSON_CreateArray();
    NP_TRY(list_in_set(rest, set,
                       public ? "publicipaddresses?api-version=2018-10-01"
                              : "networkInterfaces?api-version=2018-10-01",
                       items, err));
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, items) {
        const char *member = strcasestr(np_json_text(item, "id") ?: "", "/virtualMachines/");
        if (member == NULL || cJSON_IsFalse(np_tree_at(item, "properties/primary")))
            continue;
        member += strlen("/virtualMachines/");
        g_autofree char *number = g_strndup(member, strcspn(member, "/"));
        np_pairs_set(out, number,
                     public ? np_tree_text(item, "properties/ipAddress")
                            : np_tree_text(primary(np_tree_at(item, "properties/ipConfigurations")),
                                           "properties/privateIPAddress"));
    }
    return NP_OK;
}

static np_instance_state read_state(const cJSON *member)
{
    if (np_tree_is(member, "properties/provisioningState", "Deleting"))
        return NP_ENDING;
    np_instance_state state = NP_STARTING;
    const cJSON *status = NULL;
    cJSON_ArrayForEach (status, np_tree_at(member, "properties/instanceView/statuses")) {
        const char *code = np_json_text(status, "code") ?: "";
        if (strcmp(code, "PowerState/running") == 0)
            state = NP_RUNNING;
        else if (g_str_has_prefix(code, "PowerState/stop") ||
                 g_str_has_prefix(code, "PowerState/de"))
            state = NP_STOPPED;
    }
    if (np_tree_is(member, "properties/provisioningState", "Failed"))
        return NP_STOPPED;
    return np_tree_is(member, "properties/provisioningState", "Creating") ? NP_STARTING : state;
}

/* `vm_id` may be NULL. */
static char *mark_of(const char *number, const char *vm_id)
{
    g_autofree char *both = g_strjoin("/", number, vm_id, NULL);
    char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
    digest[MARK_LENGTH] = '\0';
    return digest;
}

static bool is_spare(const cJSON *tags, const char *mark)
{
    guint64 count = g_ascii_strtoull(np_json_text(tags, MARKS_COUNT_TAG) ?: "", NULL, 10);
    for (unsigned i = 0; i < MIN(count, MOST_TAGS); i++) {
        g_autofree char *key = g_strdup_printf(MARKS_TAG, i);
        if (strstr(np_json_text(tags, key) ?: "", mark) != NULL)
            return true;
    }
    return false;
}

/* In place of any earlier marks. */
static void mark_spares(cJSON *tags, const GPtrArray *spares)
{
    unsigned count = 0;
    for (guint first = 0; first < spares->len; first += MARKS_A_TAG) {
        g_autoptr(GString) marks = g_string_new(NULL);
        for (guint i = first; i < MIN(first + MARKS_A_TAG, spares->len); i++)
            g_string_append_printf(marks, "%s%s", i > first ? " " : "",
                                   np_json_text(((np_instance *)spares->pdata[i])->detail, "mark"));
        g_autofree char *key = g_strdup_printf(MARKS_TAG, count++);
        np_json_add_text(tags, key, marks->str);
    }
    g_autofree char *text = g_strdup_printf("%u", count);
    np_json_add_text(tags, MARKS_COUNT_TAG, text);
}

/* A member, or with no `number` the set itself. */
static np_instance *add_of_set(GPtrArray *out, const cJSON *set, const char *number)
{
    g_autofree char *id = g_strjoin("_", np_json_text(set, "name"), number, NULL);
    np_instance *instance = np_instances_add(out, id, np_json_get(set, "tags"));
    instance->detail = cJSON_CreateObject();
    np_json_add_text(instance->detail, "set", np_json_text(set, "name"));
    np_json_add_text(instance->detail, "number", number);
    return instance;
}

static void add_member(GPtrArray *out, const cJSON *set, const cJSON *member,
                       const np_pairs *addresses)
{
    const char *number = np_json_text(member, "instanceId");
    if (number == NULL)
        return;
    np_instance *instance = add_of_set(out, set, number);
    g_autofree char *mark = mark_of(number, np_tree_text(member, "properties/vmId"));
    /* The field is optional, so a member may have been marked before it had one. */
    g_autofree char *early_mark = mark_of(number, NULL);
    np_json_add_text(instance->detail, "mark", mark);
    if (is_spare(np_json_get(set, "tags"), mark) || is_spare(np_json_get(set, "tags"), early_mark))
        instance->keep = NP_CANDIDATE;
    instance->state = read_state(member);
    np_instance_set_host(instance, np_pairs_get(addresses, number));
    np_pairs_set(&instance->hints, "instance-type", np_tree_text(set, "sku/name"));
    np_pairs_set(&instance->hints, "zone", np_tree_text(member, "zones/0"));
    const cJSON *view = np_tree_at(member, "properties/instanceView");
    np_instance_add_tier(instance, np_json_text(view, "placementGroupId"));
    if (np_json_get(view, "platformFaultDomain") != NULL) {
        g_autofree char *domain = np_json_print(np_json_get(view, "platformFaultDomain"), false);
        np_pairs_set(&instance->hints, "fault-domain", domain);
    }
}

static np_status add_members(np_rest *rest, const cJSON *set, bool leftovers, GPtrArray *out,
                             np_error *err)
{
    const char *name = np_json_text(set, "name");
    g_autoptr(cJSON) members = cJSON_CreateArray();
    g_auto(np_pairs) addresses = {0};
    NP_TRY(list_in_set(rest, name, "virtualMachines?%24expand=instanceView&" NP_AZURE_VERSION,
                       members, err));
    if (members->child != NULL)
        NP_TRY(list_addresses(rest, name, &addresses, err));
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, members)
        add_member(out, set, member, &addresses);
    /* Members that are not listed yet count in the capacity; those of a failed set never come. */
    bool empty = np_json_number(np_json_get(set, "sku"), "capacity", 1) == 0 ||
                 np_tree_is(set, "properties/provisioningState", "Failed");
    if (leftovers && empty && members->child == NULL) {
        np_instance *group = add_of_set(out, set, NULL);
        group->kind = NP_CLOUD_GROUP;
        group->state = NP_STOPPED;
    }
    return NP_OK;
}

/* Only a set named after its lease is ours: a copy made from an exported template is not. */
static bool matches(const cJSON *set, const np_cloud_query *query)
{
    const char *name = np_json_text(set, "name");
    const cJSON *tags = np_json_get(set, "tags");
    if (name == NULL || np_tree_is(set, "properties/provisioningState", "Deleting"))
        return false;
    if (query->tags == NULL)
        return g_strcmp0(np_json_text(tags, NP_TAG_LEASE), name) == 0 &&
               (query->lease == NULL || strcmp(name, query->lease) == 0);
    for (size_t i = 0; i < query->tags->count; i++)
        if (g_strcmp0(cJSON_GetStringValue(cJSON_GetObjectItem(tags, query->tags->items[i].key)),
                      query->tags->items[i].value) != 0)
            return false;
    return true;
}

static np_status azure_list(np_cloud *cloud, const np_cloud_query *query, GPtrArray *out,
                            np_error *err)
{
    np_rest *rest = (np_rest *)cloud;
    g_autofree char *url = g_strconcat(rest->base, NP_AZURE_SETS "?" NP_AZURE_VERSION, NULL);
    g_autoptr(cJSON) sets = cJSON_CreateArray();
    NP_TRY(np_rest_list(rest, url, sets, err));
    const cJSON *set = NULL;
    cJSON_ArrayForEach (set, sets) {
        if (!matches(set, query))
            continue;
        if (np_tree_is(set, "properties/orchestrationMode", "Flexible"))
            np_progress_note(cloud->progress, "left out %s: only Uniform scale sets are read",
                             np_json_text(set, "name"));
        else
            NP_TRY(add_members(rest, set, query->leftovers, out, err));
    }
    return NP_OK;
}

static const char *set_of(const GPtrArray *instances)
{
    return np_json_text(((np_instance *)instances->pdata[0])->detail, "set");
}

/* One atomic merge, which leaves the other tags and the set's model alone. */
static np_status merge_tags(np_rest *rest, const char *set, const cJSON *tags, np_error *err)
{
    g_autoptr(cJSON) body = cJSON_CreateObject();
    np_json_add_text(body, "operation", "Merge");
    np_tree_put(body, "properties/tags", cJSON_Duplicate(tags, true));
    g_autoptr(np_http_request) request = np_rest_request(
        rest, "PATCH", body,
        NP_AZURE_SETS "/%s/providers/Microsoft.Resources/tags/default?api-version=2021-04-01", set);
    return np_azure_operate(rest, request, err);
}

/* A member that is not listed yet would pass for kept, so this waits for the set's whole capacity
 * to show. */
static np_status list_every_member(np_rest *rest, const char *name, GPtrArray *out, np_error *err)
{
    for (unsigned polls = 0; polls < 12; polls++) {
        g_autoptr(np_http_request) request =
            np_rest_request(rest, "GET", NULL, NP_AZURE_SETS "/%s?" NP_AZURE_VERSION, name);
        g_autoptr(cJSON) set = NULL;
        NP_TRY(np_rest_call(rest, request, &set, err));
        g_ptr_array_set_size(out, 0);
        NP_TRY(add_members(rest, set, false, out, err));
        if (out->len >= np_json_number(np_json_get(set, "sku"), "capacity", 0))
            return NP_OK;
        NP_TRY(np_pause(fmin(FIRST_POLL_S * exp2(polls), MAX_POLL_S), NULL, err));
    }
    return np_error_set(err, NP_ETIMEOUT, "azure does not list all the members of %s", name);
}

static np_status azure_keep(np_cloud *cloud, const GPtrArray *instances, np_keep keep,
                            np_error *err)
{
    np_rest *rest = (np_rest *)cloud;
    g_autoptr(cJSON) tags = np_keep_tag(keep);
    g_autoptr(GPtrArray) members = np_instances_new();
    if (keep != NP_CANDIDATE)
        NP_TRY(list_every_member(rest, set_of(instances), members, err));
    g_autoptr(GHashTable) chosen = np_instances_by_id(instances);
    g_autoptr(GPtrArray) spares = g_ptr_array_new();
    for (guint i = 0; i < members->len; i++) {
        np_instance *member = members->pdata[i];
        if (!g_hash_table_contains(chosen, member->id) && member->keep != NP_KEPT)
            g_ptr_array_add(spares, member);
    }
    mark_spares(tags, spares);
    return merge_tags(rest, set_of(instances), tags, err);
}

static np_status azure_extend(np_cloud *cloud, const GPtrArray *instances, int64_t deadline,
                              np_error *err)
{
    g_autoptr(cJSON) tags = np_deadline_tag(deadline);
    return merge_tags((np_rest *)cloud, set_of(instances), tags, err);
}

/* A member's disks and NICs go with it. */
static np_status delete_members(np_rest *rest, const GPtrArray *members, np_error *err)
{
    g_autoptr(cJSON) body = cJSON_CreateObject();
    cJSON *numbers = cJSON_AddArrayToObject(body, "instanceIds");
    for (guint i = 0; i < members->len; i++)
        np_json_append_text(numbers,
                            np_json_text(((np_instance *)members->pdata[i])->detail, "number"));
    g_autoptr(np_http_request) request = np_rest_request(
        rest, "POST", body, NP_AZURE_SETS "/%s/delete?" NP_AZURE_VERSION, set_of(members));
    return np_azure_operate(rest, request, err);
}

static np_status azure_release(np_cloud *cloud, const GPtrArray *instances, np_error *err)
{
    np_rest *rest = (np_rest *)cloud;
    const np_instance *first = instances->pdata[0];
    if (first->kind == NP_CLOUD_GROUP) {
        g_autoptr(np_http_request) request = np_rest_request(
            rest, "DELETE", NULL, NP_AZURE_SETS "/%s?" NP_AZURE_VERSION, set_of(instances));
        np_status status = np_azure_operate(rest, request, err);
        return status == NP_ENOTFOUND ? NP_OK : status;
    }
    if (delete_members(rest, instances, err) == NP_OK)
        return NP_OK;
    /* One member that is gone already fails the whole call. */
    g_autoptr(GPtrArray) listed = NULL;
    NP_TRY(np_cloud_list(cloud, &(np_cloud_query){.lease = first->lease}, &listed, err));
    g_autoptr(GHashTable) wanted = np_instances_by_id(instances);
    g_autoptr(GPtrArray) left = np_instances_live(listed);
    for (guint i = left->len; i-- > 0;)
        if (!g_hash_table_contains(wanted, ((np_instance *)left->pdata[i])->id))
            g_ptr_array_remove_index_fast(left, i);
    return left->len > 0 ? delete_members(rest, left, err) : NP_OK;
}

const np_provider np_provider_azure = {
    .name = "azure",
    .size = sizeof(np_rest),
    .reads =
        " subscription resource-group region zone host-address endpoint endpoint-ca "
        "token-command instance-type image instance-subnet placement-group capacity-reservation "
        "user-data launch-spec ",
    .open = azure_open,
    .close = np_rest_close,
    .credentials = np_rest_credentials,
    .launch = np_azure_launch,
    .list = azure_list,
    .release = azure_release,
    .keep = azure_keep,
    .extend = azure_extend,
};
