#include "ops/snapshots/history.h"

#include "base/units.h"
#include "matrix/choice.h"
#include "matrix/history/diff.h"

const np_option_group np_keep_options = {
    "Retention",
    (const np_option[]){
        {"keep", NP_OPTION_TEXT, "EVERY:FOR,...", NULL,
         "delete all snapshots but these, such as all:2d,1d:90d,1w:forever"},
        {0},
    },
};

const np_option_group np_tolerance_options = {
    "Comparing",
    (const np_option[]){
        {"tolerance", NP_OPTION_NUMBER, "PERCENT", "25", "how far a rate may fall unreported"},
        {0},
    },
};

const np_option_group np_pin_options = {
    "The baseline",
    (const np_option[]){
        {"pin", NP_OPTION_COUNT, "ID", NULL, "make this snapshot what checks compare with"},
        {"unpin", NP_OPTION_FLAG, NULL, NULL, "let checks compare with history again"},
        {0},
    },
};

const np_option_group np_history_options = {
    "History",
    (const np_option[]){
        {"limit", NP_OPTION_COUNT, "N", NULL,
         "how many snapshots to list, or 0 for all; by default 20 for the command, and else all"},
        {0},
    },
};

const np_option_group np_diff_options = {
    "Snapshots",
    (const np_option[]){
        {"against", NP_OPTION_COUNT, "ID", NULL, "the older snapshot; by default the one before"},
        {0},
    },
};

np_status np_tolerance_read(const np_options *options, double *out, np_error *err)
{
    *out = np_options_number(options, "tolerance") / 100;
    if (*out < 0.01 || *out >= 1)
        return np_error_set(err, NP_EINVAL, "--tolerance is a percentage from 1 to 99");
    return NP_OK;
}

int64_t np_snapshot_origin(const np_snapshot *snapshot)
{
    for (guint i = snapshot->runs->len; snapshot->parent != 0 && i-- > 0;) {
        const np_run *run = snapshot->runs->pdata[i];
        if (np_pairs_get(&run->facts, NP_ORIGIN_FACT) != NULL)
            return g_ascii_strtoll(np_pairs_get(&run->facts, NP_ORIGIN_FACT), NULL, 10);
    }
    return snapshot->id;
}

np_status np_thinning_read(const np_options *options, np_thinning *out, np_error *err)
{
    const char *rule = np_options_text(options, "keep");
    out->asked = rule != NULL;
    if (rule != NULL && np_retention_parse(rule, &out->rule, err) != NP_OK)
        return np_error_prefix(err, "--keep");
    return NP_OK;
}

np_status np_history_thin(np_context *context, const np_thinning *thinning, int64_t now,
                          size_t *deleted, np_error *err)
{
    *deleted = 0;
    if (!thinning->asked)
        return NP_OK;
    g_autoptr(np_snapshot) newest = NULL;
    g_autoptr(GArray) entries = NULL;
    NP_TRY(np_store_load(context->store, context->cluster, 0, &newest, err));
    NP_TRY(np_store_snapshots(context->store, context->cluster, 0, 0, &entries, err));
    g_autoptr(GArray) doomed = g_array_new(false, false, sizeof(int64_t));
    int64_t older = INT64_MIN, first_probe = 0;
    for (guint i = entries->len; i-- > 0;) {
        const np_snapshot_entry *entry = &g_array_index(entries, np_snapshot_entry, i);
        if (first_probe == 0 && entry->kind == NP_RUN_PROBE)
            first_probe = entry->id;
        if (np_retention_keeps(&thinning->rule, now, entry->created, older))
            older = entry->created;
        else if (entry->id != np_snapshot_origin(newest) && entry->id != first_probe)
            g_array_append_val(doomed, entry->id);
    }
    return np_store_delete(context->store, context->cluster, (const int64_t *)doomed->data,
                           doomed->len, deleted, err);
}

np_status np_history_changes_read(const np_options *options, np_history_request *out, np_error *err)
{
    bool unpins = np_options_flag(options, "unpin"), pins = np_options_given(options, "pin");
    if (unpins && pins)
        return np_error_set(err, NP_EINVAL, "give --pin or --unpin, not both");
    out->pins = pins || unpins;
    out->pin = np_options_count(options, "pin");
    return np_thinning_read(options, &out->thinning, err);
}

np_status np_op_clusters(np_context *context, GArray **out, np_error *err)
{
    return np_store_clusters(context->store, out, err);
}

