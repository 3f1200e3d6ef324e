/* Each list is in order of preference. Labels that are compared across nodes must all come from one
 * labeller, so of those the one that the most nodes have counts. */
#include "matrix/formats/kubernetes_labels.h"

#include "base/units.h"
#include <math.h>
#include <string.h>

typedef struct {
    const char *prefix;
    const char *levels[7]; /* the widest first */
    bool apart;            /* the first names a fabric, and RDMA does not cross between fabrics */
} labeller;

static const labeller labellers[] = {
    {"fabric.topograph.run/", {"tier-5", "tier-4", "tier-3", "tier-2", "tier-1", "tier-0"}},
    {"network.topology.nvidia.com/", {"core", "datacenter", "spine", "block", "leaf"}},
    {"topology.k8s.aws/network-node-", {"layer-1", "layer-2", "layer-3", "layer-4"}},
    {"cloud.google.com/gce-topology-", {"cluster", "block", "subblock"}},
    {"oci.oraclecloud.com/rdma.", {"hpc_island_id", "network_block_id", "local_block_id"}},
    {"backend.coreweave.cloud/", {"fabric", "superpod", "leafgroup"}, .apart = true},
    {"ib.coreweave.cloud/", {"fabric", "superpod", "leafgroup"}, .apart = true},
    {"topology.nebius.com/", {"gpu-cluster-id", "tier-2", "tier-1", "tier-0"}, .apart = true},
    {"crusoe.ai/", {"ib.partition.id", "pod.id"}, .apart = true},
    {"alibabacloud.com/", {"point-of-delivery", "asw-id"}},
    {"oci.oraclecloud.com/host.", {"network_block_id", "rack_id"}},
};

/* Failing those, labels of any domain whose names end in these. */
static const char *const level_words[] = {"region",    "zone",  "datacenter", "room",
                                          "superpod",  "spine", "row",        "block",
                                          "leafgroup", "leaf",  "rack"};

/* A clique is the part of an NVLink domain whose GPUs reach one another, so it comes first. */
static const char *const domain_labels[] = {
    "nvidia.com/gpu.clique",
    "accelerator.topograph.run/domain",
    "network.topology.nvidia.com/accelerator",
    "ds.coreweave.com/nvlink.domain",
    "topology.k8s.aws/ultraserver-id",
    "topology.nebius.com/nvl-instance-group-id",
    "topology.nebius.com/tier-0",
};

static const char *const model_labels[] = {
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "amd.com/gpu.product-name",
    "gpu.nvidia.com/model",
    "gpu.nvidia.com/class",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
};

static const struct {
    const char *key;
    double unit; /* in bytes, of a bare number */
} memory_labels[] = {
    {"nvidia.com/gpu.memory", 0x1p20},
    {"karpenter.k8s.aws/instance-gpu-memory", 0x1p20},
    {"eks.amazonaws.com/instance-gpu-memory", 0x1p20},
    {"amd.com/gpu.vram", 0x1p20},
    {"gpu.nvidia.com/vram", 1e9},
};

/* NULL also for what labellers write when they do not know. */
static const char *value_of(const np_pairs *labels, const char *key)
{
    static const char *const unknown[] = {"",  "none", "unknown", "not-available", "no-imds-data",
                                          NULL};
    const char *value = np_pairs_get(labels, key);
    if (value == NULL || g_strv_contains(unknown, value) ||
        g_str_has_prefix(value, "00000000-0000-0000-0000-000000000000"))
        return NULL;
    return value;
}

const char *np_labels_gpu_model(const np_pairs *labels)
{
    const char *model = NULL;
    for (size_t i = 0; model == NULL && i < G_N_ELEMENTS(model_labels); i++)
        model = value_of(labels, model_labels[i]);
    return model;
}

double np_labels_number(const np_pairs *labels, const char *key)
{
    double number = NAN;
    np_error ignored;
    return np_number_parse(np_pairs_get(labels, key) ?: "", &number, &ignored) == NP_OK ? number
                                                                                        : NAN;
}

/* The 80 of "80G" and of "nvidia-h100-80gb". */
static double gigabytes_in(const char *text)
{
    for (const char *at = text; at != NULL && *at != '\0'; at++) {
        const char *unit = at + strspn(at, G_CSET_DIGITS);
        bool starts = unit > at && unit - at < 6 && (at == text || at[-1] == '-' || at[-1] == '_');
        if (starts && (g_ascii_strncasecmp(unit, "gb", 2) == 0 || strcmp(unit, "G") == 0))
            return g_ascii_strtod(at, NULL) * 1e9;
    }
    return NAN;
}

double np_labels_gpu_bytes(const np_pairs *labels)
{
    for (size_t i = 0; i < G_N_ELEMENTS(memory_labels); i++) {
        double bytes = fmax(np_labels_number(labels, memory_labels[i].key) * memory_labels[i].unit,
                            gigabytes_in(np_pairs_get(labels, memory_labels[i].key)));
        if (bytes >= 1 && bytes < 1e15)
            return round(bytes);
    }
    double named = gigabytes_in(np_labels_gpu_model(labels));
    return named > 0 ? named : NAN;
}

static uint32_t count_having(const np_snapshot *snapshot, const char *key)
{
    uint32_t count = 0;
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        count += value_of(&np_snapshot_host(snapshot, host)->labels, key) != NULL;
    return count;
}

