/* Google Compute Engine: the connection, operations, listing, labelling and releasing. */
#include "cloud/providers/gcp.h"

#include "base/units.h"
#include "cloud/tree.h"
#include <string.h>

enum { OPERATION_TIMEOUT_S = 3600, RELABEL_ATTEMPTS = 8 };
#define POLL_S 0.2

static np_status gcp_open(np_cloud *cloud, np_error *err)
{
    static const char *const transient[] = {"rateLimitExceeded", "userRateLimitExceeded",
                                            "resourceNotReady", NULL};
    np_rest *rest = (np_rest *)cloud;
    g_autofree char *project = np_gcp_default_project();
    g_autofree char *zone = np_gcp_default_zone();
    NP_TRY(np_cloud_settle(cloud, "project", project, "GOOGLE_CLOUD_PROJECT", err));
    NP_TRY(np_cloud_settle(cloud, "zone", zone, "CLOUDSDK_COMPUTE_ZONE", err));
    rest->find_token = np_gcp_find_token;
    rest->transient_codes = transient;
    NP_TRY(np_rest_open(rest,
                        np_environment("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE")
                            ?: "https://compute.googleapis.com/compute/v1",
                        np_environment("CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"), err));
    rest->base = g_strdup_printf("%s%s/projects/%s/zones/%s", rest->endpoint,
                                 strstr(rest->endpoint, "/compute/") != NULL ? "" : "/compute/v1",
                                 cloud->settings.project, cloud->settings.zone);
    cloud->scope = g_strdup(rest->base);
    return NP_OK;
}

static void outcome_clear(void *outcome)
{
    cJSON_Delete(((np_gcp_outcome *)outcome)->operation);
}

/* Whether the operation is still running. One that is done can yet have failed. */
static bool read_operation(const np_rest *rest, const np_http_request *request,
                           np_gcp_outcome *outcome)
{
    g_clear_pointer(&outcome->operation, cJSON_Delete);
    if (np_rest_reply(rest, request, &outcome->operation, &outcome->error) != NP_OK)
        return false;
    if (!np_tree_is(outcome->operation, "status", "DONE"))
        return true;
    const cJSON *error = np_json_get(outcome->operation, "error");
    if (error != NULL) {
        double code = np_json_number(outcome->operation, "httpErrorStatusCode", 0);
        np_rest_describe(error, &outcome->error);
        outcome->error.status = code == 404   ? NP_ENOTFOUND
                                : code == 412 ? NP_ECONFLICT
                                              : NP_EFAILED;
    }
    return false;
}

/* Requests that wait for those that are still running. */
static GPtrArray *follow_up(const np_rest *rest, const GPtrArray *requests, double give_up)
{
    GPtrArray *waits = np_http_batch_new();
    for (guint i = 0; i < requests->len; i++) {
        const np_http_request *request = requests->pdata[i];
        np_gcp_outcome *outcome = request->user;
        if (!read_operation(rest, request, outcome))
            continue;
        const char *name = np_json_text(outcome->operation, "name");
        if (name == NULL || np_clock() > give_up) {
            np_error_write(&outcome->error, NP_ETIMEOUT, "gcp's operation did not end");
            continue;
        }
        np_http_request *wait = np_rest_request(rest, "POST", NULL, "/operations/%s/wait", name);
        wait->user = outcome;
        g_ptr_array_add(waits, wait);
    }
    return waits;
}

GArray *np_gcp_operate(np_rest *rest, GPtrArray *requests)
{
    GArray *outcomes = g_array_new(false, true, sizeof(np_gcp_outcome));
    g_array_set_clear_func(outcomes, outcome_clear);
    g_array_set_size(outcomes, requests->len);
    for (guint i = 0; i < requests->len; i++)
        ((np_http_request *)requests->pdata[i])->user = &g_array_index(outcomes, np_gcp_outcome, i);
    double give_up = np_clock() + OPERATION_TIMEOUT_S;
    g_autoptr(GPtrArray) running = g_ptr_array_ref(requests);
    for (unsigned turn = 0; running->len > 0; turn++) {
        /* A wait may return at once when the service is busy. */
        if (turn > 2)
            g_usleep((gulong)(MIN(turn, 10) * POLL_S * G_USEC_PER_SEC));
        np_rest_send_all(rest, running);
        g_autoptr(GPtrArray) answered = g_steal_pointer(&running);
        running = follow_up(rest, answered, give_up);
    }
    return outcomes;
}

