/* Slurm's topology.conf, as a tree or as blocks, and topology.yaml with both. */
#include "base/hostlist.h"
#include "matrix/formats/formats.h"
#include "matrix/formats/tree.h"

typedef struct {
    np_fabric *tree;
    GPtrArray *lists; /* by switch: its members, as a host list */
    uint32_t *levels;

    /* The switches above hosts. Slurm joins neighbours, so relatives stand together. */
    GArray *blocks;
    GString *sizes;
} layout;

static void layout_clear(layout *self)
{
    np_fabric_free(self->tree);
    g_ptr_array_unref(self->lists);
    g_free(self->levels);
    g_array_unref(self->blocks);
    g_string_free(self->sizes, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(layout, layout_clear)

/* Whether each run of `span` blocks, counted from the first, hangs from one switch. */
static bool runs_are_siblings(const layout *self, uint32_t span)
{
    const uint32_t *blocks = (const uint32_t *)self->blocks->data;
    for (uint32_t i = 0; i < self->blocks->len; i++)
        if (self->tree->switches[blocks[i]].uplink.parent !=
            self->tree->switches[blocks[i - i % span]].uplink.parent)
            return false;
    return span <= self->blocks->len;
}

static np_status lay_out(const np_matrix *matrix, layout *self, np_error *err)
{
    np_fabric *tree = np_scheduler_tree(matrix);
    *self = (layout){tree, g_ptr_array_new_with_free_func(g_free), np_fabric_levels(tree),
                     g_array_new(false, false, sizeof(uint32_t)), g_string_new(NULL)};
    g_autoptr(GPtrArray) members = np_tree_members(tree, np_matrix_snapshot(matrix));
    for (uint32_t i = 0; i < tree->switch_count; i++) {
        const GPtrArray *names = members->pdata[i];
        if (names->len == 0)
            return np_error_set(err, NP_EINVAL, "no host of the snapshot is reachable");
        g_ptr_array_add(self->lists,
                        np_hostlist_compress((const char *const *)names->pdata, names->len));
    }
    g_autofree uint32_t *hosts = np_fabric_sorted_hosts(tree);
    uint32_t smallest = tree->host_count;
    for (uint32_t i = 0; i < tree->host_count && tree->ports[hosts[i]].parent != NP_NONE;) {
        uint32_t block = tree->ports[hosts[i]].parent;
        uint32_t size = ((const GPtrArray *)members->pdata[block])->len;
        g_array_append_val(self->blocks, block);
        smallest = MIN(smallest, size);
        i += size;
    }
    for (uint32_t span = 1; runs_are_siblings(self, span); span *= 2)
        g_string_append_printf(self->sizes, "%s%u", span > 1 ? "," : "", span * smallest);
    return NP_OK;
}

np_status np_slurm_tree_write(const np_matrix *matrix, const np_options *options G_GNUC_UNUSED,
                              GString *out, np_error *err)
{
    g_auto(layout) self;
    NP_TRY(lay_out(matrix, &self, err));
    g_string_append(out, "# topology.conf, for TopologyPlugin=topology/tree\n");
    for (uint32_t level = 1; level <= self.levels[0]; level++)
        for (uint32_t i = 0; i < self.tree->switch_count; i++)
            if (self.levels[i] == level)
                g_string_append_printf(out, "SwitchName=%s %s=%s\n", self.tree->switches[i].name,
                                       level == 1 ? "Nodes" : "Switches",
                                       (const char *)self.lists->pdata[i]);
    return NP_OK;
}

np_status np_slurm_block_write(const np_matrix *matrix, const np_options *options G_GNUC_UNUSED,
                               GString *out, np_error *err)
{
    g_auto(layout) self;
    NP_TRY(lay_out(matrix, &self, err));
    g_string_append(out, "# topology.conf, for TopologyPlugin=topology/block\n");
    for (uint32_t i = 0; i < self.blocks->len; i++) {
        uint32_t block = g_array_index(self.blocks, uint32_t, i);
        g_string_append_printf(out, "BlockName=%s Nodes=%s\n", self.tree->switches[block].name,
                               (const char *)self.lists->pdata[block]);
    }
    g_string_append_printf(out, "BlockSizes=%s\n", self.sizes->str);
    return NP_OK;
}

/* Names hold no quotes or backslashes, so quoting them is enough. */
np_status np_slurm_yaml_write(const np_matrix *matrix, const np_options *options G_GNUC_UNUSED,
                              GString *out, np_error *err)
{
    g_auto(layout) self;
    NP_TRY(lay_out(matrix, &self, err));
    g_string_append(
        out, "---\n- topology: netplace-tree\n  cluster_default: true\n  tree:\n    switches:\n");
    for (uint32_t i = 0; i < self.tree->switch_count; i++)
        g_string_append_printf(
            out, "      - switch: \"%s\"\n        %s: \"%s\"\n", self.tree->switches[i].name,
            self.levels[i] == 1 ? "nodes" : "children", (const char *)self.lists->pdata[i]);
    g_string_append_printf(out,
                           "- topology: netplace-block\n  cluster_default: false\n  block:\n    "
                           "block_sizes: [%s]\n    blocks:\n",
                           self.sizes->str);
    for (uint32_t i = 0; i < self.blocks->len; i++) {
        uint32_t block = g_array_index(self.blocks, uint32_t, i);
        g_string_append_printf(out, "      - block: \"%s\"\n        nodes: \"%s\"\n",
                               self.tree->switches[block].name,
                               (const char *)self.lists->pdata[block]);
    }
    return NP_OK;
}
