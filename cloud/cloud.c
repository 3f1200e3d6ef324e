#include "cloud/cloud.h"

#include <string.h>

extern const np_provider np_provider_aws, np_provider_gcp, np_provider_azure, np_provider_exec;

/* In the order of --provider's words. */
static const np_provider *const providers[] = {&np_provider_aws, &np_provider_gcp,
                                               &np_provider_azure, &np_provider_exec};

const np_option_group np_cloud_options = {
    "Cloud",
    (const np_option[]){
        {"provider", NP_OPTION_CHOICE, "aws|gcp|azure|exec", NULL, "the cloud",
         NP_INTO(np_cloud_settings, provider)},
        {"provider-command", NP_OPTION_TEXT, "PROGRAM", NULL,
         "exec: what creates, lists and deletes instances", .local = true,
         NP_INTO(np_cloud_settings, provider_command)},
        {"region", NP_OPTION_TEXT, "NAME", NULL, "aws: the region; azure: the location",
         NP_INTO(np_cloud_settings, region)},
        {"zone", NP_OPTION_TEXT, "NAME", NULL, "the zone; gcp needs one",
         NP_INTO(np_cloud_settings, zone)},
        {"profile", NP_OPTION_TEXT, "NAME", NULL, "aws: the profile",
         NP_INTO(np_cloud_settings, profile)},
        {"project", NP_OPTION_TEXT, "ID", NULL, "gcp: the project",
         NP_INTO(np_cloud_settings, project)},
        {"subscription", NP_OPTION_TEXT, "ID", NULL, "azure: the subscription",
         NP_INTO(np_cloud_settings, subscription)},
        {"resource-group", NP_OPTION_TEXT, "NAME", NULL, "azure: the resource group",
         NP_INTO(np_cloud_settings, resource_group)},
        {"host-address", NP_OPTION_CHOICE, "private|public", "private",
         "which of an instance's addresses names it", NP_INTO(np_cloud_settings, host_address)},
        {"endpoint", NP_OPTION_TEXT, "URL", NULL, "another address of the cloud's API",
         .local = true, NP_INTO(np_cloud_settings, endpoint)},
        {"endpoint-ca", NP_OPTION_TEXT, "FILE", NULL,
         "the authorities to verify it with, in place of the system's", .local = true,
         NP_INTO(np_cloud_settings, endpoint_ca)},
        {"token-command", NP_OPTION_TEXT, "COMMAND", NULL,
         "gcp, azure: what prints an access token, in place of the usual credentials",
         .local = true, NP_INTO(np_cloud_settings, token_command)},
        {0},
    },
};

const np_option_group np_instance_options = {
    "Instances",
    (const np_option[]){
        {"instance-type", NP_OPTION_TEXT, "NAME", NULL, "the instance type, machine type or size",
         NP_INTO(np_cloud_settings, instance_type)},
        {"image", NP_OPTION_TEXT, "ID", NULL, "the image to boot",
         NP_INTO(np_cloud_settings, image)},
        {"template", NP_OPTION_TEXT, "NAME", NULL,
         "aws: a launch template, as NAME or ID, with :VERSION if wanted; gcp: an instance "
         "template",
         NP_INTO(np_cloud_settings, template)},
        {"instance-subnet", NP_OPTION_TEXT, "ID", NULL, "the subnet to launch in",
         NP_INTO(np_cloud_settings, instance_subnet)},
        {"security-group", NP_OPTION_LIST, "ID", NULL, "aws: a security group",
         NP_INTO(np_cloud_settings, security_group)},
        {"key-name", NP_OPTION_TEXT, "NAME", NULL, "aws: the key pair",
         NP_INTO(np_cloud_settings, key_name)},
        {"placement-group", NP_OPTION_TEXT, "NAME", NULL,
         "a placement group, placement policy or proximity placement group",
         NP_INTO(np_cloud_settings, placement_group)},
        {"capacity-reservation", NP_OPTION_TEXT, "ID", NULL, "the reservation to draw on",
         NP_INTO(np_cloud_settings, capacity_reservation)},
        {"capacity-block", NP_OPTION_FLAG, NULL, NULL, "aws: that reservation is a Capacity Block",
         NP_INTO(np_cloud_settings, capacity_block)},
        {"user-data", NP_OPTION_TEXT, "FILE", NULL, "the user data or startup script",
         .local = true, NP_INTO(np_cloud_settings, user_data)},
        {"launch-spec", NP_OPTION_TEXT, "FILE", NULL,
         "any other launch settings, as JSON in the cloud's own shape", .local = true,
         NP_INTO(np_cloud_settings, launch_spec)},
        {"no-timer", NP_OPTION_FLAG, NULL, NULL,
         "aws, gcp: add no script that ends a candidate at its deadline",
         NP_INTO(np_cloud_settings, no_timer)},
        {0},
    },
};

