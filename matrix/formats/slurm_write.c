/* Slurm's topology.conf, as a tree or as blocks, and topology.yaml with both. */
#include "base/hostlist.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/tree.h"
#include "matrix/listed.h"

const np_option_group np_slurm_options = {
    "Slurm",
    (const np_option[]){
        {"slurm-nodes", NP_OPTION_TEXT, "LIST", NULL,
         "all of Slurm's nodes, so that those which the snapshot lacks stay schedulable; by "
         "default "
         "what sinfo lists, where Slurm is set up",
         NP_INTO(np_export_settings, slurm_nodes)},
        {0},
    },
};

typedef struct {
    np_fabric *fabric;
    GPtrArray *members; /* from np_tree_members */
} member_lists;

typedef struct {
    np_snapshot *nodes;
    member_lists tree, blocks;
    uint32_t *levels; /* of the tree's switches */

    /* The switches of `blocks` that have hosts. Slurm joins neighbours, so relatives stand
     * together. */
    GArray *order;
    GString *sizes;
} layout;

static void layout_clear(layout *self)
{
    np_snapshot_unref(self->nodes);
    np_fabric_free(self->tree.fabric);
    np_fabric_free(self->blocks.fabric);
    g_clear_pointer(&self->tree.members, g_ptr_array_unref);
    g_clear_pointer(&self->blocks.members, g_ptr_array_unref);
    g_free(self->levels);
    g_array_unref(self->order);
    g_string_free(self->sizes, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(layout, layout_clear)

/* The snapshot's hosts under the names that Slurm has for them, and then Slurm's other nodes. */
static np_status list_nodes(const np_snapshot *snapshot, const char *list, np_snapshot *nodes,
                            np_error *err)
{
    g_autoptr(GPtrArray) listed = g_ptr_array_new_with_free_func(g_free);
    if (list != NULL && np_hostlist_expand(list, listed, err) != NP_OK)
        return np_error_prefix(err, "--slurm-nodes");
    guint count = listed->len;
    g_autofree uint32_t *hosts = np_listed_match(snapshot, (char **)listed->pdata, count);
    g_autofree const char **names = g_new0(const char *, snapshot->hosts->len + 1);
    for (guint i = 0; i < count; i++)
        if (hosts[i] != NP_NONE)
            names[hosts[i]] = listed->pdata[i];
    for (uint32_t i = 0; i < snapshot->hosts->len; i++) {
        const np_host *host = np_snapshot_host(snapshot, i);
        if (np_snapshot_add_host(nodes, names[i] ?: host->name) != i)
            return np_error_set(err, NP_EINVAL, "two hosts are Slurm's node %s", host->name);
        np_pairs_set(&np_snapshot_host(nodes, i)->labels, NP_DOMAIN_LABEL,
                     np_pairs_get(&host->labels, NP_DOMAIN_LABEL));
    }
    for (guint i = 0; i < count; i++)
        np_snapshot_add_host(nodes, listed->pdata[i]);
    return NP_OK;
}

/* Whether each run of `span` blocks, counted from the first, hangs from one switch. */
static bool runs_are_siblings(const layout *self, uint32_t span)
{
    const uint32_t *blocks = (const uint32_t *)self->order->data;
    const np_switch *switches = self->blocks.fabric->switches;
    for (uint32_t i = 0; i < self->order->len; i++) {
        uint32_t parent = switches[blocks[i]].uplink.parent;
        if (i % span > 0 && (parent == NP_NONE || parent != switches[blocks[i - 1]].uplink.parent))
            return false;
    }
    return span <= self->order->len;
}

/* Slurm wants every block to be at least as large as the first size. */
static void order_blocks(layout *self)
{
    const np_fabric *blocks = self->blocks.fabric;
    g_autofree uint32_t *hosts = np_fabric_sorted_hosts(blocks);
    uint32_t smallest = blocks->host_count;
    for (uint32_t i = 0; i < blocks->host_count;) {
        uint32_t block = blocks->ports[hosts[i]].parent;
        uint32_t size = ((const GPtrArray *)self->blocks.members->pdata[block])->len;
        g_array_append_val(self->order, block);
        smallest = MIN(smallest, size);
        i += size;
    }
    uint32_t span = 1;
    g_string_printf(self->sizes, "%u", smallest);
    for (; runs_are_siblings(self, 2 * span); span *= 2)
        g_string_append_printf(self->sizes, ",%u", 2 * span * smallest);
    if (self->order->len % span == 0)
        return;
    /* Slurm 26.05 gives a job above the last size no block of a run that is short. */
    while (span * smallest < blocks->host_count)
        span *= 2;
    g_string_append_printf(self->sizes, ",%u", span * smallest);
}

static np_status lay_out(const np_matrix *matrix, const np_export_settings *settings, layout *self,
                         np_error *err)
{
    *self = (layout){np_snapshot_new(0), .order = g_array_new(false, false, sizeof(uint32_t)),
                     .sizes = g_string_new(NULL)};
    NP_TRY(list_nodes(np_matrix_snapshot(matrix), settings->slurm_nodes, self->nodes, err));
    if (self->nodes->hosts->len == 0)
        return np_error_set(err, NP_EINVAL, "the snapshot has no hosts");
    self->tree.fabric = np_slurm_trees(matrix, self->nodes);
    self->tree.members = np_tree_members(self->tree.fabric, self->nodes);
    self->levels = np_fabric_levels(self->tree.fabric);
    self->blocks.fabric = np_block_trees(self->tree.fabric, self->nodes);
    self->blocks.members = np_tree_members(self->blocks.fabric, self->nodes);
    order_blocks(self);
    return NP_OK;
}

/* Appends a switch's name and its members, with the text that goes before, between and after. */
static void append_switch(GString *out, const member_lists *lists, uint32_t at, const char *before,
                          const char *between, const char *after)
{
    const GPtrArray *names = lists->members->pdata[at];
    g_autofree char *list = np_hostlist_compress((const char *const *)names->pdata, names->len);
    g_string_append_printf(out, "%s%s%s%s%s\n", before, lists->fabric->switches[at].name, between,
                           list, after);
}

np_status np_slurm_tree_write(const np_matrix *matrix, const np_export_settings *settings,
                              GString *out, np_error *err)
{
    g_auto(layout) self;
    NP_TRY(lay_out(matrix, settings, &self, err));
    g_string_append(out, "# topology.conf, for TopologyPlugin=topology/tree\n");
    for (uint32_t level = 1, left = self.tree.fabric->switch_count; left > 0; level++)
        for (uint32_t i = 0; i < self.tree.fabric->switch_count; i++)
            if (self.levels[i] == level) {
                append_switch(out, &self.tree, i,
                              "SwitchName=", level == 1 ? " Nodes=" : " Switches=", "");
                left--;
            }
    return NP_OK;
}

np_status np_slurm_block_write(const np_matrix *matrix, const np_export_settings *settings,
                               GString *out, np_error *err)
{
    g_auto(layout) self;
    NP_TRY(lay_out(matrix, settings, &self, err));
    g_string_append(out, "# topology.conf, for TopologyPlugin=topology/block\n");
    for (uint32_t i = 0; i < self.order->len; i++)
        append_switch(out, &self.blocks, g_array_index(self.order, uint32_t, i),
                      "BlockName=", " Nodes=", "");
    g_string_append_printf(out, "BlockSizes=%s\n", self.sizes->str);
    return NP_OK;
}

/* Names hold no quotes or backslashes, so quoting them is enough. */
np_status np_slurm_yaml_write(const np_matrix *matrix, const np_export_settings *settings,
                              GString *out, np_error *err)
{
    g_auto(layout) self;
    NP_TRY(lay_out(matrix, settings, &self, err));
    g_string_append(
        out, "---\n- topology: netplace-tree\n  cluster_default: true\n  tree:\n    switches:\n");
    for (uint32_t i = 0; i < self.tree.fabric->switch_count; i++)
        append_switch(out, &self.tree, i, "      - switch: \"",
                      self.levels[i] == 1 ? "\"\n        nodes: \"" : "\"\n        children: \"",
                      "\"");
    g_string_append_printf(out,
                           "- topology: netplace-block\n  cluster_default: false\n  block:\n    "
                           "block_sizes: [%s]\n    blocks:\n",
                           self.sizes->str);
    for (uint32_t i = 0; i < self.order->len; i++)
        append_switch(out, &self.blocks, g_array_index(self.order, uint32_t, i),
                      "      - block: \"", "\"\n        nodes: \"", "\"");
    return NP_OK;
}