/* Fails as the worst of them. An instance that is gone needs nothing done. */
static np_status operate_all(np_rest *rest, GPtrArray *requests, np_error *err)
{
    g_autoptr(GArray) outcomes = np_gcp_operate(rest, requests);
    np_error worst = {0};
    for (guint i = 0; i < outcomes->len; i++) {
        const np_error *error = &g_array_index(outcomes, np_gcp_outcome, i).error;
        if (error->status != NP_OK && error->status != NP_ENOTFOUND &&
            (worst.status == NP_OK || worst.status == NP_ECONFLICT))
            worst = *error;
    }
    return np_error_pass(&worst, err);
}

/* `call` is "" or "/METHOD", and ends in "?" or "&". The ID makes a retry harmless. */
static void add_change(const np_rest *rest, GPtrArray *requests, const char *method,
                       const np_instance *instance, const char *call, const cJSON *body)
{
    g_autofree char *id = g_uuid_string_random();
    g_ptr_array_add(requests, np_rest_request(rest, method, body, "/instances/%s%srequestId=%s",
                                              instance->id, call, id));
}

const char *np_gcp_last_segment(const char *url)
{
    const char *slash = url != NULL ? strrchr(url, '/') : NULL;
    return slash != NULL ? slash + 1 : url;
}

static void add_hints(np_instance *instance, const cJSON *item)
{
    static const char *const tiers[] = {"cluster", "block", "subblock"};
    np_pairs_set(&instance->hints, "zone", np_gcp_last_segment(np_json_text(item, "zone")));
    np_pairs_set(&instance->hints, "instance-type",
                 np_gcp_last_segment(np_json_text(item, "machineType")));
    const cJSON *topology = np_tree_at(item, "resourceStatus/physicalHostTopology");
    for (size_t i = 0; topology != NULL && i < G_N_ELEMENTS(tiers); i++)
        np_instance_add_tier(instance, np_json_text(topology, tiers[i]));
    /* The older form, whose last part is the host itself. */
    const char *path = topology == NULL ? np_tree_text(item, "resourceStatus/physicalHost") : NULL;
    g_auto(GStrv) parts = g_strsplit(path ?: "", "/", -1);
    for (char **part = parts; part[0] != NULL && part[1] != NULL; part++)
        np_instance_add_tier(instance, *part);
}

/* TERMINATED is only stopped, and STOPPING does not tell stopping from deleting. */
static np_instance_state read_state(const char *status)
{
    static const char *const starting[] = {"PENDING", "PROVISIONING", "STAGING", NULL};
    if (strcmp(status, "RUNNING") == 0)
        return NP_RUNNING;
    return g_strv_contains(starting, status) ? NP_STARTING : NP_STOPPED;
}

static char *list_url(const np_rest *rest, const np_cloud_query *query)
{
    g_autoptr(GString) filter = g_string_new(NULL);
    for (size_t i = 0; query->tags != NULL && i < query->tags->count; i++)
        g_string_append_printf(filter, "%s(labels.%s = \"%s\")", i > 0 ? " " : "",
                               query->tags->items[i].key, query->tags->items[i].value);
    if (query->tags == NULL && query->lease != NULL)
        g_string_printf(filter, "labels." NP_TAG_LEASE " = \"%s\"", query->lease);
    else if (query->tags == NULL)
        g_string_assign(filter, "labels." NP_TAG_LEASE ":*");
    GString *url = g_string_new(rest->base);
    g_string_append(url, "/instances?maxResults=500");
    np_form_add(url, "filter", filter->str);
    return g_string_free(url, false);
}

