/* Amazon EC2: the connection, tagging and releasing. */
#include "cloud/providers/aws.h"

#include "base/units.h"
#include "cloud/credentials.h"
#include "cloud/settings.h"
#include "cloud/tree.h"

enum { IDS_A_CALL = 500, FEW_ATTEMPTS = 4 };
/* EC2 takes five changes a second once a burst is spent. A wave is through in 20 s then, long
 * before any of its calls runs out of retries. */
enum { CALLS_A_WAVE = 100 };

static np_status aws_credentials(np_cloud *cloud, const char **source, np_error *err)
{
    np_aws *aws = (np_aws *)cloud;
    int64_t now = np_date_now();
    if (aws->key.id == NULL || now >= aws->renew_at) {
        np_aws_key_clear(&aws->key);
        aws->renew_at = 0;
        NP_TRY(np_aws_find_key(&aws->settings, &aws->key, err));
        int64_t expires = aws->key.expires;
        aws->renew_at =
            expires == 0 ? INT64_MAX : MAX(expires - NP_RENEW_BEFORE_S, (now + expires) / 2);
    }
    *source = aws->key.source;
    return NP_OK;
}

static np_status sign(void *self, np_http_request *request, np_error *err)
{
    np_aws *aws = self;
    const char *source = NULL;
    NP_TRY(aws_credentials(&aws->cloud, &source, err));
    np_aws_sign(request, &aws->key, aws->settings.region, "ec2", np_date_now());
    return NP_OK;
}

static bool retries(void *self, const np_http_request *request)
{
    np_aws *aws = self;
    aws->expiries = np_http_succeeded(request) ? 0 : aws->expiries;
    if (np_aws_refused_with(request, "^(RequestExpired|ExpiredToken)")) {
        /* Others in flight were signed with the same key, and count once. */
        const char *session = np_pairs_get(&request->headers, "X-Amz-Security-Token");
        if (aws->renew_at != 0 && g_strcmp0(session, aws->key.session) == 0) {
            aws->renew_at = 0;
            aws->expiries++;
        }
        return aws->expiries < FEW_ATTEMPTS;
    }
    /* What one call has just listed, another may not know yet. */
    if (np_aws_refused_with(request, "^Invalid(InstanceID|Volume|NetworkInterfaceID)\\.NotFound$"))
        return request->attempts < FEW_ATTEMPTS;
    return np_aws_refused_with(request, "^(RequestLimitExceeded|Throttling)") ||
           (np_http_transient(request) && !np_aws_refused_with(request, NP_AWS_NO_ROOM) &&
            (request->user == NULL || request->attempts < GPOINTER_TO_UINT(request->user)));
}

static np_status aws_open(np_cloud *cloud, np_error *err)
{
    np_aws *aws = (np_aws *)cloud;
    np_aws_settings *settings = &aws->settings;
    NP_TRY(np_aws_settings_read(settings, cloud->settings.profile, err));
    /* A lease then remembers which account it is in. */
    if (np_aws_environment_profile() && !np_environment("AWS_ACCESS_KEY_ID") &&
        !np_environment("AWS_WEB_IDENTITY_TOKEN_FILE"))
        NP_TRY(np_cloud_set(cloud, "profile", settings->profile, err));
    NP_TRY(np_cloud_settle(cloud, "region",
                           np_environment("AWS_REGION")
                               ?: np_aws_setting(settings, "AWS_DEFAULT_REGION", "region"),
                           "AWS_REGION", err));
    settings->region = cloud->settings.region;
    g_autofree char *usual = np_aws_endpoint(settings, "ec2");
    NP_TRY(np_cloud_endpoint(cloud, usual, &aws->endpoint, err));
    np_http_settings http =
        np_cloud_http_settings(cloud, np_aws_setting(settings, "AWS_CA_BUNDLE", "ca_bundle"));
    settings->ca_file = http.ca_file;
    http.prepare = sign;
    http.retries = retries;
    http.self = aws;
    aws->http = np_http_new(&http);
    const char *profile = cloud->settings.profile;
    cloud->scope = g_strjoin(" ", settings->region, aws->endpoint, profile, NULL);
    return NP_OK;
}

static void aws_close(np_cloud *cloud)
{
    np_aws *aws = (np_aws *)cloud;
    np_http_free(aws->http);
    np_aws_key_clear(&aws->key);
    np_aws_settings_clear(&aws->settings);
    g_free(aws->endpoint);
}

np_http_request *np_ec2_request(const np_aws *aws, const char *action, const cJSON *parameters)
{
    return np_aws_request(aws->endpoint, "2016-11-15", action, parameters);
}

np_status np_ec2_call(np_aws *aws, np_http_request *request, cJSON **out, np_error *err)
{
    NP_TRY(np_http_send(aws->http, request, err));
    return np_aws_reply(request, out, err);
}

/* Fails as the first that was refused with any code but those `harmless`. */
static np_status send_all(np_aws *aws, GPtrArray *requests, const char *harmless, np_error *err)
{
    np_error first = {0};
    for (guint start = 0; start < requests->len; start += CALLS_A_WAVE) {
        g_autoptr(GPtrArray) wave = g_ptr_array_new();
        for (guint i = start; i < MIN(start + CALLS_A_WAVE, requests->len); i++)
            g_ptr_array_add(wave, requests->pdata[i]);
        np_error_keep_first(&first, np_http_send_all(aws->http, wave, err), err);
    }
    NP_TRY(np_error_pass(&first, err));
    for (guint i = 0; i < requests->len; i++) {
        g_autoptr(cJSON) reply = NULL;
        if (harmless == NULL || !np_aws_refused_with(requests->pdata[i], harmless))
            NP_TRY(np_aws_reply(requests->pdata[i], &reply, err));
    }
    return NP_OK;
}

