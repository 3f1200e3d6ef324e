/* {"hosts": {NAME: {"parent": SWITCH, "mbit": RATE}}, "switches": {the same}} */
#include "base/hostlist.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/tree.h"
#include <math.h>
#include <string.h>

#define MAX_KEYS_NOTED 8

static bool recognises(const np_source *source)
{
    return cJSON_IsObject(np_loose_get(source->json, "hosts"));
}

static bool is_stated(const cJSON *member)
{
    return member != NULL && !cJSON_IsNull(member);
}

/* Leaves `out` alone where the member is missing. */
static np_status read_amount(const cJSON *object, const char *key, double least, double most,
                             double *out, np_error *err)
{
    if (!is_stated(np_loose_get(object, key)))
        return NP_OK;
    *out = np_loose_number(object, key);
    if (!(*out >= least && *out <= most))
        return np_error_set(err, NP_EINVAL, "\"%s\" must be a number from %g to %g", key, least,
                            most);
    return NP_OK;
}

static np_status read_flag(const cJSON *object, const char *key, bool *out, np_error *err)
{
    const cJSON *member = np_loose_get(object, key);
    const char *text = cJSON_GetStringValue(member) ?: "";
    double number = np_loose_number(object, key);
    *out = cJSON_IsTrue(member) || g_ascii_strcasecmp(text, "true") == 0 || number == 1;
    if (is_stated(member) && !*out && !cJSON_IsFalse(member) &&
        g_ascii_strcasecmp(text, "false") != 0 && number != 0)
        return np_error_set(err, NP_EINVAL, "\"%s\" must be true or false", key);
    return NP_OK;
}

static np_status read_members(const cJSON *object, np_link *link, np_error *err)
{
    double members = NAN;
    bool sprayed = false;
    NP_TRY(read_amount(object, "members", 1, NP_MAX_MEMBERS, &members, err));
    NP_TRY(read_flag(object, "sprayed", &sprayed, err));
    if (members > floor(members))
        return np_error_set(err, NP_EINVAL, "\"members\" must be a whole number");
    /* However many members a sprayed link has, they act as one. */
    if (sprayed || !isnan(members))
        link->members = sprayed ? 1 : (uint32_t)members;
    return NP_OK;
}

/* Changes only what `object` states, so that a rail starts from its host's link. */
static np_status read_link(const cJSON *object, np_link *link, const char **parent, np_error *err)
{
    if (!cJSON_IsObject(object))
        return np_error_set(err, NP_EINVAL, "write it as {\"parent\": SWITCH, \"mbit\": RATE}");
    const cJSON *named = np_loose_get(object, "parent");
    if (is_stated(named) && !cJSON_IsString(named))
        return np_error_set(err, NP_EINVAL, "\"parent\" must be a switch's name, in quotes");
    if (named != NULL)
        *parent = cJSON_GetStringValue(named);
    double up = NAN;
    NP_TRY(read_amount(object, "mbit", 1e-6, 1e15, &up, err));
    double down = up;
    NP_TRY(read_amount(object, "down_mbit", 1e-6, 1e15, &down, err));
    NP_TRY(read_amount(object, "latency_us", 0, 1e12, &link->latency_us, err));
    if (isnan(up) && !isnan(down))
        return np_error_set(err, NP_EINVAL, "\"down_mbit\" needs \"mbit\" beside it");
    bool at_least = false;
    bool assumed = false;
    NP_TRY(read_flag(object, "at_least", &at_least, err));
    NP_TRY(read_flag(object, "assumed", &assumed, err));
    if (!isnan(up)) {
        link->gbit[NP_UP] = up / 1000;
        link->gbit[NP_DOWN] = down / 1000;
        link->origin = at_least ? NP_LINK_AT_LEAST : assumed ? NP_LINK_ASSUMED : NP_LINK_DECLARED;
    }
    return read_members(object, link, err);
}