static np_status check_label(const char *text, np_error *err)
{
    if (!g_regex_match_simple("^[\\p{Ll}\\p{Lo}\\p{N}_-]*$", text, G_REGEX_DOLLAR_ENDONLY, 0))
        return np_error_set(err, NP_EINVAL,
                            "\"%.80s\" cannot be used in a Google label, which takes lower-case "
                            "letters, digits, _ and -",
                            text);
    return NP_OK;
}

static np_status gcp_list(np_cloud *cloud, const np_cloud_query *query, GPtrArray *out,
                          np_error *err)
{
    NP_TRY(check_label(query->lease ?: "", err));
    for (size_t i = 0; query->tags != NULL && i < query->tags->count; i++) {
        NP_TRY(check_label(query->tags->items[i].key, err));
        NP_TRY(check_label(query->tags->items[i].value, err));
    }
    g_autofree char *url = list_url((np_rest *)cloud, query);
    g_autoptr(cJSON) items = cJSON_CreateArray();
    NP_TRY(np_rest_list((np_rest *)cloud, url, items, err));
    bool public = cloud->settings.host_address == NP_PUBLIC_ADDRESS;
    while (items->child != NULL) {
        g_autoptr(cJSON) item = cJSON_DetachItemViaPointer(items, items->child);
        if (np_json_text(item, "name") == NULL)
            continue;
        np_instance *instance =
            np_instances_add(out, np_json_text(item, "name"), np_json_get(item, "labels"));
        const cJSON *nic = np_tree_at(item, "networkInterfaces/0");
        np_instance_set_host(instance,
                             np_tree_text(nic, public ? "accessConfigs/0/natIP" : "networkIP"));
        instance->state = read_state(np_json_text(item, "status") ?: "");
        instance->prepaid = np_tree_is(item, "scheduling/provisioningModel", "RESERVATION_BOUND");
        g_autoptr(cJSON) copies =
            np_tree_entries(np_tree_at(item, "metadata/items"), "key", "value");
        instance->timer_unaware = instance->keep == NP_KEPT &&
                                  np_tree_is(copies, NP_TAG_KEPT, np_keep_names[NP_CANDIDATE]);
        add_hints(instance, item);
        instance->detail = g_steal_pointer(&item);
    }
    return NP_OK;
}

/* The timer cannot see labels, so the metadata carries a copy. */
static void add_metadata_change(const np_rest *rest, GPtrArray *requests,
                                const np_instance *instance, const cJSON *tags)
{
    g_autoptr(cJSON) body = cJSON_Duplicate(np_json_get(instance->detail, "metadata"), true);
    g_autoptr(cJSON) old = np_tree_entries(np_json_get(body, "items"), "key", "value");
    /* A timer that has read "chosen" has ended, so only one that was passed over needs "true". */
    if (np_json_get(old, NP_TAG_KEPT) == NULL ||
        (np_tree_is(tags, NP_TAG_KEPT, np_keep_names[NP_KEPT]) && !instance->timer_unaware))
        return;
    np_tree_set_entries(np_tree_at(body, "items"), "key", "value", tags);
    add_change(rest, requests, "POST", instance, "/setMetadata?", body);
}

static void add_label_change(const np_rest *rest, GPtrArray *requests, const np_instance *instance,
                             const cJSON *tags)
{
    g_autoptr(cJSON) body = cJSON_CreateObject();
    cJSON *labels = cJSON_AddObjectToObject(body, "labels");
    np_tree_merge(labels, np_json_get(instance->detail, "labels"));
    np_tree_merge(labels, tags);
    np_json_add_text(body, "labelFingerprint", np_json_text(instance->detail, "labelFingerprint"));
    add_change(rest, requests, "POST", instance, "/setLabels?", body);
}

typedef void change_adder(const np_rest *, GPtrArray *, const np_instance *, const cJSON *);