/* Ignoring one could launch, at full price, what was meant for a reservation. */
static np_status refuse_unread(const np_provider *provider, const np_options *options,
                               const np_option_group *group, np_error *err)
{
    for (const np_option *option = group->options; option->name != NULL; option++) {
        g_autofree char *word = g_strconcat(" ", option->name, " ", NULL);
        if (np_options_given(options, option->name) && strcmp(option->name, "provider") != 0 &&
            strstr(provider->reads, word) == NULL)
            return np_error_set(err, NP_EINVAL, "the provider %s takes no --%s", provider->name,
                                option->name);
    }
    return NP_OK;
}

np_status np_cloud_set(np_cloud *cloud, const char *option, const char *value, np_error *err)
{
    NP_TRY(np_options_set(cloud->options, option, value, err));
    np_options_bind(cloud->options, &np_cloud_options, &cloud->settings);
    np_options_bind(cloud->options, &np_instance_options, &cloud->settings);
    return NP_OK;
}

np_status np_cloud_open(const np_options *options, np_progress *progress, np_cloud **out,
                        np_error *err)
{
    int choice = np_options_choice(options, "provider");
    if (choice < 0 && !np_options_given(options, "provider-command"))
        return np_error_set(err, NP_EINVAL, "say which cloud with --provider aws|gcp|azure|exec");
    const np_provider *provider = choice < 0 ? &np_provider_exec : providers[choice];
    NP_TRY(refuse_unread(provider, options, &np_cloud_options, err));
    NP_TRY(refuse_unread(provider, options, &np_instance_options, err));
    g_autoptr(np_cloud) cloud = g_malloc0(provider->size);
    *cloud = (np_cloud){provider, np_options_copy(options), progress};
    NP_TRY(np_cloud_set(cloud, "provider", provider->name, err));
    NP_TRY(provider->open(cloud, err));
    *out = g_steal_pointer(&cloud);
    return NP_OK;
}

void np_cloud_close(np_cloud *cloud)
{
    if (cloud == NULL)
        return;
    cloud->provider->close(cloud);
    np_options_free(cloud->options);
    g_free(cloud->scope);
    g_free(cloud);
}

np_status np_cloud_find_credentials(const np_options *options, char **source, np_error *err)
{
    g_autoptr(np_cloud) cloud = NULL;
    const char *found = NULL;
    NP_TRY(np_cloud_open(options, NULL, &cloud, err));
    NP_TRY(cloud->provider->credentials(cloud, &found, err));
    *source = g_strdup(found);
    return NP_OK;
}

bool np_cloud_has_tags(const np_cloud *cloud)
{
    return cloud->provider->keep != NULL;
}

np_status np_cloud_launch(np_cloud *cloud, const np_launch_order *order, np_launched *out,
                          np_error *err)
{
    *out = (np_launched){0};
    return cloud->provider->launch(cloud, order, out, err);
}

np_status np_cloud_list(np_cloud *cloud, const np_cloud_query *query, GPtrArray **out,
                        np_error *err)
{
    g_autoptr(GPtrArray) listed = np_instances_new();
    NP_TRY(cloud->provider->list(cloud, query, listed, err));
    /* Pages can overlap, and a filter that the cloud ignored must not hand us others' machines. */
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < listed->len;) {
        np_instance *instance = listed->pdata[i];
        bool ours = instance->lease != NULL &&
                    (query->lease == NULL || strcmp(instance->lease, query->lease) == 0);
        if ((ours || query->tags != NULL) && !g_hash_table_contains(seen, instance->id))
            i += g_hash_table_add(seen, instance->id);
        else
            g_ptr_array_remove_index(listed, i);
    }
    *out = g_steal_pointer(&listed);
    return NP_OK;
}

np_status np_cloud_count_launched(np_cloud *cloud, const np_launch_order *order, uint32_t *out,
                                  np_error *err)
{
    g_autoptr(GPtrArray) listed = NULL;
    NP_TRY(np_cloud_list(cloud, &(np_cloud_query){.lease = order->lease}, &listed, err));
    uint32_t sound = 0;
    for (guint i = 0; i < listed->len; i++)
        sound += ((np_instance *)listed->pdata[i])->state <= NP_RUNNING;
    *out = sound - MIN(sound, order->before);
    return NP_OK;
}

np_status np_cloud_release(np_cloud *cloud, const GPtrArray *instances, np_error *err)
{
    return instances->len == 0 ? NP_OK : cloud->provider->release(cloud, instances, err);
}

np_status np_cloud_keep(np_cloud *cloud, const GPtrArray *instances, np_keep keep, np_error *err)
{
    if (instances->len == 0 || !np_cloud_has_tags(cloud))
        return NP_OK;
    return cloud->provider->keep(cloud, instances, keep, err);
}

np_status np_cloud_extend(np_cloud *cloud, const GPtrArray *instances, int64_t deadline,
                          np_error *err)
{
    if (instances->len == 0 || !np_cloud_has_tags(cloud))
        return NP_OK;
    return cloud->provider->extend(cloud, instances, deadline, err);
}
