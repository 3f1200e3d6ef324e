/* Google Compute Engine: bulkInsert. */
#include "cloud/providers/gcp.h"
#include "cloud/timer.h"
#include "cloud/tree.h"
#include <string.h>

static const char read_tag[] =
    "  curl -fs -m 5 --noproxy '*' -H 'Metadata-Flavor: Google' "
    "\"http://169.254.169.254/computeMetadata/v1/instance/attributes/$1\"\n";

/* A resource's path from "projects/" on, whether it is given within the project or by URL. */
static char *full_path(const np_cloud *cloud, const char *link)
{
    return g_strdup(strstr(link, "projects/"))
               ?: g_strconcat("projects/", cloud->settings.project, "/", link, NULL);
}

/* The path of something in the zone's region. */
static char *regional_link(const np_cloud_settings *settings, const char *collection,
                           const char *name)
{
    const char *zone = settings->zone;
    const char *end = strrchr(zone, '-') ?: zone + strlen(zone);
    return g_strdup_printf("regions/%.*s/%s/%s", (int)(end - zone), zone, collection, name);
}

static np_status fetch(np_rest *rest, const char *link, cJSON **out, np_error *err)
{
    g_autofree char *path = full_path(&rest->cloud, link);
    g_autofree char *url = g_strdup_printf(
        "%.*s%s", (int)(g_strrstr(rest->base, "/projects/") + 1 - rest->base), rest->base, path);
    g_autoptr(np_http_request) request = np_http_request_new("GET", url, NULL, NULL);
    return np_rest_call(rest, request, out, err);
}

/* A bare name is a global template's, or else one of the region's. */
static np_status find_template(np_rest *rest, const char *name, char **path, cJSON **out,
                               np_error *err)
{
    bool bare = strchr(name, '/') == NULL;
    g_autofree char *link = g_strconcat(bare ? "global/instanceTemplates/" : "", name, NULL);
    np_status status = fetch(rest, link, out, err);
    if (status == NP_ENOTFOUND && bare) {
        g_free(link);
        link = regional_link(&rest->cloud.settings, "instanceTemplates", name);
        g_clear_pointer(out, cJSON_Delete);
        status = fetch(rest, link, out, err);
    }
    *path = full_path(&rest->cloud, link);
    return status;
}

/* A list in the request replaces the template's whole, so ours start from the template's. */
static np_status inherit_template(np_rest *rest, cJSON *body, cJSON *properties, np_error *err)
{
    static const char *const restated[] = {"labels",     "metadata",   "disks", "networkInterfaces",
                                           "scheduling", "machineType"};
    const char *name =
        rest->cloud.settings.template ?: np_json_text(body, "sourceInstanceTemplate");
    if (name == NULL)
        return NP_OK;
    g_autofree char *path = NULL;
    g_autoptr(cJSON) template = NULL;
    NP_TRY(find_template(rest, name, &path, &template, err));
    np_tree_put_text(body, "sourceInstanceTemplate", path);
    for (size_t i = 0; i < G_N_ELEMENTS(restated); i++) {
        cJSON *inherited =
            cJSON_Duplicate(np_json_get(np_json_get(template, "properties"), restated[i]), true);
        if (cJSON_IsObject(inherited)) {
            np_tree_merge(inherited, np_json_get(properties, restated[i]));
            np_tree_put(properties, restated[i], inherited);
        } else if (inherited != NULL) {
            np_tree_default(properties, restated[i], inherited);
        }
    }
    cJSON_DeleteItemFromObjectCaseSensitive(np_tree_at(properties, "metadata"), "fingerprint");
    return NP_OK;
}

