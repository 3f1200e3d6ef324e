/* The output of "kubectl get nodes -o json" or "-o yaml". Labels give the wiring. */
#include "base/yaml.h"
#include "matrix/formats/formats.h"
#include <math.h>
#include <string.h>

/* The labels of one labeller, the widest first. The first family that any node has counts. */
static const char *const families[] = {
    "fabric.topograph.run/tier-5,fabric.topograph.run/tier-4,fabric.topograph.run/tier-3,"
    "fabric.topograph.run/tier-2,fabric.topograph.run/tier-1,fabric.topograph.run/tier-0",
    "network.topology.nvidia.com/core,network.topology.nvidia.com/spine,"
    "network.topology.nvidia.com/leaf",
    "topology.k8s.aws/network-node-layer-1,topology.k8s.aws/network-node-layer-2,"
    "topology.k8s.aws/network-node-layer-3,topology.k8s.aws/network-node-layer-4",
    "cloud.google.com/gce-topology-block,cloud.google.com/gce-topology-subblock",
};

/* Failing those, labels of any domain whose names end in these. */
static const char *const level_words[] = {"region", "zone",  "datacenter", "room", "spine",
                                          "row",    "block", "leaf",       "rack"};

static const char *const domain_labels[] = {"accelerator.topograph.run/domain",
                                            "network.topology.nvidia.com/accelerator",
                                            "nvidia.com/gpu.clique"};

static bool is_node(const cJSON *json)
{
    return g_strcmp0(np_loose_text(json, "kind"), "Node") == 0;
}

static bool recognises(const np_source *source)
{
    const cJSON *json = source->json;
    if (json == NULL)
        return g_strstr_len(source->text, 1024, "apiVersion:") != NULL &&
               strstr(source->text, "kind: Node") != NULL;
    const cJSON *first = cJSON_GetArrayItem(np_loose_get(json, "items"), 0);
    return is_node(json) || g_strcmp0(np_loose_text(json, "kind"), "NodeList") == 0 ||
           is_node(first) || (np_loose_get(first, "metadata") && !np_loose_get(first, "kind"));
}

static void read_status(np_host *host, const cJSON *status)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_loose_get(status, "addresses")) {
        if (g_strcmp0(np_loose_text(item, "type"), "InternalIP") == 0)
            np_pairs_set(&host->aliases, "address", np_loose_text(item, "address"));
        if (g_strcmp0(np_loose_text(item, "type"), "Hostname") == 0)
            np_pairs_set(&host->aliases, "hostname", np_loose_text(item, "address"));
    }
    cJSON_ArrayForEach (item, np_loose_get(status, "conditions"))
        if (g_strcmp0(np_loose_text(item, "type"), "Ready") == 0 &&
            g_strcmp0(np_loose_text(item, "status"), "True") != 0)
            np_host_set_health(host, NP_UNHEALTHY, "Kubernetes says that it is not ready");
    const cJSON *amounts = np_loose_get(status, "capacity");
    amounts = amounts != NULL ? amounts : np_loose_get(status, "allocatable");
    double gpus =
        fmax(np_loose_number(amounts, "nvidia.com/gpu"), np_loose_number(amounts, "amd.com/gpu"));
    if (gpus > 0 && gpus <= NP_MAX_GPUS_PER_HOST)
        np_host_pad_gpus(host, (uint32_t)ceil(gpus),
                         np_pairs_get(&host->labels, "nvidia.com/gpu.product"));
}

static np_status read_node(np_import *import, const cJSON *node, np_error *err)
{
    const cJSON *metadata = np_loose_get(node, "metadata");
    if (np_loose_text(metadata, "name") == NULL)
        return np_error_set(err, NP_EINVAL, "a node has no metadata.name");
    uint32_t index = 0;
    NP_TRY(np_import_add_host(import, np_loose_text(metadata, "name"), &index, err));
    np_host *host = np_snapshot_host(import->snapshot, index);
    if (np_pairs_from_json(&host->labels, np_loose_get(metadata, "labels"), err) != NP_OK)
        return np_error_prefix(err, "the labels of %s", host->name);
    for (size_t i = 0; i < G_N_ELEMENTS(domain_labels); i++) {
        g_autofree char *domain = g_strdup(np_pairs_get(&host->labels, domain_labels[i]));
        if (domain != NULL && np_pairs_get(&host->labels, "nvlink-domain") == NULL)
            np_pairs_set(&host->labels, "nvlink-domain", domain);
    }
    const cJSON *spec = np_loose_get(node, "spec");
    const char *provider = np_loose_text(spec, "providerID");
    if (provider != NULL && g_str_has_prefix(provider, "aws://"))
        np_pairs_set(&host->aliases, "instance-id", strrchr(provider, '/') + 1);
    if (np_json_flag(spec, "unschedulable") ||
        g_strcmp0(np_json_text(spec, "unschedulable"), "true") == 0)
        np_host_set_health(host, NP_UNHEALTHY, "it is cordoned in Kubernetes");
    read_status(host, np_loose_get(node, "status"));
    return NP_OK;
}

