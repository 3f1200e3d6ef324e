#include "matrix/formats/tiers.h"

#include "matrix/formats/tree.h"
#include <string.h>

/* Kueue cannot change a Topology's levels, so their number should not follow each measurement. */
#define USUAL_TIERS 3
#define MAX_TIERS 15 /* Kueue takes 16 levels, and the last is the node */

#define DNS_LABEL "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
#define LABEL_KEY                                                                                  \
    "^((?=[^/]{1,253}/)" DNS_LABEL "(\\." DNS_LABEL                                                \
    ")*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?\\z"

const np_option_group np_tier_options = {
    "Kubernetes labels",
    (const np_option[]){
        {"tier-labels", NP_OPTION_TEXT, "KEY,...", NULL,
         "a label for each tier, the nearest first; by default netplace/tier-1 to 3, or more where "
         "the fabric is deeper",
         NP_INTO(np_export_settings, tier_labels)},
        {"health-label", NP_OPTION_TEXT, "KEY", "netplace/health",
         "the label that says healthy, slow, unhealthy or unreachable",
         NP_INTO(np_export_settings, health_label)},
        {"kueue-version", NP_OPTION_CHOICE, "v1beta2|v1beta1", "v1beta2",
         "the version of Kueue's API", NP_INTO(np_export_settings, kueue_version)},
        {NULL},
    },
};

static np_status choose_keys(np_tiers *tiers, const np_export_settings *settings, uint32_t depth,
                             np_error *err)
{
    const char *given = settings->tier_labels;
    tiers->health_key = settings->health_label;
    tiers->keys = given != NULL ? g_strsplit(given, ",", -1) : g_new0(char *, MAX_TIERS + 1);
    for (uint32_t tier = 0; given == NULL && tier < CLAMP(depth, USUAL_TIERS, MAX_TIERS); tier++)
        tiers->keys[tier] = g_strdup_printf("netplace/tier-%u", tier + 1);
    tiers->count = g_strv_length(tiers->keys);
    if (tiers->count == 0 || tiers->count > MAX_TIERS)
        return np_error_set(err, NP_EINVAL, "--tier-labels takes from 1 to %d keys", MAX_TIERS);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = 0; i <= tiers->count; i++) {
        const char *key = i < tiers->count ? g_strstrip(tiers->keys[i]) : tiers->health_key;
        if (!g_regex_match_simple(LABEL_KEY, key, 0, 0) ||
            strcmp(key, "kubernetes.io/hostname") == 0)
            return np_error_set(err, NP_EINVAL,
                                "\"%.80s\" cannot be the key of one of these labels", key);
        if (!g_hash_table_add(seen, (char *)key))
            return np_error_set(err, NP_EINVAL, "the label %s is named twice", key);
    }
    return NP_OK;
}

/* One tier. Groups are numbered as the switches, and then one for each host that is not attached.
 */
typedef struct {
    np_tiers *tiers;
    uint32_t tier;
    uint32_t *group_of; /* by host */
    const char **names; /* by group */
    GHashTable *taken;
} naming;

typedef struct {
    uint32_t group, votes;
    const char *name;
} claim;

static int by_group_and_name(const void *a, const void *b)
{
    const claim *left = a;
    const claim *right = b;
    if (left->group != right->group)
        return left->group < right->group ? -1 : 1;
    return strcmp(left->name, right->name);
}

static int by_votes(const void *a, const void *b)
{
    uint32_t left = ((const claim *)a)->votes;
    uint32_t right = ((const claim *)b)->votes;
    return left != right ? (left > right ? -1 : 1)
                         : strcmp(((const claim *)a)->name, ((const claim *)b)->name);
}

/* When a group splits, the larger part keeps its name; when groups merge, the larger gives it. */
static void grant_claims(naming *self, GArray *claims)
{
    g_array_sort(claims, by_group_and_name);
    claim *all = (claim *)claims->data;
    for (uint32_t i = 1; i < claims->len; i++)
        if (by_group_and_name(&all[i - 1], &all[i]) == 0)
            all[i].votes += all[i - 1].votes;
    g_array_sort(claims, by_votes);
    for (uint32_t i = 0; i < claims->len; i++)
        if (self->names[all[i].group] == NULL && g_hash_table_add(self->taken, (char *)all[i].name))
            self->names[all[i].group] = all[i].name;
}

static void keep_earlier_names(naming *self, const cJSON *const *nodes)
{
    g_autoptr(GArray) claims = g_array_new(false, false, sizeof(claim));
    g_autoptr(GRegex) label = g_regex_new("^" DNS_LABEL "\\z", 0, 0, NULL);
    g_autofree char *prefix = g_strdup_printf("tier%u-", self->tier + 1);
    for (uint32_t host = 0; host < self->tiers->snapshot->hosts->len; host++) {
        const char *name =
            np_json_text(np_object_labels(nodes[host]), self->tiers->keys[self->tier]);
        /* Another labeller's values may not do as the names of objects. */
        if (name == NULL || !g_str_has_prefix(name, prefix) || strlen(name) > 63 ||
            !g_regex_match(label, name, 0, NULL))
            continue;
        bool reachable = np_snapshot_host(self->tiers->snapshot, host)->health != NP_UNREACHABLE;
        claim vote = {self->group_of[host], reachable,
                      g_string_chunk_insert_const(self->tiers->names, name)};
        g_array_append_val(claims, vote);
    }
    grant_claims(self, claims);
}

