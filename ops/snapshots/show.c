#include "ops/snapshots/show.h"

#include "base/units.h"
#include "matrix/choice.h"
#include "matrix/formats/snapshot_json.h"
#include "matrix/formats/tree.h"
#include "matrix/groups.h"
#include "matrix/outliers.h"
#include <math.h>

static const char *const unit_names[] = {[NP_BANDWIDTH] = "Gbit/s", [NP_LATENCY] = "us"};

static void add_outliers(cJSON *list, const np_snapshot *snapshot, const GArray *found,
                         np_metric metric, guint most)
{
    for (guint i = 0; i < MIN(found->len, most); i++) {
        const np_outlier *outlier = &g_array_index(found, np_outlier, i);
        cJSON *item = np_json_append_object(list);
        np_json_add_text(item, outlier->to == NP_NONE ? "host" : "from",
                         np_snapshot_host(snapshot, outlier->from)->name);
        if (outlier->to != NP_NONE)
            np_json_add_text(item, "to", np_snapshot_host(snapshot, outlier->to)->name);
        np_json_add_text(item, "metric", np_metric_names[metric]);
        cJSON_AddNumberToObject(item, "value", outlier->value);
        cJSON_AddNumberToObject(item, "usual", outlier->usual);
    }
}

/* Those that a probe or an import marked, and any more that the figures show. */
static void add_slow_hosts(cJSON *json, const np_matrix *matrix)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    cJSON *list = cJSON_AddArrayToObject(json, "slow_hosts");
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        if (np_snapshot_host(snapshot, i)->health != NP_SLOW)
            continue;
        cJSON *item = np_json_append_object(list);
        np_json_add_text(item, "host", np_snapshot_host(snapshot, i)->name);
        np_json_add_text(item, "reason", np_snapshot_host(snapshot, i)->health_reason);
    }
    np_metric metric = np_matrix_has(matrix, NP_BANDWIDTH) ? NP_BANDWIDTH : NP_LATENCY;
    g_autoptr(GArray) found = np_slow_hosts(matrix, metric);
    for (guint i = found->len; i-- > 0;)
        if (np_snapshot_host(snapshot, g_array_index(found, np_outlier, i).from)->health !=
            NP_HEALTHY)
            g_array_remove_index(found, i);
    add_outliers(list, snapshot, found, metric, found->len);
}

static void add_metric(cJSON *json, const np_matrix *matrix, np_metric metric)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    double counts[NP_CELL_MEASURED + 1] = {0};
    double least = NAN;
    double most = NAN;
    for (uint32_t from = 0; from < snapshot->hosts->len; from++) {
        const uint32_t *receivers = NULL;
        for (size_t i = np_matrix_sampled(matrix, metric, from, &receivers); i-- > 0;) {
            np_cell cell = np_matrix_cell(matrix, metric, from, receivers[i]);
            counts[cell.origin]++;
            least = fmin(least, cell.value);
            most = fmax(most, cell.value);
        }
    }
    if (np_matrix_chosen(matrix, metric).transport == NULL)
        return;
    cJSON *item = cJSON_AddObjectToObject(json, np_metric_names[metric]);
    g_autofree char *way = np_choice_describe(np_matrix_chosen(matrix, metric));
    g_autoptr(GPtrArray) ways = np_choice_list(snapshot, metric);
    np_json_add_text(item, "unit", unit_names[metric]);
    np_json_add_text(item, "taken_with", way);
    np_json_add_texts(item, "also_taken_with", ways);
    guint at = 0;
    if (g_ptr_array_find_with_equal_func(ways, way, g_str_equal, &at))
        cJSON_DeleteItemFromArray(cJSON_GetObjectItem(item, "also_taken_with"), (int)at);
    cJSON_AddNumberToObject(item, "least", least);
    cJSON_AddNumberToObject(item, "usual", np_usual_cell(matrix, metric));
    cJSON_AddNumberToObject(item, "most", most);
    cJSON_AddNumberToObject(item, "sampled_pairs",
                            counts[NP_CELL_IMPORTED] + counts[NP_CELL_MEASURED]);
    cJSON_AddNumberToObject(item, "failed_pairs",
                            counts[NP_CELL_UNKNOWN] + counts[NP_CELL_UNREACHABLE]);
}

