#include "base/numerals.h"
#include "base/units.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/snapshot_json.h"
#include "matrix/torus.h"
#include <math.h>

static void add_nonzero(cJSON *object, const char *key, double value)
{
    if (value != 0)
        cJSON_AddNumberToObject(object, key, value);
}

static void add_pairs(cJSON *object, const char *key, const np_pairs *pairs)
{
    if (pairs->count > 0)
        cJSON_AddItemToObject(object, key, np_pairs_to_json(pairs));
}

static cJSON *add_list(cJSON *object, const char *key, size_t count)
{
    return count > 0 ? cJSON_AddArrayToObject(object, key) : NULL;
}

cJSON *np_host_to_json(const np_host *host)
{
    cJSON *json = cJSON_CreateObject();
    np_json_add_text(json, "name", host->name);
    np_json_add_text(json, "identity", host->identity);
    np_json_add_text(json, "health", np_health_names[host->health]);
    np_json_add_text(json, "health_reason", host->health_reason);
    if (host->busy)
        cJSON_AddTrueToObject(json, "busy");
    add_pairs(json, "aliases", &host->aliases);
    add_pairs(json, "labels", &host->labels);
    add_pairs(json, "facts", &host->facts);
    cJSON *nics = add_list(json, "nics", host->nic_count);
    for (uint32_t i = 0; i < host->nic_count; i++) {
        cJSON *nic = np_json_append_object(nics);
        np_json_add_text(nic, "device", host->nics[i].device);
        np_json_add_text(nic, "address", host->nics[i].address);
        np_json_add_known(nic, "line_gbit", host->nics[i].line_gbit);
    }
    cJSON *gpus = add_list(json, "gpus", host->gpu_count);
    for (uint32_t i = 0; i < host->gpu_count; i++) {
        cJSON *gpu = np_json_append_object(gpus);
        np_json_add_text(gpu, "uuid", host->gpus[i].uuid);
        np_json_add_text(gpu, "model", host->gpus[i].model);
        np_json_add_known(gpu, "memory_bytes", host->gpus[i].memory_bytes);
    }
    return json;
}

/* Long lists go into the tree as finished text: a node for each number would cost ten times more.
 */
static void add_raw_list(cJSON *object, const char *key, GString *items)
{
    items->str[0] = '[';
    cJSON_AddRawToObject(object, key, items->len > 0 ? g_string_append_c(items, ']')->str : "[]");
    g_string_truncate(items, 0);
}

static void append_index(GString *items, uint32_t index)
{
    if (index == NP_NONE)
        g_string_append(items, ",null");
    else
        g_string_append_printf(items, ",%u", index);
}

static void append_float(GString *items, float value)
{
    if (isfinite(value))
        np_numeral_append_float(g_string_append_c(items, ','), value);
    else
        g_string_append(items, ",null");
}

static void add_indexes(cJSON *object, const char *key, const uint32_t *indexes, size_t count)
{
    g_autoptr(GString) items = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        append_index(items, indexes[i]);
    add_raw_list(object, key, items);
}

static void add_link(cJSON *object, const np_link *link)
{
    if (link->parent != NP_NONE)
        cJSON_AddNumberToObject(object, "parent", link->parent);
    np_json_add_known(object, "up_gbit", link->gbit[NP_UP]);
    np_json_add_known(object, "down_gbit", link->gbit[NP_DOWN]);
    np_json_add_known(object, "latency_us", link->latency_us);
    np_json_add_known(object, "confidence", link->confidence);
    np_json_add_text(object, "origin", np_link_origin_names[link->origin]);
    if (link->measured_at != 0)
        np_json_add_text(object, "measured_at", np_date(link->measured_at).text);
    add_nonzero(object, "members", link->members);
}

static void add_fabric(cJSON *json, const np_fabric *fabric)
{
    np_json_add_text(json, "kind", np_fabric_kind_names[fabric->kind]);
    cJSON_AddNumberToObject(json, "rails", fabric->rail_count);
    np_json_add_known(json, "residual", fabric->residual);
    cJSON *switches = cJSON_AddArrayToObject(json, "switches");
    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        cJSON *item = np_json_append_object(switches);
        np_json_add_text(item, "name", fabric->switches[i].name);
        add_link(item, &fabric->switches[i].uplink);
    }
    cJSON *ports = cJSON_AddArrayToObject(json, "ports");
    for (uint32_t port = 0; port < np_fabric_uplink(fabric, 0); port++)
        add_link(np_json_append_object(ports), &fabric->ports[port]);
    if (fabric->kind != NP_FABRIC_TORUS)
        return;
    const np_torus *shape = &fabric->torus;
    cJSON *torus = cJSON_AddObjectToObject(json, "torus");
    add_indexes(torus, "size", shape->size, 3);
    add_nonzero(torus, "cube", shape->cube);
    np_json_add_known(torus, "link_gbit", shape->link_gbit);
    add_indexes(torus, "host_at", shape->host_at, np_torus_volume(shape->size));
}

