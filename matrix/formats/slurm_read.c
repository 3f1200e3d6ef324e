/* Slurm's topology.conf and topology.yaml, and what "scontrol show topology" prints.
 *
 * Slurm lets a node or a switch stand below several switches, and a fabric here is a tree. So each
 * goes below the smallest switch that lists it, and trees that were joined by the dropped links get
 * one root. Blocks become NVLink domains, and are the wiring too where there is no switch. A fabric
 * has one torus, so a lone ring or full torus becomes that, and any others are read as blocks. */
#include "base/hostlist.h"
#include "base/sets.h"
#include "base/text.h"
#include "base/yaml.h"
#include "matrix/formats/formats.h"
#include "matrix/torus.h"
#include <stdlib.h>
#include <string.h>

enum { MAX_NAMES = 1 << 22, MAX_BLOCK_SIZES = NP_MAX_DEPTH - 2 };

typedef struct {
    char *name;
    GPtrArray *members; /* names */
    bool is_leaf;       /* its members are nodes */
    uint32_t parent;    /* among the switches */
    bool is_used;       /* some node is below it */
} slurm_switch;

typedef struct {
    np_import *import;
    GArray *switches;    /* slurm_switch, in the file's order */
    GArray *blocks;      /* the same */
    GHashTable *defined; /* each switch's number, by name */
    GHashTable *block_names;
    guint64 base_size;               /* in nodes; 0 until stated */
    guint64 widths[MAX_BLOCK_SIZES]; /* how many blocks each higher level joins */
    size_t width_count;
    size_t names;     /* how many the host lists have expanded to */
    uint32_t toruses; /* the blocks that are rings or toruses */
    uint32_t size[3]; /* of the last of those; zeros unless its nodes fill it in their order */
} slurm;

static void slurm_switch_clear(void *element)
{
    g_free(((slurm_switch *)element)->name);
    g_ptr_array_unref(((slurm_switch *)element)->members);
}

static slurm slurm_start(np_import *import)
{
    slurm self = {import, g_array_new(false, false, sizeof(slurm_switch)),
                  g_array_new(false, false, sizeof(slurm_switch)),
                  g_hash_table_new(g_str_hash, g_str_equal),
                  g_hash_table_new(g_str_hash, g_str_equal)};
    g_array_set_clear_func(self.switches, slurm_switch_clear);
    g_array_set_clear_func(self.blocks, slurm_switch_clear);
    return self;
}

