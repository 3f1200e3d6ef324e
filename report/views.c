#include "report/views.h"

#include "matrix/choice.h"
#include "report/faults.h"
#include <math.h>

enum { MOST_SIDE = 128 };

/* A long list of numbers goes into the tree as finished text, which is ten times cheaper. */
static void append_number(GString *list, double value)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_c(list, ',');
    g_string_append(list, isfinite(value) ? g_ascii_formatd(digits, sizeof digits, "%.6g", value)
                                          : "null");
}

static void append_index(GString *list, uint32_t index)
{
    g_string_append_printf(list, ",%d", index == NP_NONE ? -1 : (int)index);
}

/* Empties the list. */
static cJSON *finish(GString *list)
{
    g_string_overwrite(list, 0, "[");
    cJSON *json = cJSON_CreateRaw(g_string_append_c(list, ']')->str);
    g_string_truncate(list, 0);
    return json;
}

static void add_link_origins(cJSON *json, const np_fabric *fabric)
{
    double counts[NP_LINK_ASSUMED + 1] = {0};
    int64_t oldest = INT64_MAX;
    for (uint32_t i = 0; fabric != NULL && i < np_fabric_link_count(fabric); i++) {
        const np_link *link = np_fabric_link(fabric, i);
        counts[link->origin] += link->parent != NP_NONE;
        if (link->parent != NP_NONE && link->measured_at != 0)
            oldest = MIN(oldest, link->measured_at);
    }
    cJSON *links = cJSON_AddObjectToObject(json, "links");
    for (size_t origin = 0; origin < G_N_ELEMENTS(counts); origin++)
        if (counts[origin] > 0)
            cJSON_AddNumberToObject(links, np_link_origin_names[origin], counts[origin]);
    if (oldest != INT64_MAX)
        np_json_add_text(json, "oldest_rate", np_date(oldest).text);
}

void np_view_add_summary(cJSON *json, const np_matrix *matrix)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    const np_fabric *fabric = snapshot->fabric;
    cJSON_AddNumberToObject(json, "snapshot", (double)snapshot->id);
    np_json_add_text(json, "created", np_date(snapshot->created).text);
    cJSON_AddNumberToObject(json, "host_count", snapshot->hosts->len);
    cJSON_AddNumberToObject(json, "rails", fabric != NULL ? fabric->rail_count : 1);
    g_autofree char *trust = np_evidence_describe(&snapshot->evidence);
    np_json_add_text(json, "trust", trust);
    cJSON_AddBoolToObject(json, "conclusive", np_evidence_is_conclusive(&snapshot->evidence));
    add_link_origins(json, fabric);
    np_matrix_choice chosen = np_matrix_chosen(matrix, NP_BANDWIDTH);
    g_autofree char *way = chosen.transport != NULL ? np_choice_describe(chosen) : NULL;
    np_json_add_text(json, "taken_with", way);
    cJSON *metrics = cJSON_AddArrayToObject(json, "metrics");
    for (np_metric metric = NP_BANDWIDTH; metric <= NP_LATENCY; metric++)
        if (np_matrix_has(matrix, metric))
            np_json_append_text(metrics, np_metric_names[metric]);
    np_json_add_texts(json, "notes", snapshot->notes);
}

static void describe_link(cJSON *json, const np_link *link)
{
    if (link->parent == NP_NONE)
        return;
    np_json_add_known(json, "up_gbit", link->gbit[NP_UP]);
    np_json_add_known(json, "down_gbit", link->gbit[NP_DOWN]);
    np_json_add_known(json, "latency_us", link->latency_us);
    np_json_add_known(json, "confidence", link->confidence);
    np_json_add_text(json, "origin", np_link_origin_names[link->origin]);
    if (link->members > 1)
        cJSON_AddNumberToObject(json, "members", link->members);
    if (link->measured_at != 0)
        np_json_add_text(json, "measured_at", np_date(link->measured_at).text);
}

/* Hosts share most of their labels, so each text is sent once. */
static void add_labels(cJSON *json, const np_snapshot *snapshot)
{
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    cJSON *texts = cJSON_AddArrayToObject(json, "label_texts");
    cJSON *by_host = cJSON_AddArrayToObject(json, "labels");
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        const np_pairs *labels = &np_snapshot_host(snapshot, host)->labels;
        for (size_t i = 0; i < labels->count; i++) {
            char *text = g_strconcat(labels->items[i].key, "=", labels->items[i].value, NULL);
            void *index = NULL;
            if (!g_hash_table_lookup_extended(known, text, NULL, &index)) {
                index = GUINT_TO_POINTER(g_hash_table_size(known));
                np_json_append_text(texts, text);
            }
            g_hash_table_insert(known, text, index);
            append_index(list, GPOINTER_TO_UINT(index));
        }
        cJSON_AddItemToArray(by_host, finish(list));
    }
}