/* The least digest of its hosts' names, so that most hosts can come and go without changing it. */
static void name_the_rest(naming *self, char *const *digests)
{
    g_autoptr(GArray) claims = g_array_new(false, false, sizeof(claim));
    for (uint32_t host = 0; host < self->tiers->snapshot->hosts->len; host++) {
        if (self->names[self->group_of[host]] != NULL)
            continue;
        /* The longer one is for a group whose every short name is taken. */
        for (int length = 12; length <= 40; length += 28) {
            g_autofree char *name =
                g_strdup_printf("tier%u-%.*s", self->tier + 1, length, digests[host]);
            claim offer = {self->group_of[host], length == 12,
                           g_string_chunk_insert(self->tiers->names, name)};
            g_array_append_val(claims, offer);
        }
    }
    grant_claims(self, claims);
}

/* The highest switch above the host whose level is at most the tier's. */
static uint32_t group_at(const np_fabric *tree, const uint32_t *levels, uint32_t host,
                         uint32_t level)
{
    uint32_t group = tree->ports[host].parent;
    if (group == NP_NONE)
        return tree->switch_count + host;
    for (uint32_t up = group; up != NP_NONE && levels[up] <= level;
         up = tree->switches[up].uplink.parent)
        group = up;
    return group;
}

static void name_groups(np_tiers *tiers, const np_fabric *tree, const uint32_t *levels,
                        const cJSON *const *nodes)
{
    uint32_t hosts = tree->host_count;
    g_auto(GStrv) digests = g_new0(char *, hosts + 1);
    for (uint32_t host = 0; host < hosts; host++)
        digests[host] = g_compute_checksum_for_string(
            G_CHECKSUM_SHA256, np_snapshot_host(tiers->snapshot, host)->name, -1);
    tiers->groups = g_new0(const char *, (size_t)hosts * tiers->count);
    for (uint32_t tier = 0; tier < tiers->count; tier++) {
        g_autofree uint32_t *group_of = g_new0(uint32_t, hosts);
        g_autofree const char **names = g_new0(const char *, tree->switch_count + hosts);
        g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
        for (uint32_t host = 0; host < hosts; host++)
            group_of[host] = group_at(tree, levels, host, tier + 1);
        naming self = {tiers, tier, group_of, names, taken};
        if (nodes != NULL)
            keep_earlier_names(&self, nodes);
        name_the_rest(&self, digests);
        for (uint32_t host = 0; host < hosts; host++)
            tiers->groups[host * tiers->count + tier] = names[group_of[host]];
    }
}

np_status np_tiers_new(const np_matrix *matrix, const np_export_settings *settings,
                       const cJSON *const *nodes, np_tiers **out, np_error *err)
{
    g_autoptr(np_fabric) tree = np_scheduler_tree(matrix);
    g_autofree uint32_t *levels = np_fabric_levels(tree);
    g_autoptr(np_tiers) tiers = g_new0(np_tiers, 1);
    tiers->snapshot = np_matrix_snapshot(matrix);
    tiers->names = g_string_chunk_new(4096);
    NP_TRY(choose_keys(tiers, settings, MAX(levels[0], 1) - 1, err));
    name_groups(tiers, tree, levels, nodes);
    *out = g_steal_pointer(&tiers);
    return NP_OK;
}

void np_tiers_free(np_tiers *tiers)
{
    if (tiers == NULL)
        return;
    g_strfreev(tiers->keys);
    g_free(tiers->groups);
    g_string_chunk_free(tiers->names);
    g_free(tiers);
}

/* What several nodes answer to, such as an address behind NAT, names none of them. */
static void index_alias(GHashTable *index, const char *alias, const cJSON *node)
{
    void *known = NULL;
    if (alias != NULL)
        g_hash_table_insert(index, (char *)alias,
                            g_hash_table_lookup_extended(index, alias, NULL, &known) &&
                                    known != node
                                ? NULL
                                : (void *)node);
}

const cJSON **np_match_nodes(const np_snapshot *snapshot, const cJSON *items)
{
    const cJSON **nodes = g_new0(const cJSON *, snapshot->hosts->len + 1);
    g_autoptr(GHashTable) index = g_hash_table_new(g_str_hash, g_str_equal);
    const cJSON *node = NULL;
    cJSON_ArrayForEach (node, items) {
        const char *name = np_object_name(node);
        uint32_t host = name != NULL ? np_snapshot_find_host(snapshot, name) : NP_NONE;
        if (host != NP_NONE)
            nodes[host] = node;
        if (host != NP_NONE || name == NULL)
            continue;
        index_alias(index, name, node);
        const cJSON *address = NULL;
        cJSON_ArrayForEach (address, np_json_get(np_json_get(node, "status"), "addresses"))
            index_alias(index, np_json_text(address, "address"), node);
    }
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        const char *aliases[] = {host->name, np_pairs_get(&host->aliases, "hostname"),
                                 host->nic_count > 0 ? host->nics[0].address : NULL};
        for (size_t j = 0; j < G_N_ELEMENTS(aliases) && nodes[i] == NULL; j++)
            nodes[i] = aliases[j] != NULL ? g_hash_table_lookup(index, aliases[j]) : NULL;
    }
    return nodes;
}