static void apply_flags(const np_cloud_settings *settings, cJSON *properties)
{
    np_tree_put_text(properties, "machineType", settings->instance_type);
    np_tree_put_text(properties, "resourcePolicies/0", settings->placement_group);
    if (settings->image != NULL) {
        np_tree_put_text(properties, "disks/0/initializeParams/sourceImage", settings->image);
        np_tree_put(properties, "disks/0/boot", cJSON_CreateTrue());
        np_tree_default(properties, "disks/0/autoDelete", cJSON_CreateTrue());
    }
    const char *subnet = settings->instance_subnet;
    g_autofree char *link = subnet != NULL && strchr(subnet, '/') == NULL
                                ? regional_link(settings, "subnetworks", subnet)
                                : g_strdup(subnet);
    np_tree_put_text(properties, "networkInterfaces/0/subnetwork", link);
    if (np_tree_at(properties, "networkInterfaces/0") == NULL)
        np_tree_put_text(properties, "networkInterfaces/0/network", "global/networks/default");
    if (settings->host_address == NP_PUBLIC_ADDRESS)
        np_tree_default(properties, "networkInterfaces/0/accessConfigs/0/type",
                        cJSON_CreateString("ONE_TO_ONE_NAT"));
    if (settings->capacity_reservation != NULL) {
        cJSON *affinity = np_tree_put(properties, "reservationAffinity", cJSON_CreateObject());
        np_json_add_text(affinity, "consumeReservationType", "SPECIFIC_RESERVATION");
        np_json_add_text(affinity, "key", "compute.googleapis.com/reservation-name");
        np_tree_put_text(affinity, "values/0", settings->capacity_reservation);
    }
}

/* Dense reservations, as those of A3 Ultra and A4 are, take only instances that are
 * bound to them. Any reservation takes only those with its own placement policy. */
static np_status suit_reservation(np_rest *rest, cJSON *properties, np_error *err)
{
    const np_cloud_settings *settings = &rest->cloud.settings;
    const char *name = settings->capacity_reservation;
    if (name == NULL || *name == '\0')
        return NP_OK;
    /* NAME or projects/OWNER/reservations/NAME; a block may follow either. */
    g_auto(GStrv) parts = g_strsplit(name, "/", -1);
    bool shared = g_strv_length(parts) >= 4 && strcmp(parts[0], "projects") == 0;
    g_autofree char *path = g_strdup_printf("projects/%s/zones/%s/reservations/%s",
                                            shared ? parts[1] : settings->project, settings->zone,
                                            parts[shared ? 3 : 0]);
    g_autoptr(cJSON) reservation = NULL;
    np_status status = fetch(rest, path, &reservation, err);
    if (status == NP_ENOTFOUND)
        return np_error_prefix(err, "--capacity-reservation");
    if (status != NP_OK) {
        np_progress_note(rest->cloud.progress,
                         "cannot read the reservation, so its provisioning model and placement "
                         "policy must come from the template or --launch-spec: %s",
                         err->message);
        return NP_OK;
    }
    if (np_tree_is(reservation, "deploymentType", "DENSE")) {
        np_tree_put_text(properties, "scheduling/provisioningModel", "RESERVATION_BOUND");
        np_tree_put_text(properties, "scheduling/onHostMaintenance", "TERMINATE");
        np_tree_default(properties, "scheduling/instanceTerminationAction",
                        cJSON_CreateString("DELETE"));
    }
    const cJSON *policies = np_json_get(reservation, "resourcePolicies");
    const char *policy = policies != NULL ? cJSON_GetStringValue(policies->child) : NULL;
    if (policy != NULL) {
        np_tree_default(properties, "resourcePolicies/0",
                        cJSON_CreateString(np_gcp_last_segment(policy)));
        np_tree_put_text(properties, "scheduling/onHostMaintenance", "TERMINATE");
    }
    return NP_OK;
}

/* The guest runs the project's startup script only if the instance has none, and the timer is one.
 * False, with a note, if the timer might switch one off. */
