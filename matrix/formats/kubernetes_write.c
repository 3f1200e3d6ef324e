/* Node labels, Volcano HyperNodes and a Kueue Topology, as lists that kubectl applies. */
#include "base/text.h"
#include "base/yaml.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/tiers.h"
#include <string.h>

const np_option_group np_previous_nodes_options = {
    "Kubernetes exports",
    (const np_option[]){
        {"previous", NP_OPTION_TEXT, "FILE", NULL,
         "keep the groups' names of an earlier export, or of `kubectl get nodes -o json`",
         .local = true, NP_INTO(np_export_settings, previous)},
        {"previous-json", NP_OPTION_TEXT, "JSON", NULL,
         "the text of such a file, in place of --previous",
         NP_INTO(np_export_settings, previous_json)},
        {NULL},
    },
};

static cJSON *add_object(cJSON *items, const char *api, const char *kind, const char *name)
{
    cJSON *object = np_json_append_object(items);
    np_json_add_text(object, "apiVersion", api);
    np_json_add_text(object, "kind", kind);
    np_json_add_text(cJSON_AddObjectToObject(object, "metadata"), "name", name);
    return object;
}

/* Returns its spec. */
static cJSON *add_managed(cJSON *items, const char *api, const char *kind, const char *name)
{
    cJSON *object = add_object(items, api, kind, name);
    np_json_add_text(cJSON_AddObjectToObject((cJSON *)np_json_get(object, "metadata"), "labels"),
                     "app.kubernetes.io/managed-by", "netplace");
    return cJSON_AddObjectToObject(object, "spec");
}

cJSON *np_tiers_labels(const np_tiers *tiers, uint32_t host)
{
    cJSON *labels = cJSON_CreateObject();
    for (uint32_t tier = 0; tier < tiers->count; tier++)
        np_json_add_text(labels, tiers->keys[tier], tiers->groups[host * tiers->count + tier]);
    np_json_add_text(labels, tiers->health_key,
                     np_health_names[np_snapshot_host(tiers->snapshot, host)->health]);
    return labels;
}

static void add_member(cJSON *members, const char *type, const char *name)
{
    cJSON *member = np_json_append_object(members);
    np_json_add_text(member, "type", type);
    np_json_add_text(
        cJSON_AddObjectToObject(cJSON_AddObjectToObject(member, "selector"), "exactMatch"), "name",
        name);
}

/* Climbs from a node until it meets a HyperNode that exists already. One more tier joins all. */
static void add_way_up(cJSON *items, GHashTable *members_of, const np_tiers *tiers, uint32_t host,
                       const char *below)
{
    for (uint32_t tier = 0; tier <= tiers->count; tier++) {
        const char *name =
            tier < tiers->count ? tiers->groups[host * tiers->count + tier] : "netplace-root";
        cJSON *members = g_hash_table_lookup(members_of, name);
        bool known = members != NULL;
        if (!known) {
            cJSON *spec = add_managed(items, "topology.volcano.sh/v1alpha1", "HyperNode", name);
            cJSON_AddNumberToObject(spec, "tier", tier + 1);
            members = cJSON_AddArrayToObject(spec, "members");
            g_hash_table_insert(members_of, (char *)name, members);
        }
        add_member(members, tier == 0 ? "Node" : "HyperNode", below);
        if (known)
            return;
        below = name;
    }
}

cJSON *np_tiers_hypernodes(const np_tiers *tiers, const cJSON *const *nodes)
{
    cJSON *items = cJSON_CreateArray();
    g_autoptr(GHashTable) members_of = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = 0; i < tiers->snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(tiers->snapshot, i);
        /* Volcano reads no health label, and places on whatever its HyperNodes hold. */
        if (host->health == NP_HEALTHY && (nodes == NULL || nodes[i] != NULL))
            add_way_up(items, members_of, tiers, i, nodes ? np_object_name(nodes[i]) : host->name);
    }
    return items;
}