static const char *label_ending_in(const np_snapshot *snapshot, const char *word)
{
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        const np_pairs *labels = &np_snapshot_host(snapshot, host)->labels;
        for (size_t i = 0; i < labels->count; i++) {
            const char *key = labels->items[i].key;
            size_t stem = strlen(key) - MIN(strlen(key), strlen(word));
            if (g_ascii_strcasecmp(key + stem, word) == 0 &&
                (stem == 0 || !g_ascii_isalnum(key[stem - 1])) && value_of(labels, key) != NULL)
                return key;
        }
    }
    return NULL;
}

/* A labeller of the RDMA fabric leaves out the nodes that are not on it, so only GPU nodes vote. */
static uint32_t count_votes(const np_snapshot *snapshot, const labeller *candidate)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    for (const char *const *level = candidate->levels; *level != NULL; level++)
        g_ptr_array_add(keys, g_strconcat(candidate->prefix, *level, NULL));
    uint32_t votes = 0;
    bool used = false;
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        bool labelled = false;
        for (guint key = 0; key < keys->len; key++)
            labelled |= value_of(&host->labels, keys->pdata[key]) != NULL;
        used |= labelled;
        votes += labelled && host->gpu_count > 0;
    }
    return votes + used;
}

/* Returns whether the first level names separate fabrics. */
static bool find_levels(const np_snapshot *snapshot, GPtrArray *levels)
{
    const labeller *best = NULL;
    uint32_t most = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(labellers); i++) {
        uint32_t votes = count_votes(snapshot, &labellers[i]);
        if (votes > most) {
            most = votes;
            best = &labellers[i];
        }
    }
    for (size_t i = 0; best == NULL && i < G_N_ELEMENTS(level_words); i++)
        if (label_ending_in(snapshot, level_words[i]) != NULL)
            g_ptr_array_add(levels, g_strdup(label_ending_in(snapshot, level_words[i])));
    bool apart = false;
    for (size_t i = 0; best != NULL && best->levels[i] != NULL; i++) {
        g_autofree char *key = g_strconcat(best->prefix, best->levels[i], NULL);
        if (count_having(snapshot, key) > 0) {
            g_ptr_array_add(levels, g_steal_pointer(&key));
            apart |= i == 0 && best->apart;
        }
    }
    return apart;
}

static np_status take_levels(const np_snapshot *snapshot, const char *option, GPtrArray *levels,
                             np_error *err)
{
    g_auto(GStrv) labels = g_strsplit(option, ",", 0);
    for (char **label = labels; *label != NULL; label++) {
        if (count_having(snapshot, g_strstrip(*label)) == 0)
            return np_error_set(err, NP_EINVAL, "--levels: no node has the label \"%s\"", *label);
        if (levels->len == NP_MAX_DEPTH - 1)
            return np_error_set(err, NP_ETOOBIG, "--levels takes up to %u labels", levels->len);
        g_ptr_array_add(levels, g_strdup(*label));
    }
    return NP_OK;
}

static void label_domains(const np_snapshot *snapshot)
{
    const char *key = domain_labels[0];
    for (size_t i = 1; i < G_N_ELEMENTS(domain_labels); i++)
        if (count_having(snapshot, domain_labels[i]) > count_having(snapshot, key))
            key = domain_labels[i];
    for (uint32_t host = 0; host < snapshot->hosts->len; host++) {
        np_pairs *labels = &np_snapshot_host(snapshot, host)->labels;
        g_autofree char *domain = g_strdup(value_of(labels, key));
        if (domain != NULL && np_pairs_get(labels, NP_DOMAIN_LABEL) == NULL)
            np_pairs_set(labels, NP_DOMAIN_LABEL, domain);
    }
}

static np_status add_paths(np_import *import, const GPtrArray *levels, bool apart, np_error *err)
{
    g_autoptr(GHashTable) fabrics = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t host = 0; host < import->snapshot->hosts->len; host++) {
        const np_pairs *labels = &np_snapshot_host(import->snapshot, host)->labels;
        const char *path[NP_MAX_DEPTH];
        size_t length = 0;
        for (guint i = 0; i < levels->len; i++) {
            path[length] = value_of(labels, levels->pdata[i]);
            length += path[length] != NULL;
        }
        if (length == 0 || (apart && value_of(labels, levels->pdata[0]) == NULL))
            continue;
        g_hash_table_add(fabrics, (char *)path[0]);
        NP_TRY(np_wiring_add_path(import->wiring, host, apart ? NULL : NP_TOP, path, length, err));
    }
    if (apart && g_hash_table_size(fabrics) > 1)
        np_snapshot_note(import->snapshot,
                         "The nodes are on %u separate fabrics, and no job spans two of them. "
                         "With --levels they are joined under one root.",
                         g_hash_table_size(fabrics));
    return NP_OK;
}

np_status np_labels_wire(np_import *import, np_error *err)
{
    g_autoptr(GPtrArray) levels = g_ptr_array_new_with_free_func(g_free);
    const char *option = import->settings->levels;
    bool apart = false;
    if (option != NULL)
        NP_TRY(take_levels(import->snapshot, option, levels, err));
    else
        apart = find_levels(import->snapshot, levels);
    label_domains(import->snapshot);
    NP_TRY(add_paths(import, levels, apart, err));
    g_ptr_array_add(levels, NULL);
    g_autofree char *list = g_strjoinv(", ", (char **)levels->pdata);
    if (*list != '\0')
        np_snapshot_note(import->snapshot, "The wiring comes from the labels %s.", list);
    else if (import->snapshot->hosts->len > 0)
        np_snapshot_note(import->snapshot, "No label says where the nodes are; name the labels "
                                           "that do with --levels.");
    return NP_OK;
}