static bool inherit_project_script(np_rest *rest, cJSON *entries)
{
    static const char *const keys[] = {"startup-script", "startup-script-url"};
    if (*(np_json_text(entries, keys[0]) ?: "") || *(np_json_text(entries, keys[1]) ?: ""))
        return true;
    g_autofree char *path = g_strconcat("projects/", rest->cloud.settings.project, NULL);
    g_autoptr(cJSON) project = NULL;
    np_error err;
    if (fetch(rest, path, &project, &err) != NP_OK) {
        np_progress_note(rest->cloud.progress,
                         "candidates get no timer, since it could displace a startup script of the "
                         "project's: %s",
                         err.message);
        return false;
    }
    g_autoptr(cJSON) common =
        np_tree_entries(np_tree_at(project, "commonInstanceMetadata/items"), "key", "value");
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        np_tree_put_text(entries, keys[i], np_json_text(common, keys[i]));
    return true;
}

/* There is one startup script, so ours hands over to the user's. */
static char *script_with_timer(const char *users)
{
    g_autofree char *timer = np_timer_script(read_tag);
    if (users == NULL || *users == '\0')
        return g_steal_pointer(&timer);
    g_autofree char *encoded = g_base64_encode((const guchar *)users, strlen(users));
    return g_strdup_printf("%sscript=$(dirname \"$0\")/users-startup-script\n"
                           "echo %s | base64 -d >\"$script\"\n"
                           "chmod 700 \"$script\"\n"
                           "exec %s\"$script\"\n",
                           timer, encoded, g_str_has_prefix(users, "#!") ? "" : "bash ");
}

static np_status add_metadata(np_cloud *cloud, cJSON *properties, const cJSON *tags, bool *timed,
                              np_error *err)
{
    cJSON *items = np_tree_default(properties, "metadata/items", cJSON_CreateArray());
    g_autoptr(cJSON) entries = np_tree_entries(items, "key", "value");
    g_autoptr(GBytes) user_data = NULL;
    NP_TRY(np_cloud_user_data(cloud, &user_data, err));
    if (user_data != NULL) {
        size_t length = 0;
        const char *data = g_bytes_get_data(user_data, &length);
        if (!g_utf8_validate_len(data, length, NULL))
            return np_error_set(err, NP_EINVAL, "gcp takes only UTF-8 text as --user-data");
        g_autofree char *text = g_strndup(data, length);
        np_tree_put_text(entries,
                         g_str_has_prefix(text, "#cloud-config") ? "user-data" : "startup-script",
                         text);
    }
    *timed = !cloud->settings.no_timer && inherit_project_script((np_rest *)cloud, entries);
    if (*timed) {
        g_autofree char *script = script_with_timer(np_json_text(entries, "startup-script"));
        np_tree_put_text(entries, "startup-script", script);
        np_tree_merge(entries, tags);
    }
    np_tree_set_entries(items, "key", "value", entries);
    return NP_OK;
}

/* Every instance is named here, so even a forgotten request ID cannot make one twice. */
static void add_names(cJSON *body, const np_launch_order *order)
{
    cJSON_DeleteItemFromObjectCaseSensitive(body, "namePattern");
    cJSON *names = np_tree_put(body, "perInstanceProperties", cJSON_CreateObject());
    for (uint32_t i = 1; i <= order->most; i++) {
        g_autofree char *name = g_strdup_printf("%s-%u-%04u", order->lease, order->round, i);
        cJSON_AddObjectToObject(names, name);
    }
    np_tree_put(body, "count", cJSON_CreateNumber(order->most));
    np_tree_put(body, "minCount", cJSON_CreateNumber(order->least));
}

static np_status build_request(np_rest *rest, const np_launch_order *order, cJSON *body,
                               bool *timed, np_error *err)
{
    cJSON *properties = np_tree_default(body, "instanceProperties", cJSON_CreateObject());
    NP_TRY(inherit_template(rest, body, properties, err));
    apply_flags(&rest->cloud.settings, properties);
    if (np_json_get(body, "sourceInstanceTemplate") == NULL &&
        (np_json_get(properties, "machineType") == NULL || !np_json_get(properties, "disks")))
        return np_error_set(err, NP_EINVAL, "gcp needs --template, or --image and --instance-type");
    NP_TRY(suit_reservation(rest, properties, err));
    g_autoptr(cJSON) tags = np_candidate_tags(order->lease, order->deadline);
    np_tree_merge(np_tree_default(properties, "labels", cJSON_CreateObject()), tags);
    add_names(body, order);
    return add_metadata(&rest->cloud, properties, tags, timed, err);
}

