/* The output of "kubectl get nodes -o json" or "-o yaml": each node's GPUs, and whether a job can
 * run there. kubernetes_labels.c finds the wiring. */
#include "base/yaml.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/kubernetes_labels.h"
#include "matrix/merge.h"
#include <math.h>
#include <string.h>

enum { MAX_TAINTS_NOTED = 5 };

/* How the taints start that mean a node is broken or about to go. */
static const char *const failing_taints[] = {
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
    "sagemaker.amazonaws.com/node-health-status",
};

static const char *const gpu_resources[] = {"nvidia.com/gpu", "nvidia.com/gpu.shared",
                                            "amd.com/gpu", NULL};

typedef struct {
    GHashTable *taints; /* for each that a job may tolerate, a set of the np_host that have it */
    bool offers_gpus;   /* some node has them as a resource */
} node_list;

static void node_list_free(void *state)
{
    g_hash_table_unref(((node_list *)state)->taints);
    g_free(state);
}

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

G_GNUC_PRINTF(3, 4) static void blame(np_host *host, np_health health, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *valid = g_utf8_make_valid(cause, -1);
    g_autofree char *reason = g_strconcat(NP_KUBERNETES_SAYS, valid, NULL);
    if (health > host->health)
        np_host_set_health(host, health, reason);
}

/* NaN where the node has no such resource. */
static double count_gpus(const cJSON *resources)
{
    double count = NAN;
    for (const char *const *name = gpu_resources; *name != NULL; name++)
        count = fmax(count, np_loose_number(resources, *name));
    return count;
}

static void add_gpus(np_host *host, double count)
{
    while (count <= NP_MAX_GPUS_PER_HOST && host->gpu_count < count)
        np_host_add_gpu(host, NULL, np_labels_gpu_model(&host->labels),
                        np_labels_gpu_bytes(&host->labels));
}

static bool has_mig_devices(const np_host *host, const cJSON *allocatable, double whole_gpus)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, allocatable)
        if (g_str_has_prefix(item->string ?: "", "nvidia.com/mig-") && !(whole_gpus > 0) &&
            np_loose_number(allocatable, item->string) > 0)
            return true;
    return strstr(np_labels_gpu_model(&host->labels) ?: "", "-MIG-") != NULL ||
           np_pairs_get(&host->labels, "cloud.google.com/gke-gpu-partition-size") != NULL;
}

/* How many times the device plugin offers each GPU, where pods share them. */
static double count_shares(const np_pairs *labels, double capacity)
{
    double physical = np_labels_number(labels, "nvidia.com/gpu.count");
    if (physical >= 1)
        return fmax(floor(capacity / physical), 1);
    return fmax(fmax(np_labels_number(labels, "nvidia.com/gpu.replicas"), 1),
                np_labels_number(labels, "cloud.google.com/gke-max-shared-clients-per-gpu"));
}

/* The device plugin takes a failed GPU out of "allocatable", and leaves it in "capacity". */
static void read_gpus(node_list *list, np_host *host, const cJSON *status)
{
    const cJSON *allocatable = np_loose_get(status, "allocatable");
    double capacity = fmax(count_gpus(np_loose_get(status, "capacity")), count_gpus(allocatable));
    double working = isnan(count_gpus(allocatable)) ? capacity : count_gpus(allocatable);
    double shares = count_shares(&host->labels, capacity);
    double installed =
        fmax(capacity / shares, np_labels_number(&host->labels, "nvidia.com/gpu.count"));
    list->offers_gpus |= capacity > 0;
    if (has_mig_devices(host, allocatable, working)) {
        blame(host, NP_UNHEALTHY, "its GPUs are split into MIG devices, which NCCL cannot join");
        return;
    }
    if (working / shares < installed)
        blame(host, NP_UNHEALTHY, "%.0f of its %.0f GPUs are allocatable", working / shares,
              installed);
    else if (working == 0 && np_labels_gpu_model(&host->labels) != NULL)
        blame(host, NP_UNHEALTHY, "none of its GPUs is allocatable");
    add_gpus(host, working / shares);
}

static void read_status(np_host *host, const cJSON *status)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, np_loose_get(status, "addresses")) {
        const char *type = np_loose_text(item, "type");
        if (g_strcmp0(type, "InternalIP") == 0 && np_pairs_get(&host->aliases, "address") == NULL)
            np_pairs_set(&host->aliases, "address", np_loose_text(item, "address"));
        if (g_strcmp0(type, "Hostname") == 0)
            np_pairs_set(&host->aliases, "hostname", np_loose_text(item, "address"));
    }
    cJSON_ArrayForEach (item, np_loose_get(status, "conditions"))
        if (g_strcmp0(np_loose_text(item, "type"), "Ready") == 0 &&
            g_strcmp0(np_loose_text(item, "status"), "True") != 0)
            blame(host, NP_UNHEALTHY, "it is not ready");
    const char *speed = np_pairs_get(&host->labels, "backend.coreweave.cloud/speed.current");
    const char *expected = np_pairs_get(&host->labels, "backend.coreweave.cloud/speed.expected");
    if (speed != NULL && expected != NULL &&
        g_ascii_strtod(speed, NULL) < g_ascii_strtod(expected, NULL))
        blame(host, NP_SLOW, "its links run at %.20s of %.20s", speed, expected);
}

