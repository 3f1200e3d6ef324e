/* Amazon EC2: RunInstances. The same order always gives the same request, as its token demands. */
#include "cloud/providers/aws.h"
#include "cloud/timer.h"
#include "cloud/tree.h"
#include <string.h>

enum { MAX_USER_DATA_BYTES = 16 << 10, USUAL_LAUNCH_BURST = 1000 };
#define BOUNDARY "netplace-user-data-boundary"
#define TARGET "CapacityReservationSpecification/CapacityReservationTarget/CapacityReservation"

static const char read_tag[] =
    "  session=$(curl -fs -m 5 --noproxy '*' -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "
    "http://169.254.169.254/latest/api/token) &&\n"
    "    curl -fs -m 5 --noproxy '*' -H \"X-aws-ec2-metadata-token: $session\" "
    "\"http://169.254.169.254/latest/meta-data/tags/instance/$1\"\n";

static void apply_flags(const np_cloud_settings *settings, cJSON *body)
{
    np_tree_put_text(body, "InstanceType", settings->instance_type);
    np_tree_put_text(body, "ImageId", settings->image);
    np_tree_put_text(body, "SubnetId", settings->instance_subnet);
    np_tree_put_text(body, "KeyName", settings->key_name);
    np_tree_put_text(body, "Placement/AvailabilityZone", settings->zone);
    const char *group = settings->placement_group;
    bool group_id = g_regex_match_simple("^pg-[0-9a-f]{17}$", group ?: "", 0, 0);
    np_tree_put_text(body, group_id ? "Placement/GroupId" : "Placement/GroupName", group);
    const char *reservation = settings->capacity_reservation;
    np_tree_put_text(
        body, g_str_has_prefix(reservation ?: "", "arn:") ? TARGET "ResourceGroupArn" : TARGET "Id",
        reservation);
    const char *const *groups = settings->security_group;
    if (*groups != NULL)
        np_tree_put(body, "SecurityGroupIds",
                    cJSON_CreateStringArray(groups, (int)g_strv_length((char **)groups)));
    if (settings->capacity_block)
        np_tree_put_text(body, "InstanceMarketOptions/MarketType", "capacity-block");
    const char *template = settings->template;
    if (template != NULL && *template != '\0') {
        g_auto(GStrv) parts = g_strsplit(template, ":", 2);
        cJSON *named = np_tree_put(body, "LaunchTemplate", cJSON_CreateObject());
        bool by_id = g_str_has_prefix(template, "lt-");
        np_json_add_text(named, by_id ? "LaunchTemplateId" : "LaunchTemplateName", parts[0]);
        np_json_add_text(named, "Version", parts[1]);
    }
}

/* A part of a template, under the names that a request has for the same things. */
static cJSON *as_request(const cJSON *described)
{
    static const char *const lists[][2] = {
        {"groupSet", "Groups"},
        {"ipv4PrefixSet", "Ipv4Prefixes"},
        {"ipv6AddressesSet", "Ipv6Addresses"},
        {"ipv6PrefixSet", "Ipv6Prefixes"},
        {"privateIpAddressesSet", "PrivateIpAddresses"},
    };
    if (described->child == NULL)
        return cJSON_Duplicate(described, false);
    /* The groups are the one list whose elements are not called "item". */
    bool list = cJSON_IsArray(described) || g_strcmp0(described->string, "groupSet") == 0;
    cJSON *request = list ? cJSON_CreateArray() : cJSON_CreateObject();
    for (const cJSON *member = described->child; member != NULL; member = member->next) {
        g_autofree char *capitalised = g_strdup(member->string);
        capitalised[0] = g_ascii_toupper(capitalised[0]);
        const char *name = capitalised;
        for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
            name = strcmp(member->string, lists[i][0]) == 0 ? lists[i][1] : name;
        if (g_strcmp0(cJSON_GetStringValue(member), "") != 0)
            cJSON_AddItemToObject(request, name, as_request(member));
    }
    return request;
}

/* With network interfaces, as for EFA, EC2 wants the subnet and the groups inside each. */
static void move_into_interfaces(cJSON *body, const cJSON *template)
{
    bool restated = np_tree_at(body, "NetworkInterfaces/0") == NULL &&
                    np_tree_at(template, "networkInterfaceSet/0") != NULL &&
                    (np_json_get(body, "SubnetId") || np_json_get(body, "SecurityGroupIds"));
    if (restated)
        np_tree_put(body, "NetworkInterfaces",
                    as_request(np_json_get(template, "networkInterfaceSet")));
    static const char *const moved[][2] = {{"SubnetId", "SubnetId"},
                                           {"SecurityGroupIds", "Groups"}};
    for (size_t i = 0; np_tree_at(body, "NetworkInterfaces/0") && i < G_N_ELEMENTS(moved); i++) {
        g_autoptr(cJSON) value = cJSON_DetachItemFromObjectCaseSensitive(body, moved[i][0]);
        cJSON *interface = NULL;
        cJSON_ArrayForEach (interface, np_tree_at(body, "NetworkInterfaces"))
            if (value != NULL && cJSON_IsObject(interface))
                (restated ? np_tree_put : np_tree_default)(interface, moved[i][1],
                                                           cJSON_Duplicate(value, true));
    }
}

