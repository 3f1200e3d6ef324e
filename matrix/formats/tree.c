#include "matrix/formats/tree.h"

#include "base/text.h"
#include "matrix/formats/format.h"
#include "matrix/groups.h"
#include <math.h>
#include <string.h>

/* With a suffix, this fits a Kubernetes label's 63 bytes and Slurm's 64. */
enum { LONGEST_STEM = 54 };

static void make_names_unique(np_fabric *fabric, const np_snapshot *snapshot)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = 0, suffix = 2; i < fabric->switch_count; i++) {
        char **name = &fabric->switches[i].name;
        g_autofree char *stem = g_strdup(*name);
        while (g_hash_table_contains(taken, *name) ||
               np_snapshot_find_host(snapshot, *name) != NP_NONE) {
            g_free(*name);
            *name = g_strdup_printf("%s-%u", stem, suffix++);
        }
        g_hash_table_add(taken, *name);
    }
}

np_fabric *np_fabric_with_unique_names(const np_fabric *fabric, const np_snapshot *snapshot)
{
    np_fabric *copy = np_fabric_copy(fabric);
    make_names_unique(copy, snapshot);
    return copy;
}

static uint32_t add_switch(np_fabric *tree, const char *name, const char *suffix, np_link uplink)
{
    while (*name != '\0' && !g_ascii_isalnum(*name))
        name++;
    g_autofree char *whole = g_strdup_printf("%.*s%s", LONGEST_STEM, name, suffix);
    size_t length = MIN(strlen(whole), LONGEST_STEM);
    while (length > 0 && !g_ascii_isalnum(whole[length - 1]))
        length--;
    whole[length] = '\0';
    g_strcanon(whole, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.", '-');
    return np_fabric_add_switch(tree, length > 0 ? whole : "switch", uplink);
}

/* In these arrays one more entry stands for everything that has no parent. */
typedef struct {
    uint32_t hosts, switches; /* directly below, counting only switches that lead to a host */
    uint32_t copy, leaf;      /* in the new tree: itself, and where its hosts go */
} branch;

static branch *count_branches(const np_fabric *fabric, const bool *left_out)
{
    uint32_t top = fabric->switch_count;
    branch *branches = g_new0(branch, top + 1);
    for (uint32_t host = 0; host < fabric->host_count; host++)
        if (!left_out[host])
            branches[MIN(fabric->ports[np_fabric_port(fabric, host, 0)].parent, top)].hosts++;
    for (uint32_t i = top; i-- > 0;)
        if (branches[i].hosts + branches[i].switches > 0)
            branches[MIN(fabric->switches[i].uplink.parent, top)].switches++;
    return branches;
}

static void copy_branch(np_fabric *tree, branch *at, const char *name, np_link uplink)
{
    at->copy = at->leaf = add_switch(tree, name, "", uplink);
    if (at->hosts > 0 && at->switches > 0)
        at->leaf = add_switch(tree, name, "-hosts", np_link_to(at->copy, NAN, NP_LINK_ASSUMED));
}

/* With `apart`, separate trees stay so, and the hosts of none of them are a tree of their own. */
static np_fabric *copy_tree(const np_fabric *fabric, const bool *left_out, bool apart)
{
    uint32_t top = fabric->switch_count;
    g_autofree branch *branches = count_branches(fabric, left_out);
    np_fabric *tree = np_fabric_new(NP_FABRIC_TREE, fabric->host_count, 1);
    np_link no_uplink = np_link_to(NP_NONE, NAN, NP_LINK_ASSUMED);
    branches[top].copy = NP_NONE;
    if (apart && branches[top].switches > 1) {
        if (branches[top].hosts > 0)
            branches[top].leaf = add_switch(tree, "root", "-hosts", no_uplink);
    } else if (branches[top].hosts > 0 || branches[top].switches != 1) {
        copy_branch(tree, &branches[top], "root", no_uplink);
    }
    for (uint32_t i = 0; i < top; i++) {
        np_link uplink = fabric->switches[i].uplink;
        uplink.parent = branches[MIN(uplink.parent, top)].copy;
        if (branches[i].hosts + branches[i].switches > 0)
            copy_branch(tree, &branches[i], fabric->switches[i].name, uplink);
    }
    for (uint32_t host = 0; host < fabric->host_count; host++) {
        if (left_out[host])
            continue;
        tree->ports[host] = fabric->ports[np_fabric_port(fabric, host, 0)];
        tree->ports[host].parent = branches[MIN(tree->ports[host].parent, top)].leaf;
    }
    return tree;
}

static np_fabric *wiring_or_groups(const np_matrix *matrix)
{
    if (np_snapshot_is_wired(np_matrix_snapshot(matrix)))
        return np_fabric_copy(np_matrix_snapshot(matrix)->fabric);
    np_fabric *grouped = np_matrix_groups(matrix);
    np_groups_add_rates(grouped, matrix);
    return grouped;
}

np_fabric *np_scheduler_tree(const np_matrix *matrix)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    g_autoptr(np_fabric) fabric = wiring_or_groups(matrix);
    g_autofree bool *left_out = g_new0(bool, fabric->host_count + 1);
    for (uint32_t host = 0; host < fabric->host_count; host++)
        left_out[host] = np_snapshot_host(snapshot, host)->health == NP_UNREACHABLE;
    np_fabric *tree = copy_tree(fabric, left_out, false);
    make_names_unique(tree, snapshot);
    return tree;
}