static void slurm_clear(slurm *self)
{
    g_hash_table_unref(self->defined);
    g_hash_table_unref(self->block_names);
    g_array_unref(self->switches);
    g_array_unref(self->blocks);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(slurm, slurm_clear)

static bool is_list(const char *list)
{
    return list != NULL && strcmp(list, "(null)") != 0;
}

static np_status expand(slurm *self, const char *list, GPtrArray *names, np_error *err)
{
    if (is_list(list))
        NP_TRY(np_hostlist_expand(list, names, err));
    self->names += names->len;
    if (self->names > MAX_NAMES)
        return np_error_set(err, NP_ETOOBIG, "the lists hold more than %d names", MAX_NAMES);
    return NP_OK;
}

/* scontrol lists all the nodes below an upper switch too, so those are not its own. */
static np_status define(slurm *self, GArray *list, const char *name, const char *nodes,
                        const char *children, np_error *err)
{
    GHashTable *names = list == self->switches ? self->defined : self->block_names;
    if (name == NULL || *name == '\0')
        return np_error_set(err, NP_EINVAL, "a switch or block has no name");
    if (g_hash_table_contains(names, name))
        return np_error_set(err, NP_EINVAL, "%.80s is defined twice", name);
    slurm_switch added = {g_strdup(name), g_ptr_array_new_with_free_func(g_free),
                          !is_list(children) || *children == '\0', NP_NONE};
    g_hash_table_insert(names, added.name, GUINT_TO_POINTER(list->len));
    g_array_append_val(list, added);
    if (added.is_leaf && nodes != NULL &&
        g_strv_contains((const char *[]){"", "~", "null", NULL}, nodes))
        return np_error_set(err, NP_EINVAL,
                            "the nodes of %.80s are left empty; list them, or take it out", name);
    NP_TRY(expand(self, added.is_leaf ? nodes : children, added.members, err));
    if (added.members->len == 0)
        np_snapshot_note(self->import->snapshot, "%.80s lists no nodes.", name);
    for (guint i = 0; added.is_leaf && i < added.members->len; i++)
        NP_TRY(np_import_add_host(self->import, added.members->pdata[i], &(uint32_t){0}, err));
    return NP_OK;
}

/* A NULL size is a ring's. */
static np_status define_torus(slurm *self, const char *name, const char *nodes,
                              const uint32_t size[3], np_error *err)
{
    NP_TRY(define(self, self->blocks, name, nodes, NULL, err));
    guint count = g_array_index(self->blocks, slurm_switch, self->blocks->len - 1).members->len;
    memcpy(self->size, size ?: (const uint32_t[]){count, 1, 1}, sizeof self->size);
    self->toruses++;
    return NP_OK;
}

static guint64 last_width(const slurm *self)
{
    return self->width_count > 0 ? self->widths[self->width_count - 1] : 1;
}

static np_status add_block_size(slurm *self, const char *text, np_error *err)
{
    guint64 size = 0;
    guint64 last = self->base_size * last_width(self);
    if (self->width_count == MAX_BLOCK_SIZES || text == NULL ||
        !g_ascii_string_to_unsigned(text, 10, last + 1, NP_MAX_HOSTS, &size, NULL) ||
        (last > 0 && size % last != 0))
        return np_error_set(err, NP_EINVAL,
                            "block sizes are up to %d counts, each a multiple of the one before",
                            MAX_BLOCK_SIZES);
    if (self->base_size == 0)
        self->base_size = size;
    else
        self->widths[self->width_count++] = size / self->base_size;
    return NP_OK;
}

/* scontrol prints no BlockSizes, but every aggregate, the smallest first. Only a level's last can
 * be short. */
static np_status add_aggregate(slurm *self, const char *blocks, np_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    NP_TRY(expand(self, blocks, names, err));
    if (names->len > last_width(self) && self->width_count < MAX_BLOCK_SIZES)
        self->widths[self->width_count++] = names->len;
    return NP_OK;
}

typedef struct {
    slurm_switch *switches;
    uint32_t *trees;  /* sets of switches between which Slurm has a way */
    uint32_t *leaves; /* by host */
    bool overlaps;
} choice;

static void claim(choice *self, uint32_t *parent, uint32_t claimant)
{
    if (*parent != NP_NONE && *parent != claimant) {
        self->overlaps = true;
        self->trees[np_sets_find(self->trees, *parent)] = np_sets_find(self->trees, claimant);
    }
    if (*parent == NP_NONE ||
        self->switches[claimant].members->len < self->switches[*parent].members->len)
        *parent = claimant;
}

static np_status choose_parents(const slurm *self, choice *chosen, np_error *err)
{
    const np_snapshot *snapshot = self->import->snapshot;
    for (uint32_t i = 0; i < self->switches->len; i++) {
        const slurm_switch *at = &chosen->switches[i];
        for (guint j = 0; j < at->members->len; j++) {
            const char *name = at->members->pdata[j];
            void *child = NULL;
            if (at->is_leaf) {
                claim(chosen, &chosen->leaves[np_snapshot_find_host(snapshot, name)], i);
            } else if (g_hash_table_lookup_extended(self->defined, name, NULL, &child)) {
                claim(chosen, &chosen->switches[GPOINTER_TO_UINT(child)].parent, i);
                chosen->trees[np_sets_find(chosen->trees, GPOINTER_TO_UINT(child))] =
                    np_sets_find(chosen->trees, i);
            } else {
                return np_error_set(err, NP_EINVAL, "switch %s lists %s, which is not defined",
                                    at->name, name);
            }
        }
    }
    for (uint32_t host = 0; host < snapshot->hosts->len; host++)
        for (uint32_t at = chosen->leaves[host]; at != NP_NONE && !chosen->switches[at].is_used;
             at = chosen->switches[at].parent)
            chosen->switches[at].is_used = true;
    return NP_OK;
}

/* A name that the file's switches do not have. */
static char *unused_name(const slurm *self, const char *stem)
{
    GString *name = g_string_new(stem);
    while (g_hash_table_contains(self->defined, name->str))
        g_string_append_c(name, '_');
    return g_string_free(name, false);
}

static np_status wire_switches(const slurm *self, choice *chosen, np_error *err)
{
    np_wiring *wiring = self->import->wiring;
    g_autofree uint32_t *roots = g_new0(uint32_t, self->switches->len + 1); /* by tree */
    uint32_t trees = 0;
    for (uint32_t i = 0; i < self->switches->len; i++)
        if (chosen->switches[i].is_used && chosen->switches[i].parent == NP_NONE)
            trees += roots[np_sets_find(chosen->trees, i)]++ == 0;
    for (uint32_t i = 0; i < self->switches->len; i++) {
        const slurm_switch *at = &chosen->switches[i];
        uint32_t tree = np_sets_find(chosen->trees, i);
        g_autofree char *top = NULL;
        if (at->parent == NP_NONE && roots[tree] > 1) {
            g_autofree char *stem = trees > 1 ? g_strdup_printf("root%u", tree) : g_strdup("root");
            top = unused_name(self, stem);
            NP_TRY(np_wiring_add_switch(wiring, top, NULL, np_link_unstated(), err));
        }
        NP_TRY(np_wiring_add_switch(wiring, at->name,
                                    at->parent != NP_NONE ? chosen->switches[at->parent].name : top,
                                    np_link_unstated(), err));
    }
    if (chosen->overlaps)
        np_snapshot_note(self->import->snapshot,
                         "Some nodes or switches are below several switches; each was put below "
                         "the smallest that lists it.");
    if (trees > 1)
        np_snapshot_note(self->import->snapshot,
                         "The file has %u trees with no switch in common. As in Slurm, no job "
                         "spans two of them.",
                         trees);
    return NP_OK;
}

/* Each further block size joins that many neighbours of the file's order. */
static np_status wire_block(const slurm *self, uint32_t block, const char *own_name, np_error *err)
{
    g_autofree char *name = g_strdup(own_name);
    for (size_t level = 0; level < self->width_count; level++) {
        guint first = block / self->widths[level] * self->widths[level];
        g_autofree char *child = g_steal_pointer(&name);
        name = g_strdup_printf("blocks%u-%u", first, first + (guint)self->widths[level] - 1);
        NP_TRY(np_wiring_add_switch(self->import->wiring, child, name, np_link_unstated(), err));
    }
    return np_wiring_add_switch(self->import->wiring, name, NP_TOP, np_link_unstated(), err);
}

static np_status wire_blocks(const slurm *self, np_error *err)
{
    const np_snapshot *snapshot = self->import->snapshot;
    for (uint32_t i = 0; i < self->blocks->len; i++) {
        const slurm_switch *block = &g_array_index(self->blocks, slurm_switch, i);
        for (guint j = 0; j < block->members->len; j++) {
            uint32_t host = np_snapshot_find_host(snapshot, block->members->pdata[j]);
            np_pairs *labels = &np_snapshot_host(snapshot, host)->labels;
            if (np_pairs_get(labels, "block") != NULL)
                continue;
            np_pairs_set(labels, "block", block->name);
            np_pairs_set(labels, NP_DOMAIN_LABEL, block->name);
            if (self->switches->len == 0)
                NP_TRY(np_wiring_add_port(self->import->wiring, host, 0, block->name,
                                          np_link_unstated(), err));
        }
        if (self->switches->len == 0)
            NP_TRY(wire_block(self, i, block->name, err));
    }
    return NP_OK;
}

static np_status wire(const slurm *self, np_error *err)
{
    uint32_t hosts = self->import->snapshot->hosts->len;
    if (self->toruses == 1 && self->blocks->len == 1 && self->switches->len == 0 && hosts > 0 &&
        (double)self->size[0] * self->size[1] * self->size[2] == hosts) {
        np_snapshot_set_fabric(self->import->snapshot, np_fabric_new_torus(self->size, 0));
        return NP_OK;
    }
    if (self->toruses > 0)
        np_snapshot_note(self->import->snapshot,
                         "Each ring or torus is read as a block, without its nodes' places. Those "
                         "are read from a lone ring, or a lone full torus in topology.yaml.");
    g_autofree uint32_t *trees = np_sets_new(self->switches->len);
    g_autofree uint32_t *leaves = g_new0(uint32_t, hosts + 1);
    for (uint32_t host = 0; host <= hosts; host++)
        leaves[host] = NP_NONE;
    choice chosen = {(slurm_switch *)self->switches->data, trees, leaves};
    NP_TRY(choose_parents(self, &chosen, err));
    NP_TRY(wire_switches(self, &chosen, err));
    for (uint32_t host = 0; host < hosts; host++)
        if (leaves[host] != NP_NONE)
            NP_TRY(np_wiring_add_port(self->import->wiring, host, 0,
                                      chosen.switches[leaves[host]].name, np_link_unstated(), err));
    return wire_blocks(self, err);
}

static bool recognises_conf(const np_source *source)
{
    np_lines lines = {source->text};
    while (source->json == NULL && lines.number < 1000) {
        g_autofree char *line = np_lines_next(&lines);
        if (line == NULL || strlen(line) > (1 << 24))
            break;
        g_strchug(line);
        if (g_ascii_strncasecmp(line, "SwitchName", 10) == 0 ||
            g_ascii_strncasecmp(line, "BlockName", 9) == 0 ||
            g_ascii_strncasecmp(line, "RingName", 8) == 0 ||
            g_ascii_strncasecmp(line, "TorusName", 9) == 0)
            return strchr(line, '=') != NULL;
        if (*line != '#' && lines.rest - source->text > (1 << 16))
            break;
    }
    return false;
}

/* KEY=VALUE words, with keys in lower case. Slurm allows blanks around "=", and quotes. */
static np_status read_settings(const char *line, np_pairs *settings, np_error *err)
{
    while (*(line += strspn(line, " \t")) != '\0') {
        g_autofree char *key = g_ascii_strdown(line, (gssize)strcspn(line, " \t="));
        line += strlen(key);
        line += strspn(line, " \t");
        if (*line++ != '=' || settings->count > 64)
            return np_error_set(err, NP_EINVAL, "\"%.40s\" is not a setting such as Nodes=LIST",
                                key);
        const char *next = line + strspn(line, " \t");
        if (next > line && next[strcspn(next, " \t=")] == '=')
            continue; /* scontrol's "Nodes= BlockSize=18" */
        line = next;
        bool quoted = *line == '"';
        line += quoted;
        g_autofree char *value =
            g_strndup(line, np_hostlist_word_length(line, quoted ? "\"" : " \t"));
        line += strlen(value);
        line += *line == '"';
        np_pairs_set(settings, key, value);
    }
    return NP_OK;
}

static np_status read_line(slurm *self, const char *line, np_error *err)
{
    g_auto(np_pairs) settings = {0};
    NP_TRY(read_settings(line, &settings, err));
    const char *nodes = np_pairs_get(&settings, "nodes");
    const char *name = np_pairs_get(&settings, "switchname");
    if (name != NULL && nodes == NULL && np_pairs_get(&settings, "switches") == NULL)
        return np_error_set(err, NP_EINVAL, "switch %.80s has neither Nodes nor Switches", name);
    if (name != NULL)
        return define(self, self->switches, name, nodes, np_pairs_get(&settings, "switches"), err);

    /* Older versions of scontrol call an aggregate a block too, and name it by a list. */
    name = np_pairs_get(&settings, "blockname");
    if (name != NULL && strpbrk(name, "[,") == NULL)
        return define(self, self->blocks, name, nodes, NULL, err);
    if (name != NULL || np_pairs_get(&settings, "aggregatedblock") != NULL)
        return add_aggregate(self, name ?: np_pairs_get(&settings, "aggregatedblock"), err);
    if ((name = np_pairs_get(&settings, "ringname")) != NULL)
        return define_torus(self, name, nodes, NULL, err);
    /* scontrol sorts a torus's nodes, and gives each shape of job a line with none. */
    if ((name = np_pairs_get(&settings, "torusname")) != NULL)
        return nodes != NULL ? define_torus(self, name, nodes, (const uint32_t[3]){0}, err) : NP_OK;
    if (np_pairs_get(&settings, "blocksizes") != NULL) {
        g_auto(GStrv) sizes = g_strsplit(np_pairs_get(&settings, "blocksizes"), ",", 64);
        for (char **size = sizes; *size != NULL; size++)
            NP_TRY(add_block_size(self, *size, err));
    } else if (settings.count > 0) {
        return np_error_set(err, NP_EINVAL,
                            "expected SwitchName, BlockName, BlockSizes or RingName");
    }
    return NP_OK;
}

static np_status read_conf(np_import *import, const np_source *source, np_error *err)
{
    g_auto(slurm) self = slurm_start(import);
    g_autoptr(GString) joined = g_string_new(NULL);
    for (np_lines lines = {source->text};;) {
        g_autofree char *line = np_lines_next(&lines);
        if (line == NULL)
            return wire(&self, err);
        line[strcspn(line, "#")] = '\0';
        g_string_append(joined, g_strstrip(line));
        if (g_str_has_suffix(line, "\\") && *lines.rest != '\0') {
            g_string_truncate(joined, joined->len - 1);
            continue;
        }
        if (read_line(&self, joined->str, err) != NP_OK)
            return np_error_prefix(err, "line %zu", lines.number);
        g_string_truncate(joined, 0);
    }
}

const np_import_format np_format_slurm_conf = {"slurm", recognises_conf, read_conf};

static bool recognises_yaml(const np_source *source)
{
    return source->json == NULL && g_strstr_len(source->text, 1 << 16, "topology:") != NULL &&
           g_strstr_len(source->text, 1 << 16, "apiVersion:") == NULL;
}

static bool is_default(const cJSON *topology)
{
    const char *text = np_loose_text(topology, "cluster_default") ?: "";
    return g_ascii_strcasecmp(text, "true") == 0 || g_ascii_strcasecmp(text, "yes") == 0;
}

/* "scontrol show topoconf" gives every topology all the kinds, the others empty. */
static const cJSON *items_of(const cJSON *topology, const char *kind, const char *list)
{
    const cJSON *items = np_loose_get(np_loose_get(topology, kind), list);
    return items != NULL && items->child != NULL ? items : NULL;
}

static bool has_tree(const cJSON *topology)
{
    return items_of(topology, "tree", "switches") != NULL;
}

static bool has_domains(const cJSON *topology)
{
    return items_of(topology, "block", "blocks") || items_of(topology, "ring", "rings") ||
           items_of(topology, "torus3d", "toruses");
}

/* Of the topologies that fit, the first that is a default, or else the first. */
static const cJSON *choose_topology(const cJSON *list, bool (*fits)(const cJSON *))
{
    const cJSON *chosen = NULL;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, list)
        if (fits(item) && (chosen == NULL || (is_default(item) && !is_default(chosen))))
            chosen = item;
    return chosen;
}

