#include "ops/records.h"

#include "base/dates.h"
#include "base/units.h"
#include "sql/placements.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MAX_TTL_S (366 * 86400.0)

const np_option_group np_hold_options = {
    "Holding",
    (const np_option[]){
        {"ttl", NP_OPTION_DURATION, "TIME", "1h",
         "how long the hosts stay held; a renewal defaults to what was first asked"},
        {0},
    },
};

np_status np_ttl_read(const np_options *options, int64_t *out, np_error *err)
{
    double ttl = np_options_number(options, "ttl");
    if (ttl <= 0 || ttl > MAX_TTL_S)
        return np_error_set(err, NP_EINVAL, "--ttl must be above zero, and at most 366 days");
    /* Dates are whole seconds, and a hold must never end early. */
    *out = (int64_t)ceil(ttl) + 1;
    return NP_OK;
}

void np_record_merge(cJSON *into, cJSON *from)
{
    while (from->child != NULL) {
        cJSON *member = cJSON_DetachItemViaPointer(from, from->child);
        if (np_json_get(into, member->string) == NULL)
            cJSON_AddItemToObject(into, member->string, member);
        else
            cJSON_Delete(member);
    }
}

np_status np_op_placement(np_context *context, const char *tenant, int64_t id, cJSON **out,
                          np_error *err)
{
    NP_TRY(
        np_store_placement(context->store, context->cluster, tenant, id, np_date_now(), out, err));
    g_autoptr(cJSON) result = cJSON_DetachItemFromObjectCaseSensitive(*out, "result");
    np_record_merge(*out, result);
    return NP_OK;
}

np_status np_record_expect_held(np_context *context, const char *tenant, int64_t id, int64_t now,
                                int64_t *expires, np_error *err)
{
    g_autoptr(cJSON) record = NULL;
    NP_TRY(np_store_placement(context->store, context->cluster, tenant, id, now, &record, err));
    const char *state = np_json_text(record, "state");
    if (strcmp(state, "held") != 0)
        return np_error_set(err, NP_ECONFLICT, "placement %" PRId64 " holds no hosts: it is %s", id,
                            state);
    return expires != NULL ? np_date_parse(np_json_text(record, "expires") ?: "", expires, err)
                           : NP_OK;
}

typedef struct {
    np_context *context;
    const char *tenant;
    int64_t id, now;
    int64_t ttl; /* 0 releases */
    cJSON *answer;
} hold_change;

static np_status change_hold(void *self, np_error *err)
{
    hold_change *change = self;
    np_store *store = change->context->store;
    np_status status =
        np_record_expect_held(change->context, change->tenant, change->id, change->now, NULL, err);
    if (change->ttl != 0 || status != NP_ECONFLICT) {
        NP_TRY(status);
        NP_TRY(change->ttl != 0 ? np_store_renew(store, change->id, change->now + change->ttl, err)
                                : np_store_release(store, change->id, change->now, err));
    }
    return np_op_placement(change->context, change->tenant, change->id, &change->answer, err);
}

static np_status apply_change(hold_change change, cJSON **out, np_error *err)
{
    np_status status =
        np_store_with_holds(change.context->store, change.now, change_hold, &change, err);
    g_autoptr(cJSON) answer = change.answer;
    NP_TRY(status);
    *out = g_steal_pointer(&answer);
    return NP_OK;
}

np_status np_op_renew(np_context *context, const np_options *options, const char *tenant,
                      int64_t id, cJSON **out, np_error *err)
{
    g_autoptr(cJSON) record = NULL;
    g_autoptr(np_options) completed = np_options_copy(options);
    g_autoptr(cJSON) first = cJSON_CreateObject();
    int64_t ttl = 0;
    NP_TRY(np_op_placement(context, tenant, id, &record, err));
    cJSON_AddItemToObject(
        first, "ttl", cJSON_Duplicate(np_json_get(np_json_get(record, "options"), "ttl"), true));
    NP_TRY(np_options_fill(completed, first, NP_FROM_REQUEST, err));
    NP_TRY(np_ttl_read(completed, &ttl, err));
    return apply_change((hold_change){context, tenant, id, np_date_now(), ttl}, out, err);
}

np_status np_op_release(np_context *context, const char *tenant, int64_t id, cJSON **out,
                        np_error *err)
{
    return apply_change((hold_change){context, tenant, id, np_date_now()}, out, err);
}

np_status np_record_hosts(const cJSON *record, const np_snapshot *snapshot, GArray **out,
                          np_error *err)
{
    g_autoptr(GArray) hosts = g_array_new(false, false, sizeof(uint32_t));
    const cJSON *first = cJSON_GetArrayItem(np_json_get(record, "hosts"), 0);
    if (first == NULL)
        return np_error_set(err, NP_EFAILED, "the placement's record lists no hosts");
    for (const cJSON *name = first; name != NULL; name = name->next) {
        uint32_t host = np_snapshot_find_host(snapshot, name->valuestring ?: "");
        if (host == NP_NONE)
            return np_error_set(err, NP_ECONFLICT, "host %s is not in snapshot %" PRId64,
                                name->valuestring, snapshot->id);
        g_array_append_val(hosts, host);
    }
    *out = g_steal_pointer(&hosts);
    return NP_OK;
}