static np_status read_ports(np_import *import, uint32_t host, const cJSON *object, np_error *err)
{
    np_link link = np_link_unstated();
    const char *parent = NULL;
    NP_TRY(read_link(object, &link, &parent, err));
    const cJSON *rails = np_loose_get(object, "rails");
    if (rails == NULL && np_loose_get(object, "parent") == NULL)
        return np_error_set(err, NP_EINVAL, "it has no \"parent\"");
    if (rails == NULL)
        return np_wiring_add_port(import->wiring, host, 0, parent, link, err);
    if (!cJSON_IsArray(rails) || rails->child == NULL)
        return np_error_set(err, NP_EINVAL, "\"rails\" must list a link for each rail");
    uint32_t rail = 0;
    for (const cJSON *port = rails->child; port != NULL; port = port->next, rail++) {
        np_link own = link;
        const char *own_parent = parent;
        NP_TRY(read_link(port, &own, &own_parent, err));
        NP_TRY(np_wiring_add_port(import->wiring, host, rail, own_parent, own, err));
    }
    return NP_OK;
}

static np_status read_host(np_import *import, const cJSON *object, np_error *err)
{
    uint32_t index = 0;
    NP_TRY(np_import_add_host(import, object->string, &index, err));
    NP_TRY(read_ports(import, index, object, err));
    np_host *host = np_snapshot_host(import->snapshot, index);
    double gpus = 0;
    NP_TRY(read_amount(object, "gpus", 0, NP_MAX_GPUS_PER_HOST, &gpus, err));
    if (gpus != floor(gpus))
        return np_error_set(err, NP_EINVAL, "\"gpus\" must be a whole number");
    np_host_pad_gpus(host, (uint32_t)gpus, NULL);
    NP_TRY(read_flag(object, "busy", &host->busy, err));
    const char *health =
        is_stated(np_loose_get(object, "health")) ? np_loose_text(object, "health") ?: "" : NULL;
    for (int i = 0; health != NULL; i++) {
        if (np_health_names[i] == NULL)
            return np_error_set(err, NP_EINVAL,
                                "\"health\" is healthy, slow, unhealthy or unreachable");
        if (g_ascii_strcasecmp(health, np_health_names[i]) == 0) {
            np_host_set_health(host, i, i == NP_HEALTHY ? NULL : "the topology file says so");
            break;
        }
    }
    return np_pairs_from_json(&host->labels, np_loose_get(object, "labels"), err);
}

static np_status read_switch(np_import *import, const cJSON *object, np_error *err)
{
    np_link link = np_link_unstated();
    const char *parent = NULL;
    NP_TRY(read_link(object, &link, &parent, err));
    if (parent == NULL && !isnan(link.gbit[NP_UP]) && np_loose_get(object, "parent") == NULL)
        return np_error_set(err, NP_EINVAL, "it has a rate but no \"parent\"");
    return np_wiring_add_switch(import->wiring, object->string, parent, link, err);
}

/* Other programs add keys of their own, but a misspelt "busy" would hand out hosts that are in use.
 */
static void note_unknown_keys(np_import *import, const cJSON *members)
{
    static const char *const known[] = {"parent",  "mbit",    "down_mbit", "latency_us", "at_least",
                                        "assumed", "rails",   "gpus",      "labels",     "health",
                                        "busy",    "members", "sprayed",   NULL};
    g_autoptr(GHashTable) noted = g_hash_table_new(g_str_hash, g_str_equal);
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, members) {
        for (const cJSON *key = member->child; key != NULL; key = key->next) {
            const char *const *name = known;
            while (*name != NULL && g_ascii_strcasecmp(*name, key->string) != 0)
                name++;
            if (*name == NULL && g_hash_table_size(noted) < MAX_KEYS_NOTED &&
                g_hash_table_add(noted, key->string))
                np_snapshot_note(import->snapshot,
                                 "The key \"%.40s\", as on %.80s, is not known and was ignored.",
                                 key->string, member->string);
        }
    }
}

static np_status read_topology(np_import *import, const np_source *source, np_error *err)
{
    const cJSON *switches = np_loose_get(source->json, "switches");
    if (is_stated(switches) && !cJSON_IsObject(switches))
        return np_error_set(err, NP_EINVAL, "\"switches\" must be an object, like \"hosts\"");
    for (const cJSON *at = switches != NULL ? switches->child : NULL; at != NULL; at = at->next)
        if (read_switch(import, at, err) != NP_OK)
            return np_error_prefix(err, "switch %.80s", at->string);
    for (const cJSON *at = np_loose_get(source->json, "hosts")->child; at != NULL; at = at->next)
        if (read_host(import, at, err) != NP_OK)
            return np_error_prefix(err, "host %.80s", at->string);
    note_unknown_keys(import, switches);
    note_unknown_keys(import, np_loose_get(source->json, "hosts"));
    return NP_OK;
}