/* Lists that would hold only zeros are left out. */
static void add_samples(cJSON *json, const np_sample *samples, size_t count)
{
    g_autoptr(GString) items = g_string_new(NULL);
    np_sample any = {0};
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && samples[end].from == samples[first].from &&
               samples[end].to == samples[end - 1].to + 1)
            end++;
        g_string_append_printf(items, ",[%u,%u,%zu]", samples[first].from, samples[first].to,
                               end - first);
    }
    add_raw_list(json, "spans", items);
    for (size_t i = 0; i < count; i++) {
        append_float(items, samples[i].value);
        any.spread = samples[i].spread != 0 ? 1 : any.spread;
        any.round |= samples[i].round;
        any.flags |= samples[i].flags;
    }
    add_raw_list(json, "values", items);
    for (size_t i = 0; any.spread != 0 && i < count; i++)
        append_float(items, samples[i].spread);
    if (items->len > 0)
        add_raw_list(json, "spreads", items);
    for (size_t i = 0; any.round != 0 && i < count; i++)
        g_string_append_printf(items, ",%u", samples[i].round);
    if (items->len > 0)
        add_raw_list(json, "rounds", items);
    for (size_t i = 0; any.flags != 0 && i < count; i++)
        g_string_append_printf(items, ",%u", samples[i].flags);
    if (items->len > 0)
        add_raw_list(json, "flags", items);
}

static void add_series(cJSON *json, const np_series *series)
{
    const np_method *method = &series->method;
    np_json_add_text(json, "metric", np_metric_names[method->metric]);
    if (method->loaded)
        cJSON_AddTrueToObject(json, "loaded");
    add_nonzero(json, "from_rail", method->from_rail);
    add_nonzero(json, "to_rail", method->to_rail);
    add_nonzero(json, "message_bytes", (double)method->message_bytes);
    add_nonzero(json, "streams", method->streams);
    add_nonzero(json, "gpus", method->gpus);
    add_samples(json, (const np_sample *)series->samples->data, series->samples->len);
}

static void add_group(cJSON *json, const np_group_sample *group)
{
    np_json_add_text(json, "collective", group->collective);
    add_indexes(json, "hosts", (const uint32_t *)group->hosts->data, group->hosts->len);
    add_nonzero(json, "gpus", group->gpus);
    add_nonzero(json, "message_bytes", (double)group->message_bytes);
    np_json_add_known(json, "bus_gbit", group->bus_gbit);
    np_json_add_text(json, "failure", group->failure);
}

static void add_reading(cJSON *json, const np_reading *reading)
{
    cJSON_AddNumberToObject(json, "host", reading->host);
    np_json_add_text(json, "device", reading->device);
    np_json_add_text(json, "name", reading->name);
    np_json_add_known(json, "value", reading->value);
    np_json_add_known(json, "at", reading->at);
}

static void add_run(cJSON *json, const np_run *run)
{
    np_json_add_text(json, "kind", np_run_kind_names[run->kind]);
    np_json_add_text(json, "engine", run->engine);
    np_json_add_text(json, "transport", run->transport);
    np_json_add_text(json, "started", np_date(run->started).text);
    add_pairs(json, "facts", &run->facts);
    cJSON *list = cJSON_AddArrayToObject(json, "hosts");
    for (guint i = 0; i < run->hosts->len; i++) {
        cJSON *host = np_json_append_object(list);
        np_json_add_text(host, "name", g_array_index(run->hosts, np_run_host, i).name);
        np_json_add_text(host, "identity", g_array_index(run->hosts, np_run_host, i).identity);
    }
    list = add_list(json, "series", run->series->len);
    for (guint i = 0; i < run->series->len; i++)
        add_series(np_json_append_object(list), run->series->pdata[i]);
    list = add_list(json, "groups", run->groups->len);
    for (guint i = 0; i < run->groups->len; i++)
        add_group(np_json_append_object(list), &g_array_index(run->groups, np_group_sample, i));
    list = add_list(json, "readings", run->readings->len);
    for (guint i = 0; i < run->readings->len; i++)
        add_reading(np_json_append_object(list), &g_array_index(run->readings, np_reading, i));
}

np_status np_snapshot_write(const np_matrix *matrix,
                            const np_export_settings *settings G_GNUC_UNUSED, GString *out,
                            np_error *err G_GNUC_UNUSED)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    g_autoptr(cJSON) json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "netplace", NP_SNAPSHOT_JSON_VERSION);
    np_json_add_text(json, "created", np_date(snapshot->created).text);
    np_json_add_texts(json, "notes", snapshot->notes);
    if (!np_evidence_is_empty(&snapshot->evidence))
        cJSON_AddItemToObject(json, "evidence", np_evidence_to_json(&snapshot->evidence));
    cJSON *list = cJSON_AddArrayToObject(json, "hosts");
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        cJSON_AddItemToArray(list, np_host_to_json(np_snapshot_host(snapshot, host)));
    if (snapshot->fabric != NULL)
        add_fabric(cJSON_AddObjectToObject(json, "fabric"), snapshot->fabric);
    list = cJSON_AddArrayToObject(json, "runs");
    for (guint i = 0; i < snapshot->runs->len; i++)
        add_run(np_json_append_object(list), snapshot->runs->pdata[i]);
    g_autofree char *text = np_json_print(json, true);
    g_string_append(out, text);
    return NP_OK;
}
