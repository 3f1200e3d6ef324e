/* Slurm's topology.conf and topology.yaml, and what "scontrol show topology" prints. */
#include "base/hostlist.h"
#include "base/text.h"
#include "base/yaml.h"
#include "matrix/formats/formats.h"
#include <stdlib.h>
#include <string.h>

enum { MAX_NAMES = 1 << 22, MAX_BLOCK_SIZES = NP_MAX_DEPTH - 2 };

typedef struct {
    np_import *import;
    GPtrArray *switches; /* names, in the file's order */
    GHashTable *defined; /* the same names */
    GHashTable *parents; /* by child switch */
    GPtrArray *blocks;   /* names, in the file's order */
    guint64 block_sizes[MAX_BLOCK_SIZES];
    size_t block_size_count;
    size_t names; /* how many the host lists have expanded to */
    size_t second_parents;
} slurm;

static slurm slurm_start(np_import *import)
{
    return (slurm){import, g_ptr_array_new_with_free_func(g_free),
                   g_hash_table_new(g_str_hash, g_str_equal),
                   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                   g_ptr_array_new_with_free_func(g_free)};
}

static void slurm_clear(slurm *self)
{
    g_hash_table_unref(self->defined);
    g_ptr_array_unref(self->switches);
    g_hash_table_unref(self->parents);
    g_ptr_array_unref(self->blocks);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(slurm, slurm_clear)

static np_status expand(slurm *self, const char *list, GPtrArray *names, np_error *err)
{
    if (list != NULL && strcmp(list, "(null)") != 0)
        NP_TRY(np_hostlist_expand(list, names, err));
    self->names += names->len;
    if (self->names > MAX_NAMES)
        return np_error_set(err, NP_ETOOBIG, "the lists hold more than %d names", MAX_NAMES);
    return NP_OK;
}

static np_status add_nodes(slurm *self, const char *parent, const char *list, np_error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    if (list != NULL && (*list == '\0' || strcmp(list, "~") == 0 || strcmp(list, "null") == 0))
        return np_error_set(err, NP_EINVAL,
                            "the nodes of %.80s are left empty; list them, or take it out", parent);
    NP_TRY(expand(self, list, names, err));
    if (names->len == 0)
        np_snapshot_note(self->import->snapshot, "%.80s lists no nodes.", parent);
    for (guint i = 0; i < names->len; i++) {
        guint known = self->import->snapshot->hosts->len;
        uint32_t host = 0;
        NP_TRY(np_import_add_host(self->import, names->pdata[i], &host, err));
        self->second_parents += host < known;
        if (host >= known)
            NP_TRY(
                np_wiring_add_port(self->import->wiring, host, 0, parent, np_link_unstated(), err));
    }
    return NP_OK;
}

static np_status define(slurm *self, GPtrArray *list, const char *name, np_error *err)
{
    if (name == NULL || *name == '\0')
        return np_error_set(err, NP_EINVAL, "a switch or block has no name");
    if (g_hash_table_contains(self->defined, name))
        return np_error_set(err, NP_EINVAL, "%.80s is defined twice", name);
    g_ptr_array_add(list, g_strdup(name));
    g_hash_table_add(self->defined, list->pdata[list->len - 1]);
    return NP_OK;
}

/* scontrol lists all the nodes below an upper switch too, so those are not its own. */
static np_status add_switch(slurm *self, const char *name, const char *nodes, const char *children,
                            np_error *err)
{
    NP_TRY(define(self, self->switches, name, err));
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    NP_TRY(expand(self, children, names, err));
    for (guint i = 0; i < names->len; i++) {
        if (g_hash_table_contains(self->parents, names->pdata[i]))
            self->second_parents++;
        else
            g_hash_table_insert(self->parents, g_strdup(names->pdata[i]), g_strdup(name));
    }
    return names->len == 0 ? add_nodes(self, name, nodes, err) : NP_OK;
}

static np_status add_block(slurm *self, const char *name, const char *nodes, np_error *err)
{
    NP_TRY(define(self, self->blocks, name, err));
    const np_snapshot *snapshot = self->import->snapshot;
    uint32_t first = snapshot->hosts->len;
    NP_TRY(add_nodes(self, name, nodes, err));
    for (uint32_t host = first; host < snapshot->hosts->len; host++)
        np_pairs_set(&np_snapshot_host(snapshot, host)->labels, "block", name);
    return NP_OK;
}

static np_status add_block_size(slurm *self, const char *text, np_error *err)
{
    guint64 *size = &self->block_sizes[self->block_size_count];
    if (self->block_size_count == MAX_BLOCK_SIZES || text == NULL ||
        !g_ascii_string_to_unsigned(text, 10, 1, NP_MAX_HOSTS, size, NULL) ||
        (self->block_size_count > 0 && (*size <= size[-1] || *size % size[-1] != 0)))
        return np_error_set(err, NP_EINVAL,
                            "block sizes are up to %d counts, each a multiple of the one before",
                            MAX_BLOCK_SIZES);
    self->block_size_count++;
    return NP_OK;
}

/* Each further block size joins that many neighbours of the file's order. */
static np_status wire_blocks(slurm *self, np_error *err)
{
    for (guint i = 0; i < self->blocks->len; i++) {
        g_autofree char *name = g_strdup(self->blocks->pdata[i]);
        for (size_t level = 1; level < self->block_size_count; level++) {
            guint64 width = self->block_sizes[level] / self->block_sizes[0];
            g_autofree char *child = g_steal_pointer(&name);
            name = g_strdup_printf("blocks%u-%u", (guint)(i / width * width),
                                   (guint)(i / width * width + width - 1));
            NP_TRY(
                np_wiring_add_switch(self->import->wiring, child, name, np_link_unstated(), err));
        }
        NP_TRY(np_wiring_add_switch(self->import->wiring, name, NP_TOP, np_link_unstated(), err));
    }
    return NP_OK;
}

static np_status wire(slurm *self, np_error *err)
{
    GHashTableIter listed;
    char *child = NULL;
    char *parent = NULL;
    g_hash_table_iter_init(&listed, self->parents);
    while (g_hash_table_iter_next(&listed, (void **)&child, (void **)&parent))
        if (!g_hash_table_contains(self->defined, child))
            return np_error_set(err, NP_EINVAL, "switch %s lists %s, which is not defined", parent,
                                child);

    /* Once second parents are dropped, what they joined needs another way across. */
    const char *top = self->second_parents > 0 ? NP_TOP : NULL;
    size_t roots = 0;
    for (guint i = 0; i < self->switches->len; i++) {
        parent = g_hash_table_lookup(self->parents, self->switches->pdata[i]);
        roots += parent == NULL;
        NP_TRY(np_wiring_add_switch(self->import->wiring, self->switches->pdata[i],
                                    parent != NULL ? parent : top, np_link_unstated(), err));
    }
    if (self->second_parents > 0)
        np_snapshot_note(self->import->snapshot,
                         "Some nodes or switches stand below several switches; each was put below "
                         "the first that lists it.");
    else if (roots > 1)
        np_snapshot_note(self->import->snapshot,
                         "The file has %zu trees with no switch in common. As in Slurm, no job "
                         "spans two of them.",
                         roots);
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
            g_ascii_strncasecmp(line, "BlockName", 9) == 0)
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
        line += strspn(line, " \t");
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
        return add_switch(self, name, nodes, np_pairs_get(&settings, "switches"), err);
    if (np_pairs_get(&settings, "blockname") != NULL)
        return add_block(self, np_pairs_get(&settings, "blockname"), nodes, err);
    if (np_pairs_get(&settings, "blocksizes") != NULL) {
        g_auto(GStrv) sizes = g_strsplit(np_pairs_get(&settings, "blocksizes"), ",", 64);
        for (char **size = sizes; *size != NULL; size++)
            NP_TRY(add_block_size(self, *size, err));
    } else if (settings.count > 0 && np_pairs_get(&settings, "aggregatedblock") == NULL) {
        return np_error_set(err, NP_EINVAL, "expected SwitchName, BlockName or BlockSizes");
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

/* The default topology, or else the first that says anything. */
static const cJSON *choose_topology(const cJSON *list)
{
    const cJSON *chosen = NULL;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, list) {
        const char *is_default = np_loose_text(item, "cluster_default");
        if ((np_loose_get(item, "tree") != NULL || np_loose_get(item, "block") != NULL) &&
            (chosen == NULL || (is_default != NULL && g_ascii_strcasecmp(is_default, "true") == 0)))
            chosen = item;
    }
    return chosen;
}

static np_status text_member(const cJSON *object, const char *key, const char **out, np_error *err)
{
    *out = np_loose_text(object, key);
    if (*out == NULL && np_loose_get(object, key) != NULL)
        return np_error_set(err, NP_EINVAL, "\"%s\" takes a host list such as gpu[01-16]", key);
    return NP_OK;
}

static np_status read_yaml(np_import *import, const np_source *source, np_error *err)
{
    g_autoptr(cJSON) list = NULL;
    NP_TRY(np_yaml_parse(source->text, &list, err));
    const cJSON *topology = choose_topology(list);
    if (topology == NULL)
        return np_error_set(err, NP_ENOTFOUND,
                            "YAML, but with no tree or block topology of Slurm's");
    if (cJSON_GetArraySize(list) > 1 && np_loose_text(topology, "topology") != NULL)
        np_snapshot_note(import->snapshot, "Of the topologies in %s, \"%s\" was read.",
                         source->name, np_loose_text(topology, "topology"));
    g_auto(slurm) self = slurm_start(import);
    const cJSON *item = NULL;
    const char *nodes = NULL;
    const char *children = NULL;
    cJSON_ArrayForEach (item, np_loose_get(np_loose_get(topology, "tree"), "switches")) {
        NP_TRY(text_member(item, "nodes", &nodes, err));
        NP_TRY(text_member(item, "children", &children, err));
        NP_TRY(add_switch(&self, np_loose_text(item, "switch"), nodes, children, err));
    }
    cJSON_ArrayForEach (item, np_loose_get(np_loose_get(topology, "block"), "blocks")) {
        NP_TRY(text_member(item, "nodes", &nodes, err));
        NP_TRY(add_block(&self, np_loose_text(item, "block"), nodes, err));
    }
    cJSON_ArrayForEach (item, np_loose_get(np_loose_get(topology, "block"), "block_sizes"))
        NP_TRY(add_block_size(&self, cJSON_GetStringValue(item), err));
    return wire(&self, err);
}

const np_import_format np_format_slurm_yaml = {"slurm-yaml", recognises_yaml, read_yaml};
