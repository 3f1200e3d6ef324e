/* Azure scale sets: creating and growing. A capacity is absolute, so asking twice adds nothing. */
#include "cloud/providers/azure.h"
#include "cloud/tree.h"
#include <string.h>

#define PROFILE "properties/virtualMachineProfile/"
#define FIRST_NIC PROFILE "networkProfile/networkInterfaceConfigurations/0/"

/* `name` may be a whole resource ID already. */
static void put_resource(const np_cloud *cloud, cJSON *body, const char *path, const char *type,
                         const char *name)
{
    g_autofree char *id =
        name == NULL || *name == '/'
            ? g_strdup(name)
            : g_strdup_printf(
                  "/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Compute/%s/%s",
                  cloud->settings.subscription, cloud->settings.resource_group, type, name);
    np_tree_put_text(body, path, id);
}

static void put_image(const np_cloud *cloud, cJSON *body, const char *image)
{
    static const char *const parts[] = {"publisher", "offer", "sku", "version"};
    cJSON *reference =
        np_tree_put(body, PROFILE "storageProfile/imageReference", cJSON_CreateObject());
    g_auto(GStrv) urn = g_strsplit(image, ":", -1);
    if (g_strv_length(urn) != G_N_ELEMENTS(parts))
        put_resource(cloud, reference, "id", "images", image);
    else
        for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
            np_json_add_text(reference, parts[i], urn[i]);
    np_tree_default(body, PROFILE "storageProfile/osDisk/createOption",
                    cJSON_CreateString("FromImage"));
}

static bool has_infiniband(const cJSON *body)
{
    return g_regex_match_simple("^Standard_(ND|HB|HC|HX)\\d[^_]*r",
                                np_tree_text(body, "sku/name") ?: "", G_REGEX_CASELESS, 0);
}

static np_status apply_flags(const np_cloud *cloud, cJSON *body, np_error *err)
{
    const np_cloud_settings *settings = &cloud->settings;
    np_tree_put_text(body, "location", settings->region);
    np_tree_put_text(body, "zones/0", settings->zone);
    np_tree_put_text(body, "sku/name", settings->instance_type);
    put_resource(cloud, body, "properties/proximityPlacementGroup/id", "proximityPlacementGroups",
                 settings->placement_group);
    put_resource(cloud, body, PROFILE "capacityReservation/capacityReservationGroup/id",
                 "capacityReservationGroups", settings->capacity_reservation);
    if (settings->image != NULL)
        put_image(cloud, body, settings->image);
    if (settings->instance_subnet != NULL) {
        np_tree_put_text(body, FIRST_NIC "properties/ipConfigurations/0/properties/subnet/id",
                         settings->instance_subnet);
        np_tree_default(body, FIRST_NIC "name", cJSON_CreateString("nic"));
        np_tree_default(body, FIRST_NIC "properties/primary", cJSON_CreateTrue());
        np_tree_default(body, FIRST_NIC "properties/ipConfigurations/0/name",
                        cJSON_CreateString("address"));
        /* Smaller sizes refuse it. */
        if (has_infiniband(body))
            np_tree_default(body, FIRST_NIC "properties/enableAcceleratedNetworking",
                            cJSON_CreateTrue());
    }
    if (settings->host_address == NP_PUBLIC_ADDRESS && np_tree_at(body, FIRST_NIC "name") != NULL)
        np_tree_default(
            body,
            FIRST_NIC "properties/ipConfigurations/0/properties/publicIPAddressConfiguration/name",
            cJSON_CreateString("public"));
    g_autoptr(GBytes) user_data = NULL;
    NP_TRY(np_cloud_user_data(cloud, &user_data, err));
    if (user_data != NULL) {
        g_autofree char *encoded =
            g_base64_encode(g_bytes_get_data(user_data, NULL), g_bytes_get_size(user_data));
        np_tree_put_text(body, PROFILE "osProfile/customData", encoded);
    }
    return NP_OK;
}

static np_status build_model(const np_cloud *cloud, const np_launch_order *order, cJSON *body,
                             np_error *err)
{
    static const char *const needed[][2] = {
        {"location", "--region"},
        {"sku/name", "--instance-type"},
        {PROFILE "storageProfile", "--image"},
        {PROFILE "networkProfile", "--instance-subnet"},
    };
    NP_TRY(apply_flags(cloud, body, err));
    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
        if (np_tree_at(body, needed[i][0]) == NULL)
            return np_error_set(err, NP_EINVAL, "azure needs %s, or %s in --launch-spec",
                                needed[i][1], needed[i][0]);
    if (np_tree_is(body, "properties/orchestrationMode", "Flexible"))
        return np_error_set(err, NP_EINVAL, "the scale set's orchestrationMode must be Uniform");
    np_tree_put_text(body, "properties/orchestrationMode", "Uniform");
    /* Or Azure would launch extras, and choose by itself which to discard. */
    np_tree_put(body, "properties/overprovision", cJSON_CreateFalse());
    /* InfiniBand needs it, and a capacity reservation forbids it. */
    if (has_infiniband(body) && np_tree_at(body, PROFILE "capacityReservation") != NULL &&
        np_tree_at(body, "properties/singlePlacementGroup") == NULL)
        return np_error_set(
            err, NP_EINVAL,
            "InfiniBand needs a single placement group, which a capacity reservation "
            "rules out; leave out --capacity-reservation");
    np_tree_default(body, "properties/singlePlacementGroup",
                    cJSON_CreateBool(np_tree_at(body, PROFILE "capacityReservation") == NULL));
    np_tree_default(body, "properties/upgradePolicy/mode", cJSON_CreateString("Manual"));
    if (np_tree_at(body, PROFILE "osProfile") != NULL)
        np_tree_default(body, PROFILE "osProfile/computerNamePrefix",
                        cJSON_CreateString(order->lease));
    g_autoptr(cJSON) tags = np_candidate_tags(order->lease, order->deadline);
    np_tree_merge(np_tree_default(body, "tags", cJSON_CreateObject()), tags);
    return NP_OK;
}

