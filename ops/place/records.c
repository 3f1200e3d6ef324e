#include "ops/place/records.h"

#include "base/units.h"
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

const np_option_group np_record_filter_options = {
    "Which",
    (const np_option[]){
        {"tag", NP_OPTION_TEXT, "KEY=VALUE", NULL, "only placements with this tag"},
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

np_status np_op_record(np_context *context, int64_t id, np_record **out, np_error *err)
{
    np_status status =
        np_store_record(context->store, np_context_confinement(context), id, out, err);
    g_autoptr(GArray) clusters = NULL;
    if (status == NP_ENOTFOUND && context->cluster == NULL)
        return np_context_clusters(context, &clusters, err) ?: status;
    NP_TRY(status);
    g_free(context->cluster);
    context->cluster = g_strdup((*out)->cluster);
    return NP_OK;
}

static np_status refuse_replaced(np_context *context, const np_record *record, np_error *err)
{
    int64_t successor = 0;
    if (record->state == NP_RECORD_REPLACED)
        NP_TRY(np_store_find_successor(context->store, record->id, &successor, err));
    if (successor == 0)
        return NP_OK;
    return np_error_because(err, NP_ECONFLICT, NP_REASON_REPLACED,
                            "placement %" PRId64 " holds no hosts: it is replaced, and its hold "
                            "has passed to placement %" PRId64,
                            record->id, successor);
}

np_status np_record_expect_held(np_context *context, const np_record *record, np_error *err)
{
    if (record->state == NP_RECORD_HELD)
        return NP_OK;
    NP_TRY(refuse_replaced(context, record, err));
    return np_error_because(err, NP_ECONFLICT, NP_REASON_HOLD_ENDED,
                            "placement %" PRId64 " holds no hosts: it is %s", record->id,
                            np_record_state_names[record->state]);
}

typedef struct {
    np_context *context;
    int64_t id;
    const np_options *options; /* of a renewal */
    np_record *record;
} hold_change;

static np_status renew(void *self, np_error *err)
{
    hold_change *change = self;
    NP_TRY(np_op_record(change->context, change->id, &change->record, err));
    g_autoptr(np_options) completed = np_options_copy(change->options);
    g_autoptr(cJSON) first = cJSON_CreateObject();
    np_json_add_text(first, "ttl", np_json_text(change->record->options, "ttl"));
    int64_t ttl = 0;
    NP_TRY(np_options_fill(completed, first, NP_FROM_REQUEST, err));
    NP_TRY(np_ttl_read(completed, &ttl, err));
    NP_TRY(np_record_expect_held(change->context, change->record, err));
    return np_store_renew(change->context->store, change->record, ttl, err);
}

static np_status release(void *self, np_error *err)
{
    hold_change *change = self;
    NP_TRY(np_op_record(change->context, change->id, &change->record, err));
    if (change->record->state == NP_RECORD_HELD)
        return np_store_release(change->context->store, change->record, err);
    return refuse_replaced(change->context, change->record, err);
}

static np_status change_hold(np_status (*how)(void *self, np_error *err), hold_change change,
                             np_record **out, np_error *err)
{
    np_status status = np_store_with_holds(change.context->store, how, &change, err);
    g_autoptr(np_record) record = change.record;
    NP_TRY(status);
    *out = g_steal_pointer(&record);
    return NP_OK;
}

np_status np_op_renew(np_context *context, const np_options *options, int64_t id, np_record **out,
                      np_error *err)
{
    return change_hold(renew, (hold_change){context, id, options}, out, err);
}

np_status np_op_release(np_context *context, int64_t id, np_record **out, np_error *err)
{
    return change_hold(release, (hold_change){context, id}, out, err);
}

np_status np_op_count_held_hosts(np_context *context, int64_t *out, np_error *err)
{
    return np_store_count_held(context->store, NULL, 0, out, err);
}

np_status np_op_forget_records(np_context *context, double age_s, np_error *err)
{
    return np_store_forget_records(context->store, (int64_t)MIN(age_s, INT32_MAX), err);
}

static void add_names(cJSON *json, const char *key, void *const *names, uint32_t count)
{
    cJSON *array = cJSON_AddArrayToObject(json, key);
    for (uint32_t i = 0; i < count; i++)
        np_json_append_text(array, names[i]);
}

static cJSON *head_to_json(const np_record *record)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "id", (double)record->id);
    cJSON_AddStringToObject(json, "cluster", record->cluster);
    cJSON_AddStringToObject(json, "tenant", record->tenant);
    cJSON_AddNumberToObject(json, "snapshot", (double)record->snapshot);
    cJSON_AddStringToObject(json, "created", np_date(record->created).text);
    cJSON_AddStringToObject(json, "state", np_record_state_names[record->state]);
    if (record->state != NP_RECORD_ADVICE)
        cJSON_AddStringToObject(json, "expires", np_date(record->expires).text);
    if (record->replaces != 0)
        cJSON_AddNumberToObject(json, "replaces", (double)record->replaces);
    cJSON_AddItemToObject(json, "tags", np_pairs_to_json(&record->tags));
    if (record->answer != NULL)
        cJSON_AddItemReferenceToObject(json, "options", record->options);
    return json;
}