/* Leaves `out` NULL where there is no template. */
static np_status fetch_template(np_aws *aws, const cJSON *body, cJSON **out, np_error *err)
{
    const cJSON *named = np_json_get(body, "LaunchTemplate");
    if (named == NULL)
        return NP_OK;
    g_autoptr(cJSON) parameters = cJSON_CreateObject();
    np_tree_merge(parameters, named);
    cJSON *version = cJSON_DetachItemFromObjectCaseSensitive(parameters, "Version");
    np_tree_put(parameters, "Versions/0", version ?: cJSON_CreateString("$Default"));
    g_autoptr(np_http_request) request =
        np_ec2_request(aws, "DescribeLaunchTemplateVersions", parameters);
    g_autoptr(cJSON) reply = NULL;
    NP_TRY(np_ec2_call(aws, request, &reply, err));
    *out =
        cJSON_Duplicate(np_tree_at(reply, "launchTemplateVersionSet/0/launchTemplateData"), true);
    return *out != NULL ? NP_OK
                        : np_error_set(err, NP_EINVAL, "the launch template has no such version");
}

static cJSON *find_specification(const cJSON *specifications, const char *key, const char *type)
{
    cJSON *specification = NULL;
    cJSON_ArrayForEach (specification, specifications)
        if (np_tree_is(specification, key, type))
            break;
    return specification;
}

/* What the request states may replace the template's, so the template's tags are restated. */
static void add_tags(cJSON *body, const cJSON *template, const np_launch_order *order)
{
    static const char *const types[] = {"instance", "volume", "network-interface"};
    g_autoptr(cJSON) ours = np_candidate_tags(order->lease, order->deadline);
    cJSON *all = np_tree_default(body, "TagSpecifications", cJSON_CreateArray());
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        const cJSON *inherited = find_specification(np_json_get(template, "tagSpecificationSet"),
                                                    "resourceType", types[i]);
        cJSON *own =
            find_specification(all, "ResourceType", types[i]) ?: np_json_append_object(all);
        g_autoptr(cJSON) tags = np_tree_entries(np_json_get(inherited, "tagSet"), "key", "value");
        g_autoptr(cJSON) given = np_tree_entries(np_json_get(own, "Tags"), "Key", "Value");
        np_tree_merge(tags, given);
        np_tree_merge(tags, ours);
        np_tree_put_text(own, "ResourceType", types[i]);
        np_tree_set_entries(np_tree_put(own, "Tags", cJSON_CreateArray()), "Key", "Value", tags);
    }
}

static np_status find_user_data(const np_cloud *cloud, const cJSON *body, const cJSON *template,
                                GBytes **out, np_error *err)
{
    NP_TRY(np_cloud_user_data(cloud, out, err));
    if (*out != NULL)
        return NP_OK;
    const char *encoded = np_json_text(body, "UserData") ?: np_json_text(template, "userData") ?: "";
    if (!g_regex_match_simple("^[A-Za-z0-9+/=\\s]*$", encoded, 0, 0))
        return np_error_set(err, NP_EINVAL, "UserData must be base64; or use --user-data");
    size_t length = 0;
    void *data = g_base64_decode(encoded, &length);
    *out = g_bytes_new_take(data, length);
    return NP_OK;
}

/* Appends the user's data as one more MIME part. False if cloud-init would not know it: then it is
 * for another system, which must get it untouched. */
static bool append_part(GString *mime, GBytes *user_data)
{
    size_t length = 0;
    const char *data = g_bytes_get_data(user_data, &length);
    if (length == 0)
        return true;
    g_autofree char *head = g_strndup(data, MIN(length, 64));
    g_string_append(mime, "\n--" BOUNDARY "\n");
    if (g_regex_match_simple("^(content-type|mime-version):", head, G_REGEX_CASELESS | G_REGEX_RAW,
                             0)) {
        g_string_append_len(mime, data, (gssize)length);
        return true;
    }
    bool gzip = g_str_has_prefix(head, "\x1f\x8b");
    g_autofree char *encoded = g_base64_encode((const guchar *)data, length);
    g_string_append_printf(mime, "Content-Type: %s\nContent-Transfer-Encoding: base64\n\n%s\n",
                           gzip ? "application/x-gzip" : "text/plain", encoded);
    return gzip ||
           g_regex_match_simple("^\\s*#(!|cloud-|include|# ?template|part-)", head, G_REGEX_RAW, 0);
}