static np_status text_member(const cJSON *object, const char *key, const char **out, np_error *err)
{
    *out = np_loose_text(object, key);
    if (*out == NULL && np_loose_get(object, key) != NULL)
        return np_error_set(err, NP_EINVAL, "\"%s\" takes a host list such as gpu[01-16]", key);
    return NP_OK;
}

/* Nodes stand with X counting fastest, as here. Regions fill parts of a torus. */
static np_status read_torus(slurm *self, const cJSON *torus, np_error *err)
{
    const cJSON *regions = np_loose_get(torus, "regions");
    bool in_parts = regions != NULL && regions->child != NULL;
    g_autoptr(GString) all = g_string_new(NULL);
    for (const cJSON *part = in_parts ? regions->child : torus; part != NULL;
         part = in_parts ? part->next : NULL) {
        const char *nodes = NULL;
        NP_TRY(text_member(part, "nodes", &nodes, err));
        g_string_append_printf(all, "%s%s", all->len > 0 ? "," : "", nodes ?: "");
    }
    uint32_t size[3] = {0};
    for (size_t axis = 0; axis < 3 && !in_parts; axis++) {
        double length = np_loose_number(np_loose_get(torus, "dims"), (char[]){"xyz"[axis], '\0'});
        size[axis] = length >= 1 && length <= NP_MAX_HOSTS ? (uint32_t)length : 0;
    }
    return define_torus(self, np_loose_text(torus, "name"), all->str, size, err);
}