static void add_wiring(cJSON *json, const np_fabric *fabric)
{
    g_autoptr(GString) list = g_string_new(NULL);
    cJSON *switches = cJSON_AddArrayToObject(json, "switches");
    for (uint32_t i = 0; fabric != NULL && i < fabric->switch_count; i++) {
        cJSON *item = np_json_append_object(switches);
        np_json_add_text(item, "name", fabric->switches[i].name);
        if (fabric->switches[i].uplink.parent != NP_NONE)
            cJSON_AddNumberToObject(item, "parent", fabric->switches[i].uplink.parent);
        describe_link(item, &fabric->switches[i].uplink);
    }
    cJSON_AddNumberToObject(json, "rails", fabric != NULL ? fabric->rail_count : 1);
    for (uint32_t port = 0; fabric != NULL && port < np_fabric_uplink(fabric, 0); port++)
        append_index(list, fabric->ports[port].parent);
    cJSON_AddItemToObject(json, "parents", finish(list));
    if (fabric == NULL || fabric->kind != NP_FABRIC_TORUS)
        return;
    const uint32_t *size = fabric->torus.size;
    cJSON *torus = cJSON_AddObjectToObject(json, "torus");
    for (size_t axis = 0; axis < 3; axis++)
        append_index(list, size[axis]);
    cJSON_AddItemToObject(torus, "size", finish(list));
    for (uint32_t at = 0; at < size[0] * size[1] * size[2]; at++)
        append_index(list, fabric->torus.host_at[at]);
    cJSON_AddItemToObject(torus, "hosts", finish(list));
}

cJSON *np_view_fabric(const np_matrix *matrix)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    cJSON *json = cJSON_CreateObject();
    cJSON *names = cJSON_AddArrayToObject(json, "names");
    g_autoptr(GString) rates = g_string_new(NULL);
    g_autoptr(GString) busy = g_string_new(NULL);
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        np_json_append_text(names, np_snapshot_host(snapshot, host)->name);
        append_number(rates, np_host_known_gbit(matrix, host));
        if (np_snapshot_host(snapshot, host)->busy)
            append_index(busy, host);
    }
    cJSON_AddItemToObject(json, "gbit", finish(rates));
    cJSON_AddItemToObject(json, "busy", finish(busy));
    add_labels(json, snapshot);
    add_wiring(json, snapshot->fabric);
    return json;
}

cJSON *np_view_rails(const np_snapshot *snapshot, uint32_t host)
{
    const np_fabric *fabric = snapshot->fabric;
    cJSON *rails = cJSON_CreateArray();
    for (uint32_t rail = 0; np_snapshot_is_wired(snapshot) && rail < fabric->rail_count; rail++) {
        const np_link *port = &fabric->ports[np_fabric_port(fabric, host, rail)];
        cJSON *item = np_json_append_object(rails);
        describe_link(item, port);
        cJSON *groups = cJSON_AddArrayToObject(item, "groups");
        for (uint32_t at = port->parent; at != NP_NONE; at = fabric->switches[at].uplink.parent)
            np_json_append_text(groups, fabric->switches[at].name);
    }
    return rails;
}

static void add_blocks(cJSON *json, const np_heat_grid *grid)
{
    g_autoptr(GString) values = g_string_new(NULL);
    g_autoptr(GString) origins = g_string_new(NULL);
    g_autoptr(GString) senders = g_string_new(NULL);
    g_autoptr(GString) receivers = g_string_new(NULL);
    for (uint32_t i = 0; i < grid->side * grid->side; i++) {
        const np_heat_block *block = &grid->blocks[i];
        append_number(values, block->worst.value);
        append_index(origins, block->worst.origin);
        append_index(senders, block->from);
        append_index(receivers, block->to);
    }
    cJSON_AddItemToObject(json, "values", finish(values));
    cJSON_AddItemToObject(json, "origins", finish(origins));
    cJSON_AddItemToObject(json, "from", finish(senders));
    cJSON_AddItemToObject(json, "to", finish(receivers));
    cJSON_AddItemToObject(json, "origin_names",
                          cJSON_CreateStringArray(np_cell_origin_names, NP_CELL_MEASURED + 1));
}

cJSON *np_view_heat_map(const np_matrix *matrix, np_metric metric, np_heat_window window)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    g_autoptr(np_heat_grid) grid = np_heat_grid_within(matrix, metric, MOST_SIDE, window);
    cJSON *json = cJSON_CreateObject();
    np_json_add_text(json, "metric", np_metric_names[metric]);
    cJSON_AddNumberToObject(json, "row", grid->window.row);
    cJSON_AddNumberToObject(json, "column", grid->window.column);
    cJSON_AddNumberToObject(json, "span", grid->window.span);
    cJSON_AddNumberToObject(json, "side", grid->side);
    cJSON_AddNumberToObject(json, "hosts_per_block", grid->hosts_per_block);
    cJSON_AddNumberToObject(json, "highest", grid->highest);
    cJSON *names = cJSON_AddArrayToObject(json, "names");
    g_autoptr(GString) order = g_string_new(NULL);
    for (uint32_t at = 0; at < snapshot->hosts->len; at++) {
        np_json_append_text(names, np_snapshot_host(snapshot, at)->name);
        append_index(order, grid->order[at]);
    }
    cJSON_AddItemToObject(json, "order", finish(order));
    g_autoptr(GArray) groups = np_heat_grid_groups(grid, snapshot->fabric);
    cJSON *list = cJSON_AddArrayToObject(json, "groups");
    for (guint i = 0; i < groups->len; i++) {
        const np_heat_group *group = &g_array_index(groups, np_heat_group, i);
        cJSON *item = np_json_append_object(list);
        np_json_add_text(item, "name", group->name);
        cJSON_AddNumberToObject(item, "first", group->first);
        cJSON_AddNumberToObject(item, "size", group->size);
    }
    add_blocks(json, grid);
    return json;
}