np_fabric *np_slurm_trees(const np_matrix *matrix, const np_snapshot *nodes)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    bool wired = np_snapshot_is_wired(snapshot);
    uint32_t count = nodes->hosts->len;
    g_autofree uint32_t *old_host = g_new(uint32_t, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        bool is_known = i < snapshot->hosts->len &&
                        (wired || np_snapshot_host(snapshot, i)->health != NP_UNREACHABLE);
        old_host[i] = is_known ? i : NP_NONE;
    }
    g_autoptr(np_fabric) known = wiring_or_groups(matrix);
    g_autoptr(np_fabric) fabric = np_fabric_remap(known, old_host, count);
    g_autofree bool *left_out = g_new0(bool, count + 1);
    np_fabric *trees = copy_tree(fabric, left_out, wired);
    make_names_unique(trees, nodes);
    return trees;
}

static const char *domain_of(const np_snapshot *nodes, uint32_t host)
{
    return np_pairs_get(&np_snapshot_host(nodes, host)->labels, NP_DOMAIN_LABEL);
}

/* The lowest switch that is above all of a domain's hosts, or above their leaf if they fill it or
 * it is a block itself. */
static uint32_t domain_parent(const np_fabric *trees, const GArray *hosts, const uint32_t *sizes,
                              const bool *is_block)
{
    uint32_t first = trees->ports[g_array_index(hosts, uint32_t, 0)].parent;
    uint32_t at = first;
    for (guint i = 1; i < hosts->len; i++)
        while (at != NP_NONE && !np_fabric_below(trees, g_array_index(hosts, uint32_t, i), at))
            at = trees->switches[at].uplink.parent;
    return at == first && (sizes[at] == hosts->len || is_block[at])
               ? trees->switches[at].uplink.parent
               : at;
}

np_fabric *np_block_trees(const np_fabric *trees, const np_snapshot *nodes)
{
    g_autoptr(GHashTable) domains =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);
    g_autofree uint32_t *sizes = g_new0(uint32_t, trees->switch_count);
    g_autofree bool *is_block = g_new0(bool, trees->switch_count);
    for (uint32_t host = 0; host < trees->host_count; host++) {
        const char *name = domain_of(nodes, host);
        sizes[trees->ports[host].parent]++;
        is_block[trees->ports[host].parent] |= name == NULL;
        if (name != NULL && !g_hash_table_contains(domains, name))
            g_hash_table_insert(domains, (char *)name, g_array_new(false, false, sizeof(uint32_t)));
        if (name != NULL)
            g_array_append_val((GArray *)g_hash_table_lookup(domains, name), host);
    }

    /* The other switches are never printed, and must not keep a domain from its name. */
    np_fabric *blocks = np_fabric_copy(trees);
    for (uint32_t i = 0; i < trees->switch_count; i++)
        if (!is_block[i])
            *blocks->switches[i].name = '\0';
    for (uint32_t host = 0; host < trees->host_count; host++) {
        const char *name = domain_of(nodes, host);
        const GArray *hosts = name != NULL ? g_hash_table_lookup(domains, name) : NULL;
        if (hosts == NULL || g_array_index(hosts, uint32_t, 0) != host)
            continue;
        uint32_t parent = domain_parent(trees, hosts, sizes, is_block);
        uint32_t block = add_switch(blocks, name, "", np_link_to(parent, NAN, NP_LINK_ASSUMED));
        for (guint i = 0; i < hosts->len; i++)
            blocks->ports[g_array_index(hosts, uint32_t, i)].parent = block;
    }
    make_names_unique(blocks, nodes);
    return blocks;
}

GPtrArray *np_tree_members(const np_fabric *tree, const np_snapshot *snapshot)
{
    GPtrArray *members = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (uint32_t i = 0; i < tree->switch_count; i++) {
        g_ptr_array_add(members, g_ptr_array_new());
        if (tree->switches[i].uplink.parent != NP_NONE)
            g_ptr_array_add(members->pdata[tree->switches[i].uplink.parent],
                            tree->switches[i].name);
    }
    for (uint32_t host = 0; host < tree->host_count; host++) {
        uint32_t parent = tree->ports[np_fabric_port(tree, host, 0)].parent;
        if (parent != NP_NONE)
            g_ptr_array_add(members->pdata[parent], np_snapshot_host(snapshot, host)->name);
    }
    for (guint i = 0; i < members->len; i++)
        g_ptr_array_sort(members->pdata[i], np_text_order_natural);
    return members;
}