static np_status read_domains(slurm *self, const cJSON *topology, np_error *err)
{
    const cJSON *item = NULL;
    const char *nodes = NULL;
    cJSON_ArrayForEach (item, items_of(topology, "block", "blocks")) {
        NP_TRY(text_member(item, "nodes", &nodes, err));
        NP_TRY(define(self, self->blocks, np_loose_text(item, "block"), nodes, NULL, err));
    }
    cJSON_ArrayForEach (item, items_of(topology, "block", "block_sizes"))
        NP_TRY(add_block_size(self, cJSON_GetStringValue(item), err));
    cJSON_ArrayForEach (item, items_of(topology, "ring", "rings")) {
        NP_TRY(text_member(item, "nodes", &nodes, err));
        NP_TRY(define_torus(self, np_loose_text(item, "ring"), nodes, NULL, err));
    }
    cJSON_ArrayForEach (item, items_of(topology, "torus3d", "toruses"))
        NP_TRY(read_torus(self, item, err));
    return NP_OK;
}

static np_status read_yaml(np_import *import, const np_source *source, np_error *err)
{
    g_autoptr(cJSON) list = NULL;
    NP_TRY(np_yaml_parse(source->text, &list, err));
    const cJSON *tree = choose_topology(list, has_tree);
    const cJSON *domains = choose_topology(list, has_domains);
    if (tree == NULL && domains == NULL)
        return np_error_set(err, NP_ENOTFOUND,
                            "YAML, but with no switches, blocks, rings or toruses of Slurm's");
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, list)
        if (item != tree && item != domains && (has_tree(item) || has_domains(item)))
            np_snapshot_note(import->snapshot,
                             "The topology \"%.80s\" was left out: only one tree and one set of "
                             "blocks, rings or toruses are read.",
                             np_loose_text(item, "topology") ?: "");
    g_auto(slurm) self = slurm_start(import);
    const char *nodes = NULL;
    const char *children = NULL;
    cJSON_ArrayForEach (item, items_of(tree, "tree", "switches")) {
        NP_TRY(text_member(item, "nodes", &nodes, err));
        NP_TRY(text_member(item, "children", &children, err));
        NP_TRY(define(&self, self.switches, np_loose_text(item, "switch"), nodes, children, err));
    }
    NP_TRY(read_domains(&self, domains, err));
    return wire(&self, err);
}

const np_import_format np_format_slurm_yaml = {"slurm-yaml", recognises_yaml, read_yaml};
