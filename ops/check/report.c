#include "ops/check/steps.h"

#include "base/units.h"
#include <math.h>

static cJSON *start_report(const np_guard *guard, const np_snapshot *snapshot, const char *cluster,
                           const GArray *changes)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddItemToObject(json, "degraded", np_changes_to_json(changes, true));
    cJSON_AddItemToObject(json, "improved", np_changes_to_json(changes, false));
    np_json_add_text(json, "cluster", cluster);
    cJSON_AddNumberToObject(json, "snapshot", (double)snapshot->id);
    np_json_add_text(json, "created", np_date(snapshot->created).text);
    cJSON_AddNumberToObject(json, "rounds", guard->rounds);
    cJSON_AddNumberToObject(json, "bytes", round(guard->bytes));
    cJSON *busy = cJSON_AddArrayToObject(json, "busy");
    for (uint32_t host = 0; host < guard->engine.host_count; host++) {
        if (guard->busy[host] == NULL)
            continue;
        cJSON *item = np_json_append_object(busy);
        np_json_add_text(item, "host", np_snapshot_host(snapshot, host)->name);
        np_json_add_text(item, "reason", guard->busy[host]);
    }
    np_json_add_texts(json, "notes", snapshot->notes);
    return json;
}

typedef struct {
    uint32_t links, checked, watched, in_use, unconfirmed;
} coverage;

static void add_coverage(cJSON *json, coverage counted)
{
    cJSON *item = cJSON_AddObjectToObject(json, "coverage");
    cJSON_AddNumberToObject(item, "links", counted.links);
    cJSON_AddNumberToObject(item, "checked", counted.checked);
    cJSON_AddNumberToObject(item, "watched", counted.watched);
    cJSON_AddNumberToObject(item, "in_use", counted.in_use);
    cJSON_AddNumberToObject(item, "unconfirmed", counted.unconfirmed);
    cJSON_AddNumberToObject(item, "share", (double)counted.checked / MAX(counted.links, 1));
}

/* The ports of hosts with no place yet count, since the user listed them. */
static bool counts_as_link(const np_fabric *fabric, uint32_t link)
{
    return link < np_fabric_uplink(fabric, 0) || np_fabric_link(fabric, link)->parent != NP_NONE;
}

cJSON *np_check_report(const np_check *check, const char *cluster, int64_t pinned)
{
    const np_fabric *fabric = check->snapshot->fabric;
    cJSON *json = start_report(check->guard, check->snapshot, cluster, check->changes);
    coverage counted = {0};
    uint32_t first_time = 0;
    for (uint32_t link = 0; link < np_fabric_link_count(fabric); link++) {
        if (!counts_as_link(fabric, link))
            continue;
        bool checked = check->links[link] == NP_LINK_CHECKED;
        counted.links++;
        counted.checked += checked;
        counted.watched += check->links[link] == NP_LINK_WATCHED;
        counted.in_use += !checked && check->guard->closed[link];
        counted.unconfirmed += check->links[link] == NP_LINK_UNCONFIRMED;
        first_time += checked && isnan(check->baseline[2 * (size_t)link]);
    }
    add_coverage(json, counted);
    cJSON_AddNumberToObject(cJSON_GetObjectItem(json, "coverage"), "without_baseline", first_time);
    if (check->guard->state >= NP_GUARD_OUT_OF_TIME)
        np_json_add_text(json, "ran_out_of",
                         check->guard->state == NP_GUARD_OUT_OF_TIME ? "time" : "bytes");
    np_json_add_text(json, "baseline", pinned != 0 ? "pinned" : "history");
    if (pinned != 0)
        cJSON_AddNumberToObject(json, "pinned", (double)pinned);
    return json;
}

cJSON *np_first_check_report(const np_guard *guard, const np_snapshot *snapshot,
                             const char *cluster)
{
    g_autoptr(GArray) none = np_changes_new();
    cJSON *json = start_report(guard, snapshot, cluster, none);
    coverage counted = {0};
    for (uint32_t link = 0; link < np_fabric_link_count(snapshot->fabric); link++) {
        counted.links += counts_as_link(snapshot->fabric, link);
        counted.checked += counts_as_link(snapshot->fabric, link) &&
                           np_fabric_link(snapshot->fabric, link)->measured_at != 0;
    }
    add_coverage(json, counted);
    np_json_add_text(json, "baseline", "none");
    return json;
}