static np_status read_nodes(np_import *import, const np_source *source, np_error *err)
{
    g_autoptr(cJSON) yaml = NULL;
    if (source->json == NULL)
        NP_TRY(np_yaml_parse(source->text, &yaml, err));
    const cJSON *json = yaml != NULL ? yaml : source->json;
    if (is_node(json))
        return read_node(import, json, err);
    const cJSON *node = NULL;
    cJSON_ArrayForEach (node, np_loose_get(json, "items"))
        NP_TRY(read_node(import, node, err));
    return NP_OK;
}

static bool any_has(const np_snapshot *snapshot, const char *label)
{
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        if (np_pairs_get(&np_snapshot_host(snapshot, host)->labels, label) != NULL)
            return true;
    return false;
}

static const char *label_ending_in(const np_snapshot *snapshot, const char *word)
{
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        const np_pairs *labels = &np_snapshot_host(snapshot, host)->labels;
        for (size_t i = 0; i < labels->count; i++) {
            const char *key = labels->items[i].key;
            size_t stem = strlen(key) - MIN(strlen(key), strlen(word));
            if (g_ascii_strcasecmp(key + stem, word) == 0 &&
                (stem == 0 || !g_ascii_isalnum(key[stem - 1])))
                return key;
        }
    }
    return NULL;
}

static void find_levels(const np_snapshot *snapshot, GPtrArray *levels)
{
    for (size_t i = 0; levels->len == 0 && i < G_N_ELEMENTS(families); i++) {
        g_auto(GStrv) labels = g_strsplit(families[i], ",", 0);
        for (char **label = labels; *label != NULL; label++)
            if (any_has(snapshot, *label))
                g_ptr_array_add(levels, g_strdup(*label));
    }
    if (levels->len > 0)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(level_words); i++)
        if (label_ending_in(snapshot, level_words[i]) != NULL)
            g_ptr_array_add(levels, g_strdup(label_ending_in(snapshot, level_words[i])));
}

static np_status choose_levels(np_import *import, GPtrArray *levels, np_error *err)
{
    const char *option = np_options_text(import->options, "levels");
    if (option == NULL) {
        find_levels(import->snapshot, levels);
        return NP_OK;
    }
    g_auto(GStrv) labels = g_strsplit(option, ",", 0);
    for (char **label = labels; *label != NULL; label++) {
        if (!any_has(import->snapshot, g_strstrip(*label)))
            return np_error_set(err, NP_EINVAL, "--levels: no node has the label \"%s\"", *label);
        if (levels->len == NP_MAX_DEPTH - 1)
            return np_error_set(err, NP_ETOOBIG, "--levels takes up to %u labels", levels->len);
        g_ptr_array_add(levels, g_strdup(*label));
    }
    return NP_OK;
}

static np_status finish(np_import *import, np_error *err)
{
    g_autoptr(GPtrArray) levels = g_ptr_array_new_with_free_func(g_free);
    NP_TRY(choose_levels(import, levels, err));
    for (uint32_t host = 0; host < import->snapshot->hosts->len; host++) {
        const char *path[NP_MAX_DEPTH];
        size_t length = 0;
        for (guint i = 0; i < levels->len; i++) {
            path[length] =
                np_pairs_get(&np_snapshot_host(import->snapshot, host)->labels, levels->pdata[i]);
            length += path[length] != NULL && *path[length] != '\0';
        }
        if (length > 0)
            NP_TRY(np_wiring_add_path(import->wiring, host, path, length, err));
    }
    g_ptr_array_add(levels, NULL);
    g_autofree char *list = g_strjoinv(", ", (char **)levels->pdata);
    if (*list != '\0')
        np_snapshot_note(import->snapshot, "The wiring comes from the labels %s.", list);
    else if (import->snapshot->hosts->len > 0)
        np_snapshot_note(import->snapshot, "No label says where the nodes stand; name the labels "
                                           "that do with --levels.");
    return NP_OK;
}

const np_import_format np_format_kubernetes = {"kubernetes", recognises, read_nodes,
                                               .gathers = true, .finish = finish};