np_status np_op_snapshots(np_context *context, int64_t before, uint32_t limit, GArray **out,
                          np_error *err)
{
    NP_TRY(np_context_cluster(context, &(np_cluster_entry){0}, err));
    return np_store_snapshots(context->store, context->cluster, before, limit, out, err);
}

np_status np_op_history(np_context *context, const np_history_request *request, cJSON **out,
                        np_error *err)
{
    size_t deleted = 0;
    np_cluster_entry cluster;
    g_autoptr(GArray) entries = NULL;
    NP_TRY(np_context_settle(context, err));
    if (request->pins)
        NP_TRY(np_store_pin_baseline(context->store, context->cluster, request->pin, err));
    NP_TRY(np_history_thin(context, &request->thinning, np_date_now(), &deleted, err));
    NP_TRY(np_context_cluster(context, &cluster, err));
    NP_TRY(np_store_snapshots(context->store, context->cluster, 0, request->limit, &entries, err));
    cJSON *json = *out = cJSON_CreateObject();
    np_json_add_text(json, "cluster", context->cluster);
    if (cluster.baseline != 0)
        cJSON_AddNumberToObject(json, "pinned", (double)cluster.baseline);
    cJSON_AddNumberToObject(json, "deleted", (double)deleted);
    cJSON *list = cJSON_AddArrayToObject(json, "snapshots");
    for (guint i = 0; i < entries->len; i++) {
        const np_snapshot_entry *entry = &g_array_index(entries, np_snapshot_entry, i);
        cJSON *item = np_json_append_object(list);
        cJSON_AddNumberToObject(item, "id", (double)entry->id);
        np_json_add_text(item, "created", np_date(entry->created).text);
        np_json_add_text(item, "kind", np_run_kind_names[entry->kind]);
        cJSON_AddNumberToObject(item, "hosts", entry->host_count);
    }
    return NP_OK;
}

static np_status load_before(np_context *context, int64_t id, const np_snapshot *after,
                             np_snapshot **out, np_error *err)
{
    g_autofree char *cluster = NULL;
    if (id == 0) {
        g_autoptr(GArray) entries = NULL;
        NP_TRY(np_store_snapshots(context->store, context->cluster, after->id, 1, &entries, err));
        if (entries->len == 0)
            return np_error_set(err, NP_ENOTFOUND,
                                "cluster %s has no snapshot before %" G_GINT64_FORMAT,
                                context->cluster, after->id);
        id = g_array_index(entries, np_snapshot_entry, 0).id;
    }
    NP_TRY(np_store_cluster_of(context->store, id, &cluster, err));
    return np_store_load_beside(context->store, cluster, id, after, out, err);
}

static np_status chosen_matrix(np_snapshot *snapshot, const np_options *options, np_matrix **out,
                               np_error *err)
{
    np_matrix_choice choice;
    if (np_choice_read(options, snapshot, &choice, err) != NP_OK)
        return np_error_prefix(err, "snapshot %" G_GINT64_FORMAT, snapshot->id);
    *out = np_matrix_new(snapshot, &choice);
    return NP_OK;
}

static void add_snapshot(cJSON *json, const char *key, const np_snapshot *snapshot)
{
    cJSON *item = cJSON_AddObjectToObject(json, key);
    cJSON_AddNumberToObject(item, "id", (double)snapshot->id);
    np_json_add_text(item, "created", np_date(snapshot->created).text);
}

np_status np_op_diff(np_context *context, const np_options *options, cJSON **out, np_error *err)
{
    double tolerance = 0;
    NP_TRY(np_tolerance_read(options, &tolerance, err));
    int64_t before = np_options_count(options, "against");
    if (context->cluster == NULL && context->snapshot_id == 0 && before != 0)
        NP_TRY(np_store_cluster_of(context->store, before, &context->cluster, err));
    g_autoptr(np_snapshot) new = NULL;
    g_autoptr(np_snapshot) old = NULL;
    NP_TRY(np_context_load(context, &new, err));
    NP_TRY(load_before(context, before, new, &old, err));
    g_autoptr(np_matrix) old_matrix = NULL;
    g_autoptr(np_matrix) new_matrix = NULL;
    NP_TRY(chosen_matrix(old, options, &old_matrix, err));
    NP_TRY(chosen_matrix(new, options, &new_matrix, err));
    g_autoptr(np_diff) diff = NULL;
    NP_TRY(np_diff_new(old_matrix, new_matrix, tolerance, &diff, err));
    *out = np_diff_to_json(diff);
    add_snapshot(*out, "before", old);
    add_snapshot(*out, "after", new);
    return NP_OK;
}