/* Each change quotes a fingerprint of what it replaces; if that is stale, it is read again. */
static np_status change_all(np_rest *rest, const GPtrArray *instances, change_adder *add,
                            const cJSON *tags, np_error *err)
{
    g_autoptr(GHashTable) wanted = np_instances_by_id(instances);
    g_autoptr(GPtrArray) current = g_ptr_array_ref((GPtrArray *)instances);
    np_cloud_query query = {.lease = ((np_instance *)instances->pdata[0])->lease};
    for (unsigned attempt = 1;; attempt++) {
        g_autoptr(GPtrArray) requests = np_http_batch_new();
        guint found = 0;
        for (guint i = 0; i < current->len; i++) {
            if (g_hash_table_contains(wanted, ((np_instance *)current->pdata[i])->id)) {
                add(rest, requests, current->pdata[i], tags);
                found++;
            }
        }
        np_status status = operate_all(rest, requests, err);
        if (status == NP_OK && found < instances->len && np_json_get(tags, NP_TAG_KEPT) != NULL)
            status = np_error_set(err, NP_ECONFLICT, "gcp no longer lists some of the instances");
        if (status != NP_ECONFLICT || attempt == RELABEL_ATTEMPTS)
            return status;
        NP_TRY(np_pause((attempt - 1) * POLL_S, NULL, err));
        g_clear_pointer(&current, g_ptr_array_unref);
        NP_TRY(np_cloud_list(&rest->cloud, &query, &current, err));
    }
}

static np_status gcp_keep(np_cloud *cloud, const GPtrArray *instances, np_keep keep, np_error *err)
{
    g_autoptr(cJSON) tags = np_keep_tag(keep);
    NP_TRY(change_all((np_rest *)cloud, instances, add_metadata_change, tags, err));
    return change_all((np_rest *)cloud, instances, add_label_change, tags, err);
}

static np_status gcp_extend(np_cloud *cloud, const GPtrArray *instances, int64_t deadline,
                            np_error *err)
{
    g_autoptr(cJSON) tags = np_deadline_tag(deadline);
    NP_TRY(change_all((np_rest *)cloud, instances, add_label_change, tags, err));
    return change_all((np_rest *)cloud, instances, add_metadata_change, tags, err);
}

/* Disks that were made with an instance are named after it. Any other disk is the user's, and so
 * are those of a kept instance. */
static void add_disk_changes(const np_rest *rest, GPtrArray *requests, const np_instance *instance)
{
    const cJSON *disk = NULL;
    cJSON_ArrayForEach (disk, np_json_get(instance->detail, "disks")) {
        const char *name = np_gcp_last_segment(np_json_text(disk, "source")) ?: "";
        if (instance->keep == NP_KEPT || np_json_flag(disk, "autoDelete") ||
            !g_str_has_prefix(name, instance->id))
            continue;
        g_autoptr(GString) call = g_string_new("/setDiskAutoDelete?autoDelete=true");
        np_form_add(call, "deviceName", np_json_text(disk, "deviceName"));
        g_string_append_c(call, '&');
        add_change(rest, requests, "POST", instance, call->str, NULL);
    }
}

static np_status gcp_release(np_cloud *cloud, const GPtrArray *instances, np_error *err)
{
    np_rest *rest = (np_rest *)cloud;
    g_autoptr(GPtrArray) disks = np_http_batch_new();
    g_autoptr(GPtrArray) deletions = np_http_batch_new();
    for (guint i = 0; i < instances->len; i++) {
        add_disk_changes(rest, disks, instances->pdata[i]);
        add_change(rest, deletions, "DELETE", instances->pdata[i], "?", NULL);
    }
    /* An instance costs far more than its disks, so it goes in any case. */
    np_error first = {0};
    if (operate_all(rest, disks, &first) != NP_OK)
        np_error_prefix(&first, "disks named after the lease may remain");
    NP_TRY(operate_all(rest, deletions, err));
    return np_error_pass(&first, err);
}

const np_provider np_provider_gcp = {
    .name = "gcp",
    .size = sizeof(np_rest),
    .reads = " project zone host-address endpoint endpoint-ca token-command instance-type image "
             "template instance-subnet placement-group capacity-reservation user-data launch-spec "
             "no-timer ",
    .open = gcp_open,
    .close = np_rest_close,
    .credentials = np_rest_credentials,
    .launch = np_gcp_launch,
    .list = gcp_list,
    .release = gcp_release,
    .keep = gcp_keep,
    .extend = gcp_extend,
};
