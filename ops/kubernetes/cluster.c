#include "ops/kubernetes/cluster.h"

#include "base/hostlist.h"
#include "cloud/tree.h"
#include "matrix/choice.h"
#include <string.h>

#define NODES "/api/v1/nodes"
#define HYPERNODES "/apis/topology.volcano.sh/v1alpha1/hypernodes"
#define MEMBER_NAME "selector/exactMatch/name"

typedef struct {
    bool volcano;
    bool kueue;
    bool dry_run;
} apply_settings;

const np_option_group np_kube_apply_options = {
    "What to apply, besides node labels",
    (const np_option[]){
        {"volcano", NP_OPTION_FLAG, NULL, NULL,
         "HyperNodes; once there are some, every apply keeps them up to date",
         NP_INTO(apply_settings, volcano)},
        {"kueue", NP_OPTION_FLAG, NULL, NULL,
         "a Topology, and a ResourceFlavor of the healthy nodes", NP_INTO(apply_settings, kueue)},
        {"dry-run", NP_OPTION_FLAG, NULL, NULL, "say what would change, and change nothing",
         NP_INTO(apply_settings, dry_run)},
        {NULL},
    },
};

typedef struct {
    const char *namespace;
    const char *selector;
} agent_settings;

const np_option_group np_kube_agent_options = {
    "The agents' pods",
    (const np_option[]){
        {"namespace", NP_OPTION_TEXT, "NAME", "netplace", "where they run",
         NP_INTO(agent_settings, namespace)},
        {"selector", NP_OPTION_TEXT, "LABELS", "app.kubernetes.io/name=netplace-agent",
         "their labels", NP_INTO(agent_settings, selector)},
        {NULL},
    },
};

typedef struct {
    np_kube *kube;
    const np_tiers *tiers;
    const cJSON *const *nodes;   /* by host */
    GPtrArray *partings, *batch; /* requests, sent in that order */
    cJSON *result;
} applying;

static void report(applying *self, const char *outcome, const char *name)
{
    np_json_append_text((cJSON *)np_json_get(self->result, outcome), name);
}

static bool has_labels(const cJSON *node, const cJSON *labels)
{
    for (const cJSON *label = labels->child; label != NULL; label = label->next)
        if (g_strcmp0(np_json_text(np_object_labels(node), label->string), label->valuestring) != 0)
            return false;
    return true;
}

static void label_node(applying *self, uint32_t host)
{
    const cJSON *node = self->nodes[host];
    if (node == NULL) {
        report(self, "missing", np_snapshot_host(self->tiers->snapshot, host)->name);
        return;
    }
    g_autoptr(cJSON) patch = cJSON_CreateObject();
    cJSON *labels = np_tiers_labels(self->tiers, host);
    cJSON_AddItemToObject(cJSON_AddObjectToObject(patch, "metadata"), "labels", labels);
    bool same = has_labels(node, labels);
    report(self, same ? "unchanged" : "labelled", np_object_name(node));
    if (!same)
        np_kube_add(self->kube, self->batch, "PATCH", NODES, np_object_name(node), NP_KUBE_MERGE,
                    patch);
}

static void apply_object(applying *self, const char *path, const cJSON *object)
{
    g_autofree char *title =
        g_strconcat(np_json_text(object, "kind"), "/", np_object_name(object), NULL);
    report(self, "applied", title);
    np_kube_add(self->kube, self->batch, "PATCH", path, np_object_name(object), NP_KUBE_APPLY,
                object);
}

static cJSON *members_of(const cJSON *hypernode)
{
    return np_tree_at(hypernode, "spec/members");
}

/* Volcano stops placing while a member has two parents, so each leaves its old one first. A
 * HyperNode cannot be empty, so one that keeps no member goes. `wanted` may be NULL. */