static void read_taints(node_list *list, np_host *host, const cJSON *taints)
{
    const cJSON *taint = NULL;
    cJSON_ArrayForEach (taint, taints) {
        const char *key = np_loose_text(taint, "key");
        if (key == NULL || g_strcmp0(np_loose_text(taint, "effect"), "PreferNoSchedule") == 0 ||
            g_strv_contains(gpu_resources, key))
            continue;
        bool failing = false;
        for (size_t i = 0; i < G_N_ELEMENTS(failing_taints); i++)
            failing |= g_str_has_prefix(key, failing_taints[i]);
        if (failing) {
            blame(host, NP_UNHEALTHY, "it has the taint %.80s", key);
            continue;
        }
        if (!g_hash_table_contains(list->taints, key))
            g_hash_table_insert(list->taints, g_strdup(key), g_hash_table_new(NULL, NULL));
        g_hash_table_add(g_hash_table_lookup(list->taints, key), host);
    }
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
    np_pairs_set(&host->aliases, NP_KUBERNETES_ALIAS, host->name);
    const cJSON *spec = np_loose_get(node, "spec");
    const char *provider = np_loose_text(spec, "providerID");
    if (provider != NULL && g_str_has_prefix(provider, "aws://"))
        np_pairs_set(&host->aliases, "instance-id", strrchr(provider, '/') + 1);
    if (np_json_flag(spec, "unschedulable") ||
        g_strcmp0(np_json_text(spec, "unschedulable"), "true") == 0)
        blame(host, NP_UNHEALTHY, "it is cordoned");
    if (g_ascii_isdigit(*(np_loose_text(metadata, "deletionTimestamp") ?: "")))
        blame(host, NP_UNHEALTHY, "it is being deleted");
    read_status(host, np_loose_get(node, "status"));
    read_gpus(import->state, host, np_loose_get(node, "status"));
    read_taints(import->state, host, np_loose_get(spec, "taints"));
    return NP_OK;
}

static np_status read_nodes(np_import *import, const np_source *source, np_error *err)
{
    if (import->state == NULL) {
        node_list list = {g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                (GDestroyNotify)g_hash_table_unref)};
        import->state = g_memdup2(&list, sizeof list);
    }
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

/* Of the nodes that a job could get, those in the set; with none, all. */
static uint32_t count_candidates(const np_snapshot *snapshot, bool need_gpus, GHashTable *among)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        count += np_host_usable(host) && (host->gpu_count > 0 || !need_gpus) &&
                 (among == NULL || g_hash_table_contains(among, host));
    }
    return count;
}

/* A taint that all of those have only keeps other pods away. */
static void note_taints(np_snapshot *snapshot, const node_list *list)
{
    bool has_gpus = count_candidates(snapshot, true, NULL) > 0;
    uint32_t candidates = count_candidates(snapshot, has_gpus, NULL);
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(list->taints), (GCompareFunc)strcmp);
    size_t noted = 0;
    for (const GList *key = keys; key != NULL && noted < MAX_TAINTS_NOTED; key = key->next) {
        uint32_t count =
            count_candidates(snapshot, has_gpus, g_hash_table_lookup(list->taints, key->data));
        if (count == 0 || count == candidates)
            continue;
        noted++;
        np_snapshot_note(snapshot,
                         "The taint %.80s is on %u of the nodes. They are placed all the same, "
                         "so --exclude them if the job does not tolerate it.",
                         (const char *)key->data, count);
    }
}

static void note_left_out(np_snapshot *snapshot)
{
    const np_host *first = NULL;
    uint32_t count = 0;
    for (uint32_t i = snapshot->hosts->len; i-- > 0;)
        if (np_snapshot_host(snapshot, i)->health == NP_UNHEALTHY) {
            first = np_snapshot_host(snapshot, i);
            count++;
        }
    if (first != NULL)
        np_snapshot_note(snapshot, "%u of the nodes will not be placed. Of %s, %s.", count,
                         first->name, first->health_reason);
}

static np_status finish(np_import *import, np_error *err)
{
    const node_list *list = import->state;

    /* Where a DRA driver hands GPUs out, they are no resource of any node's. Elsewhere, a node that
     * is labelled with a GPU and offers none has no working driver or device plugin. */
    for (uint32_t i = 0; i < import->snapshot->hosts->len; i++) {
        np_host *host = np_snapshot_host(import->snapshot, i);
        if (!list->offers_gpus && host->health < NP_UNHEALTHY)
            add_gpus(host, np_labels_number(&host->labels, "nvidia.com/gpu.count"));
        if (list->offers_gpus && host->gpu_count == 0 && np_labels_gpu_model(&host->labels) != NULL)
            blame(host, NP_UNHEALTHY, "none of its GPUs is allocatable");
    }
    NP_TRY(np_labels_wire(import, err));
    note_left_out(import->snapshot);
    note_taints(import->snapshot, list);
    return NP_OK;
}

const np_import_format np_format_kubernetes = {
    "kubernetes",    recognises,       read_nodes,
    .gathers = true, .finish = finish, .free_state = node_list_free,
};