const np_import_format np_format_topology = {"topology", recognises, read_topology};

/* Rounded to a bit a second, which hides the error of dividing and multiplying by 1,000. */
static double to_mbit(double gbit)
{
    return round(gbit * 1e9) / 1e6;
}

static void write_link(cJSON *object, const np_fabric *fabric, const np_link *link)
{
    if (link->parent == NP_NONE) {
        cJSON_AddNullToObject(object, "parent");
        return;
    }
    cJSON_AddStringToObject(object, "parent", fabric->switches[link->parent].name);
    double up = isnan(link->gbit[NP_UP]) ? link->gbit[NP_DOWN] : link->gbit[NP_UP];
    cJSON_AddNumberToObject(object, "mbit", to_mbit(up));
    if (islessgreater(link->gbit[NP_DOWN], up))
        cJSON_AddNumberToObject(object, "down_mbit", to_mbit(link->gbit[NP_DOWN]));
    if (!isnan(link->latency_us))
        cJSON_AddNumberToObject(object, "latency_us", link->latency_us);
    if (link->members > 0)
        cJSON_AddNumberToObject(object, "members", link->members);
    if (!isnan(up) && (link->origin == NP_LINK_AT_LEAST || link->origin == NP_LINK_ASSUMED))
        cJSON_AddTrueToObject(object, link->origin == NP_LINK_ASSUMED ? "assumed" : "at_least");
}

static void write_host(cJSON *object, const np_host *host, const np_fabric *fabric, uint32_t index)
{
    const np_link *ports = &fabric->ports[np_fabric_port(fabric, index, 0)];
    write_link(object, fabric, ports);
    cJSON *rails = fabric->rail_count > 1 ? cJSON_AddArrayToObject(object, "rails") : NULL;
    for (uint32_t rail = 0; rails != NULL && rail < fabric->rail_count; rail++)
        write_link(np_json_append_object(rails), fabric, &ports[rail]);
    if (host->gpu_count > 0)
        cJSON_AddNumberToObject(object, "gpus", host->gpu_count);
    if (host->labels.count > 0)
        cJSON_AddItemToObject(object, "labels", np_pairs_to_json(&host->labels));
    if (host->health != NP_HEALTHY)
        cJSON_AddStringToObject(object, "health", np_health_names[host->health]);
    if (host->busy)
        cJSON_AddTrueToObject(object, "busy");
}

np_status np_topology_write(const np_matrix *matrix,
                            const np_export_settings *settings G_GNUC_UNUSED, GString *out,
                            np_error *err)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    if (snapshot->fabric != NULL && snapshot->fabric->kind == NP_FABRIC_TORUS)
        return np_error_set(err, NP_EINVAL, "a torus has no switches; export it as json");
    bool wired = np_snapshot_is_wired(snapshot);
    g_autoptr(np_fabric) fabric =
        wired ? np_fabric_with_unique_names(snapshot->fabric, snapshot) : np_scheduler_tree(matrix);
    g_autoptr(cJSON) json = cJSON_CreateObject();
    cJSON *hosts = cJSON_AddObjectToObject(json, "hosts");
    for (uint32_t i = 0; i < fabric->host_count; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        write_host(cJSON_AddObjectToObject(hosts, host->name), host, fabric, i);
    }

    /* A lone root goes without saying. */
    uint32_t roots = 0;
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        roots += fabric->switches[i].uplink.parent == NP_NONE;
    cJSON *switches = cJSON_AddObjectToObject(json, "switches");
    for (uint32_t i = roots == 1; i < fabric->switch_count; i++)
        write_link(cJSON_AddObjectToObject(switches, fabric->switches[i].name), fabric,
                   &fabric->switches[i].uplink);
    g_autofree char *text = np_json_print(json, true);
    g_string_append(out, text);
    return NP_OK;
}