/* Compute Engine has no dry run, so this looks up what the request names. */
static np_status check_request(np_rest *rest, const cJSON *properties, np_error *err)
{
    static const char *const named[][2] = {{"disks", "initializeParams/sourceImage"},
                                           {"networkInterfaces", "subnetwork"},
                                           {"networkInterfaces", "network"}};
    g_autoptr(GPtrArray) links = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(links, g_strconcat("zones/", rest->cloud.settings.zone, "/machineTypes/",
                                       np_json_text(properties, "machineType"), NULL));
    const cJSON *item = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(named); i++)
        cJSON_ArrayForEach (item, np_json_get(properties, named[i][0]))
            if (np_tree_text(item, named[i][1]) != NULL)
                g_ptr_array_add(links, g_strdup(np_tree_text(item, named[i][1])));
    for (guint i = 0; i < links->len; i++) {
        g_autoptr(cJSON) found = NULL;
        np_status status = fetch(rest, links->pdata[i], &found, err);
        if (status == NP_ENOTFOUND)
            return np_error_prefix(err, "%s", (const char *)links->pdata[i]);
        if (status != NP_OK)
            np_progress_note(rest->cloud.progress, "cannot check %s: %s",
                             (const char *)links->pdata[i], err->message);
    }
    return NP_OK;
}

static uint32_t count_created(const cJSON *operation, uint32_t most)
{
    const cJSON *zones =
        np_tree_at(operation, "instancesBulkInsertOperationMetadata/perLocationStatus");
    double created = np_json_number(zones != NULL ? zones->child : NULL, "createdVmCount", most);
    return (uint32_t)CLAMP(created, 0, most);
}

np_status np_gcp_launch(np_cloud *cloud, const np_launch_order *order, np_launched *out,
                        np_error *err)
{
    static const char *const no_room[] = {"ZONE_RESOURCE_POOL_EXHAUSTED",
                                          "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
                                          "VM_MIN_COUNT_NOT_REACHED",
                                          "QUOTA_EXCEEDED",
                                          "quotaExceeded",
                                          NULL};
    np_rest *rest = (np_rest *)cloud;
    g_autoptr(cJSON) body = NULL;
    NP_TRY(np_cloud_launch_spec(cloud, &body, err));
    NP_TRY(build_request(rest, order, body, &out->timed, err));
    if (order->dry_run)
        return check_request(rest, np_json_get(body, "instanceProperties"), err);
    g_autoptr(GPtrArray) requests = np_http_batch_new();
    g_ptr_array_add(requests, np_rest_request(rest, "POST", body,
                                              "/instances/bulkInsert?requestId=%s", order->token));
    g_autoptr(GArray) outcomes = np_gcp_operate(rest, requests);
    const np_gcp_outcome *outcome = &g_array_index(outcomes, np_gcp_outcome, 0);
    if (outcome->error.status == NP_OK) {
        out->count = count_created(outcome->operation, order->most);
        return NP_OK;
    }
    out->unseen =
        !np_cloud_refused(requests->pdata[0]) && !np_tree_is(outcome->operation, "status", "DONE");
    /* An operation can fail in part, or over names that an earlier try has taken. */
    if (np_json_get(outcome->operation, "error") != NULL)
        NP_TRY(np_cloud_count_launched(cloud, order, &out->count, err));
    if (out->count >= order->least)
        return NP_OK;
    bool full = np_rest_error_has(np_json_get(outcome->operation, "error"), no_room);
    return np_error_set(err, full ? NP_ENOFIT : NP_EFAILED, "%s", outcome->error.message);
}
