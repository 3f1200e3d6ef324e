#include "ops/cloud/lease.h"

#include "base/units.h"
#include "cloud/command.h"
#include "ops/cloud/encrypt.h"
#include <math.h>
#include <string.h>

static const np_option_group *const cloud_groups[] = {&np_cloud_options, &np_instance_options,
                                                      NULL};

static const np_option_group *const place_groups[] = {&np_cloud_options, NULL};

static char *option_name(const cJSON *member)
{
    return g_strdelimit(g_strdup(member->string), "_", '-');
}

/* Only what names something on this machine can be a command. */
static bool may_hold_secret(const np_option *option, const char *value)
{
    return option->local && !g_file_test(value, G_FILE_TEST_IS_REGULAR) &&
           np_command_may_hold_secret(value);
}

/* An encrypted command is an object, which also says what may be shown of it. */
static np_status encrypt_command(const np_lease *lease, cJSON *settings, cJSON *member,
                                 np_error *err)
{
    g_autofree char *purpose = g_strjoin(" ", lease->id, member->string, NULL);
    g_autofree char *key = g_strdup(member->string);
    g_autofree char *shown = np_command_shown(member->valuestring);
    g_autofree char *encrypted = NULL;
    NP_TRY(np_encrypt(member->valuestring, purpose, &encrypted, err));
    cJSON *object = cJSON_CreateObject();
    np_json_add_text(object, "shown", shown);
    np_json_add_text(object, "sealed", encrypted);
    cJSON_ReplaceItemInObjectCaseSensitive(settings, key, object);
    return NP_OK;
}

static np_status make_storable(const np_lease *lease, cJSON *settings, const np_options *options,
                               np_error *err)
{
    for (cJSON *member = settings->child, *next; member != NULL; member = next) {
        next = member->next;
        g_autofree char *name = option_name(member);
        const np_option *option = np_options_find(options, name);
        if (!cJSON_IsString(member))
            continue;
        if (may_hold_secret(option, member->valuestring)) {
            NP_TRY(encrypt_command(lease, settings, member, err));
        } else if (strstr(option->value_name, "FILE") &&
                   g_file_test(member->valuestring, G_FILE_TEST_IS_REGULAR)) {
            /* A resumed run may start in another folder. */
            g_autofree char *path = g_canonicalize_filename(member->valuestring, NULL);
            cJSON_SetValuestring(member, path);
        }
    }
    return NP_OK;
}

static char *new_lease_id(void)
{
    g_autofree char *random = g_uuid_string_random();
    return g_strconcat("np-", strrchr(random, '-') + 1, NULL);
}

