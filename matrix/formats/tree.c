#include "matrix/formats/tree.h"

#include "base/text.h"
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

static branch *count_branches(const np_fabric *fabric, const np_snapshot *snapshot)
{
    uint32_t top = fabric->switch_count;
    branch *branches = g_new0(branch, top + 1);
    for (uint32_t host = 0; host < fabric->host_count; host++)
        if (np_snapshot_host(snapshot, host)->health != NP_UNREACHABLE)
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

np_fabric *np_scheduler_tree(const np_matrix *matrix)
{
    const np_snapshot *snapshot = np_matrix_snapshot(matrix);
    bool wired = np_snapshot_is_wired(snapshot);
    g_autoptr(np_fabric) grouped = wired ? NULL : np_matrix_groups(matrix);
    if (!wired)
        np_groups_add_rates(grouped, matrix);
    const np_fabric *fabric = wired ? snapshot->fabric : grouped;
    uint32_t top = fabric->switch_count;
    g_autofree branch *branches = count_branches(fabric, snapshot);

    np_fabric *tree = np_fabric_new(NP_FABRIC_TREE, fabric->host_count, 1);
    branches[top].copy = NP_NONE;
    if (branches[top].hosts > 0 || branches[top].switches != 1)
        copy_branch(tree, &branches[top], "root", np_link_to(NP_NONE, NAN, NP_LINK_ASSUMED));
    for (uint32_t i = 0; i < top; i++) {
        np_link uplink = fabric->switches[i].uplink;
        uplink.parent = branches[MIN(uplink.parent, top)].copy;
        if (branches[i].hosts + branches[i].switches > 0)
            copy_branch(tree, &branches[i], fabric->switches[i].name, uplink);
    }
    for (uint32_t host = 0; host < fabric->host_count; host++) {
        if (np_snapshot_host(snapshot, host)->health == NP_UNREACHABLE)
            continue;
        tree->ports[host] = fabric->ports[np_fabric_port(fabric, host, 0)];
        tree->ports[host].parent = branches[MIN(tree->ports[host].parent, top)].leaf;
    }
    make_names_unique(tree, snapshot);
    return tree;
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