/* Readers such as EKS's nodeadm look only at the top level, so user data that has parts already
 * gets one more, and is not wrapped. NULL if it has none. */
static GString *with_first_part(GBytes *user_data, const char *part)
{
    size_t length = 0;
    const char *data = g_bytes_get_data(user_data, &length);
    g_autoptr(GRegex) multipart = g_regex_new(
        "\\A(?:.+\\n)*?(?i:content-type:\\s*multipart/[^:]*?boundary)=\"?([^\";\\r\\n]+)"
        "(?s:.*?)\\n(--\\1)\\s",
        G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int first_part = 0;
    if (length == 0 || !g_regex_match_full(multipart, data, (gssize)length, 0, 0, &match, NULL) ||
        !g_match_info_fetch_pos(match, 2, &first_part, NULL))
        return NULL;
    g_autofree char *delimiter = g_match_info_fetch(match, 2);
    g_autofree char *added = g_strconcat(delimiter, "\n", part, "\n", NULL);
    return g_string_insert(g_string_new_len(data, (gssize)length), first_part, added);
}

/* A boothook, so that the timer survives a reboot. NULL, with a note, where it cannot be added. */
static GBytes *with_timer(const np_cloud *cloud, GBytes *user_data, bool has_metadata)
{
    g_autofree char *timer = np_timer_script(read_tag);
    g_autofree char *part = g_strconcat("Content-Type: text/cloud-boothook\n\n", timer, NULL);
    g_autoptr(GString) mime = with_first_part(user_data, part);
    bool known = true;
    if (mime == NULL) {
        mime = g_string_new("Content-Type: multipart/mixed; boundary=\"" BOUNDARY
                            "\"\nMIME-Version: 1.0\n"
                            "\n--" BOUNDARY "\n");
        g_string_append(mime, part);
        known = append_part(mime, user_data);
        g_string_append(mime, "\n--" BOUNDARY "--\n");
    }
    const char *obstacle = !has_metadata                     ? "their metadata service is off"
                           : !known                          ? "the user data is not cloud-init's"
                           : mime->len > MAX_USER_DATA_BYTES ? "the user data leaves no room"
                                                             : NULL;
    if (obstacle == NULL)
        return g_bytes_new(mime->str, mime->len);
    np_progress_note(cloud->progress, "candidates get no timer, since %s", obstacle);
    return NULL;
}

/* Restates the template's metadata options, so that adding one loses none. */
static void show_tags_in_metadata(cJSON *body, const cJSON *template)
{
    const cJSON *option = NULL;
    cJSON *options = np_tree_default(body, "MetadataOptions", cJSON_CreateObject());
    cJSON_ArrayForEach (option, np_json_get(template, "metadataOptions")) {
        g_autofree char *name = g_strdup(option->string);
        name[0] = g_ascii_toupper(name[0]);
        if (strcmp(name, "State") != 0 && np_json_get(options, name) == NULL)
            np_json_add_text(options, name, cJSON_GetStringValue(option));
    }
    np_tree_put_text(options, "InstanceMetadataTags", "enabled");
}

static np_status add_user_data(const np_cloud *cloud, cJSON *body, const cJSON *template,
                               bool *timed, np_error *err)
{
    g_autoptr(GBytes) user_data = NULL;
    NP_TRY(find_user_data(cloud, body, template, &user_data, err));
    const char *metadata = np_tree_text(body, "MetadataOptions/HttpEndpoint")
                               ?: np_tree_text(template, "metadataOptions/httpEndpoint");
    g_autoptr(GBytes) extended =
        cloud->settings.no_timer
            ? NULL
            : with_timer(cloud, user_data, g_strcmp0(metadata, "disabled") != 0);
    *timed = extended != NULL;
    if (*timed) {
        show_tags_in_metadata(body, template);
        np_tree_put_text(body, "InstanceInitiatedShutdownBehavior", "terminate");
    }
    size_t length = 0;
    const guchar *data = g_bytes_get_data(extended ?: user_data, &length);
    if (length > MAX_USER_DATA_BYTES)
        return np_error_set(err, NP_ETOOBIG, "EC2 takes at most 16 KiB of user data");
    g_autofree char *encoded = length > 0 ? g_base64_encode(data, length) : NULL;
    np_tree_put_text(body, "UserData", encoded);
    return NP_OK;
}

/* Refuses what EC2 would launch, and bill, to no purpose. */
static np_status check_request(const np_cloud *cloud, const cJSON *body, const cJSON *template,
                               np_error *err)
{
    const cJSON *protection = np_json_get(body, "DisableApiTermination");
    if (protection != NULL ? cJSON_IsTrue(protection)
                           : np_tree_is(template, "disableApiTermination", "true"))
        return np_error_set(err, NP_EINVAL,
                            "termination protection would keep the spares from being released");
    const char *spot =
        np_tree_text(body, "InstanceMarketOptions/SpotOptions/SpotInstanceType")
            ?: np_tree_text(template, "instanceMarketOptions/spotOptions/spotInstanceType");
    if (g_strcmp0(spot, "persistent") == 0)
        return np_error_set(err, NP_EINVAL,
                            "a persistent Spot request would launch each released instance again; "
                            "set SpotInstanceType to one-time");
    const cJSON *interfaces =
        np_json_get(body, "NetworkInterfaces") ?: np_json_get(template, "networkInterfaceSet");
    if (cloud->settings.host_address == NP_PUBLIC_ADDRESS && cJSON_GetArraySize(interfaces) > 1)
        return np_error_set(err, NP_EINVAL,
                            "EC2 gives no public address to an instance with several interfaces; "
                            "run netplace inside the VPC, or reach it through a jump host");
    return NP_OK;
}

/* EC2 gives an instance EFA only where the launch asks for it, interface by interface. */
static void note_missing_efa(const np_cloud *cloud, const cJSON *body, const cJSON *template)
{
    const char *type = np_json_text(body, "InstanceType") ?: np_json_text(template, "instanceType");
    const cJSON *interfaces =
        np_json_get(body, "NetworkInterfaces") ?: np_json_get(template, "networkInterfaceSet");
    const cJSON *interface = NULL;
    cJSON_ArrayForEach (interface, interfaces)
        if (g_str_has_prefix(np_json_text(interface, "InterfaceType")
                                 ?: np_json_text(interface, "interfaceType") ?: "", "efa"))
            return;
    if (g_regex_match_simple("^(p[4-9]|trn)[^.]*\\.\\d\\dxlarge$", type ?: "", 0, 0))
        np_progress_note(cloud->progress,
                         "this launch gives %s no EFA interface, so jobs will run over TCP; list "
                         "them in --launch-spec, as examples/cloud/aws-p5.json does",
                         type);
}

static np_status build_request(np_aws *aws, const np_launch_order *order, cJSON *body, bool *timed,
                               np_error *err)
{
    apply_flags(&aws->cloud.settings, body);
    if (np_json_get(body, "ImageId") == NULL && np_json_get(body, "LaunchTemplate") == NULL)
        return np_error_set(err, NP_EINVAL, "aws needs --template, or --image and --instance-type");
    g_autoptr(cJSON) template = NULL;
    NP_TRY(fetch_template(aws, body, &template, err));
    move_into_interfaces(body, template);
    NP_TRY(check_request(&aws->cloud, body, template, err));
    note_missing_efa(&aws->cloud, body, template);
    NP_TRY(add_user_data(&aws->cloud, body, template, timed, err));
    add_tags(body, template, order);
    np_tree_put(body, "MinCount", cJSON_CreateNumber(order->least));
    np_tree_put(body, "MaxCount", cJSON_CreateNumber(order->most));
    np_tree_put(body, "DryRun", order->dry_run ? cJSON_CreateTrue() : cJSON_CreateNull());
    np_tree_put_text(body, "ClientToken", order->token);
    return NP_OK;
}

np_status np_aws_launch(np_cloud *cloud, const np_launch_order *order, np_launched *out,
                        np_error *err)
{
    np_aws *aws = (np_aws *)cloud;
    g_autoptr(cJSON) body = NULL;
    NP_TRY(np_cloud_launch_spec(cloud, &body, err));
    NP_TRY(build_request(aws, order, body, &out->timed, err));
    /* In parts, the first would be paid for while the rest wait, and might never come. */
    if (order->most > USUAL_LAUNCH_BURST)
        np_progress_note(cloud->progress,
                         "EC2 throttles a launch of more than %d instances, unless AWS has raised "
                         "the account's RunInstances limit",
                         USUAL_LAUNCH_BURST);
    g_autoptr(np_http_request) request = np_ec2_request(aws, "RunInstances", body);
    g_autoptr(cJSON) reply = NULL;
    np_status status = np_ec2_call(aws, request, &reply, err);
    out->count = (uint32_t)cJSON_GetArraySize(np_json_get(reply, "instancesSet"));
    if (status == NP_OK || np_aws_refused_with(request, "^DryRunOperation$"))
        return NP_OK;
    /* The first try got through, and the template has changed since. */
    if (order->again && np_aws_refused_with(request, "^IdempotentParameterMismatch$")) {
        out->count = order->most;
        return NP_OK;
    }
    if (np_aws_refused_with(request, NP_AWS_NO_ROOM))
        return err->status = NP_ENOFIT;
    out->unseen = !np_cloud_refused(request);
    return status;
}