np_status np_lease_begin(const np_cloud *cloud, np_lease **out, np_error *err)
{
    /* These belong to one call, and the first two may hold a password. */
    static const char *const passing[] = {"db",  "server",  "snapshot", "quiet",  "format",
                                          "yes", "dry_run", "resume",   "cluster"};
    g_autofree char *id = new_lease_id();
    g_autoptr(np_lease) lease = np_lease_new(id);
    lease->provider = g_strdup(cloud->provider->name);
    lease->scope = g_strdup(cloud->scope);
    lease->created = np_date_now();
    g_autoptr(cJSON) settings = np_options_to_json(cloud->options);
    for (size_t i = 0; i < G_N_ELEMENTS(passing); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(settings, passing[i]);
    NP_TRY(make_storable(lease, settings, cloud->options, err));
    lease->settings = np_json_print(settings, false);
    *out = g_steal_pointer(&lease);
    return NP_OK;
}

np_status np_lease_id_check(const char *id, np_error *err)
{
    if (!g_regex_match_simple("^np-[0-9a-f]{12}$", id, G_REGEX_DOLLAR_ENDONLY, 0))
        return np_error_set(err, NP_EINVAL,
                            "\"%.80s\" is not a lease's ID; netplace cloud list shows them", id);
    return NP_OK;
}

/* NULL if it cannot be read, or could have been written by anyone. */
static cJSON *usable_value(const np_lease *lease, const cJSON *member, bool distrusted)
{
    if (!cJSON_IsObject(member))
        return distrusted ? NULL : cJSON_Duplicate(member, true);
    g_autofree char *purpose = g_strjoin(" ", lease->id, member->string, NULL);
    g_autofree char *command = np_decrypt(np_json_text(member, "sealed") ?: "", purpose);
    return command != NULL ? cJSON_CreateString(command) : NULL;
}

static np_status ask_again(const np_lease *lease, const cJSON *member, const np_option *option,
                           np_error *err)
{
    const char *value = np_json_text(member, "shown") ?: cJSON_GetStringValue(member) ?: "...";
    g_autofree char *shown =
        may_hold_secret(option, value) ? np_command_shown(value) : g_strdup(value);
    return np_error_set(
        err, NP_EINVAL, "the lease %s was made with --%s %.300s; give that again, since %s",
        lease->id, option->name, shown,
        cJSON_IsObject(member) ? "only the user and machine that made it can read the arguments"
                               : "a shared database cannot choose what runs here");
}

np_status np_lease_fill_options(const np_context *context, const np_lease *lease,
                                np_options *options, np_error *err)
{
    bool shared = g_regex_match_simple("^postgres(ql)?://", np_store_name(context->store), 0, 0);
    g_autoptr(cJSON) settings = NULL;
    g_autoptr(cJSON) usable = cJSON_CreateObject();
    NP_TRY(np_json_parse(lease->settings, strlen(lease->settings), &settings, err));
    for (const cJSON *member = settings->child; member != NULL; member = member->next) {
        g_autofree char *name = option_name(member);
        const np_option *option = np_options_find(options, name);
        if (option == NULL)
            continue;
        cJSON *value = usable_value(lease, member, shared && option->local);
        if (value != NULL)
            cJSON_AddItemToObject(usable, name, value);
        else if (!np_options_given(options, name))
            return ask_again(lease, member, option, err);
    }
    return np_options_fill(options, usable, NP_FROM_USER, err);
}

/* How much of a command its scope shows depends on which arguments are files at the time. */
static bool is_scope_of(const char *scope, const char *command)
{
    g_autofree char *digest = np_command_digest(command);
    return strcmp(scope, command) == 0 || g_str_has_suffix(scope, digest);
}

/* Some programs list their machines whatever lease they are asked for. */
static bool lists_any_lease(np_cloud *cloud)
{
    g_autofree char *unknown = new_lease_id();
    g_autoptr(GPtrArray) listed = NULL;
    np_error refusal = {0};
    return np_cloud_list(cloud, &(np_cloud_query){unknown}, &listed, &refusal) == NP_OK &&
           listed->len > 0;
}

/* False also where this user cannot read it, since its owner may still have it working. */
static bool own_command_fails(const np_context *context, const np_lease *lease)
{
    g_autoptr(np_options) options = np_options_new(place_groups);
    g_autoptr(np_cloud) cloud = NULL;
    g_autoptr(GPtrArray) listed = NULL;
    np_error err = {0};
    return np_lease_fill_options(context, lease, options, &err) == NP_OK &&
           (np_cloud_open(options, context->progress, &cloud, &err) != NP_OK ||
            np_cloud_list(cloud, &(np_cloud_query){lease->id}, &listed, &err) != NP_OK);
}

static bool is_emptied(const np_lease *lease)
{
    return lease->state == NP_LEASE_RELEASED && lease->confirmed && lease->expected == 0;
}

/* A key may be replaced, or the program moved, while the instances run. NP_ECONFLICT says that the
 * lease is another command's business. */
static np_status check_stand_in(const np_context *context, const np_lease *lease, np_cloud *cloud,
                                bool same_program, np_error *err)
{
    g_autoptr(GPtrArray) listed = NULL;
    if (np_cloud_list(cloud, &(np_cloud_query){lease->id}, &listed, err) != NP_OK)
        return same_program || own_command_fails(context, lease)
                   ? err->status
                   : np_error_set(err, NP_ECONFLICT, "%s", err->message);
    if (listed->len == 0 && !(is_emptied(lease) && own_command_fails(context, lease)))
        return np_error_set(err, NP_ECONFLICT, "it lists none of the lease's instances");
    if (listed->len > 0 && lists_any_lease(cloud))
        return np_error_set(err, NP_ECONFLICT, "it lists instances even for a made-up lease");
    return NP_OK;
}

static np_status check_scope(const np_context *context, const np_lease *lease, np_cloud *cloud,
                             const np_options *given, np_error *err)
{
    if (strcmp(cloud->scope, lease->scope) == 0)
        return NP_OK;
    if (strcmp(cloud->provider->name, "exec") != 0)
        return np_error_set(err, NP_ECONFLICT, "the lease %s was made with %.300s, not %.300s",
                            lease->id, lease->scope, cloud->scope);
    const char *command = np_options_text(cloud->options, "provider-command");
    if (!np_options_given(given, "provider-command") || is_scope_of(lease->scope, command))
        return NP_OK;
    g_autofree char *former = np_command_shown(lease->scope);
    g_autofree char *shown = np_command_shown(command);
    if (check_stand_in(context, lease, cloud, strcmp(former, shown) == 0, err) != NP_OK)
        return np_error_prefix(err,
                               "the lease %s was made with %.300s, and %.300s cannot replace it",
                               lease->id, former, cloud->scope);
    return NP_OK;
}

np_status np_lease_open_cloud(const np_context *context, const np_lease *lease,
                              const np_options *given, np_cloud **out, np_error *err)
{
    bool launches = np_options_find(given, "launch-spec") != NULL;
    g_autoptr(np_options) options = np_options_new(launches ? cloud_groups : place_groups);
    for (const np_option_group *const *group = cloud_groups; *group != NULL; group++)
        for (const np_option *option = (*group)->options; option->name != NULL; option++)
            if (option->local && np_options_given(given, option->name))
                NP_TRY(np_options_set(options, option->name, np_options_text(given, option->name),
                                      err));
    NP_TRY(np_lease_fill_options(context, lease, options, err));
    g_autoptr(np_cloud) cloud = NULL;
    if (np_cloud_open(options, context->progress, &cloud, err) != NP_OK)
        return np_error_prefix(err, "%s", lease->id);
    NP_TRY(check_scope(context, lease, cloud, given, err));
    *out = g_steal_pointer(&cloud);
    return NP_OK;
}

void np_lease_mark_emptied(np_lease *lease)
{
    lease->confirmed = true;
    lease->expected = 0;
}

double np_lease_price(const np_lease *lease)
{
    g_autoptr(cJSON) settings = NULL;
    np_error err;
    if (np_json_parse(lease->settings, strlen(lease->settings), &settings, &err) != NP_OK)
        return NAN;
    return np_json_number(settings, "price", NAN);
}

char *np_lease_host_keys(const char *id)
{
    return g_build_filename(g_get_user_cache_dir(), "netplace", "host-keys", id, NULL);
}
