#include "ops/portable.h"

#include "base/hostfile.h"
#include "ops/check/check.h"
#include "ops/place/current.h"

static np_status take_hosts(np_options *options, const char *name, bool may_be_empty,
                            cJSON *members, np_error *err)
{
    if (np_options_find(options, name) == NULL)
        return NP_OK;
    g_autoptr(cJSON) json = cJSON_DetachItemFromObjectCaseSensitive(members, name);
    g_autoptr(GArray) hosts = NULL;
    if (json == NULL || cJSON_IsNull(json))
        return NP_OK;
    if (np_listed_hosts_from_json(json, &hosts, err) != NP_OK)
        return np_error_prefix(err, "%s", name);
    if (hosts->len == 0 && !may_be_empty)
        return np_error_set(err, NP_EINVAL, "%s is empty", name);
    np_options_set_hosts(options, name, hosts);
    return NP_OK;
}

np_status np_options_from_request(np_options *options, cJSON *members, np_error *err)
{
    NP_TRY(take_hosts(options, "hosts", false, members, err));
    NP_TRY(take_hosts(options, "busy", true, members, err));
    return np_options_fill(options, members, NP_FROM_REQUEST, err);
}

/* The order's file also implies --nodes and --gpus-per-node. */
static np_status inline_order(np_options **options, np_error *err)
{
    g_auto(np_current) current = {0};
    NP_TRY(np_current_read_order(*options, &current, err));
    g_autofree char *list = g_strjoinv("\n", current.names);
    np_options_free(*options);
    *options = g_steal_pointer(&current.options);
    np_options_unset(*options, "order");
    return np_options_set(*options, "order-list", list, err);
}

static np_status refuse_local(const np_options *options, const np_option_group *const *groups,
                              np_error *err)
{
    for (; *groups != NULL; groups++)
        for (const np_option *option = (*groups)->options; option->name != NULL; option++)
            if (np_options_given(options, option->name) &&
                np_options_find(options, option->name)->local)
                return np_error_set(err, NP_EINVAL, "--%s cannot be used with --server",
                                    option->name);
    return NP_OK;
}

static cJSON *declared_members(const np_options *options, const np_options *declared)
{
    cJSON *members = np_options_to_json(options);
    for (cJSON *member = members->child, *next; member != NULL; member = next) {
        next = member->next;
        g_autofree char *name = g_strdelimit(g_strdup(member->string), "_", '-');
        if (np_options_find(declared, name) == NULL)
            cJSON_Delete(cJSON_DetachItemViaPointer(members, member));
    }
    return members;
}

np_status np_options_to_request(const np_options *options, const np_option_group *const *groups,
                                const char *allocation, cJSON **out, np_error *err)
{
    g_autoptr(np_options) declared = np_options_new(groups);
    g_autoptr(np_options) sent = np_options_copy(options);
    g_autoptr(GArray) hosts = NULL;
    g_autoptr(GArray) busy = NULL;
    if (np_options_find(declared, "hosts") != NULL) {
        NP_TRY(np_read_listed_hosts(sent, allocation, &hosts, err));
        np_options_unset(sent, "hosts");
    }
    if (np_options_find(declared, "busy") != NULL) {
        NP_TRY(np_read_busy_hosts(sent, &busy, err));
        np_options_unset(sent, "busy");
    }
    if (np_options_find(declared, "order") != NULL && np_current_given(sent))
        NP_TRY(inline_order(&sent, err));
    if (np_options_find(declared, "job") != NULL)
        NP_TRY(np_options_inline_job(sent, err));
    NP_TRY(refuse_local(sent, groups, err));
    *out = declared_members(sent, declared);
    if (hosts != NULL)
        cJSON_AddItemToObject(*out, "hosts", np_listed_hosts_to_json(hosts));
    if (busy != NULL)
        cJSON_AddItemToObject(*out, "busy", np_listed_hosts_to_json(busy));
    return NP_OK;
}