/* A second PUT would undo the tags that have been set since the first. */
static np_status set_capacity(np_rest *rest, const char *name, cJSON *model, uint32_t capacity,
                              bool *unseen, np_error *err)
{
    g_autoptr(np_http_request) look =
        np_rest_request(rest, "GET", NULL, NP_AZURE_SETS "/%s?" NP_AZURE_VERSION, name);
    g_autoptr(cJSON) set = NULL;
    np_status status = np_rest_call(rest, look, &set, err);
    if (status != NP_OK && status != NP_ENOTFOUND)
        return status;
    /* Shrinking would let Azure pick which members end. */
    double current = np_json_number(np_json_get(set, "sku"), "capacity", 0);
    np_tree_put(model, "sku/capacity", cJSON_CreateNumber(MAX(capacity, current)));
    g_autoptr(cJSON) growth = cJSON_CreateObject();
    np_tree_put(growth, "sku", cJSON_Duplicate(np_json_get(model, "sku"), true));
    g_autoptr(np_http_request) change = np_http_request_json(
        status == NP_OK ? "PATCH" : "PUT", look->url, status == NP_OK ? growth : model);
    status = np_azure_operate(rest, change, err);
    *unseen = status != NP_ENOFIT && !np_cloud_refused(change);
    return status;
}

/* They count in the capacity. */
static np_status release_failed(np_cloud *cloud, const char *lease, np_error *err)
{
    g_autoptr(GPtrArray) listed = NULL;
    NP_TRY(np_cloud_list(cloud, &(np_cloud_query){.lease = lease}, &listed, err));
    g_autoptr(GPtrArray) failed = g_ptr_array_new();
    for (guint i = 0; i < listed->len; i++)
        if (((np_instance *)listed->pdata[i])->state == NP_STOPPED)
            g_ptr_array_add(failed, listed->pdata[i]);
    return np_cloud_release(cloud, failed, err);
}

/* Resource Manager has the compute service check a template's scale set, and its quota. */
static np_status validate(np_rest *rest, const np_launch_order *order, const cJSON *model,
                          np_error *err)
{
    g_autoptr(cJSON) body = cJSON_CreateObject();
    np_tree_put_text(body, "properties/mode", "Incremental");
    np_tree_put_text(
        body, "properties/template/$schema",
        "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#");
    np_tree_put_text(body, "properties/template/contentVersion", "1.0.0.0");
    cJSON *set = np_tree_put(body, "properties/template/resources/0", cJSON_Duplicate(model, true));
    np_tree_put_text(set, "type", "Microsoft.Compute/virtualMachineScaleSets");
    np_tree_put_text(set, "apiVersion", NP_AZURE_DATE);
    np_tree_put_text(set, "name", order->lease);
    np_tree_put(set, "sku/capacity", cJSON_CreateNumber(order->least));
    g_autoptr(np_http_request) request = np_rest_request(
        rest, "POST", body,
        "/providers/Microsoft.Resources/deployments/%s/validate?api-version=2021-04-01",
        order->lease);
    np_status status = np_azure_operate(rest, request, err);
    if (request->status != 403)
        return status;
    np_progress_note(rest->cloud.progress, "azure has not checked the launch: %s", err->message);
    return NP_OK;
}

/* Azure knows no least count, so where there is no room this asks again for half the spares. */
np_status np_azure_launch(np_cloud *cloud, const np_launch_order *order, np_launched *out,
                          np_error *err)
{
    g_autoptr(cJSON) model = NULL;
    NP_TRY(np_cloud_launch_spec(cloud, &model, err));
    NP_TRY(build_model(cloud, order, model, err));
    if (order->dry_run)
        return validate((np_rest *)cloud, order, model, err);
    for (uint32_t count = order->most;; count = order->least + (count - order->least) / 2) {
        np_error refusal = {0};
        np_status status = set_capacity((np_rest *)cloud, order->lease, model,
                                        order->before + count, &out->unseen, &refusal);
        if (status == NP_OK) {
            out->count = count;
            return NP_OK;
        }
        NP_TRY(np_cloud_count_launched(cloud, order, &out->count, err));
        if (out->count >= order->least) {
            np_progress_note(cloud->progress, "%s", refusal.message);
            return NP_OK;
        }
        if (status != NP_ENOFIT || count == order->least)
            return np_error_pass(&refusal, err);
        NP_TRY(release_failed(cloud, order->lease, err));
    }
}