static void add_groups(cJSON *json, const np_matrix *matrix)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    if (snapshot->fabric != NULL && snapshot->fabric->kind == NP_FABRIC_TORUS) {
        const uint32_t *size = snapshot->fabric->torus.size;
        cJSON_AddItemToObject(
            json, "torus",
            cJSON_CreateIntArray((int[]){(int)size[0], (int)size[1], (int)size[2]}, 3));
        return;
    }
    bool wired = np_snapshot_is_wired(snapshot);
    g_autoptr(np_fabric) fabric =
        wired ? np_fabric_with_unique_names(snapshot->fabric, snapshot) : np_matrix_groups(matrix);
    cJSON_AddBoolToObject(json, "wired", wired);
    cJSON_AddNumberToObject(json, "rails", fabric->rail_count);
    cJSON *groups = cJSON_AddArrayToObject(json, "groups");
    g_autofree cJSON **hosts = g_new0(cJSON *, fabric->switch_count);
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        const np_link *uplink = &fabric->switches[i].uplink;
        cJSON *group = np_json_append_object(groups);
        np_json_add_text(group, "name", fabric->switches[i].name);
        if (uplink->parent != NP_NONE)
            np_json_add_text(group, "parent", fabric->switches[uplink->parent].name);
        if (uplink->parent != NP_NONE && wired) {
            cJSON_AddNumberToObject(group, "up_gbit", uplink->gbit[NP_UP]);
            cJSON_AddNumberToObject(group, "down_gbit", uplink->gbit[NP_DOWN]);
            np_json_add_text(group, "origin", np_link_origin_names[uplink->origin]);
            if (uplink->members > 0)
                cJSON_AddNumberToObject(group, "members", uplink->members);
        }
        hosts[i] = cJSON_AddArrayToObject(group, "hosts");
    }
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++) {
        uint32_t parent = fabric->ports[port].parent;
        bool listed = false;
        for (uint32_t before = port - port % fabric->rail_count; before < port; before++)
            listed |= fabric->ports[before].parent == parent;
        if (parent != NP_NONE && !listed)
            np_json_append_text(hosts[parent],
                                np_snapshot_host(snapshot, port / fabric->rail_count)->name);
    }
}

static void add_hosts(cJSON *json, const np_snapshot *snapshot)
{
    const np_fabric *fabric = snapshot->fabric;
    cJSON *list = cJSON_AddArrayToObject(json, "hosts");
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        cJSON *item = np_host_to_json(np_snapshot_host(snapshot, host));
        const np_link *port =
            fabric != NULL ? &fabric->ports[np_fabric_port(fabric, host, 0)] : NULL;
        if (port != NULL && port->parent != NP_NONE)
            cJSON_AddNumberToObject(item, "gbit", fmin(port->gbit[NP_UP], port->gbit[NP_DOWN]));
        cJSON_AddItemToArray(list, item);
    }
}

static void add_runs(cJSON *json, const np_snapshot *snapshot)
{
    cJSON *runs = cJSON_AddArrayToObject(json, "runs");
    cJSON *results = cJSON_AddArrayToObject(json, "collectives");
    for (guint i = 0; i < snapshot->runs->len; i++) {
        const np_run *run = snapshot->runs->pdata[i];
        cJSON *item = np_json_append_object(runs);
        np_json_add_text(item, "kind", np_run_kind_names[run->kind]);
        np_json_add_text(item, "engine", run->engine);
        np_json_add_text(item, "transport", run->transport);
        np_json_add_text(item, "started", np_date(run->started).text);
        for (guint j = 0; j < run->groups->len; j++) {
            const np_group_sample *group = &g_array_index(run->groups, np_group_sample, j);
            if (group->hosts->len <= 2)
                continue;
            item = np_json_append_object(results);
            np_json_add_text(item, "collective", group->collective);
            cJSON_AddNumberToObject(item, "hosts", group->hosts->len);
            cJSON_AddNumberToObject(item, "gpus", group->gpus);
            cJSON_AddNumberToObject(item, "bus_gbit", group->bus_gbit);
            np_json_add_text(item, "failure", group->failure);
        }
    }
}

cJSON *np_op_show(const np_matrix *matrix, const char *cluster)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    cJSON *json = cJSON_CreateObject();
    np_json_add_text(json, "cluster", cluster);
    cJSON_AddNumberToObject(json, "snapshot", (double)snapshot->id);
    np_json_add_text(json, "created", np_date(snapshot->created).text);
    cJSON_AddItemToObject(json, "evidence", np_evidence_to_json(&snapshot->evidence));
    add_metric(json, matrix, NP_BANDWIDTH);
    add_metric(json, matrix, NP_LATENCY);
    add_groups(json, matrix);
    add_slow_hosts(json, matrix);
    np_metric metric = np_matrix_has(matrix, NP_BANDWIDTH) ? NP_BANDWIDTH : NP_LATENCY;
    g_autoptr(GArray) pairs = np_slow_pairs(matrix, metric);
    cJSON_AddNumberToObject(json, "slow_pair_count", pairs->len);
    add_outliers(cJSON_AddArrayToObject(json, "slow_pairs"), snapshot, pairs, metric,
                 NP_MAX_SHOWN_PAIRS);
    add_runs(json, snapshot);
    np_json_add_texts(json, "notes", snapshot->notes);
    add_hosts(json, snapshot);
    return json;
}