cJSON *np_record_to_json(const np_record *record)
{
    cJSON *json = head_to_json(record);
    if (record->answer == NULL) {
        uint32_t count = np_record_host_count(record);
        add_names(json, "hosts", record->hosts->pdata, count);
        add_names(json, "spares", record->hosts->pdata + count, record->spare_count);
        return json;
    }
    for (cJSON *member = record->answer->child; member != NULL; member = member->next)
        if (np_json_get(json, member->string) == NULL)
            cJSON_AddItemReferenceToObject(json, member->string, member);
    return json;
}

char *np_record_print(const np_record *record)
{
    const char *answer = record->printed_answer;
    g_autoptr(cJSON) json = answer != NULL ? head_to_json(record) : np_record_to_json(record);
    g_autofree char *text = np_json_print(json, false);
    if (answer == NULL)
        return g_steal_pointer(&text);
    /* Printing an answer takes a tenth of a quick placement's time, so the two objects are joined.
     */
    text[strlen(text) - 1] = ',';
    return g_strconcat(text, answer + 1, NULL);
}

np_status np_op_list_records(np_context *context, np_record_query query, const char *tag,
                             cJSON **out, np_error *err)
{
    g_auto(GStrv) parts = tag != NULL ? g_strsplit(tag, "=", 2) : NULL;
    if (parts != NULL && g_strv_length(parts) != 2)
        return np_error_set(err, NP_EINVAL, "--tag: \"%.80s\" is not KEY=VALUE", tag);
    if (!query.only_held)
        NP_TRY(np_context_settle(context, err));
    g_autoptr(GArray) clusters = NULL;
    NP_TRY(context->cluster != NULL
               ? np_store_cluster(context->store, context->cluster, &(np_cluster_entry){0}, err)
               : np_context_clusters(context, &clusters, err));
    query.cluster = context->cluster;
    query.tenant = np_context_confinement(context);
    query.tag_key = parts != NULL ? parts[0] : NULL;
    query.tag_value = parts != NULL ? parts[1] : NULL;
    g_autoptr(GPtrArray) records = NULL;
    NP_TRY(np_store_records(context->store, &query, &records, err));
    *out = cJSON_CreateArray();
    for (guint i = 0; i < records->len; i++)
        cJSON_AddItemToArray(*out, np_record_to_json(records->pdata[i]));
    return NP_OK;
}

void np_ranks_clear(np_ranks *ranks)
{
    g_clear_pointer(&ranks->snapshot, np_snapshot_unref);
    g_clear_pointer(&ranks->hosts, g_array_unref);
}

static bool has_all(const np_snapshot *snapshot, const char *const *names, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (np_snapshot_find_host(snapshot, names[i]) == NP_NONE)
            return false;
    return true;
}

np_ranks np_ranks_of(np_snapshot *known, const char *const *names, uint32_t count,
                     uint32_t gpus_per_host)
{
    np_ranks ranks = {.hosts = g_array_sized_new(false, false, sizeof(uint32_t), count),
                      .gpus_per_host = gpus_per_host};
    ranks.snapshot = known == NULL                  ? np_snapshot_new(0)
                     : has_all(known, names, count) ? np_snapshot_ref(known)
                                                    : np_snapshot_extend(known, 0);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t host = np_snapshot_find_host(ranks.snapshot, names[i]);
        if (host == NP_NONE)
            host = np_snapshot_add_host(ranks.snapshot, names[i]);
        g_array_append_val(ranks.hosts, host);
    }
    return ranks;
}

np_status np_record_ranks(np_context *context, const np_record *record, np_snapshot *newest,
                          np_ranks *out, np_error *err)
{
    const char *const *names = (const char *const *)record->hosts->pdata;
    uint32_t count = np_record_host_count(record);
    g_autoptr(np_snapshot) own = NULL;
    if (!has_all(newest, names, count)) {
        np_status status = np_store_load_beside(context->store, record->cluster, record->snapshot,
                                                NULL, &own, err);
        NP_TRY(status == NP_ENOTFOUND ? NP_OK : status); /* history is thinned out */
    }
    double gpus = np_json_number(record->answer, "gpus_per_node", 1);
    *out = np_ranks_of(own ?: newest, names, count, (uint32_t)CLAMP(gpus, 1, NP_MAX_GPUS_PER_HOST));
    return NP_OK;
}

np_status np_ranks_roster(const np_ranks *ranks, const np_options *options, np_progress *progress,
                          np_roster **out, np_error *err)
{
    return np_roster_new(ranks->snapshot, &g_array_index(ranks->hosts, uint32_t, 0),
                         ranks->hosts->len, ranks->gpus_per_host, options, progress, out, err);
}