/* Adds as many requests as it takes to carry `ids`, `most` at a time, in the list `list`. */
static void add_batches(const np_aws *aws, const char *action, const cJSON *common,
                        const char *list, const GPtrArray *ids, guint most, GPtrArray *requests)
{
    for (guint first = 0; first < ids->len; first += most) {
        g_autoptr(cJSON) parameters = cJSON_CreateObject();
        np_tree_merge(parameters, common);
        np_tree_put(parameters, list,
                    cJSON_CreateStringArray((const char *const *)ids->pdata + first,
                                            (int)MIN(most, ids->len - first)));
        g_ptr_array_add(requests, np_ec2_request(aws, action, parameters));
    }
}

/* One bad ID fails a whole call, so a failed batch is repeated an ID at a time. */
static np_status call_for_each(np_aws *aws, const char *action, const cJSON *common,
                               const char *list, const GPtrArray *ids, np_error *err)
{
    g_autoptr(GPtrArray) batches = np_http_batch_new();
    add_batches(aws, action, common, list, ids, IDS_A_CALL, batches);
    if (send_all(aws, batches, NULL, err) == NP_OK)
        return NP_OK;
    if (((np_http_request *)batches->pdata[0])->status == 0)
        return err->status;
    g_autoptr(GPtrArray) singles = np_http_batch_new();
    add_batches(aws, action, common, list, ids, 1, singles);
    return send_all(aws, singles, "\\.NotFound$", err);
}

/* With `parts`, their volumes and NICs too, so that `gc` can tell a kept instance's from a
 * candidate's once they are detached. */
static np_status set_tags(np_aws *aws, const GPtrArray *instances, const cJSON *tags, bool parts,
                          np_error *err)
{
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    for (guint i = 0; i < instances->len; i++) {
        const np_instance *instance = instances->pdata[i];
        g_ptr_array_add(ids, instance->id);
        const cJSON *part = NULL;
        cJSON_ArrayForEach (part, (parts ? instance->detail : NULL))
            g_ptr_array_add(ids, part->valuestring);
    }
    g_autoptr(cJSON) common = cJSON_CreateObject();
    np_tree_set_entries(cJSON_AddArrayToObject(common, "Tags"), "Key", "Value", tags);
    return call_for_each(aws, "CreateTags", common, "Resources", ids, err);
}

/* The timer needs a shutdown to terminate; on a kept instance that would be a trap. Spot instances
 * and those without an EBS root cannot stop. */
static np_status make_shutdown_stop(np_aws *aws, const GPtrArray *instances, np_error *err)
{
    g_autoptr(GPtrArray) requests = np_http_batch_new();
    for (guint i = 0; i < instances->len; i++) {
        g_autoptr(cJSON) parameters = cJSON_CreateObject();
        np_json_add_text(parameters, "InstanceId", ((np_instance *)instances->pdata[i])->id);
        np_tree_put_text(parameters, "InstanceInitiatedShutdownBehavior/Value", "stop");
        g_ptr_array_add(requests, np_ec2_request(aws, "ModifyInstanceAttribute", parameters));
    }
    return send_all(aws, requests, "^Unsupported|\\.NotFound$|^IncorrectInstanceState$", err);
}

static np_status aws_keep(np_cloud *cloud, const GPtrArray *instances, np_keep keep, np_error *err)
{
    np_aws *aws = (np_aws *)cloud;
    g_autoptr(cJSON) tags = np_keep_tag(keep);
    NP_TRY(set_tags(aws, instances, tags, true, err));
    return keep == NP_CHOSEN && !cloud->settings.no_timer ? make_shutdown_stop(aws, instances, err)
                                                          : NP_OK;
}

static np_status aws_extend(np_cloud *cloud, const GPtrArray *instances, int64_t deadline,
                            np_error *err)
{
    g_autoptr(cJSON) tags = np_deadline_tag(deadline);
    return set_tags((np_aws *)cloud, instances, tags, false, err);
}

static np_status aws_release(np_cloud *cloud, const GPtrArray *instances, np_error *err)
{
    np_aws *aws = (np_aws *)cloud;
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    g_autoptr(GPtrArray) leftovers = np_http_batch_new();
    for (guint i = 0; i < instances->len; i++) {
        const np_instance *instance = instances->pdata[i];
        if (instance->kind == NP_CLOUD_INSTANCE) {
            g_ptr_array_add(ids, instance->id);
            continue;
        }
        bool disk = instance->kind == NP_CLOUD_DISK;
        g_autoptr(cJSON) parameters = cJSON_CreateObject();
        np_json_add_text(parameters, disk ? "VolumeId" : "NetworkInterfaceId", instance->id);
        g_ptr_array_add(
            leftovers,
            np_ec2_request(aws, disk ? "DeleteVolume" : "DeleteNetworkInterface", parameters));
    }
    np_error first = {0};
    np_error_keep_first(
        &first, call_for_each(aws, "TerminateInstances", NULL, "InstanceIds", ids, err), err);
    np_error_keep_first(&first, send_all(aws, leftovers, "\\.NotFound$", err), err);
    return np_error_pass(&first, err);
}

const np_provider np_provider_aws = {
    .name = "aws",
    .size = sizeof(np_aws),
    .reads = " region zone profile host-address endpoint endpoint-ca instance-type image template "
             "instance-subnet security-group key-name placement-group capacity-reservation "
             "capacity-block "
             "user-data launch-spec no-timer ",
    .open = aws_open,
    .close = aws_close,
    .credentials = aws_credentials,
    .launch = np_aws_launch,
    .list = np_aws_list,
    .release = aws_release,
    .keep = aws_keep,
    .extend = aws_extend,
};