cJSON *np_tiers_kueue(const np_tiers *tiers, const np_export_settings *settings)
{
    cJSON *items = cJSON_CreateArray();
    g_autofree char *api = g_strconcat("kueue.x-k8s.io/", settings->kueue_version, NULL);
    cJSON *levels =
        cJSON_AddArrayToObject(add_managed(items, api, "Topology", "netplace"), "levels");
    for (uint32_t tier = tiers->count; tier-- > 0;)
        np_json_add_text(np_json_append_object(levels), "nodeLabel", tiers->keys[tier]);
    np_json_add_text(np_json_append_object(levels), "nodeLabel", "kubernetes.io/hostname");
    cJSON *flavor = add_managed(items, api, "ResourceFlavor", "netplace");
    np_json_add_text(cJSON_AddObjectToObject(flavor, "nodeLabels"), tiers->health_key,
                     np_health_names[NP_HEALTHY]);
    /* Kueue chooses nodes before an admission plugin gives the pods this toleration. */
    cJSON *toleration = np_json_append_object(cJSON_AddArrayToObject(flavor, "tolerations"));
    np_json_add_text(toleration, "key", "nvidia.com/gpu");
    np_json_add_text(toleration, "operator", "Exists");
    np_json_add_text(toleration, "effect", "NoSchedule");
    np_json_add_text(flavor, "topologyName", "netplace");
    return items;
}

static np_status tiers_after_previous(const np_matrix *matrix, const np_export_settings *settings,
                                      np_tiers **out, np_error *err)
{
    const char *path = settings->previous;
    const char *given = settings->previous_json;
    if (path == NULL && given == NULL)
        return np_tiers_new(matrix, settings, NULL, out, err);
    g_autofree char *text = NULL;
    g_autoptr(cJSON) list = NULL;
    if (path != NULL)
        NP_TRY(np_text_read(path, settings->encoding, NP_MAX_INPUT_BYTES, &text, err));
    if (np_json_or_yaml_parse(text != NULL ? text : given, &list, err) != NP_OK) {
        np_error_prefix(err, "%s", path ?: "the previous nodes");
        return NP_EINVAL;
    }
    if (!cJSON_IsArray(np_json_get(list, "items")))
        return np_error_set(err, NP_EINVAL, "%s%sthe previous nodes are not a Kubernetes list",
                            path ?: "", path != NULL ? ": " : "");
    g_autofree const cJSON **nodes =
        np_match_nodes(np_matrix_snapshot(matrix), np_json_get(list, "items"));
    return np_tiers_new(matrix, settings, nodes, out, err);
}

/* Takes the items over. */
static np_status write_list(cJSON *items, GString *out)
{
    g_autoptr(cJSON) list = cJSON_CreateObject();
    np_json_add_text(list, "apiVersion", "v1");
    np_json_add_text(list, "kind", "List");
    cJSON_AddItemToObject(list, "items", items);
    g_autofree char *text = np_json_print(list, true);
    g_string_append(out, text);
    return NP_OK;
}

np_status np_kubernetes_write(const np_matrix *matrix, const np_export_settings *settings,
                              GString *out, np_error *err)
{
    g_autoptr(np_tiers) tiers = NULL;
    NP_TRY(tiers_after_previous(matrix, settings, &tiers, err));
    cJSON *items = cJSON_CreateArray();
    for (uint32_t host = 0; host < tiers->snapshot->hosts->len; host++) {
        cJSON *node =
            add_object(items, "v1", "Node", np_snapshot_host(tiers->snapshot, host)->name);
        cJSON_AddItemToObject((cJSON *)np_json_get(node, "metadata"), "labels",
                              np_tiers_labels(tiers, host));
    }
    return write_list(items, out);
}

np_status np_volcano_write(const np_matrix *matrix, const np_export_settings *settings,
                           GString *out, np_error *err)
{
    g_autoptr(np_tiers) tiers = NULL;
    NP_TRY(tiers_after_previous(matrix, settings, &tiers, err));
    return write_list(np_tiers_hypernodes(tiers, NULL), out);
}

np_status np_kueue_write(const np_matrix *matrix, const np_export_settings *settings, GString *out,
                         np_error *err)
{
    g_autoptr(np_tiers) tiers = NULL;
    NP_TRY(np_tiers_new(matrix, settings, NULL, &tiers, err));
    return write_list(np_tiers_kueue(tiers, settings), out);
}