static void part_with_members(applying *self, const cJSON *present, const cJSON *wanted)
{
    g_autoptr(GHashTable) had = g_hash_table_new(g_str_hash, g_str_equal);
    cJSON *member = NULL;
    cJSON_ArrayForEach (member, members_of(present))
        g_hash_table_add(had, (char *)(np_tree_text(member, MEMBER_NAME) ?: ""));
    g_autoptr(cJSON) patch = cJSON_CreateObject();
    cJSON *staying = np_tree_put(patch, "spec/members", cJSON_CreateArray());
    cJSON_ArrayForEach (member, members_of(wanted))
        if (g_hash_table_remove(had, np_tree_text(member, MEMBER_NAME)))
            cJSON_AddItemToArray(staying, cJSON_Duplicate(member, true));
    const char *name = np_object_name(present);
    if (staying->child == NULL)
        np_kube_add(self->kube, self->partings, "DELETE", HYPERNODES, name, NULL, NULL);
    else if (g_hash_table_size(had) > 0)
        np_kube_add(self->kube, self->partings, "PATCH", HYPERNODES, name, NP_KUBE_MERGE, patch);
    if (wanted == NULL)
        report(self, "deleted", name);
}

/* Unasked, it only keeps up those of an earlier run, where it may see them. */
static np_status apply_hypernodes(applying *self, bool asked, np_error *err)
{
    g_autoptr(cJSON) present = NULL;
    np_kube_selector ours = {"app.kubernetes.io/managed-by=netplace"};
    np_status status = np_kube_list(self->kube, HYPERNODES, ours, &present, err);
    if (!asked && (status != NP_OK || present->child == NULL))
        return NP_OK;
    NP_TRY(status);
    g_autoptr(cJSON) wanted = np_tiers_hypernodes(self->tiers, self->nodes);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (cJSON *object = wanted->child; object != NULL; object = object->next) {
        g_hash_table_insert(by_name, (char *)np_object_name(object), object);
        apply_object(self, HYPERNODES, object);
    }
    for (const cJSON *object = present->child; object != NULL; object = object->next)
        if (np_object_name(object) != NULL)
            part_with_members(self, object, g_hash_table_lookup(by_name, np_object_name(object)));
    return NP_OK;
}

/* Kueue lets no Topology change, so the levels of ours are the tiers, however deep the fabric is
 * by now. */
static np_status follow_kueue(np_kube *kube, np_export_settings *settings, GString *keys,
                              np_error *err)
{
    g_autofree char *path =
        g_strconcat("/apis/kueue.x-k8s.io/", settings->kueue_version, "/topologies/netplace", NULL);
    g_autoptr(cJSON) topology = NULL;
    if (settings->tier_labels != NULL || np_kube_get(kube, path, &topology, err) != NP_OK)
        return NP_OK;
    const cJSON *level = NULL;
    cJSON_ArrayForEach (level, np_tree_at(topology, "spec/levels"))
        if (!np_tree_is(level, "nodeLabel", "kubernetes.io/hostname"))
            g_string_prepend(g_string_prepend(keys, keys->len > 0 ? "," : ""),
                             np_json_text(level, "nodeLabel") ?: "");
    settings->tier_labels = keys->len > 0 ? keys->str : NULL;
    return NP_OK;
}

static void apply_kueue(applying *self, const np_export_settings *settings)
{
    g_autoptr(cJSON) objects = np_tiers_kueue(self->tiers, settings);
    for (const cJSON *object = objects->child; object != NULL; object = object->next) {
        bool topology = strcmp(np_json_text(object, "kind"), "Topology") == 0;
        g_autofree char *path = g_strconcat("/apis/", np_json_text(object, "apiVersion"),
                                            topology ? "/topologies" : "/resourceflavors", NULL);
        apply_object(self, path, object);
    }
}

static np_status apply(applying *self, const apply_settings *asked,
                       const np_export_settings *settings, np_error *err)
{
    const char *outcomes[] = {"labelled", "unchanged", "missing", "applied", "deleted"};
    for (size_t i = 0; i < G_N_ELEMENTS(outcomes); i++)
        cJSON_AddArrayToObject(self->result, outcomes[i]);
    uint32_t hosts = self->tiers->snapshot->hosts->len;
    for (uint32_t host = 0; host < hosts; host++)
        label_node(self, host);
    if ((uint32_t)cJSON_GetArraySize(np_json_get(self->result, "missing")) == hosts)
        return np_error_set(err, NP_EINVAL,
                            "no node of this Kubernetes cluster is a host of the snapshot; check "
                            "--cluster and --context");
    NP_TRY(apply_hypernodes(self, asked->volcano, err));
    if (asked->kueue)
        apply_kueue(self, settings);
    if (asked->dry_run)
        return NP_OK;
    NP_TRY(np_kube_send(self->kube, self->partings, err));
    return np_kube_send(self->kube, self->batch, err);
}

np_status np_op_kube_apply(np_context *context, const np_options *options, cJSON **out,
                           np_error *err)
{
    g_autoptr(np_snapshot) snapshot = NULL;
    NP_TRY(np_context_load(context, &snapshot, err));
    np_matrix_choice choice;
    NP_TRY(np_choice_read(options, snapshot, &choice, err));
    g_autoptr(np_matrix) matrix = np_matrix_new(snapshot, &choice);
    g_autoptr(np_kube) kube = NULL;
    NP_TRY(np_kube_open(options, context->progress, &kube, err));
    g_autoptr(cJSON) items = NULL;
    NP_TRY(np_kube_list(kube, NODES, (np_kube_selector){0}, &items, err));
    g_autofree const cJSON **nodes = np_match_nodes(snapshot, items);
    np_export_settings settings = {0};
    np_options_bind(options, &np_tier_options, &settings);
    apply_settings asked;
    np_options_bind(options, &np_kube_apply_options, &asked);
    g_autoptr(GString) keys = g_string_new(NULL);
    g_autoptr(np_tiers) tiers = NULL;
    NP_TRY(follow_kueue(kube, &settings, keys, err));
    NP_TRY(np_tiers_new(matrix, &settings, nodes, &tiers, err));
    g_autoptr(GPtrArray) partings = np_http_batch_new();
    g_autoptr(GPtrArray) batch = np_http_batch_new();
    g_autoptr(cJSON) result = cJSON_CreateObject();
    NP_TRY(apply(&(applying){kube, tiers, nodes, partings, batch, result}, &asked, &settings, err));
    *out = g_steal_pointer(&result);
    return NP_OK;
}

/* A node whose pod is not up yet is listed all the same, so that a probe reports it. */
static np_status add_agent(cJSON *agents, GHashTable *by_node, const cJSON *pod, np_error *err)
{
    const char *node = np_json_text(np_json_get(pod, "spec"), "nodeName");
    if (node == NULL)
        return NP_OK;
    NP_TRY(np_host_name_check(node, err));
    cJSON *agent = g_hash_table_lookup(by_node, node);
    if (agent == NULL) {
        agent = np_json_append_object(agents);
        np_json_add_text(agent, "name", node);
        g_hash_table_insert(by_node, (char *)node, agent);
    }
    const cJSON *status = np_json_get(pod, "status");
    const char *address = np_json_text(status, "podIP");
    bool ending = np_json_get(np_json_get(pod, "metadata"), "deletionTimestamp") != NULL;
    if (address != NULL && g_hostname_is_ip_address(address) && !ending &&
        np_json_get(agent, "address") == NULL &&
        g_strcmp0(np_json_text(status, "phase"), "Running") == 0)
        np_json_add_text(agent, "address", address);
    return NP_OK;
}

np_status np_op_kube_agents(const np_options *options, np_progress *progress, cJSON **out,
                            np_error *err)
{
    g_autoptr(np_kube) kube = NULL;
    NP_TRY(np_kube_open(options, progress, &kube, err));
    agent_settings asked;
    np_options_bind(options, &np_kube_agent_options, &asked);
    const char *selector = asked.selector;
    g_autofree char *space = g_uri_escape_string(asked.namespace, NULL, false);
    g_autofree char *path = g_strconcat("/api/v1/namespaces/", space, "/pods", NULL);
    g_autoptr(cJSON) pods = NULL;
    NP_TRY(np_kube_list(kube, path, (np_kube_selector){selector}, &pods, err));
    g_autoptr(cJSON) agents = cJSON_CreateArray();
    g_autoptr(GHashTable) by_node = g_hash_table_new(g_str_hash, g_str_equal);
    for (const cJSON *pod = pods->child; pod != NULL; pod = pod->next)
        NP_TRY(add_agent(agents, by_node, pod, err));
    if (agents->child == NULL)
        return np_error_set(err, NP_EFAILED, "no node has a pod labelled %s in the namespace %s",
                            selector, space);
    *out = g_steal_pointer(&agents);
    return NP_OK;
}
